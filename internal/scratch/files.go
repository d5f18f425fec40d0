package scratch

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// Files are files that the program writes or reads by itself, in a private
// directory on the caller's node. Its methods are local, and safe for concurrent use.
type Files struct {
	dir   string // where the program writes; empty if the files were restored
	ranks []int
	trees []*Tree // of each of ranks

	mu    sync.Mutex
	known map[string][]int // for a restored name, the indexes of the trees that have it
}

// Path returns the path of a file or directory, as ckpt.Files documents it.
func (f *Files) Path(name string) (string, error) {
	name, err := cleanName(name)
	if err != nil {
		return "", fmt.Errorf("ckpt: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch holders := f.known[name]; {
	case f.dir != "":
		f.known[name] = nil
		path := filepath.Join(f.dir, name)
		return path, os.MkdirAll(filepath.Dir(path), 0o777)
	case len(holders) == 0:
		return "", fmt.Errorf("ckpt: %q is not among the files of the old ranks %v: %w", name, f.ranks, fs.ErrNotExist)
	case len(holders) > 1:
		return "", errs.Mismatch("the old ranks %d and %d both saved %q; say which it comes From", f.ranks[holders[0]], f.ranks[holders[1]], name)
	default:
		return filepath.Join(f.trees[holders[0]].Dir, name), nil
	}
}

// Names returns the names of the restored files, sorted, without directories.
func (f *Files) Names() (names []string) {
	for _, t := range f.trees {
		for _, e := range t.Listing {
			if !e.Dir {
				names = append(names, string(e.Name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Ranks returns the old ranks whose files were restored, in order.
func (f *Files) Ranks() []int { return slices.Clone(f.ranks) }

// From returns the files of one of [Files.Ranks]. Any other rank has none.
func (f *Files) From(oldRank int) *Files {
	if i, ok := slices.BinarySearch(f.ranks, oldRank); ok {
		return Restored(f.ranks[i:i+1], f.trees[i:i+1])
	}
	return new(Files)
}

// Restored returns the files of some old ranks, which are in order and have a tree each.
func Restored(ranks []int, trees []*Tree) *Files {
	f := &Files{ranks: ranks, trees: trees, known: map[string][]int{}}
	for i, t := range trees {
		f.known["."] = append(f.known["."], i)
		for _, e := range t.Listing {
			f.known[string(e.Name)] = append(f.known[string(e.Name)], i)
		}
	}
	return f
}

// Collect has the program write its files in dir, and returns all that dir then holds.
func Collect(dir string, write func(*Files) error) (*Tree, error) {
	f := &Files{dir: dir, known: map[string][]int{}}
	if err := write(f); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.known)) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return nil, fmt.Errorf("the path of %q was asked for, but not written: %w", name, err)
		}
	}
	listing, err := scan(dir)
	return newTree(dir, listing), err
}
