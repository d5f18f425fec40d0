package tests

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// A web has each kind of node that format version 4 adds. Its fixture holds webOf, so neither may change.
type web struct {
	self        *web
	field, rest []float64
	empty       []int16
	count       *int
	inner       struct{ count int }
	byName      map[string]*web
	held        any
	random      *rand.Rand
	comm        *mpi.Comm `ckpt:"-"`
	_           [0]pair
}

type pair struct{ first, second any }

const longName = "a name that is long enough to be stored only once"

// webOf returns a web with the given number of cells, of which the last tells the step.
func webOf(rank, step, cells int) *web {
	w := &web{field: make([]float64, cells), empty: []int16{}, random: rand.New(rand.NewPCG(uint64(rank), uint64(step)))}
	for i := range w.field {
		w.field[i] = float64(rank + i/4)
	}
	w.self, w.rest, w.count, w.inner.count, w.field[cells-1] = w, w.field[1:2], &w.inner.count, rank, float64(step)
	w.byName, w.held = map[string]*web{longName: w}, pair{w, pair{rank, longName}}
	return w
}

func (w *web) check(rank, step, cells int) error {
	want := webOf(rank, step, cells)
	if w.self != w || !slices.Equal(w.field, want.field) || &w.rest[0] != &w.field[1] || cap(w.rest) != cells-1 || w.empty == nil ||
		w.count != &w.inner.count || *w.count != rank || w.byName[longName] != w || w.held != (pair{w, pair{rank, longName}}) ||
		w.random.Uint64() != want.random.Uint64() {
		return errors.New("the web is not as it was saved")
	}
	return nil
}

// webCells gives rank 0 no large slice.
func webCells(rank int) int { return 3 + rank*200_000 }

var graphJob = inEveryMode("graph", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	rank, opts := r.World.Rank(), m.Options()
	if m.Layout != ckpt.LayoutHDF5 {
		opts.Incremental = ckpt.On
	}
	s := testkit.Open(r, dir, opts)
	for step := 1; step <= 2; step++ {
		w := webOf(rank, step, webCells(rank))
		r.Check(m.Save(s, step, ckpt.Graph("web", w)))
	}
	r.Check(s.Wait())
	if stats := s.Stats(); opts.Incremental == ckpt.On && stats.Written > stats.Stored/2 || m.Compress == ckpt.CompressZstd && stats.Ratio() < 2 {
		r.Fatalf("the large slices are not incremental, or not compressed: %+v", stats)
	}
	if manifest, err := manifestOf(newest(dir)); err != nil || manifest.Version != format.GraphVersion {
		r.Fatalf("the manifest is %+v: %v", manifest, err)
	}
	got, last := &web{comm: r.World}, new(web)
	_, err := s.Restore(ckpt.Graph("web", got), ckpt.Graph("web", last).From(2))
	r.Check(err)
	r.Check(errors.Join(got.check(rank, 2, webCells(rank)), last.check(2, 2, webCells(2)), s.Close()))
	if got.comm != r.World {
		r.Fatalf("the skipped field has changed")
	}
})

func TestGraphInEveryMode(t *testing.T) {
	graphJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, t.TempDir())
}

var graphFaultsJob = mpitest.Define("graph faults", func(r *mpitest.Rank, dir string) {
	rank, cells := r.World.Rank(), 100_000
	s := testkit.Open(r, dir, ckpt.Options{Compress: ckpt.CompressNone, Keep: 3})
	r.Check(s.Save(1, ckpt.Local("other", &rank)))
	for step := 2; step <= 3; step++ {
		r.Check(s.Save(step, ckpt.Graph("web", webOf(rank, step, cells)), ckpt.Local("other", &rank)))
	}

	bad := webOf(rank, 4, cells)
	if rank == 1 {
		bad.held = []any{r.World}
	}
	testkit.SameError(r, r.World, s.Save(4, ckpt.Graph("web", bad)), ckpt.ErrMismatch, "field held: mpi.Comm cannot be saved")
	for _, c := range []struct {
		v    ckpt.Var
		says string
	}{
		{ckpt.Graph("web", new(struct{ field []int })), "float64, which does not convert to int64"},
		{ckpt.Graph("other", new(int)), "saved as a Local"},
		{ckpt.Local("web", new(int)), "saved as a Graph"},
		{ckpt.Graph("web", new(web)).Tolerance(1), "can have a tolerance"},
	} {
		_, err := s.Restore(c.v)
		testkit.SameError(r, r.World, err, ckpt.ErrMismatch, c.says)
	}

	// Rejected checkpoints leave nothing in a graph that the one before them lacks.
	got := webOf(rank, 9, cells)
	step, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if err := c.Read(ckpt.Graph("web", got).Optional()); err != nil || c.Step() == 1 {
			return err
		}
		return ckpt.ErrSkip
	})
	r.Check(errors.Join(err, got.check(rank, 9, cells)))

	// Damage in a large slice shows only once the graph is decoded.
	testkit.Once(r, func() {
		file := testkit.Glob(newest(dir), "*.dat")[0]
		info, err := os.Stat(file)
		r.Check(errors.Join(err, testkit.Flip(file, info.Size()/2)))
	})
	older, err := s.Restore(ckpt.Graph("web", got))
	r.Check(errors.Join(err, got.check(rank, 2, cells), s.Close()))
	if step != 1 || older != 2 {
		r.Fatalf("it has restored the steps %d and %d", step, older)
	}
})

