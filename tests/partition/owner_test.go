package partition

import (
	"math"
	"slices"
	"sort"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

// slabOf returns the owner function of slabs of the unit interval.
func slabOf(ranks int) func(*float64) int {
	return func(x *float64) int {
		return sort.Search(ranks-1, func(i int) bool { return *x < float64(i+1)/float64(ranks) })
	}
}

// ownedBy returns the particles of a rank, from those on and one ulp beside every
// boundary of up to four slabs.
func ownedBy(rank, ranks int) (x []float64, ids []int32) {
	var all []float64
	for _, edge := range []float64{0, 1. / 4, 1. / 3, 1. / 2, 2. / 3, 3. / 4, 1} {
		all = append(all, math.Nextafter(edge, -1), edge, math.Nextafter(edge, 2))
	}
	for id := range all {
		if slabOf(ranks)(&all[id]) == rank {
			x, ids = append(x, all[id]), append(ids, int32(id))
		}
	}
	return x, ids
}

var edgesJob = mpitest.Define("edges", func(r *mpitest.Rank, root string) {
	for _, m := range testkit.Modes() {
		var x []float64
		var ids []int32
		vars := func(s site) []ckpt.Var {
			return list(ckpt.RowsBy("x", &x, slabOf(s.ranks)), ckpt.Rows("id", &ids).Follow("x"))
		}
		on(r, 2, m.Dir(root), m.Options(), func(s site) {
			x, ids = ownedBy(s.rank, s.ranks)
			s.Check(m.Save(s.Store, 1, vars(s)...))
		})
		for ranks := 2; ranks <= 4; ranks++ {
			on(r, ranks, m.Dir(root), m.Options(), func(s site) {
				x, ids = nil, nil
				s.restore(vars(s)...)
				if wantX, wantIDs := ownedBy(s.rank, ranks); !slices.Equal(x, wantX) || !slices.Equal(ids, wantIDs) {
					s.Fatalf("%v on %d ranks: got %v %v, want %v %v", m, ranks, ids, x, wantIDs, wantX)
				}
			})
		}
	}
})

func TestParticlesAtEdgesAppearOnce(t *testing.T) {
	edgesJob.Run(t, mpitest.Cluster{Nodes: []int{2, 2}}, t.TempDir())
}
