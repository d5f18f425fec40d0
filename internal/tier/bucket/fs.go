package bucket

import (
	"errors"
	"io/fs"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// FS shows buckets as a file system whose paths are URLs. A store looks as it would in a directory:
// each checkpoint has one name, which tells its state, and holds the files that it shares with
// earlier ones. Small files can be written too, and each write is durable at once.
type FS struct{ Dial Dialer }

// A place is a key in a bucket.
type place struct {
	Client
	key string
}

func (f FS) locate(url string) (place, error) {
	bucket, key, err := vfs.SplitURL(url)
	if err != nil {
		return place{}, err
	}
	c, err := f.Dial(bucket)
	return place{c, key}, err
}

func (p place) child(name string) place { return place{p.Client, path.Join(p.key, name)} }
func (p place) parent() place           { return place{p.Client, path.Dir("/" + p.key)[1:]} }

// prefix returns what the keys within p start with.
func (p place) prefix() string { return strings.TrimPrefix(p.key+"/", "/") }

// names returns the names within p that have a prefix. Those of folders end with a slash.
func (p place) names(prefix string) ([]string, error) {
	objects, err := p.List(p.prefix()+prefix, 0)
	names := make([]string, 0, len(objects))
	for _, o := range objects {
		if name := strings.TrimPrefix(o.Key, p.prefix()); name != "" { // Consoles put an empty object for a folder.
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// exists is Head for a caller that needs no more.
func (p place) exists() (bool, error) {
	_, err := p.Head(p.key)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// view turns names within p into those that a directory would have.
func (p place) view(names []string) ([]string, error) {
	has := func(name string) bool {
		_, found := slices.BinarySearch(names, name)
		return found
	}
	var shown []string
	for _, name := range names {
		plain := strings.TrimSuffix(name, "/")
		e, own := directory.ParseName(plain)
		committed := tier.Name(e.Sequence)
		switch {
		case own && e.State != directory.Committed && plain != name:
			continue // It came with the copy of a directory, and says nothing of the checkpoint with its number.
		case !own || e.State == directory.Pruned || e.State == directory.Local:
		case has(committed + string(directory.Pruned)), e.State == directory.Committed && has(committed+string(directory.Partial)):
			continue
		case e.State == directory.Partial && has(committed+"/"):
			done, err := p.child(committed).child(directory.ManifestName).exists()
			if err != nil {
				return nil, err
			}
			if done {
				plain = committed
			}
		}
		shown = append(shown, plain)
	}
	slices.Sort(shown)
	return slices.Compact(shown), nil
}

// isFolder reports whether p holds anything. A checkpoint's folder counts only while it is committed.
func (p place) isFolder() (bool, error) {
	name := path.Base(p.key)
	if _, own := directory.ParseName(name); own {
		names, err := p.parent().names(name)
		if err != nil || !slices.Contains(names, name+"/") {
			return false, err
		}
		names, err = p.parent().view(names)
		return slices.Contains(names, name), err
	}
	objects, err := p.List(p.prefix(), 1)
	return err == nil && (len(objects) > 0 || p.key == ""), err
}

// dataName matches a data file, and captures its generation.
var dataName = regexp.MustCompile(`^node-\d+\.(\d+)\.dat$`)

// original returns where a data file lies if an earlier checkpoint has written it.
func (p place) original() (_ place, ok bool) {
	name := path.Base(p.key)
	match := dataName.FindStringSubmatch(name)
	if match == nil {
		return p, false
	}
	generation, _ := strconv.Atoi(match[1])
	first := p.parent().parent().child(tier.Name(generation)).child(name)
	return first, first.key != p.key
}

// fileName matches the names that a store gives to files, and which are therefore no folders.
var fileName = regexp.MustCompile(`^(manifest\.json|damaged\.txt|node-\d+\.\d+\.dat|ckpt-\d+\.[a-z]+|(history|launches)(\.old)?\.jsonl|launch\.json|ckpt\.halt)$`)

// Stat implements vfs.FS.
func (f FS) Stat(url string) (fs.FileInfo, error) {
	p, err := f.locate(url)
	if err != nil {
		return nil, err
	}
	found := info{url: vfs.Join(url)}
	if _, checkpoint := directory.ParseName(path.Base(p.key)); p.key != "" && (!checkpoint || path.Ext(p.key) != "") {
		o, err := p.Head(p.key)
		if first, ok := p.original(); ok && errors.Is(err, fs.ErrNotExist) {
			o, err = p.Head(first.key)
		}
		found.size = o.Size
		if !errors.Is(err, fs.ErrNotExist) || fileName.MatchString(path.Base(p.key)) {
			return found, failure("stat", url, err)
		}
	}
	found.folder, err = p.isFolder()
	if err == nil && !found.folder {
		err = fs.ErrNotExist
	}
	return found, failure("stat", url, err)
}

// ReadDir implements vfs.FS.
func (f FS) ReadDir(url string) ([]string, error) {
	p, err := f.locate(url)
	if err != nil {
		return nil, err
	}
	names, err := p.names("")
	if err != nil {
		return nil, failure("list", url, err)
	}
	if _, checkpoint := directory.ParseName(path.Base(p.key)); checkpoint || len(names) == 0 {
		found, err := f.Stat(url)
		if err != nil {
			return nil, err
		}
		if !found.IsDir() {
			return nil, failure("list", url, syscall.ENOTDIR)
		}
	}
	names, err = p.view(names)
	return names, failure("list", url, err)
}

// Remove implements vfs.FS. It does not notice that a file is missing.
func (f FS) Remove(url string) error {
	p, err := f.locate(url)
	if err != nil {
		return err
	}
	return failure("remove", url, p.Delete(p.key))
}

// Rename implements vfs.FS for small files. It is not atomic.
func (f FS) Rename(from, to string) error {
	data, err := vfs.ReadFile(f, from, maxSmallFile)
	if err != nil {
		return err
	}
	p, err := f.locate(to)
	if err != nil {
		return err
	}
	if _, err := p.Put(p.key, data, PutOptions{}); err != nil {
		return failure("rename", to, err)
	}
	return f.Remove(from)
}

// Link implements vfs.FS for data files, which are found in their own generation without it.
func (f FS) Link(_, to string) error {
	if !dataName.MatchString(path.Base(vfs.Join(to))) {
		return failure("link", to, errors.ErrUnsupported)
	}
	return nil
}

// Whereabouts implements vfs.FS.
func (f FS) Whereabouts(url string) (string, error) {
	p, err := f.locate(url)
	if err != nil {
		return "", err
	}
	return p.Server() + " " + vfs.Join(url), nil
}

// Mkdir implements vfs.FS. A folder exists for as long as it holds anything.
func (FS) Mkdir(string) error { return nil }

// SyncDir implements vfs.FS.
func (FS) SyncDir(string) error { return nil }

// Refresh implements vfs.FS.
func (FS) Refresh(string) {}

// Kind implements vfs.FS.
func (FS) Kind(string) string { return vfs.S3 }

// Free implements vfs.FS.
func (FS) Free(string) (int64, error) { return math.MaxInt64, nil }

// Protect implements vfs.FS.
func (FS) Protect(url string) error { return failure("protect", url, errors.ErrUnsupported) }

// Probe implements vfs.FS.
func (FS) Probe(string) (vfs.Abilities, error) { return vfs.Abilities{}, nil }

func failure(op, url string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: vfs.Join(url), Err: err}
}

type info struct {
	url    string
	size   int64
	folder bool
}

func (i info) Name() string     { return path.Base(i.url) }
func (i info) Size() int64      { return i.size }
func (i info) IsDir() bool      { return i.folder }
func (i info) Sys() any         { return i.url }
func (info) ModTime() time.Time { return time.Time{} }

func (i info) Mode() fs.FileMode {
	if i.folder {
		return fs.ModeDir | 0o777
	}
	return 0o666
}
