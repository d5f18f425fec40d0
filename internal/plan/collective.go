package plan

import (
	"cmp"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// deliver exchanges outboxes. Messages come from this package, so one that does
// not decode is a failure of the transport.
func deliver(t team.Team, out team.Outbox, receive func(from int, message []byte) error) error {
	var first error
	err := team.Deliver(t, out, func(from int, message []byte) { first = cmp.Or(first, receive(from, message)) })
	return cmp.Or(err, first)
}

// Build makes a directory of the chunks of all ranks. It is collective.
func Build(t team.Team, arrays []layout.Array, chunks []format.Chunk) (*Directory, error) {
	census := Count(arrays, chunks)
	if err := t.Allreduce(census.Totals, team.Sum); err != nil {
		return nil, err
	}
	if err := t.Allreduce(census.Extents, team.Max); err != nil {
		return nil, err
	}
	d := NewDirectory(arrays, census, t.Size())
	return d, deliver(t, d.Route(chunks), func(_ int, message []byte) error { return d.Keep(message) })
}

func (d *Directory) match(t team.Team, wants []Want) (*Match, error) {
	m := d.NewMatch()
	return m, deliver(t, d.Ask(wants), m.Add)
}

// Plan returns the caller's share of the reading that the wants of all ranks
// need. It is an error if cells of an array marked in whole are wanted by no
// rank. It is collective.
func (d *Directory) Plan(t team.Team, wants []Want, whole []bool, holders Holders) ([]Task, error) {
	m, err := d.match(t, wants)
	if err != nil {
		return nil, err
	}
	if err := team.Agree(t, m.checkClaims(whole)); err != nil {
		return nil, err
	}
	return m.assign(t, holders)
}

// PlanAll returns the caller's share of reading every chunk. It is collective.
func (d *Directory) PlanAll(t team.Team, holders Holders) ([]Task, error) {
	m := d.NewMatch()
	m.AddAll()
	return m.assign(t, holders)
}

func (m *Match) assign(t team.Team, holders Holders) (tasks []Task, _ error) {
	err := deliver(t, m.Assign(holders), func(_ int, message []byte) (err error) {
		tasks, err = m.d.DecodeTasks(tasks, message)
		return err
	})
	return tasks, err
}

// matchBoxes matches wants against boxes that stand in for chunks.
func matchBoxes(t team.Team, arrays []layout.Array, boxes, wants []Want) (*Match, error) {
	var chunks []format.Chunk
	for _, b := range boxes {
		if b.Box.Len() > 0 {
			chunks = append(chunks, format.Chunk{Array: b.Array, Box: b.Box})
		}
	}
	d, err := Build(t, arrays, chunks)
	if err != nil {
		return nil, err
	}
	return d.match(t, wants)
}

// CheckDisjoint returns an error that names two ranks if any of the boxes of all
// ranks overlap. It is collective.
func CheckDisjoint(t team.Team, arrays []layout.Array, boxes []Want) error {
	m, err := matchBoxes(t, arrays, boxes, boxes)
	if err != nil {
		return err
	}
	return team.Agree(t, m.overlap())
}

// CheckCovered returns an error that names a hole if the boxes of all ranks do
// not cover the given array. It is collective.
func CheckCovered(t team.Team, arrays []layout.Array, array int, boxes []Want) error {
	a := &arrays[array]
	m, err := matchBoxes(t, arrays, []Want{{array, layout.Split(a.Shape, t.Size(), t.Rank())}}, boxes)
	if err != nil {
		return err
	}
	if hole, found := m.Unclaimed(array); found {
		err = errs.Mismatch("variable %q: no rank passes the cells %v of shape %v; mark it Sparse if holes are meant", a.Name, hole, a.Shape)
	}
	return team.Agree(t, err)
}
