package bucket

import (
	"io/fs"
	"path"
	"sync"

	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Listed returns a view for a short look at a checkpoint. Its Stat answers for all of a checkpoint's
// files from one listing, where f would make a request for each.
func (f FS) Listed() vfs.FS { return &listedFS{FS: f, folders: map[string]map[string]int64{}} }

type listedFS struct {
	FS

	mu      sync.Mutex
	folders map[string]map[string]int64 // the size of each key, by the key of its folder
}

func (l *listedFS) Stat(url string) (fs.FileInfo, error) {
	p, err := l.locate(url)
	if err != nil {
		return nil, err
	}
	if _, inCheckpoint := directory.ParseName(path.Base(p.parent().key)); !inCheckpoint || !fileName.MatchString(path.Base(p.key)) {
		return l.FS.Stat(url)
	}
	size, found, err := l.size(p)
	if first, ok := p.original(); ok && err == nil && !found {
		size, found, err = l.size(first)
	}
	if err == nil && !found {
		err = fs.ErrNotExist
	}
	return info{url: vfs.Join(url), size: size}, failure("stat", url, err)
}

func (l *listedFS) size(p place) (_ int64, found bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	folder := p.parent()
	if l.folders[folder.key] == nil {
		objects, err := p.List(folder.prefix(), 0)
		if err != nil {
			return 0, false, err
		}
		l.folders[folder.key] = make(map[string]int64, len(objects))
		for _, o := range objects {
			l.folders[folder.key][o.Key] = o.Size
		}
	}
	size, found := l.folders[folder.key][p.key]
	return size, found, nil
}
