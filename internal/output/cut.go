package output

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Cut shortens a file in two steps, so that ranks can agree in between. [Prepare] copies the
// tail, and only [Cut.Commit] changes the file. A crash therefore leaves the tail in one place or in both.
type Cut struct {
	// Aside is the path of the copy, and Bytes its length. Both are zero if there is no tail.
	Aside string
	Bytes int64

	file   *os.File
	length int64
}

// Prepare durably copies what f holds beyond m into a new file beside it.
func Prepare(f *os.File, m Mark) (*Cut, error) {
	if err := m.Check(f); err != nil {
		return nil, err
	}
	if !writable(f) {
		return nil, errs.Mismatch("%q is not open for writing", Name(f))
	}
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	c := &Cut{file: f, length: m.AppendedBytes}
	if info.Size() <= c.length {
		return c, nil
	}
	path, err := pathOf(f)
	if err != nil {
		return nil, err
	}
	aside, err := createBeside(path, info.Mode().Perm())
	if err == nil {
		c.Aside, c.Bytes = aside.Name(), info.Size()-c.length
		err = cmp.Or(copyRange(aside, f, c.length, info.Size()), aside.Sync(), aside.Close(), vfs.OS{}.SyncDir(filepath.Dir(path)))
	}
	if err != nil {
		c.Abort()
		return nil, fmt.Errorf("cannot set the end of %q aside: %w", path, err)
	}
	return c, nil
}

// createBeside creates the first of path.cut-1, path.cut-2 and so on that does not exist.
func createBeside(path string, perm fs.FileMode) (*os.File, error) {
	for n := 1; ; n++ {
		f, err := os.OpenFile(fmt.Sprint(path, ".cut-", n), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
		if !errors.Is(err, fs.ErrExist) {
			return f, err
		}
	}
}

// Abort removes the copy, in place of Commit.
func (c *Cut) Abort() {
	if c.Aside != "" {
		_ = os.Remove(c.Aside) // a spare copy does no harm
	}
}

// Commit cuts the tail off, and leaves the file ready for appending.
func (c *Cut) Commit() error {
	info, err := c.file.Stat()
	if err != nil {
		return err
	}
	switch info.Size() {
	case c.length:
		return SeekEnd(c.file)
	case c.length + c.Bytes:
		return cmp.Or(c.file.Truncate(c.length), c.file.Sync(), SeekEnd(c.file))
	}
	return fmt.Errorf("%q has been written to during the restore", Name(c.file))
}

// SeekEnd makes sure that the next write to f overwrites nothing, even without O_APPEND. It
// leaves a file that is open only for reading where it is.
func SeekEnd(f *os.File) error {
	if _, err := stat(f); err != nil || !writable(f) {
		return err
	}
	_, err := f.Seek(0, io.SeekEnd)
	return err
}

func writable(f *os.File) bool {
	_, err := f.Write(nil)
	return !errors.Is(err, syscall.EBADF)
}
