package scratch

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// An Entry is a file or a directory.
type Entry struct {
	Name []byte `json:"name"` // not a string, which JSON would alter if it were not UTF-8
	Size int    `json:"size,omitempty"`
	Dir  bool   `json:"dir,omitempty"`
}

// A Listing describes a tree, each directory before what it holds. The tree's
// data is its files in that order, end to end.
type Listing []Entry

// cleanName returns the shortest form of a name, or an error if it leads outside a directory.
func cleanName(name string) (string, error) {
	if !filepath.IsLocal(name) || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%w: the file name %.200q is empty, absolute, has a NUL, or leads outside its directory", fs.ErrInvalid, name)
	}
	return filepath.Clean(name), nil
}

// scan describes what is in dir.
func scan(dir string) (l Listing, _ error) {
	err := filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && path == dir && !e.IsDir() {
			err = fmt.Errorf("%s is no longer a directory; links are not followed", dir)
		}
		if err != nil || path == dir {
			return err
		}
		info, err := e.Info()
		switch name := []byte(path[len(dir)+1:]); {
		case err != nil:
			return err
		case info.IsDir():
			l = append(l, Entry{Name: name, Dir: true})
		case info.Mode().IsRegular():
			l = append(l, Entry{Name: name, Size: int(info.Size())})
		default:
			return fmt.Errorf("%q is neither a regular file nor a directory; links are not followed", name)
		}
		return nil
	})
	return l, err
}

// Encode returns the listing as it is stored.
func (l Listing) Encode() []byte {
	data, _ := json.Marshal(l)
	return data
}

// DecodeListing returns the stored listing of a tree with size bytes of data.
func DecodeListing(data []byte, size int) (l Listing, _ error) {
	if err := json.Unmarshal(data, &l); err != nil {
		return nil, errs.Corrupt("the list of files: %w", err)
	}
	isDir := map[string]bool{".": true}
	for _, e := range l {
		name, err := cleanName(string(e.Name))
		_, repeated := isDir[name]
		if err != nil || name != string(e.Name) || repeated || !isDir[filepath.Dir(name)] || e.Size < 0 || e.Size > size || e.Dir && e.Size != 0 {
			return nil, errs.Corrupt("the list of files has a bad entry, %.200q of %d bytes", e.Name, e.Size)
		}
		isDir[name], size = e.Dir, size-e.Size
	}
	if size != 0 {
		return nil, errs.Corrupt("the list of files leaves out %d bytes", size)
	}
	return l, nil
}
