package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A Tree is the files of a listing in a directory, as one run of bytes. It holds
// no file open between calls.
type Tree struct {
	Dir string
	Listing
	ends []int // of each entry's data
}

// newTree returns the tree that l describes in dir.
func newTree(dir string, l Listing) *Tree {
	t := &Tree{Dir: dir, Listing: l}
	for _, e := range l {
		t.ends = append(t.ends, t.Size()+e.Size)
	}
	return t
}

// Size returns the bytes of all files.
func (t *Tree) Size() int {
	if len(t.ends) == 0 {
		return 0
	}
	return t.ends[len(t.ends)-1]
}

func (t *Tree) path(e Entry) string { return filepath.Join(t.Dir, string(e.Name)) }

// Create makes the tree that a stored listing describes, with dir and all
// directories in it. Its files are still empty, and will hold size bytes together.
func Create(dir string, listing []byte, size int) (*Tree, error) {
	l, err := DecodeListing(listing, size)
	if err != nil {
		return nil, err
	}
	t := newTree(dir, l)
	err = os.Mkdir(dir, 0o777)
	for _, e := range l {
		switch {
		case err != nil:
			return nil, err
		case e.Dir:
			err = os.Mkdir(t.path(e), 0o777)
		default:
			err = os.WriteFile(t.path(e), nil, 0o666)
		}
	}
	return t, err
}

// Read fills dst with the data from offset on.
func (t *Tree) Read(dst []byte, offset int) error {
	return t.visit(dst, offset, os.O_RDONLY, func(f *os.File, e Entry, part []byte, at int64) error {
		_, readErr := f.ReadAt(part, at)
		info, err := f.Stat()
		if err == nil && info.Size() != int64(e.Size) {
			return fmt.Errorf("the file %q changed while it was saved; close it before returning", e.Name)
		}
		return errors.Join(readErr, err)
	})
}

// Write stores the data from offset on in a tree that has been created.
func (t *Tree) Write(data []byte, offset int) error {
	return t.visit(data, offset, os.O_WRONLY, func(f *os.File, _ Entry, part []byte, at int64) error {
		_, err := f.WriteAt(part, at)
		return err
	})
}

// visit calls move with each file that holds a part of data.
func (t *Tree) visit(data []byte, offset, flags int, move func(f *os.File, e Entry, part []byte, at int64) error) error {
	for len(data) > 0 {
		i, _ := slices.BinarySearch(t.ends, offset+1)
		e, left := t.Listing[i], t.ends[i]-offset
		f, err := os.OpenFile(t.path(e), flags, 0)
		if err != nil {
			return err
		}
		n := min(len(data), left)
		if err := errors.Join(move(f, e, data[:n], int64(e.Size-left)), f.Close()); err != nil {
			return err
		}
		data, offset = data[n:], offset+n
	}
	return nil
}
