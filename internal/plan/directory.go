// Package plan matches the boxes that ranks want with the chunks that hold them,
// without any rank seeing the whole index.
//
// Each array is cut into a coarse lattice, and each cell has a keeper. Chunks
// are listed with the keeper of their first corner. Ranks send what they want to
// the keepers that may list it; a keeper so learns everyone who wants a chunk,
// and picks one of them to read it. Each step is a function from messages to
// messages, which collective.go runs on a team and ckbench on a simulated job.
package plan

import (
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/wire"
	"github.com/ckpt-go/ckpt/layout"
)

// chunksPerKeeper trades the messages of a rank against the work of a keeper.
const chunksPerKeeper = 32

// A Census sums up chunks. Those of all ranks combine by adding Totals and
// taking the largest of Extents.
type Census struct {
	Totals  []int64 // for each array, its chunks and their cells
	Extents []int64 // for each axis of each array, the longest side of a chunk
}

// Count returns the census of some chunks.
func Count(arrays []layout.Array, chunks []format.Chunk) Census {
	first := make([]int, len(arrays)+1)
	for i := range arrays {
		first[i+1] = first[i] + len(arrays[i].Shape)
	}
	c := Census{Totals: make([]int64, 2*len(arrays)), Extents: make([]int64, first[len(arrays)])}
	for i := range chunks {
		a, box := chunks[i].Array, chunks[i].Box
		c.Totals[2*a]++
		c.Totals[2*a+1] += int64(box.Len())
		for axis, n := range box.Size {
			c.Extents[first[a]+axis] = max(c.Extents[first[a]+axis], int64(n))
		}
	}
	return c
}

// A lattice divides one array among keepers.
type lattice struct {
	reach []int64 // the longest side of a chunk, by axis
	side  []int   // of a cell
	cuts  []int
	cells int
	base  int // the first keeper; it varies, to spread small arrays over the ranks
}

func newLattice(array int, shape []int, reach []int64, chunks, ranks int) lattice {
	ints := make([]int, 2*len(shape))
	l := lattice{reach: reach, side: ints[:len(shape)], cuts: ints[len(shape):], cells: 1, base: int(grid.Mix(uint64(array)) % uint64(ranks))}
	for i, n := range shape {
		l.side[i], l.cuts[i] = max(n, 1), 1
	}
	// Cells take the proportions of the chunks, so that few are near any chunk.
	for 2*l.cells <= min(ranks, chunks/chunksPerKeeper) {
		axis, most := -1, int64(1)
		for i := range shape {
			if across := int64(l.side[i]) / max(reach[i], 1); across > most {
				axis, most = i, across
			}
		}
		if axis < 0 {
			break
		}
		l.side[axis] = (l.side[axis] + 1) / 2
		l.cuts[axis] *= 2
		l.cells *= 2
	}
	return l
}

func (l *lattice) keeper(cell, ranks int) int { return (l.base + cell*ranks/l.cells) % ranks }

// cellOf returns the cell that holds a corner.
func (l *lattice) cellOf(corner []int) int {
	cell := 0
	for i, x := range corner {
		cell = cell*l.cuts[i] + x/l.side[i]
	}
	return cell
}

// cellsNear visits each cell in which a chunk that overlaps box may start. The
// first call passes axis and prefix 0.
func (l *lattice) cellsNear(box layout.Box, axis, prefix int, visit func(cell int)) {
	if axis == len(l.cuts) {
		visit(prefix)
		return
	}
	lo := max(0, box.Offset[axis]-int(max(l.reach[axis], 1))+1) / l.side[axis]
	hi := (box.Offset[axis] + box.Size[axis] - 1) / l.side[axis]
	for at := lo; at <= hi; at++ {
		l.cellsNear(box, axis+1, prefix*l.cuts[axis]+at, visit)
	}
}

// A Directory is one rank's part of the list of a checkpoint's chunks.
type Directory struct {
	arrays   []layout.Array
	ranks    int
	census   Census
	lattices []lattice
	shelves  []shelf // by array
}

type shelf struct {
	chunks []format.Chunk
	tree   *grid.Tree // built at first need
}

// NewDirectory returns an empty part of a directory, given the census of all chunks.
func NewDirectory(arrays []layout.Array, census Census, ranks int) *Directory {
	d := &Directory{arrays: arrays, ranks: ranks, census: census, lattices: make([]lattice, len(arrays)), shelves: make([]shelf, len(arrays))}
	extents := census.Extents
	for i := range arrays {
		axes := len(arrays[i].Shape)
		d.lattices[i] = newLattice(i, arrays[i].Shape, extents[:axes], int(census.Totals[2*i]), ranks)
		extents = extents[axes:]
	}
	return d
}

// Cells returns how many cells of an array are stored.
func (d *Directory) Cells(array int) int { return int(d.census.Totals[2*array+1]) }

// Route addresses chunks to their keepers, who pass the messages to Keep.
func (d *Directory) Route(chunks []format.Chunk) team.Outbox {
	out := team.Outbox{}
	for i := range chunks {
		l := &d.lattices[chunks[i].Array]
		to := l.keeper(l.cellOf(chunks[i].Box.Offset), d.ranks)
		out[to] = format.AppendChunk(out[to], &chunks[i])
	}
	return out
}

// Keep lists the chunks in a message from Route.
func (d *Directory) Keep(message []byte) error {
	for r := wire.NewReader(message); r.More(); {
		c, err := format.ReadChunk(r, d.arrays)
		if err != nil {
			return err
		}
		d.shelves[c.Array].chunks = append(d.shelves[c.Array].chunks, c)
	}
	return nil
}

func (s *shelf) search(box layout.Box, visit func(i int)) {
	if s.tree == nil {
		boxes := make([]layout.Box, len(s.chunks))
		for i := range boxes {
			boxes[i] = s.chunks[i].Box
		}
		s.tree = grid.NewTree(boxes)
	}
	s.tree.Search(box, visit)
}
