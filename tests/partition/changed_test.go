package partition

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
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

func restoreUnchanged(s site) {
	got := &oldState{Nodes: make([]oldCell, 1), Patches: map[int64][]oldCell{int64(s.rank): nil}}
	want := savedState(s.rank)
	got.ids, got.Solver = want.ids, want.Solver
	got.Solver.U, got.Solver.rng = make([]float64, 3), rand.PCG{}
	if s.restore(ckpt.Struct(got)...); !reflect.DeepEqual(got, want) {
		s.Fatalf("got %+v, want %+v", got, want)
	}
}

func restoreChanged(s site) {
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
	for _, m := range testkit.Modes() {
		on(r, 3, m.Dir(root), m.Options(), func(s site) {
			s.Check(m.Save(s.Store, 1, ckpt.Struct(savedState(s.rank))...))
			restoreUnchanged(s)
		})
		on(r, 2, m.Dir(root), m.Options(), restoreChanged)
	}
})

func TestChangedProgramMatchesByName(t *testing.T) {
	changedJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, t.TempDir())
}

// extras are what only version 2 saves.
type extras struct {
	Nodes   []int           `ckpt:",keyed,ids=IDs,optional"`
	Patches map[int64][]int `ckpt:",blocks,optional"`
	X       []int           `ckpt:",rows,owner=Owner,optional"`
	V       []int           `ckpt:",rows,follow=X,optional"`

	IDs   []int64        `ckpt:"-"`
	Owner func(*int) int `ckpt:"-"`
}

func extrasOf(rank, value int) *extras {
	return &extras{[]int{value}, map[int64][]int{int64(rank): {value}}, []int{value}, []int{value}, []int64{int64(rank)}, func(*int) int { return 0 }}
}

var versionsJob = mpitest.Define("versions", func(r *mpitest.Rank, dir string) {
	// The large variable is more than a rank copies in order to undo a read.
	ids, large := make([]int64, 300*r.World.Rank()), make([][1 << 16]byte, 300*r.World.Rank())
	for i := range ids {
		ids[i] = int64(i)
	}
	for version, vars := range [][]ckpt.Var{nil, append(ckpt.Struct(extrasOf(r.World.Rank(), 2)), ckpt.Keyed("large", ids, large))} {
		opts := ckpt.Options{Fresh: true, Version: version + 1, Attrs: map[string]string{"model": []string{"ideal", "viscous"}[version]}}
		on(r, 2, dir, opts, func(s site) { s.Check(s.Save(10*version, vars...)) })
	}
	on(r, 2, dir, ckpt.Options{Logger: slog.New(slog.DiscardHandler)}, func(s site) {
		got, want := extrasOf(1-s.rank, 7), extrasOf(1-s.rank, 7)
		var offered []string
		rejecting := func(vars ...ckpt.Var) (int, error) {
			return s.RestoreFunc(func(c *ckpt.Checkpoint) error {
				offered = append(offered, c.Attrs()["model"])
				if err := c.Read(vars...); err != nil || c.Version() < 2 || s.rank == 0 {
					return err
				}
				return ckpt.ErrSkip
			})
		}
		step, err := rejecting(ckpt.Struct(got)...)
		got.Owner, want.Owner = nil, nil
		if s.Check(err); step != 0 || !slices.Equal(offered, []string{"viscous", "ideal"}) || !reflect.DeepEqual(got, want) {
			s.Fatalf("offered %q, and restored step %d as %+v", offered, step, got)
		}
		_, err = rejecting(ckpt.Keyed("large", ids, large).Optional())
		s.mismatch(err, "an older checkpoint would not overwrite")
	})
})

func TestRejectedVersionLeavesNothingBehind(t *testing.T) {
	versionsJob.Run(t, mpitest.Cluster{Ranks: 2}, t.TempDir())
}

func TestStructLeavesNoFieldOut(t *testing.T) {
	type endless struct {
		Next *endless `ckpt:",struct"`
	}
	loop := new(endless)
	loop.Next = loop
	store, err := ckpt.Open(t.TempDir(), ckpt.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for want, vars := range map[string][]ckpt.Var{
		"the pointer is nil":  ckpt.Struct[oldState](nil),
		"int is not a struct": ckpt.Struct(new(int)),
		"nest without end":    ckpt.Struct(loop),
		`"hook"`:              ckpt.Struct(&struct{ hook func() }{func() {}}),
		`unknown option "row"`: ckpt.Struct(&struct {
			A []int `ckpt:",row"`
		}{}),
		"both rows and local": ckpt.Struct(&struct {
			A []int `ckpt:",rows,local"`
		}{}),
		"rows needs a slice": ckpt.Struct(&struct {
			A int `ckpt:",rows"`
		}{}),
		"needs a map[int64][]T": ckpt.Struct(&struct {
			A map[int][]int `ckpt:",blocks"`
		}{}),
		"keyed needs ids=FIELD": ckpt.Struct(&struct {
			A []int `ckpt:",keyed"`
		}{}),
		"rows has no option ids=": ckpt.Struct(&struct {
			A []int `ckpt:",rows,ids=A"`
		}{}),
		"no such field": ckpt.Struct(&struct {
			A []int `ckpt:",keyed,ids=B"`
		}{}),
		"that field needs a tag": ckpt.Struct(&struct {
			A []int `ckpt:",keyed,ids=B"`
			B []int64
		}{}),
		"func(int) int, not func(*int) int": ckpt.Struct(&struct {
			A []int         `ckpt:",rows,owner=B"`
			B func(int) int `ckpt:"-"`
		}{}),
		`both stored as "A"`: ckpt.Struct(&struct {
			A int
			B int `ckpt:"A"`
		}{}),
	} {
		if err := store.Save(1, vars...); !errors.Is(err, ckpt.ErrMismatch) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	type untagged struct {
		layout.Box
		hidden []string
	}
	got, want := untagged{}, untagged{layout.Whole([]int{4}), []string{"a"}}
	saveErr := store.Save(1, ckpt.Struct(&want)...)
	_, err = store.Restore(ckpt.Struct(&got)...)
	if err := errors.Join(saveErr, err, store.Close()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
