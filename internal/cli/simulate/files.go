package simulate

import (
	"io/fs"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// An indexFS holds the files of a simulated checkpoint. It has only the methods
// that reading the index needs.
type indexFS struct {
	vfs.FS
	byName map[string]indexFile
}

func (f indexFS) Stat(name string) (fs.FileInfo, error) {
	return indexInfo{size: f.byName[name].offset + int64(len(f.byName[name].section))}, nil
}

func (f indexFS) Open(name string, _ vfs.Mode) (vfs.File, error) { return f.byName[name], nil }

// An indexFile is a data file of which only the index section, at its end, exists.
type indexFile struct {
	vfs.File
	offset  int64
	section []byte
}

func (f indexFile) Pread(dst []byte, offset int64) (int, error) {
	return copy(dst, f.section[offset-f.offset:]), nil
}

func (indexFile) Name() string { return "a simulated file" }
func (indexFile) Close() error { return nil }

type indexInfo struct {
	fs.FileInfo
	size int64
}

func (i indexInfo) Size() int64     { return i.size }
func (indexInfo) Mode() fs.FileMode { return 0 }
