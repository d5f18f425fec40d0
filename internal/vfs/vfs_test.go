//go:build unix

package vfs

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// Direct I/O takes whole aligned pages only, so each request is cut in up to three.
func TestDirectRequestsOfAnyAlignment(t *testing.T) {
	source := AlignedBuffer(minDirect + 4*PageSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for _, skew := range []int{0, 1, PageSize - 1} {
		for _, offset := range []int{0, 1, 2*PageSize - 1} {
			for _, n := range []int{minDirect - 1, minDirect, minDirect + PageSize + 1} {
				path, data, got := filepath.Join(t.TempDir(), "f"), source[skew:][:n], AlignedBuffer(skew + n + 1)[skew:]
				f, err := OS{}.Open(path, Create|Direct)
				if err != nil {
					t.Fatal(err)
				}
				err = errors.Join(WriteFull(f, data, int64(offset)), ReadAtLeast(f, got, int64(offset), n))
				pastEnd := ReadFull(f, got, int64(offset))
				err = Seal(f, err)
				stored, _ := os.ReadFile(path)
				if err != nil || !errors.Is(pastEnd, io.ErrUnexpectedEOF) || !bytes.Equal(got[:n], data) || !bytes.Equal(stored, append(make([]byte, offset), data...)) {
					t.Errorf("%d bytes from address %d at offset %d: %v; past the end: %v", n, skew, offset, err, pastEnd)
				}
			}
		}
	}
}
