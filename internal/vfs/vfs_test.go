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
	defer func(size int) { NodePageSize = size }(NodePageSize)
	for _, NodePageSize = range []int{NodePageSize, MaxPageSize} {
		requestAnyAlignment(t, NodePageSize)
	}
}

func TestDirectRequestsAreWholePagesOfTheNode(t *testing.T) {
	defer func(size int) { NodePageSize = size }(NodePageSize)
	NodePageSize = MaxPageSize
	file, err := OS{}.Open(filepath.Join(t.TempDir(), "f"), Create|Direct)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	f := file.(*osFile)
	if !f.canDirect() {
		t.Skip("the file system refuses direct I/O")
	}
	var direct [][2]int64
	record := func(fd int, p []byte, offset int64) (int, error) {
		if fd == f.directFD {
			direct = append(direct, [2]int64{offset, offset + int64(len(p))})
		}
		return len(p), nil
	}
	data := AlignedBuffer(9*MaxPageSize + PageSize)
	for at := PageSize; at < len(data); {
		n, _ := f.transfer("write", record, data[at:], int64(at))
		at += n
	}
	if len(direct) != 1 || direct[0] != [2]int64{MaxPageSize, 9 * MaxPageSize} {
		t.Errorf("the direct requests were %v", direct)
	}
}

func requestAnyAlignment(t *testing.T, page int) {
	source := AlignedBuffer(minDirect + 4*page)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for _, skew := range []int{0, 1, page - 1} {
		for _, offset := range []int{0, 1, 2*page - 1} {
			for _, n := range []int{minDirect - 1, minDirect, minDirect + page + 1} {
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

func TestCloneHasOtherWhereabouts(t *testing.T) {
	original, clone, link := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "link")
	info, err := os.Stat(original) // a clone has the same inode number
	if err = errors.Join(err, os.Symlink(original, link)); err != nil {
		t.Fatal(err)
	}
	at := func(dir string) string {
		place, err := whereabouts(dir, info)
		if err != nil {
			t.Fatal(err)
		}
		return place
	}
	if at(original) == at(clone) || at(original) != at(link) {
		t.Errorf("the original is at %q, its clone at %q, and a link to it at %q", at(original), at(clone), at(link))
	}
}
