package tests

// The package tests/tolerance has the whole guarantee. This file has what needs MPI or libhdf5.

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

var toleranceJob = inEveryMode("tolerance", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	const share, bound = 0x1p-12, 0x1p-9
	shape, rank, ranks := []int{90, 200}, r.World.Rank(), r.World.Size()
	all, want := make([]float64, 90*200), make([]float64, 90*200)
	for i := range all {
		all[i] = 3 * math.Sin(float64(i)/50)
	}
	all[1], all[len(all)-1] = -4, 4 // The ends of the range lie on different nodes.
	for i, x := range all {
		want[i] = float64(int(math.Round(x/(2*bound)))) * 2 * bound
	}
	exact := []float64{math.Float64frombits(0x7ff0_0000_0000_0bad), math.Inf(-1), math.Copysign(0, -1), -1e34}
	copy(all[9000:], exact)
	copy(want[9000:], exact)
	slab := func(cells []float64, rank int) ckpt.Var {
		box := layout.Box{Offset: []int{rank * 90 / ranks, 0}, Size: []int{90 / ranks, 200}}
		return ckpt.Array("u", cells[box.Offset[0]*200:][:box.Len()], shape, box)
	}

	s, got := testkit.Open(r, dir, m.Options()), make([]float64, len(all))
	if err := s.Save(1, slab(all, rank).Tolerance(float64(1+rank))); !errors.Is(err, ckpt.ErrMismatch) {
		r.Fatalf("bounds that differ give %v", err)
	}
	// The second save has what the first has restored, on other ranks.
	for step, u := range []ckpt.Var{slab(all, rank).RelativeTolerance(share), slab(got, ranks-1-rank).Tolerance(bound)} {
		r.Check(m.Save(s, step, u))
		clear(got)
		_, err := s.Restore(ckpt.Array("u", got, shape, layout.Whole(shape)))
		r.Check(err)
		if !slices.Equal(elem.Bytes(got), elem.Bytes(want)) {
			r.Fatalf("step %d is not rounded to the nearest multiples of twice the bound", step)
		}
	}
	r.Check(s.Close())
})

func TestToleranceInEveryMode(t *testing.T) { toleranceJob.Run(t, twoNodes, t.TempDir()) }
