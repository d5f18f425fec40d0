package fetch

import (
	"cmp"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// chunksPerBin trades the number of messages that a rank sends against the work of a directory rank.
const chunksPerBin = 32

// A Census sums up chunks. The censuses of all ranks combine by adding their Totals and
// taking the largest of their Extents.
type Census struct {
	Totals  []int64 // for each array, the number of its chunks and of their cells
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

// A binGrid cuts one array into coarse bins, each of which has a directory rank. A chunk
// belongs to the bin that holds its first corner.
type binGrid struct {
	reach []int64 // the longest side of a chunk, by axis
	side  []int   // the size of a bin, by axis
	cuts  []int   // the number of bins, by axis
	bins  int
	base  int // the rank of the first bin; it varies, to spread small arrays over the ranks
}

func newBinGrid(array int, shape []int, reach []int64, chunks, ranks int) binGrid {
	ints := make([]int, 2*len(shape))
	g := binGrid{reach: reach, side: ints[:len(shape)], cuts: ints[len(shape):], bins: 1, base: int(grid.Mix(uint64(array)) % uint64(ranks))}
	for i, n := range shape {
		g.side[i], g.cuts[i] = max(n, 1), 1
	}
	// Bins take the proportions of the chunks, so that few are near any one chunk.
	for 2*g.bins <= min(ranks, chunks/chunksPerBin) {
		axis, most := -1, int64(1)
		for i := range shape {
			if across := int64(g.side[i]) / max(reach[i], 1); across > most {
				axis, most = i, across
			}
		}
		if axis < 0 {
			break
		}
		g.side[axis] = (g.side[axis] + 1) / 2
		g.cuts[axis] *= 2
		g.bins *= 2
	}
	return g
}

// rankOf returns the directory rank of a bin.
func (g *binGrid) rankOf(bin, ranks int) int { return (g.base + bin*ranks/g.bins) % ranks }

// binOf returns the bin that holds a corner.
func (g *binGrid) binOf(corner []int) (bin int) {
	for i, x := range corner {
		bin = bin*g.cuts[i] + x/g.side[i]
	}
	return bin
}

// binsNear visits each bin in which a chunk that overlaps box may start. The
// outermost call passes 0 for axis and prefix.
func (g *binGrid) binsNear(box layout.Box, axis, prefix int, visit func(bin int)) {
	if axis == len(g.cuts) {
		visit(prefix)
		return
	}
	lo := max(0, box.Offset[axis]-int(max(g.reach[axis], 1))+1) / g.side[axis]
	hi := (box.Offset[axis] + box.Size[axis] - 1) / g.side[axis]
	for at := lo; at <= hi; at++ {
		g.binsNear(box, axis+1, prefix*g.cuts[axis]+at, visit)
	}
}

// A Directory is one rank's part of a distributed list of a checkpoint's chunks. Every
// rank can compute which rank lists a chunk: that is the chunk's directory rank.
type Directory struct {
	arrays []layout.Array
	ranks  int
	census Census
	lists  []chunkList // by array
	// matches is the number of the current Match, counting from 1.
	matches int
}

// A chunkList has the chunks of one array for which the caller is the directory rank.
type chunkList struct {
	binGrid
	chunks []format.Chunk
	tree   *grid.Tree // built by the first search
	// wantedIn has for each chunk the number of the last Match that wanted it. It comes with the tree.
	wantedIn []int
}

// NewDirectory returns an empty part of a directory, given the census of all chunks.
func NewDirectory(arrays []layout.Array, census Census, ranks int) *Directory {
	d := &Directory{arrays: arrays, ranks: ranks, census: census, lists: make([]chunkList, len(arrays))}
	extents := census.Extents
	for i := range arrays {
		axes := len(arrays[i].Shape)
		d.lists[i].binGrid = newBinGrid(i, arrays[i].Shape, extents[:axes], int(census.Totals[2*i]), ranks)
		extents = extents[axes:]
	}
	return d
}

// BuildDirectory makes a directory of the chunks of all ranks. It is collective.
func BuildDirectory(t team.Team, arrays []layout.Array, chunks []format.Chunk) (*Directory, error) {
	census := Count(arrays, chunks)
	if err := t.Allreduce(census.Totals, team.Sum); err != nil {
		return nil, err
	}
	if err := t.Allreduce(census.Extents, team.Max); err != nil {
		return nil, err
	}
	d := NewDirectory(arrays, census, t.Size())
	return d, exchange(t, d.Route(chunks), d.Add)
}

// exchange delivers the outboxes of all ranks. This package wrote the messages, so one
// that does not decode is a failure of the transport. It is collective.
func exchange(t team.Team, out team.Outbox, receive func(from int, message []byte) error) error {
	var first error
	err := team.Deliver(t, out, func(from int, message []byte) { first = cmp.Or(first, receive(from, message)) })
	return cmp.Or(err, first)
}

// Cells returns how many cells of an array are stored.
func (d *Directory) Cells(array int) int { return int(d.census.Totals[2*array+1]) }

// Route addresses chunks to their directory ranks, which pass the messages to Add.
func (d *Directory) Route(chunks []format.Chunk) team.Outbox {
	out := team.Outbox{}
	for i := range chunks {
		l := &d.lists[chunks[i].Array]
		to := l.rankOf(l.binOf(chunks[i].Box.Offset), d.ranks)
		out[to] = format.AppendChunk(out[to], &chunks[i])
	}
	return out
}

// Add lists the chunks in a message from Route.
func (d *Directory) Add(_ int, message []byte) error {
	for r := format.NewReader(message); r.More(); {
		c, err := format.ReadChunk(r, d.arrays)
		if err != nil {
			return err
		}
		d.lists[c.Array].chunks = append(d.lists[c.Array].chunks, c)
	}
	return nil
}

// search calls visit with the index of each chunk that overlaps box.
func (l *chunkList) search(box layout.Box, visit func(i int)) {
	if l.tree == nil {
		boxes := make([]layout.Box, len(l.chunks))
		for i := range boxes {
			boxes[i] = l.chunks[i].Box
		}
		l.tree, l.wantedIn = grid.NewTree(boxes), make([]int, len(boxes))
	}
	l.tree.Search(box, visit)
}