func TestGraphFailsCleanly(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	graphFaultsJob.Run(t, mpitest.Cluster{Ranks: 2}, dir)
	_, err := openAlone(t, dir, ckpt.Options{ReadOnly: true}).Restore(ckpt.Graph("web", new(web)))
	if !errors.Is(err, ckpt.ErrMismatch) {
		t.Errorf("on another number of ranks: %v", err)
	}
}

// BenchmarkLargeSlice has both kinds take turns, and reports the medians of their times.
func BenchmarkLargeSlice(b *testing.B) {
	type state struct{ U []float64 }
	const cells = 32 << 20
	u := make([]float64, cells)
	for i := range u {
		u[i] = rand.Float64()
	}
	box := layout.Whole([]int{cells})
	kinds := map[string]func(u []float64) ckpt.Var{
		"array": func(u []float64) ckpt.Var { return ckpt.Array("u", u, box.Size, box) },
		"graph": func(u []float64) ckpt.Var { return ckpt.Graph("u", &state{u}) },
	}
	stores, times := map[string]*ckpt.Store{}, map[string][]time.Duration{}
	for name := range kinds {
		stores[name] = openAlone(b, b.TempDir(), ckpt.Options{Keep: 1})
	}
	timed := func(name string, run func() error) {
		debug.FreeOSMemory() // New memory is then untouched, as at a restart.
		began := time.Now()
		must(b, run())
		times[name] = append(times[name], time.Since(began))
	}
	restore := func(name string, u []float64) error {
		_, err := stores[name].Restore(kinds[name](u))
		return err
	}
	for b.Loop() {
		for name, kind := range kinds {
			timed(name+"-save-ms", func() error { return stores[name].Save(1, kind(u)) })
			must(b, stores[name].Wait()) // Deleting the old checkpoint would slow the next step.
		}
		timed("graph-restore-ms", func() error { return restore("graph", nil) })
		timed("array-restore-ms", func() error { return restore("array", make([]float64, cells)) })
		timed("array-overwrite-ms", func() error { return restore("array", u) })
	}
	for name, list := range times {
		slices.Sort(list)
		b.ReportMetric(list[len(list)/2].Seconds()*1000, name)
	}
}

func TestGraphKeepsSkippedFieldsThroughAFallbackAndBesideAValue(t *testing.T) {
	type block struct {
		Mass  float64
		Count int    `ckpt:"-"`
		File  string `ckpt:"-"`
	}
	state := func(blocks *[]block) []ckpt.Var {
		return list(ckpt.Graph("blocks", blocks), ckpt.Value("count", &(*blocks)[0].Count))
	}
	s := openAlone(t, t.TempDir(), ckpt.Options{})
	must(t, s.Save(1, state(&[]block{{1, 5, ""}, {2, 0, ""}})...))
	must(t, s.Save(2, state(&[]block{{3, 6, ""}})...))
	got := []block{{File: "a"}, {File: "b"}}
	_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if err := c.Read(state(&got)...); err != nil || c.Step() == 1 {
			return err
		}
		return ckpt.ErrSkip
	})
	if err != nil || !slices.Equal(got, []block{{1, 5, "a"}, {2, 0, "b"}}) {
		t.Errorf("got %v: %v", got, err)
	}
}
