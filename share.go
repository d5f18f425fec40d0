package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/plan"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// A share is what one rank contributes to one stored array. An Array has boxes.
// Every other kind is a list: the runs of all ranks, end to end, so its shape
// is known only once they are counted.
type share struct {
	layout.Array
	// Digest is the checksum of a Value, which must be the same on all ranks.
	Digest format.Sum

	boxes   []stage.Source
	runs    [][]byte
	numbers []int64 // the one run of a companion
	size    int     // of an element in memory
	narrow  *elem.Narrower
}

// newShare returns an empty share of the data of v.
func newShare(v *Var, goType reflect.Type) (share, error) {
	t, err := elem.Of(goType)
	if err != nil {
		return share{}, err
	}
	sh := share{Array: layout.Array{Name: v.name, Kind: v.kind, Type: t, Sparse: v.sparse, Rounded: v.single}, size: t.Size}
	if v.single {
		if sh.Type, err = elem.Single(t); err == nil {
			sh.narrow = elem.NewNarrower(t)
		}
	}
	return sh, err
}

// companionOf returns a share of the numbers that are stored beside the data of v.
func companionOf(v *Var, part layout.Part, numbers []int64) share {
	array := layout.Array{Name: v.name, Kind: v.kind, Part: part, Type: elem.Int64}
	return share{Array: array, runs: [][]byte{bytesOf(numbers)}, numbers: numbers, size: 8}
}

// endsOf returns the companion that records where each rank's share of v ends.
func endsOf(v *Var) share { return companionOf(v, layout.PartEnds, nil) }

// compareShares orders by name, and puts a variable's data before its companions.
func compareShares(a, b share) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Part, b.Part))
}

// sharesOf returns the caller's shares in order, one for each stored array. It is local.
func sharesOf(vars []Var) ([]share, error) {
	shares := make([]share, 0, len(vars))
	for i := range vars {
		v := &vars[i]
		if err := v.check(); err != nil {
			return nil, v.blame(err)
		}
		own, err := v.state.shares(v)
		if err == nil && v.kind != layout.KindArray {
			list := own[0].Array
			list.Shape = []int{0}
			err = list.Check()
		}
		if err != nil {
			return nil, v.blame(err)
		}
		shares = append(shares, own...)
	}
	slices.SortStableFunc(shares, compareShares)
	merged := shares[:0]
	for _, sh := range shares {
		if len(merged) == 0 || compareShares(merged[len(merged)-1], sh) != 0 {
			merged = append(merged, sh)
			continue
		}
		last := &merged[len(merged)-1]
		if sh.Kind != layout.KindArray || !last.agrees(&sh) {
			return nil, fmt.Errorf("%w: variable %q is passed twice, as %v and as %v; only the boxes of one Array share a name", ErrMismatch, sh.Name, &last.Array, &sh.Array)
		}
		last.boxes = append(last.boxes, sh.boxes...)
	}
	return merged, checkColumns(vars)
}

// agrees reports whether two shares describe their array alike.
func (sh *share) agrees(other *share) bool {
	return sh.Kind == other.Kind && sh.Type.Equal(other.Type) && slices.Equal(sh.Shape, other.Shape) &&
		sh.Sparse == other.Sparse && sh.Rounded == other.Rounded && sh.Form == other.Form
}

// count returns the elements that a rank contributes to a list.
func (sh *share) count(rank int) (n int) {
	switch {
	case sh.Part == layout.PartEnds:
		return 1
	case sh.Kind == layout.KindValue && rank != 0:
		return 0
	}
	for _, b := range sh.boxes {
		n += b.Box.Len()
	}
	for _, run := range sh.runs {
		n += len(run) / sh.size
	}
	return n
}

// place gives the lists their shapes and each share its place, and checks that
// the boxes tile their arrays and that no id is saved twice. All ranks pass shares
// of the same arrays. It is collective, with two reductions however many arrays
// there are, and two more if any has ids.
func place(t team.Team, shares []share) ([]layout.Array, []stage.Source, error) {
	if err := checkUnique(t, shares); err != nil {
		return nil, nil, err
	}
	sums := make([]int64, 2*len(shares)) // an Array's measure, or a list's count
	var counts []int64
	for i := range shares {
		sh, sum := &shares[i], (*grid.Measure)(sums[2*i:])
		for _, b := range sh.boxes {
			sum.Add(b.Box)
		}
		if sh.Kind != layout.KindArray {
			sum[0] = int64(sh.count(t.Rank()))
			counts = append(counts, sum[0])
		}
	}
	if err := t.Allreduce(sums, team.Sum); err != nil {
		return nil, nil, err
	}
	offsets, err := t.Exscan(counts)
	if err != nil {
		return nil, nil, err
	}
	arrays := make([]layout.Array, len(shares))
	sources := make([]stage.Source, 0, len(shares))
	suspect, dataEnd, packer := -1, int64(0), new(packer)
	for i := range shares {
		sh := &shares[i]
		if sh.Kind != layout.KindArray {
			sh.Shape = []int{int(sums[2*i])}
			sh.lay(int(offsets[0]), counts[0] > 0, dataEnd, packer)
			if sh.Part == layout.PartData {
				dataEnd = offsets[0] + counts[0]
			}
			offsets, counts = offsets[1:], counts[1:]
		} else if suspect < 0 && !sh.Sparse && !grid.Measure(sums[2*i:]).Tiles(sh.Shape) {
			suspect = i
		}
		arrays[i] = sh.Array
		for _, b := range sh.boxes {
			if b.Array = i; b.Box.Len() > 0 {
				sources = append(sources, b)
			}
		}
	}
	return arrays, sources, checkTiling(t, arrays, sources, suspect)
}

// lay turns the runs of a list into boxes from offset on.
func (sh *share) lay(offset int, contributes bool, dataEnd int64, p *packer) {
	if !contributes {
		return
	}
	for i := range sh.boxes { // in place of runs that are not in memory
		b := &sh.boxes[i]
		b.Box = grid.Span(offset, offset+b.Box.Len())
		b.View.Box, offset = b.Box, offset+b.Box.Len()
	}
	if sh.Part == layout.PartEnds {
		sh.runs = [][]byte{bytesOf([]int64{dataEnd})}
	}
	for runs := sh.runs; len(runs) > 0; {
		n, bytes := packable(runs)
		box := grid.Span(offset, offset+bytes/sh.size)
		source := stage.Source{Box: box, View: grid.View{Box: box, Elem: sh.size}, Narrow: sh.narrow}
		if n == 1 {
			source.View.Data = runs[0]
		} else {
			source.Load = p.loader(runs[:n])
		}
		sh.boxes, runs, offset = append(sh.boxes, source), runs[n:], offset+box.Size[0]
	}
}

// checkTiling intersects the boxes that a sum cannot vouch for: those of sparse
// arrays, and those of the suspect, if it is not negative, whose sum was wrong.
func checkTiling(t team.Team, arrays []layout.Array, sources []stage.Source, suspect int) error {
	if suspect < 0 && !slices.ContainsFunc(arrays, func(a layout.Array) bool { return a.Sparse }) {
		return nil
	}
	var boxes []plan.Want
	for _, s := range sources {
		if s.Array == suspect || suspect < 0 && arrays[s.Array].Sparse {
			boxes = append(boxes, plan.Want{Array: s.Array, Box: s.Box})
		}
	}
	if err := plan.CheckDisjoint(t, arrays, boxes); err != nil || suspect < 0 {
		return err
	}
	return cmp.Or(plan.CheckCovered(t, arrays, suspect, boxes), errors.New("the boxes do not tile their array"))
}
