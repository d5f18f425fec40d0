package ckpt

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// The variables that store the program's own files, both Rows of bytes.
const (
	filesData    = "ckpt.files"
	filesListing = "ckpt.files.list"
)

func isReserved(name string) bool { return name == filesData || name == filesListing }

// Files are files that the program writes or reads by itself, in a private
// directory on the caller's node. Its methods are local, and safe for concurrent use.
type Files struct {
	dir   string // where to write; empty if they are restored
	ranks []int
	trees []*scratch.Tree // of each of ranks

	mu    sync.Mutex
	known map[string][]int // for a restored name, the indexes of the trees that have it
}

// Path returns the path of a file or directory. The name is relative, may have
// subdirectories, and must not lead outside; "." is the whole directory.
//
// In [Store.SaveFiles] it creates the parents, and the program must then create
// the path. After [Checkpoint.Files], a name that was not saved is
// [fs.ErrNotExist], and one that several old ranks saved needs [Files.From].
func (f *Files) Path(name string) (string, error) {
	name, err := scratch.Clean(name)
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
		return restoredFiles(f.ranks[i:i+1], f.trees[i:i+1])
	}
	return new(Files)
}

func restoredFiles(ranks []int, trees []*scratch.Tree) *Files {
	f := &Files{ranks: ranks, trees: trees, known: map[string][]int{}}
	for i, t := range trees {
		f.known["."] = append(f.known["."], i)
		for _, e := range t.Listing {
			f.known[string(e.Name)] = append(f.known[string(e.Name)], i)
		}
	}
	return f
}

// SaveFiles is [Store.Save] for code that writes its own files. It calls write on
// every rank, saves all that is then in the directory of the Files along with vars,
// and removes that directory. An error on any rank cancels the checkpoint on all.
// If that error is a lack of room, all ranks are first given an empty directory in
// the next tier, and write is called again. It is collective.
func (s *Store) SaveFiles(step int, write func(*Files) error, vars ...Var) error {
	if err := s.enter(methodSaveFiles); err != nil {
		return err
	}
	if err := s.writable(); err != nil {
		return err
	}
	var tree *scratch.Tree
	dir, err := s.inScratch(func(dir string) (err error) {
		if write == nil {
			err = errors.New("the function is nil")
		}
		if err = team.Agree(s.team, err); err == nil {
			tree, err = writeTree(dir, write)
			err = team.Agree(s.team, err)
		}
		return err
	})
	if err != nil {
		return saveError(step, err)
	}
	defer s.removeScratch(dir)
	s.expectFiles(tree.Size())
	listing := tree.Encode()
	list := Rows(filesListing, &listing)
	list.reserved = true
	data := Var{name: filesData, kind: layout.KindRows, state: treeState{tree}, reserved: true}
	return s.Save(step, append(slices.Clip(vars), list, data)...)
}

func writeTree(dir string, write func(*Files) error) (*scratch.Tree, error) {
	f := &Files{dir: dir, known: map[string][]int{}}
	if err := write(f); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.known)) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return nil, fmt.Errorf("the path of %q was asked for, but not written: %w", name, err)
		}
	}
	listing, err := scratch.Scan(dir)
	return scratch.NewTree(dir, listing), err
}

// A treeState reads files a piece at a time, as they are staged.
type treeState struct{ tree *scratch.Tree }

func (s treeState) shares(v *Var) ([]share, error) {
	sh, err := newShare(v, reflect.TypeFor[byte]())
	size := s.tree.Size()
	buffer, held := make([]byte, min(size, scratch.Piece)), -1
	for offset := 0; offset < size; offset += scratch.Piece {
		box := grid.Span(offset, min(offset+scratch.Piece, size))
		sh.boxes = append(sh.boxes, stage.Source{Box: box, View: grid.View{Elem: 1}, Load: func() ([]byte, error) {
			data := buffer[:box.Len()]
			if held != offset {
				held = -1
				if err := s.tree.Read(data, offset); err != nil {
					return nil, err
				}
				held = offset
			}
			return data, nil
		}})
	}
	return []share{sh, endsOf(v)}, err
}

func (treeState) load(*Var, *variable) (*load, error) { return nil, errors.ErrUnsupported }

// Files brings back what [Store.SaveFiles] saved on the given old ranks. If
// oldRanks is nil, that is the caller's own rank or, on another number of ranks,
// an even share of them, which may be none. The files stay until the next save or
// Close, unless the checkpoint is rejected. It is collective; ranks may pass
// different old ranks.
func (c *Checkpoint) Files(oldRanks ...int) (*Files, error) {
	stored, err := c.storedFiles() // first, since it proves the number of old ranks
	var ranks []int
	if err == nil {
		ranks, err = c.oldRanks(oldRanks)
	}
	if err = c.enter(callFiles, err); err != nil {
		return nil, c.leave(err)
	}
	c.store.expectFiles(stored.Data.Len / c.team.Size())
	var trees []*scratch.Tree
	dir, err := c.store.inScratch(func(dir string) (err error) {
		trees, err = stored.Restore(dir, ranks)
		return err
	})
	if err != nil {
		return nil, c.leave(err)
	}
	c.store.scratch.restored = append(c.store.scratch.restored, dir)
	c.fallback.undos = append(c.fallback.undos, func() { c.store.removeScratch(dir) })
	return restoredFiles(ranks, trees), nil
}

func (c *Checkpoint) oldRanks(named []int) (ranks []int, _ error) {
	if named == nil {
		for rank, end := team.Share(c.Ranks(), c.team.Size(), c.team.Rank()); rank < end; rank++ {
			ranks = append(ranks, rank)
		}
		return ranks, nil
	}
	for _, rank := range named {
		if rank < 0 || rank >= c.Ranks() {
			return nil, errs.Mismatch("there is no rank %d among the %d that saved files", rank, c.Ranks())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(named))), nil
}

func (c *Checkpoint) storedFiles() (scratch.Stored, error) {
	s := scratch.Stored{Team: c.team, Read: func(wants []fetch.Want) error { return c.source.Read(wants, nil) }}
	for i, list := range []*scratch.List{&s.Listings, &s.Data} {
		v := c.variables[[]string{filesListing, filesData}[i]]
		if v == nil {
			return s, errs.Mismatch("the files of SaveFiles are %s", c.errAbsent().Error())
		}
		ends, err := v.companion(layout.PartEnds)
		if err != nil || ends.Len != c.Ranks() || v.Type.Size != 1 {
			return s, errs.Corrupt("variable %q does not hold the bytes of %d ranks", v.Name, c.Ranks())
		}
		*list = scratch.List{Array: v.data, Ends: ends.Array, Len: v.Len()}
	}
	return s, nil
}
