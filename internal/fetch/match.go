package fetch

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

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

// Ask addresses wants to directory ranks, which pass the messages to Match.Add.
func (d *Directory) Ask(wants []Want) team.Outbox {
	out := team.Outbox{}
	for i, w := range wants {
		if w.Box.Len() == 0 {
			continue
		}
		l := &d.lists[w.Array]
		l.binsNear(w.Box, 0, 0, func(bin int) {
			to := l.rankOf(bin, d.ranks)
			out[to] = format.AppendBox(format.AppendInt(format.AppendInt(out[to], i), w.Array), w.Box)
		})
	}
	return out
}

// A Match records which ranks want the chunks that one directory rank lists.
type Match struct {
	d      *Directory
	pieces map[*format.Chunk][]Piece
	wanted []*format.Chunk
}

// NewMatch returns a Match that has no wants yet.
func (d *Directory) NewMatch() *Match { return &Match{d: d, pieces: map[*format.Chunk][]Piece{}} }

// Add records the wants in a message from Ask.
func (m *Match) Add(from int, message []byte) error {
	r := format.NewReader(message)
	for r.More() {
		want, array := r.Int(), r.Int()
		box := r.Box(len(m.d.arrays[array].Shape))
		l := &m.d.lists[array]
		l.search(box, func(i int) {
			c := &l.chunks[i]
			if m.pieces[c] == nil {
				m.wanted = append(m.wanted, c)
			}
			m.pieces[c] = append(m.pieces[c], Piece{from, want, c.Box.Intersect(box)})
		})
	}
	return r.Err()
}

// Match sends the wants of all ranks to the directory ranks. It is collective.
func (d *Directory) Match(t team.Team, wants []Want) (*Match, error) {
	m := d.NewMatch()
	return m, exchange(t, d.Ask(wants), m.Add)
}

// MatchAll returns a Match in which every chunk is to be read, though no rank wants its cells.
func (d *Directory) MatchAll() *Match {
	m := d.NewMatch()
	for _, list := range d.lists {
		for i := range list.chunks {
			m.wanted = append(m.wanted, &list.chunks[i])
		}
	}
	return m
}

// CheckWanted returns ErrMismatch if no rank wants some of the listed cells of an
// array that is marked in whole.
func (m *Match) CheckWanted(whole []bool) error {
	for array, required := range whole {
		if !required {
			continue
		}
		if hole, found := m.hole(array); found {
			return errs.Mismatch("variable %q: no rank asks for the stored cells %v; mark it Partial to leave them out", m.d.arrays[array].Name, hole)
		}
	}
	return nil
}

// hole returns some listed cells of an array that no rank wants.
func (m *Match) hole(array int) (_ layout.Box, found bool) {
	var boxes []layout.Box
	for i := range m.d.lists[array].chunks {
		c := &m.d.lists[array].chunks[i]
		boxes = boxes[:0]
		for _, p := range m.pieces[c] {
			boxes = append(boxes, p.Box)
		}
		if hole, found := grid.Hole(c.Box, boxes); found {
			return hole, true
		}
	}
	return layout.Box{}, false
}

// Assign gives each wanted chunk to one reader, which passes the message to
// DecodeTasks. A nil holders lets any rank read any file.
func (m *Match) Assign(holders Holders) team.Outbox {
	out := team.Outbox{}
	for _, c := range m.wanted {
		pieces := m.pieces[c]
		slices.SortFunc(pieces, func(p, q Piece) int { return cmp.Or(p.Rank-q.Rank, p.Want-q.Want) })
		to := pickReader(c, pieces, holders.of(c.File), m.d.ranks)
		message := format.AppendInt(format.AppendChunk(out[to], c), len(pieces))
		for _, p := range pieces {
			message = format.AppendBox(format.AppendInt(format.AppendInt(message, p.Rank), p.Want), p.Box)
		}
		out[to] = message
	}
	return out
}

// pickReader draws lots among the able ranks that want the chunk, weighted by how much of
// it they want. So each rank reads about as much as it receives, and what it reads is mostly
// its own. Neighbouring chunks of a file draw the same lot, so that one read can fetch them.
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
	r := format.NewReader(message)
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

// Distribute returns the tasks that the directory ranks give the caller. It is collective.
func (m *Match) Distribute(t team.Team, holders Holders) (tasks []Task, _ error) {
	err := exchange(t, m.Assign(holders), func(_ int, message []byte) (err error) {
		tasks, err = m.d.DecodeTasks(tasks, message)
		return err
	})
	return tasks, err
}
