package aggregate

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// A history is what a rank remembers of its last checkpoint, so that the next
// need not write unchanged chunks. The zero history leads to a full write. It is
// valid only if every attempt that used it was committed. An attempt that is not
// incremental has a nil history, whose methods do nothing.
type history struct {
	chunks      map[fingerprint]format.Chunk
	generations []int         // the saves whose files the checkpoint holds, oldest first
	files       []format.File // the files of the checkpoint that this rank wrote
	saves       int           // the number of saves from the last full write on
	linked      string        // the directory that has been given links to those files
}

// A fingerprint identifies a chunk by its content and by all else that decoding
// depends on. Its place is not part of it: rows that only moved are unchanged.
type fingerprint struct {
	sum   format.Sum
	shape uint64
}

func fingerprintOf(a *layout.Array, box layout.Box, sum format.Sum) fingerprint {
	shape := grid.Mix(uint64(a.Type.Size<<4 | elem.Word(a.Type)))
	for _, n := range box.Size {
		shape = grid.Mix(shape ^ uint64(n))
	}
	return fingerprint{sum, shape}
}

func (g *group) Forget() { g.history = history{} }

func (g *group) Span() (last, oldest, saves int) {
	h := &g.history
	if h.saves == 0 {
		return 0, 0, 0
	}
	return h.generations[len(h.generations)-1], h.generations[0], h.saves
}

func (g *group) Link(a *stage.Attempt, dir string) error {
	h := &g.history
	if h.saves == 0 || !a.Manifest.Incremental {
		return nil
	}
	if len(h.files) > 0 {
		a.FS.Refresh(a.Dir)
	}
	var err error
	for _, f := range h.files {
		link := filepath.Join(a.Dir, f.Name)
		if err = a.FS.Link(filepath.Join(dir, f.Name), link); err != nil {
			break
		}
		if info, statErr := a.FS.Stat(link); statErr != nil || info.Size() != f.Size {
			err = errors.Join(errors.New(link+" has changed"), statErr)
			break
		}
	}
	err = team.Agree(g.all, err)
	if err == nil {
		h.linked = a.Dir
	}
	if _, refused := errors.AsType[*team.Error](err); !refused {
		return err
	}
	if g.all.Rank() == 0 {
		a.Log.Warn("ckpt: cannot share files with the last checkpoint; writing in full", "err", err)
	}
	h.advance(a, nil, make([]int64, len(h.generations))) // removes the links made so far
	g.Forget()
	return nil
}

// find returns the chunk of the last checkpoint that has the given content, if any.
func (h *history) find(a *layout.Array, box layout.Box, sum format.Sum) (format.Chunk, bool) {
	if h == nil {
		return format.Chunk{}, false
	}
	c, ok := h.chunks[fingerprintOf(a, box, sum)]
	return c, ok
}

// positions maps each generation to its place in the history.
func (h *history) positions() map[int]int {
	positions := map[int]int{}
	if h != nil {
		for i, generation := range h.generations {
			positions[generation] = i
		}
	}
	return positions
}

// advance records the attempt as the last checkpoint. References counts, for each
// generation, the chunks of all ranks that still lie in its files. The caller's files
// of a generation without any are unlinked, and the others are returned.
func (h *history) advance(a *stage.Attempt, chunks []format.Chunk, references []int64) (carried []format.File) {
	if h == nil {
		return nil
	}
	positions := h.positions()
	unused := func(generation int) bool { return references[positions[generation]] == 0 }
	for _, f := range h.files {
		if unused(f.Generation) {
			_ = a.FS.Remove(filepath.Join(a.Dir, f.Name)) // a spare link only holds space
		} else {
			carried = append(carried, f)
		}
	}
	h.files = slices.Clone(carried)
	h.generations = slices.DeleteFunc(h.generations, unused)
	if len(h.generations) == 0 {
		h.saves = 0
	}
	h.generations = append(h.generations, a.Manifest.Sequence)
	h.saves++
	h.linked = ""
	h.chunks = make(map[fingerprint]format.Chunk, len(chunks))
	for _, c := range chunks {
		h.chunks[fingerprintOf(&a.Manifest.Arrays[c.Array], c.Box, c.RawSum)] = c
	}
	return carried
}

// own records the file that the caller wrote.
func (h *history) own(f format.File) {
	if h != nil {
		h.files = append(h.files, f)
	}
}
