package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/wire"
	"github.com/ckpt-go/ckpt/layout"
)

// A Want is a box of an array that a rank asks for.
type Want struct {
	Array int
	Box   layout.Box
}

// A Piece is the part of a chunk that answers one want.
type Piece struct {
	Rank int
	Want int // an index into that rank's wants
	Box  layout.Box
}

// A Task tells a rank to read a chunk and hand out its pieces.
type Task struct {
	format.Chunk
	Pieces []Piece
}

// Ask addresses wants to keepers, who pass the messages to Match.Add.
func (d *Directory) Ask(wants []Want) team.Outbox {
	out := team.Outbox{}
	for i, w := range wants {
		if w.Box.Len() == 0 {
			continue
		}
		l := &d.lattices[w.Array]
		l.cellsNear(w.Box, 0, 0, func(cell int) {
			to := l.keeper(cell, d.ranks)
			out[to] = wire.AppendBox(wire.AppendInt(wire.AppendInt(out[to], i), w.Array), w.Box)
		})
	}
	return out
}

// A Match collects who wants the chunks that one keeper lists.
type Match struct {
	d      *Directory
	pieces map[*format.Chunk][]Piece
	wanted []*format.Chunk
}

// NewMatch returns a Match that nobody has asked anything of.
func (d *Directory) NewMatch() *Match { return &Match{d: d, pieces: map[*format.Chunk][]Piece{}} }

// Add takes a message from Ask.
func (m *Match) Add(from int, message []byte) error {
	r := wire.NewReader(message)
	for r.More() {
		want, array := r.Int(), r.Int()
		box := r.Box(len(m.d.arrays[array].Shape))
		s := &m.d.shelves[array]
		s.search(box, func(i int) {
			c := &s.chunks[i]
			if m.pieces[c] == nil {
				m.wanted = append(m.wanted, c)
			}
			m.pieces[c] = append(m.pieces[c], Piece{from, want, c.Box.Intersect(box)})
		})
	}
	return r.Err()
}

// AddAll has the chunks of every array read, whether or not they are wanted.
func (m *Match) AddAll() {
	for a := range m.d.shelves {
		for i := range m.d.shelves[a].chunks {
			if c := &m.d.shelves[a].chunks[i]; m.pieces[c] == nil {
				m.wanted = append(m.wanted, c)
			}
		}
	}
}

// Unclaimed returns stored cells of an array that no rank wants.
func (m *Match) Unclaimed(array int) (hole layout.Box, found bool) {
	var boxes []layout.Box
	for i := range m.d.shelves[array].chunks {
		c := &m.d.shelves[array].chunks[i]
		boxes = boxes[:0]
		for _, p := range m.pieces[c] {
			boxes = append(boxes, p.Box)
		}
		if hole, found = grid.Hole(c.Box, boxes); found {
			break
		}
	}
	return hole, found
}

// Holders returns the ranks that can open a file, or nil if all can.
type Holders func(file int) []int

// Assign gives each wanted chunk to one reader, who passes the message to
// DecodeTasks. A nil holders lets any rank read any file.
func (m *Match) Assign(holders Holders) team.Outbox {
	out := team.Outbox{}
	for _, c := range m.wanted {
		pieces := m.pieces[c]
		slices.SortFunc(pieces, func(p, q Piece) int { return cmp.Or(p.Rank-q.Rank, p.Want-q.Want) })
		var able []int
		if holders != nil {
			able = holders(c.File)
		}
		to := pickReader(c, pieces, able, m.d.ranks)
		message := wire.AppendInt(format.AppendChunk(out[to], c), len(pieces))
		for _, p := range pieces {
			message = wire.AppendBox(wire.AppendInt(wire.AppendInt(message, p.Rank), p.Want), p.Box)
		}
		out[to] = message
	}
	return out
}

// pickReader draws lots among the ranks that want the chunk, by how much of it
// they want. So each rank reads about as much as it receives, and what it reads
// is mostly its own. Neighbours in a file draw alike, and are read together.
func pickReader(c *format.Chunk, pieces []Piece, able []int, ranks int) int {
	lot := int(grid.Mix(uint64(c.File)<<40^uint64(c.Offset>>22)) >> 1)
	cells := func(p Piece) int {
		if able != nil && !slices.Contains(able, p.Rank) {
			return 0
		}
		return p.Box.Len()
	}
	total := 0
	for _, p := range pieces {
		total += cells(p)
	}
	if total == 0 {
		if able != nil {
			return able[lot%len(able)]
		}
		return lot % ranks
	}
	i := 0
	for lot %= total; lot >= cells(pieces[i]); i++ {
		lot -= cells(pieces[i])
	}
	return pieces[i].Rank
}

// DecodeTasks appends the tasks in a message from Assign.
func (d *Directory) DecodeTasks(dst []Task, message []byte) ([]Task, error) {
	r := wire.NewReader(message)
	for r.More() {
		c, err := format.ReadChunk(r, d.arrays)
		if err != nil {
			return dst, err
		}
		pieces := make([]Piece, r.Int())
		for i := range pieces {
			pieces[i] = Piece{Rank: r.Int(), Want: r.Int(), Box: r.Box(len(c.Box.Size))}
		}
		dst = append(dst, Task{c, pieces})
	}
	return dst, r.Err()
}

// checkClaims returns an error if cells of the arrays marked in whole are unclaimed.
func (m *Match) checkClaims(whole []bool) error {
	for array, required := range whole {
		if !required {
			continue
		}
		if hole, found := m.Unclaimed(array); found {
			return errs.Mismatch("variable %q: no rank asks for the stored cells %v; mark it Partial to leave them out", m.d.arrays[array].Name, hole)
		}
	}
	return nil
}

// overlap returns an error if two pieces share a chunk.
func (m *Match) overlap() error {
	for _, c := range m.wanted {
		if pieces := m.pieces[c]; len(pieces) > 1 {
			// One piece is the chunk's own box, and the largest.
			slices.SortFunc(pieces, func(p, q Piece) int { return cmp.Or(q.Box.Len()-p.Box.Len(), p.Rank-q.Rank) })
			return fmt.Errorf("%w: variable %q: boxes of rank %d and rank %d overlap in %v",
				errs.ErrMismatch, m.d.arrays[c.Array].Name, pieces[0].Rank, pieces[1].Rank, pieces[1].Box)
		}
	}
	return nil
}
