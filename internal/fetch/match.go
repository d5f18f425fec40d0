package fetch

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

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
	wants  wantLists
	wanted []*format.Chunk
}

// NewMatch returns a Match that has no wants yet. It ends the use of the directory's previous Match.
func (d *Directory) NewMatch() *Match {
	d.matches++
	return &Match{d: d, wants: wantLists{}}
}

// Add records the wants in a message from Ask. The other methods come after all its calls.
func (m *Match) Add(from int, message []byte) error {
	r := format.NewReader(message)
	for r.More() {
		want, array := r.Int(), r.Int()
		box := r.Box(len(m.d.arrays[array].Shape))
		m.wants.add(array, Piece{from, want, box})
		l := &m.d.lists[array]
		l.search(box, func(i int) {
			if l.wantedIn[i] != m.d.matches {
				l.wantedIn[i] = m.d.matches
				m.wanted = append(m.wanted, &l.chunks[i])
			}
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

// manyWants is the number of wants of one chunk from which a search for holes chunk by chunk is slow.
const manyWants = 32

// hole returns some listed cells of an array that no rank wants.
func (m *Match) hole(array int) (_ layout.Box, found bool) {
	list, wants := &m.d.lists[array], m.wants[array]
	var boxes []layout.Box
	var near []int
	gather := func(box layout.Box) []layout.Box {
		near, boxes = wants.overlapping(near, box), boxes[:0]
		for _, i := range near {
			boxes = append(boxes, wants.all[i].Box)
		}
		return boxes
	}
	triedAll := false
	for i := range list.chunks {
		box := list.chunks[i].Box
		if hole, found := grid.Hole(box, gather(box)); found {
			return hole, true
		}
		if len(boxes) >= manyWants && !triedAll {
			triedAll = true
			if _, found := grid.Hole(list.tree.Bounds(), gather(list.tree.Bounds())); !found {
				break
			}
		}
	}
	return layout.Box{}, false
}

// Assign gives each wanted chunk to one reader, which passes the message to Plan.Add. A
// message holds each want once, however many of its chunks the want overlaps. A nil holders
// lets any rank read any file.
func (m *Match) Assign(holders Holders) team.Outbox {
	var near []int
	byReader := map[int][]*format.Chunk{}
	for _, c := range m.wanted {
		wants := m.wants[c.Array]
		near = wants.overlapping(near, c.Box)
		to := pickReader(c, wants, near, holders.of(c.File), m.d.ranks)
		byReader[to] = append(byReader[to], c)
	}
	out := team.Outbox{}
	for to, chunks := range byReader {
		var message []byte
		for _, c := range chunks {
			wants := m.wants[c.Array]
			near = slices.DeleteFunc(wants.overlapping(near, c.Box), func(i int) bool { return wants.sentTo[i] == to+1 })
			message = format.AppendInt(format.AppendChunk(message, c), len(near))
			for _, i := range near {
				w := &wants.all[i]
				message = format.AppendBox(format.AppendInt(format.AppendInt(message, w.Rank), w.Want), w.Box)
				wants.sentTo[i] = to + 1
			}
		}
		out[to] = message
	}
	return out
}

// pickReader draws lots among the able ranks that want the chunk, weighted by how much of
// it they want. So each rank reads about as much as it receives, and what it reads is mostly
// its own. Neighbouring chunks of a file draw the same lot, so that one read can fetch them.
func pickReader(c *format.Chunk, wants *wantList, near, able []int, ranks int) int {
	lot := int(grid.Mix(uint64(c.File)<<40^uint64(c.Offset>>22)) >> 1)
	cells := func(i int) int {
		w := &wants.all[i]
		if able != nil && !slices.Contains(able, w.Rank) {
			return 0
		}
		return grid.Common(c.Box, w.Box)
	}
	total := 0
	for _, i := range near {
		total += cells(i)
	}
	if total == 0 {
		if able != nil {
			return able[lot%len(able)]
		}
		return lot % ranks
	}
	i := 0
	for lot %= total; lot >= cells(near[i]); i++ {
		lot -= cells(near[i])
	}
	return wants.all[near[i]].Rank
}

// Distribute returns the tasks that the directory ranks give the caller. It is collective.
func (m *Match) Distribute(t team.Team, holders Holders) ([]Task, error) {
	plan := m.d.NewPlan()
	err := exchange(t, m.Assign(holders), plan.Add)
	return plan.Tasks(), err
}
