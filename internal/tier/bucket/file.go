package bucket

import (
	"errors"
	"io/fs"
	"sync"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	// maxSmallFile limits the files that can be written, since each write sends all of the file.
	maxSmallFile = 4 << 20
	// A request takes as long as some hundred KiB do, so small reads fetch more than they need. An
	// index then takes one request, and the window grows while chunks are read in order.
	firstWindow, maxWindow = 256 << 10, 8 << 20
)

// Open implements vfs.FS. For reading it makes no request, so a missing file shows only later.
func (f FS) Open(url string, mode vfs.Mode) (vfs.File, error) {
	p, err := f.locate(url)
	if err != nil {
		return nil, err
	}
	small := &smallFile{file: file{url: vfs.Join(url)}, place: p}
	switch {
	case mode&vfs.Create != 0:
		small.version, err = replace(p, p.key, nil, "")
	case mode&vfs.Write != 0:
		var o Object
		small.data, o, err = p.Get(p.key, maxSmallFile)
		small.version = o.Version
	default:
		r := &readFile{file: small.file, place: p}
		if mode&vfs.Direct == 0 {
			r.least = firstWindow
		}
		return r, nil
	}
	if err != nil {
		return nil, failure("open", url, err)
	}
	return small, nil
}

// A file has the methods of vfs.File that mean nothing in a bucket.
type file struct{ url string }

func (f file) Name() string              { return f.url }
func (f file) Lock() error               { return failure("lock", f.url, errors.ErrUnsupported) }
func (file) Allocate(int64, int64) error { return nil }
func (file) StartSync(int64, int64)      {}
func (file) Sync() error                 { return nil }
func (file) Touch() error                { return nil }
func (file) Close() error                { return nil }

// A readFile reads an object with ranged requests.
type readFile struct {
	file
	least int // bytes in a request

	mu          sync.Mutex
	place       place
	from, to    int64  // of the last request
	window      []byte // what that has fetched, if it was more than was asked for
	windowAtEnd bool   // of the object
}

func (f *readFile) Pread(dst []byte, offset int64) (int, error) {
	f.mu.Lock()
	if at := offset - f.from; at >= 0 && (at < int64(len(f.window)) || f.windowAtEnd) {
		defer f.mu.Unlock()
		return copy(dst, f.window[min(at, int64(len(f.window))):]), nil
	}
	p, size := f.place, max(len(dst), f.least)
	if follows := f.from < offset && offset <= f.to; follows && len(dst) < maxWindow/4 {
		size = max(size, min(2*int(f.to-f.from), maxWindow))
	}
	f.from, f.to, f.window, f.windowAtEnd = offset, offset+int64(size), nil, false
	f.mu.Unlock()

	buf := dst
	if size > len(dst) {
		buf = make([]byte, size)
	}
	n, err := p.Read(p.key, buf, offset)
	if first, ok := p.original(); ok && errors.Is(err, fs.ErrNotExist) {
		p = first
		n, err = p.Read(p.key, buf, offset)
	}
	if err != nil {
		return 0, failure("read", f.url, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.place = p
	if size == len(dst) {
		return n, nil
	}
	f.from, f.to, f.window, f.windowAtEnd = offset, offset+int64(n), buf[:n], n < size
	return copy(dst, f.window), nil
}

func (f *readFile) Pwrite([]byte, int64) (int, error) { return 0, f.Truncate(0) }
func (f *readFile) Truncate(int64) error              { return failure("write", f.url, fs.ErrPermission) }

// A smallFile holds all of an object, and puts it anew at each change. That fails once someone else
// has changed it, so a writer that has lost its lease cannot undo the records of the next.
type smallFile struct {
	file
	place place

	mu      sync.Mutex
	data    []byte
	version string
}

func (f *smallFile) Pread(dst []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return copy(dst, f.data[min(offset, int64(len(f.data))):]), nil
}

func (f *smallFile) Pwrite(data []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.replace(max(int64(len(f.data)), offset+int64(len(data))), data, offset); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (f *smallFile) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if size == int64(len(f.data)) {
		return nil
	}
	return f.replace(size, nil, 0)
}

// replace gives the file a size, and some new bytes at an offset.
func (f *smallFile) replace(size int64, change []byte, offset int64) error {
	if size > maxSmallFile {
		return failure("write", f.url, vfs.ErrTooLarge)
	}
	data := make([]byte, size)
	copy(data, f.data)
	copy(data[offset:], change)
	version, err := replace(f.place, f.place.key, data, f.version)
	if err != nil {
		return failure("write", f.url, err)
	}
	f.data, f.version = data, version
	return nil
}
