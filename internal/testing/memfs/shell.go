package memfs

import (
	"errors"
	"io/fs"
	"math"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Shell is a process for what people and purges do to files by hand. Its changes
// are durable at once.
type Shell struct{ *Process }

// Shell starts a shell on a host.
func (d *Disk) Shell(host string) Shell {
	p := d.Process(host)
	p.durable = true
	return Shell{p}
}

// ReadFile returns the contents of a file.
func (s Shell) ReadFile(name string) ([]byte, error) { return vfs.ReadFile(s, name, math.MaxInt64) }

// WriteFile creates a file, or overwrites it in place, and so under all its names.
func (s Shell) WriteFile(name string, data []byte) error {
	f, err := s.Open(name, vfs.Write)
	if errors.Is(err, fs.ErrNotExist) {
		f, err = s.Open(name, vfs.Create)
	}
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(0), vfs.WriteFull(f, data, 0), f.Close())
}

// Flip inverts one bit of the byte at offset, which counts from the end of the file
// if it is negative. Doing so again repairs the file.
func (s Shell) Flip(name string, offset int64) error {
	data, err := s.ReadFile(name)
	if err != nil {
		return err
	}
	if offset < 0 {
		offset += int64(len(data))
	}
	if offset < 0 || offset >= int64(len(data)) {
		return &fs.PathError{Op: "flip", Path: name, Err: syscall.EINVAL}
	}
	f, err := s.Open(name, vfs.Write)
	if err != nil {
		return err
	}
	return errors.Join(vfs.WriteFull(f, []byte{data[offset] ^ 4}, offset), f.Close())
}

// MkdirAll is like os.MkdirAll.
func (s Shell) MkdirAll(name string) error {
	err := s.Mkdir(name)
	if parent := path.Dir(name); errors.Is(err, fs.ErrNotExist) && parent != name {
		if err = s.MkdirAll(parent); err == nil {
			err = s.Mkdir(name)
		}
	}
	if info, statErr := s.Stat(name); statErr == nil && info.IsDir() {
		return nil
	}
	return err
}

// Symlink is like os.Symlink.
func (s Shell) Symlink(target, name string) error {
	return s.writeTwo("symlink", target, name, func() error {
		if target == "" {
			return syscall.ENOENT
		}
		n, err := s.create(name, fs.ModeSymlink|0o777)
		if err == nil {
			s.disk.edit(n).target = target
		}
		return err
	})
}

// EvalSymlinks returns the absolute path, without symbolic links, to which a name leads.
func (s Shell) EvalSymlinks(name string) (resolved string, _ error) {
	err := s.inspect("lstat", name, follow, func(at place, _ *inode) { resolved = at.path() })
	return resolved, err
}

// SetModTime sets the time at which a file or directory was last modified.
func (s Shell) SetModTime(name string, modified time.Time) error {
	return s.inspect("chtimes", name, follow, func(at place, _ *inode) { s.disk.edit(at.inum).modified = modified })
}

// Walk calls visit for root and all that lies under it, in sorted order and with
// parents first. It follows no symbolic link, and stops at the first error.
func (s Shell) Walk(root string, visit func(name string, info fs.FileInfo) error) error {
	info, err := s.Lstat(root)
	if err != nil {
		return err
	}
	if err := visit(root, info); err != nil || !info.IsDir() {
		return err
	}
	return s.eachEntry(root, func(base string) error { return s.Walk(path.Join(root, base), visit) })
}

func (s Shell) eachEntry(dir string, visit func(base string) error) error {
	names, err := s.ReadDir(dir)
	for i := 0; i < len(names) && err == nil; i++ {
		err = visit(names[i])
	}
	return err
}

// RemoveAll is like os.RemoveAll. Of a mount point it removes only the contents.
func (s Shell) RemoveAll(name string) error {
	info, err := s.Lstat(name)
	if err == nil && info.IsDir() {
		err = s.eachEntry(name, func(base string) error { return s.RemoveAll(path.Join(name, base)) })
	}
	if err == nil {
		err = s.Remove(name)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EBUSY) {
		return nil
	}
	return err
}

// CopyTree copies a file or a directory to a name that must not exist, like
// cp -a --dereference. It follows symbolic links, and keeps modification times and
// the hard links within the tree.
func (s Shell) CopyTree(from, to string) error { return s.copyTree(from, to, map[inum]string{}) }

func (s Shell) copyTree(from, to string, copies map[inum]string) error {
	source, err := s.Stat(from)
	if err != nil {
		return err
	}
	switch n := source.(info).inum; {
	case source.IsDir():
		if err = s.Mkdir(to); err == nil {
			err = s.eachEntry(from, func(base string) error { return s.copyTree(path.Join(from, base), path.Join(to, base), copies) })
		}
	case copies[n] != "":
		err = s.Link(copies[n], to)
	default:
		copies[n] = to
		var data []byte
		if data, err = s.ReadFile(from); err == nil {
			err = vfs.WriteFile(s, to, data)
		}
	}
	if err != nil {
		return err
	}
	return s.SetModTime(to, source.ModTime())
}

// Glob returns the sorted, absolute paths that match the joined elements, by the
// rules of path.Match. A bad pattern matches nothing.
func (s Shell) Glob(elements ...string) []string {
	matches := []string{"/"}
	for pattern := range strings.FieldsFuncSeq(path.Join(elements...), func(r rune) bool { return r == '/' }) {
		var next []string
		for _, dir := range matches {
			names, _ := s.ReadDir(dir) // what is no directory has no entries
			for _, base := range names {
				if matched, _ := path.Match(pattern, base); matched {
					next = append(next, path.Join(dir, base))
				}
			}
		}
		matches = next
	}
	return matches
}
