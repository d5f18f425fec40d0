package fetch

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// The checks in this file find overlaps and holes among the boxes of all ranks. They
// plan a read of chunks that do not exist, so no rank has to see all the boxes.

// CheckDisjoint returns an error that names two ranks if any of the boxes of all
// ranks overlap. It is collective.
func CheckDisjoint(t team.Team, arrays []layout.Array, boxes []Want) error {
	return checkBoxes(t, arrays, boxes, boxes, func(m *Match) error {
		var near []int
		for _, c := range m.wanted {
			wants := m.wants[c.Array]
			near = wants.overlapping(near, c.Box)
			if len(near) > 1 {
				pieces := make([]Piece, len(near))
				for i, at := range near {
					pieces[i] = wants.all[at]
					pieces[i].Box = c.Box.Intersect(pieces[i].Box)
				}
				// One piece is the chunk's own box, and it is the largest.
				slices.SortFunc(pieces, func(p, q Piece) int { return cmp.Or(q.Box.Len()-p.Box.Len(), p.Rank-q.Rank) })
				return errs.Mismatch("variable %q: boxes of rank %d and rank %d overlap in %v", arrays[c.Array].Name, pieces[0].Rank, pieces[1].Rank, pieces[1].Box)
			}
		}
		return nil
	})
}

// CheckCovered returns an error that names a hole if the boxes of all ranks do
// not cover the given array. It is collective.
func CheckCovered(t team.Team, arrays []layout.Array, array int, boxes []Want) error {
	a := &arrays[array]
	return checkBoxes(t, arrays, []Want{{Array: array, Box: layout.Split(a.Shape, t.Size(), t.Rank())}}, boxes, func(m *Match) error {
		if hole, found := m.hole(array); found {
			return errs.Mismatch("variable %q: no rank passes the cells %v of shape %v; mark it Sparse if holes are meant", a.Name, hole, a.Shape)
		}
		return nil
	})
}

// CheckWanted returns the error of [Reader.Read] if the wants of all ranks leave out cells
// of an array that is marked in whole. It serves data that has no index. It is collective.
func CheckWanted(t team.Team, arrays []layout.Array, wants []Want, whole []bool) error {
	if !slices.Contains(whole, true) {
		return nil
	}
	var stored []Want
	for i, a := range arrays {
		if whole[i] {
			stored = append(stored, Want{Array: i, Box: layout.Split(a.Shape, t.Size(), t.Rank())})
		}
	}
	wants = slices.DeleteFunc(slices.Clone(wants), func(w Want) bool { return !whole[w.Array] })
	return checkBoxes(t, arrays, stored, wants, func(m *Match) error { return m.CheckWanted(whole) })
}

// checkBoxes matches wants against stored boxes as if those were chunks, and agrees on
// what check finds in each rank's part of the match.
func checkBoxes(t team.Team, arrays []layout.Array, stored, wants []Want, check func(*Match) error) error {
	var chunks []format.Chunk
	for _, b := range stored {
		if b.Box.Len() > 0 {
			chunks = append(chunks, format.Chunk{Array: b.Array, Box: b.Box})
		}
	}
	d, err := BuildDirectory(t, arrays, chunks)
	if err != nil {
		return err
	}
	m, err := d.Match(t, wants)
	if err != nil {
		return err
	}
	return team.Agree(t, check(m))
}
