package vars

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// The variables that store the program's own files. Both are Rows of bytes.
const (
	filesData    = format.FilesData
	filesListing = format.FilesListing
)

// window is the most bytes of files that a restore holds at once. A save stores
// them in pieces of copySize, and a window holds whole pieces, so that no chunk is read twice.
const window = 4 * copySize

// WriteFiles calls write with an empty directory on every rank, and returns the two
// variables that store what it has written. Call remove once they are saved.
// WriteFiles is collective, and returns the same error on every rank.
func WriteFiles(space *scratch.Space, write func(*scratch.Files) error) (files []Var, remove func(), _ error) {
	var tree *scratch.Tree
	dir, err := space.Fill(func(dir string) (err error) {
		if write == nil {
			err = errors.New("the function is nil")
		}
		if err := team.Agree(space.Team, err); err != nil {
			return err
		}
		tree, err = scratch.Collect(dir, write)
		return team.Agree(space.Team, err)
	})
	if err != nil {
		return nil, nil, err
	}
	space.Expect(tree.Size())
	files = []Var{fileRows(filesListing, Host(tree.Encode())), fileRows(filesData, treeMemory{tree})}
	return files, func() { space.Remove(dir) }, nil
}

func fileRows(name string, bytes Memory) Var {
	v := Rows(name, elem.Native{Type: elem.Byte}, fixedList{bytes})
	v.reserved = true
	return v
}

// A fixedList is a [List] that can only be saved.
type fixedList struct{ memory Memory }

func (l fixedList) Memory() Memory { return l.memory }
func (fixedList) Resize(int) error { return errors.ErrUnsupported }

// A treeMemory is the bytes of a tree of files, as a [Memory] that can only be saved.
type treeMemory struct{ *scratch.Tree }

func (m treeMemory) CopyOut(dst grid.View, held layout.Box) error {
	return m.Read(dst.Data, dst.Box.Offset[0]-held.Offset[0])
}

func (treeMemory) CopyIn(grid.View, layout.Box) error { return errors.ErrUnsupported }

// Files brings back the files that some old ranks saved, as ckpt.Checkpoint
// documents it. It is collective; ranks may pass different old ranks.
func (r *Reader) Files(oldRanks []int) (*scratch.Files, error) {
	err := r.checkFiles() // it comes first, since it vouches for the number of old ranks
	if err == nil {
		oldRanks, err = r.chooseRanks(oldRanks)
	}
	if err := r.enter(callFiles, err); err != nil {
		return nil, r.leave(err)
	}
	r.Scratch.Expect(r.stored[filesData].Len() / r.Team.Size())
	var trees []*scratch.Tree
	dir, err := r.Scratch.Fill(func(dir string) (err error) {
		trees, err = r.restoreTrees(dir, oldRanks)
		return err
	})
	if err != nil {
		return nil, r.leave(err)
	}
	r.Scratch.KeepRestored(dir)
	r.fallback.undos = append(r.fallback.undos, func() error {
		r.Scratch.Remove(dir)
		return nil
	})
	return scratch.Restored(oldRanks, trees), nil
}

// checkFiles returns an error unless the checkpoint holds the files of every old rank.
func (r *Reader) checkFiles() error {
	for _, name := range []string{filesListing, filesData} {
		v := r.stored[name]
		if v == nil {
			return errs.Mismatch("the files of SaveFiles are %s", r.errAbsent().Error())
		}
		ends, err := v.companion(layout.PartEnds)
		if err != nil || ends.Len != v.savers || v.Type.Size != 1 {
			return errs.Corrupt("variable %q does not hold the bytes of %d ranks", name, v.savers)
		}
	}
	return nil
}

// chooseRanks returns the named old ranks in order or, for nil, an even part of all.
func (r *Reader) chooseRanks(named []int) (ranks []int, _ error) {
	savers := r.Manifest.Ranks
	if named == nil {
		for rank, end := team.Part(savers, r.Team.Size(), r.Team.Rank()); rank < end; rank++ {
			ranks = append(ranks, rank)
		}
		return ranks, nil
	}
	for _, rank := range named {
		if rank < 0 || rank >= savers {
			return nil, errs.Mismatch("there is no rank %d among the %d that saved files", rank, savers)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(named))), nil
}

// restoreTrees rebuilds the files of some old ranks, each rank's in a subdirectory
// of dir. It is collective.
func (r *Reader) restoreTrees(dir string, ranks []int) ([]*scratch.Tree, error) {
	listings, data := make([]layout.Box, len(ranks)), make([]layout.Box, len(ranks))
	var parts []savedPart
	for i, rank := range ranks {
		parts = append(parts, savedPart{r.stored[filesListing], rank, &listings[i]}, savedPart{r.stored[filesData], rank, &data[i]})
	}
	err := r.locate(parts)
	if err != nil {
		return nil, err
	}
	wants := make([]fetch.Want, len(ranks))
	for i, span := range listings {
		wants[i] = fetch.Dense(make([]byte, span.Len()), r.stored[filesListing].data, span, 1)
	}
	if err := r.Source.Read(wants, nil); err != nil {
		return nil, err
	}
	trees := make([]*scratch.Tree, len(ranks))
	for i := 0; i < len(ranks) && err == nil; i++ {
		trees[i], err = scratch.Create(filepath.Join(dir, strconv.Itoa(ranks[i])), wants[i].Into.Data, data[i].Len())
	}
	if err := team.Agree(r.Team, err); err != nil {
		return nil, err
	}
	return trees, r.fillTrees(trees, data)
}

// A piece is a part of the data of the tree with the given index.
type piece struct{ tree, offset, size int }

// windows divides the trees' data into groups of pieces that each fit a window.
func windows(trees []*scratch.Tree) (all [][]piece, largest int) {
	used := window
	for i, t := range trees {
		for offset := 0; offset < t.Size(); offset += copySize {
			p := piece{i, offset, min(copySize, t.Size()-offset)}
			if used+p.size > window {
				all, used = append(all, nil), 0
			}
			all[len(all)-1], used = append(all[len(all)-1], p), used+p.size
			largest = max(largest, used)
		}
	}
	return all, largest
}

// fillTrees writes the data of trees, which lies at spans, a window at a time. It is collective.
func (r *Reader) fillTrees(trees []*scratch.Tree, spans []layout.Box) error {
	mine, largest := windows(trees)
	rounds := []int64{int64(len(mine))}
	if err := r.Team.Allreduce(rounds, team.Max); err != nil {
		return err
	}
	buffer := make([]byte, largest)
	for _, pieces := range append(mine, make([][]piece, int(rounds[0])-len(mine))...) {
		wants, room := make([]fetch.Want, len(pieces)), buffer
		for i, p := range pieces {
			at := spans[p.tree].Offset[0] + p.offset
			wants[i], room = fetch.Dense(room[:p.size], r.stored[filesData].data, grid.Span(at, at+p.size), 1), room[p.size:]
		}
		err := r.Source.Read(wants, nil)
		if err != nil {
			return err
		}
		for i, p := range pieces {
			err = cmp.Or(err, trees[p.tree].Write(wants[i].Into.Data, p.offset))
		}
		if err := team.Agree(r.Team, err); err != nil {
			return err
		}
	}
	return nil
}
