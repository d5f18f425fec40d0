package partition

import (
	"math"
	"reflect"
	"slices"
	"sort"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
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

// particlesOf returns a rank's particles, and a value for each of many ids and keys.
// There are more of those than the buffer holds, so they move in several rounds.
func particlesOf(rank, ranks int) *particles {
	p := &particles{Owner: slabOf(ranks), IDs: series(24_000/ranks, int64(rank), int64(ranks))}
	p.X, p.Tags = ownedBy(rank, ranks)
	p.Values, p.Blocks = slices.Clone(p.IDs), blocksFor(p.IDs[:240/ranks], 1)
	return p
}

type particles struct {
	X      []float64         `ckpt:",rows,owner=Owner"`
	Tags   []int32           `ckpt:",rows,follow=X"`
	Values []int64           `ckpt:",keyed,ids=IDs"`
	Blocks map[int64][]int64 `ckpt:",blocks"`

	IDs   []int64            `ckpt:"-"`
	Owner func(*float64) int `ckpt:"-"`
}

func (p *particles) vars() []ckpt.Var {
	return list(ckpt.RowsBy("X", &p.X, p.Owner), ckpt.Rows("Tags", &p.Tags).Follow("X"), ckpt.Keyed("Values", p.IDs, p.Values), ckpt.Blocks("Blocks", p.Blocks))
}

var ownersJob = mpitest.Define("owners", func(r *mpitest.Rank, root string) {
	for i, m := range sampleModes() {
		opts := m.Options()
		opts.Buffer = 64 << 10
		on(r, 2, m.Dir(root), opts, func(s store) { s.Check(m.Save(s.Store, 1, ckpt.Struct(particlesOf(s.rank, s.ranks))...)) })
		on(r, 4-i, m.Dir(root), opts, func(s store) {
			got, want := particlesOf(s.rank, s.ranks), particlesOf(s.rank, s.ranks)
			got.X, got.Tags, got.Blocks = nil, nil, blocksFor(got.IDs[:len(got.Blocks)], 0)
			clear(got.Values)
			s.restore(got.vars()...)
			got.Owner, want.Owner = nil, nil
			if !reflect.DeepEqual(got, want) {
				s.Fatalf("%v on %d ranks: the state is wrong; the particles are %v, and should be %v", m, s.ranks, got.Tags, want.Tags)
			}
		})
	}
})

func TestParticlesIdsAndBlocksFindTheirRanks(t *testing.T) {
	ownersJob.Run(t, mpitest.Cluster{Nodes: []int{2, 2}}, t.TempDir())
}
