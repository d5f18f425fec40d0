package fetch_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/layout"
)

func TestChecksFindAnyOverlapOrHole(t *testing.T) {
	for seed := range uint64(40) {
		rng := seeded(seed)
		arrays := []layout.Array{arrayOf(1+rng.IntN(60), 1+rng.IntN(60))}
		tiling, ranks := partition(rng, 0, arrays[0].Shape, 1+rng.IntN(400)), 1+rng.IntN(8)
		run := func(boxes []fetch.Want) (disjoint, covered, wanted error) {
			dealt := deal(rng, boxes, ranks)
			return onAll(t, ranks, seed, func(r *simteam.Rank) error { return fetch.CheckDisjoint(r.World, arrays, dealt[r.ID]) }),
				onAll(t, ranks, seed, func(r *simteam.Rank) error { return fetch.CheckCovered(r.World, arrays, 0, dealt[r.ID]) }),
				onAll(t, ranks, seed, func(r *simteam.Rank) error { return fetch.CheckWanted(r.World, arrays, dealt[r.ID], []bool{true}) })
		}
		i := rng.IntN(len(tiling))
		corner := layout.Box{Offset: tiling[i].Box.Offset, Size: []int{1, 1}}

		disjoint, covered, wanted := run(append(slices.Clone(tiling), fetch.Want{Box: corner}))
		wantError(t, disjoint, errs.ErrMismatch, fmt.Sprint("overlap in ", corner))
		check(t, covered)
		check(t, wanted)

		disjoint, covered, wanted = run(slices.Delete(tiling, i, i+1))
		check(t, disjoint)
		wantError(t, covered, errs.ErrMismatch, "no rank passes the cells")
		wantError(t, wanted, errs.ErrMismatch, "no rank asks for the stored cells")
	}
}
