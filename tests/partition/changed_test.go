package partition

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/layout"
)

type (
	oldCell struct {
		Mass    float32
		Dropped uint8
		Level   int16
	}
	newCell struct {
		Level int64
		Added int8 `ckpt:",optional"`
		Mass  float64
	}
)

// oldState and newState are one program before and after a year's work.
type oldState struct {
	Time    float32
	Dropped string
	Cells   []oldCell           `ckpt:"cells,rows"`
	Nodes   []oldCell           `ckpt:"nodes, Keyed, ids = ids"`
	Patches map[int64][]oldCell `ckpt:",blocks"`
	Solver  struct {
		rng rand.PCG  `ckpt:",local"`
		U   []float64 `ckpt:"u,array,shape=Shape,box=Box,halo=Halo,float32"`

		Shape, Halo []int      `ckpt:"-"`
		Box         layout.Box `ckpt:"-"`
	} `ckpt:"solver,struct"`
	ids []int64 `ckpt:"-"`
}

type newState struct {
	Blocks  map[int64][]newCell `ckpt:"Patches,blocks"`
	Charges []float64           `ckpt:",rows,follow=Cells,optional"`
	Nodes   []newCell           `ckpt:"nodes,keyed,ids=IDs"`
	Cells   []newCell           `ckpt:"cells,rows,owner=Owner"`
	Added   int                 `ckpt:",optional"`
	Time    float64

	IDs   []int64            `ckpt:"-"`
	Owner func(*newCell) int `ckpt:"-"`
}

func savedState(rank int) *oldState {
	cell := oldCell{Mass: float32(rank) + 0.1, Level: int16(rank)}
	o := &oldState{Time: 0.1, Dropped: "x", Cells: []oldCell{cell}, Nodes: []oldCell{cell}, ids: []int64{int64(-rank)}}
	o.Patches = map[int64][]oldCell{int64(rank): {cell, cell}}
	o.Solver.rng.Seed(uint64(rank), 1)
	o.Solver.U, o.Solver.Shape, o.Solver.Halo = []float64{0, float64(rank) + 0.5, 0}, []int{3}, []int{1}
	o.Solver.Box = layout.Split(o.Solver.Shape, 3, rank)
	return o
}

func restoreUnchanged(s store) {
	got := &oldState{Nodes: make([]oldCell, 1), Patches: map[int64][]oldCell{int64(s.rank): nil}}
	want := savedState(s.rank)
	got.ids, got.Solver = want.ids, want.Solver
	got.Solver.U, got.Solver.rng = make([]float64, 3), rand.PCG{}
	s.restore(ckpt.Struct(got)...)
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("got %+v, want %+v", got, want)
	}
}

func restoreChanged(s store) {
	cell := func(rank int) newCell { return newCell{Level: int64(rank), Mass: float64(float32(rank) + 0.1)} }
	got := &newState{
		Blocks: map[int64][]newCell{2: nil, int64(s.rank): nil}, Charges: []float64{7, 7, 7}, Added: 9,
		IDs: []int64{-2, int64(s.rank - 1)}, Nodes: make([]newCell, 2), Owner: func(c *newCell) int { return int(c.Level % 2) },
	}
	s.restore(ckpt.Struct(got)...)
	got.Owner = nil
	cells := [][]newCell{{cell(0), cell(2)}, {cell(1)}}[s.rank]
	want := &newState{
		Blocks: map[int64][]newCell{2: {cell(2), cell(2)}, int64(s.rank): {cell(s.rank), cell(s.rank)}},
		Cells:  cells, Charges: make([]float64, len(cells)), Added: 9, Time: float64(float32(0.1)),
		IDs: got.IDs, Nodes: []newCell{cell(2), cell(1 - s.rank)},
	}
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("got %+v, want %+v", got, want)
	}
	s.refuses(ckpt.Struct(&struct{ Pressure float64 }{}), `"Pressure"`, `"Dropped" (value`, `"nodes" (keyed`, `"solver/u" (array float32`)
	s.refuses(list(ckpt.Keyed("nodes", nil, []struct{ Spin int }{})), "Spin", `["Mass" "Dropped" "Level"]`)
	s.refuses(list(ckpt.Blocks("Patches", map[int64][]struct{ Mass int32 }{})), "Mass", "float32", "int32")
	s.refuses(list(ckpt.Rows("cells", new([]uint64))), "uint64")
}

var changedJob = mpitest.Define("changed", func(r *mpitest.Rank, root string) {
	for _, m := range sampleModes() {
		on(r, 3, m.Dir(root), m.Options(), func(s store) {
			s.Check(m.Save(s.Store, 1, ckpt.Struct(savedState(s.rank))...))
			restoreUnchanged(s)
		})
		on(r, 2, m.Dir(root), m.Options(), restoreChanged)
	}
})

func TestChangedProgramMatchesByName(t *testing.T) {
	changedJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, t.TempDir())
}
