package output

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/errs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// create returns a write-only file of random bytes.
func create(t *testing.T, size int) (*os.File, []byte) {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	path := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, data, 0o600))
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f, data
}

func expect(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes that are not the %d expected: %v", path, len(got), len(want), err)
	}
}

func TestMarkCoversBothEnds(t *testing.T) {
	for _, size := range []int{1, window, window + 1, 2 * window, 5*window + 3} {
		f, data := create(t, size)
		covered := data
		if size > 2*window {
			covered = slices.Concat(data[:256<<10], data[size-256<<10:])
		}
		m, err := Sync(f)
		if want := (Mark{int64(size), xxh3.Hash(covered)}); err != nil || m != want {
			t.Fatalf("got %v and %v, want %v", m, err, want)
		}
		for _, at := range []int{0, size - 1} {
			must(t, m.Check(f))
			_, err := f.WriteAt([]byte{^data[at]}, int64(at))
			must(t, err)
			if err := m.Check(f); !errors.Is(err, errs.ErrMismatch) {
				t.Errorf("a change of byte %d of %d gives %v", at, size, err)
			}
			must(t, os.WriteFile(f.Name(), data, 0o600))
		}
	}
}

func TestCrashBeforeCommit(t *testing.T) {
	f, data := create(t, 3*window)
	m := Mark{10, xxh3.Hash(data[:10])}
	first, err := Prepare(f, m)
	must(t, err)
	expect(t, f.Name(), data)
	must(t, os.Truncate(first.Aside, 5)) // as if the copy had been interrupted

	second, err := Prepare(f, m)
	must(t, err)
	must(t, second.Commit())
	expect(t, f.Name(), data[:10])
	expect(t, first.Aside, data[10:15])
	expect(t, second.Aside, data[10:])
}

func TestCommitKeepsWhatWasNotCopied(t *testing.T) {
	f, data := create(t, 10)
	c, err := Prepare(f, Mark{})
	must(t, err)
	_, err = f.WriteAt([]byte("late"), 10)
	must(t, err)
	if c.Commit() == nil {
		t.Error("the commit succeeds")
	}
	expect(t, f.Name(), append(data, "late"...))
}
