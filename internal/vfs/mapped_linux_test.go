package vfs

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestLargeWritesToTmpfs(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "ckpt-test-")
	if err != nil || (OS{}).Kind(dir) != "tmpfs" {
		t.Skip("/dev/shm is no writable tmpfs: ", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	const size = 5*hugePage + 12345
	want := make([]byte, size+minDirect) // The last write goes past the end of the file.
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	f, err := OS{}.Open(filepath.Join(dir, "f"), Create|Direct)
	if err == nil {
		err = f.Truncate(size)
	}
	if err != nil {
		t.Fatal(err)
	}
	var writers errgroup.Group
	for rng, at := rand.New(rand.NewPCG(1, 2)), 0; at < len(want); {
		part, offset := want[at:min(at+1+rng.IntN(3*hugePage/2), len(want))], int64(at)
		writers.Go(func() error { return WriteFull(f, part, offset) })
		at += len(part)
	}
	err = Seal(f, writers.Wait())
	if got, readErr := os.ReadFile(f.Name()); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file has %d other bytes: %v, %v", len(got), err, readErr)
	}
}
