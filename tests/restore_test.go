package tests

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
	"github.com/ckpt-go/ckpt/restart"
)

type settings struct {
	Name    string
	Started time.Time
	Count   int
	Weights map[string]float64
}

var valuesJob = inEveryMode("values", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	const payload = 0x7ff0000000000bad
	rank := r.World.Rank()
	nan, empty := math.Float64frombits(payload), ""
	config := settings{Name: "run", Started: time.Unix(1_700_000_000, 123_456_789), Weights: map[string]float64{"a": 1, "b": 2}}
	pcg, chacha, history := rand.NewPCG(uint64(rank), 7), rand.NewChaCha8([32]byte{byte(rank)}), make([]int, rank)
	chacha.Uint64()
	vars := list(ckpt.Value("nan", &nan), ckpt.Value("empty", &empty), ckpt.Value("config", &config),
		ckpt.Local("pcg", pcg), ckpt.Local("chacha", chacha), ckpt.Local("history", &history))
	s := testkit.Open(r, dir, m.Options())
	r.Check(m.Save(s, 1, vars...))
	draws := [2]uint64{pcg.Uint64(), chacha.Uint64()}
	nan, empty, config, history = 0, "stale", settings{Count: 5}, nil
	_, err := s.Restore(vars...)
	r.Check(err)
	if math.Float64bits(nan) != payload || empty != "" || len(history) != rank || draws != [2]uint64{pcg.Uint64(), chacha.Uint64()} ||
		config.Count != 0 || config.Started.UnixNano() != 1_700_000_000_123_456_789 || config.Weights["b"] != 2 {
		r.Fatalf("restored %x, %q, %v and %+v, or other draws", math.Float64bits(nan), empty, history, config)
	}
	r.Check(s.Close())

	testkit.OnFirst(r, 2, func(comm *mpi.Comm) {
		s := testkit.Open(r, dir, ckpt.Options{Comm: comm})
		_, err := s.Restore(vars...)
		testkit.SameError(r, comm, err, ckpt.ErrMismatch, `"pcg"`, "3 ranks")
		_, err = s.Restore(ckpt.Local("history", &history).From(2 - rank))
		r.Check(err)
		if len(history) != 2-rank {
			r.Fatalf("rank %d's history came back as %v", 2-rank, history)
		}
		r.Check(s.Close())
	})
})

func TestValuesComeBackBitForBit(t *testing.T) { valuesJob.Run(t, twoNodes, t.TempDir()) }

func count(lo, hi int) (s []int32) {
	for i := lo; i < hi; i++ {
		s = append(s, int32(i))
	}
	return s
}

var rowsJob = inEveryMode("rows", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	ends, rank := []int{0, 300_000, 300_000, 300_007}, r.World.Rank()
	rows, single := count(ends[rank], ends[rank+1]), []float64{0.1, math.Inf(1)}
	s := testkit.Open(r, dir, m.Options())
	r.Check(m.Save(s, 1, ckpt.Rows("rows", &rows), ckpt.Rows("single", &single).Float32()))
	rows = []int32{-1}
	_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if v, _ := c.Var("single"); !v.Rounded || v.Type.String() != "float32" || v.Len() != 6 {
			r.Fatalf("the checkpoint describes it as %v", &v)
		}
		return c.Read(ckpt.Rows("rows", &rows), ckpt.Rows("single", &single))
	})
	r.Check(err)
	if !slices.Equal(rows, count(ends[rank], ends[rank+1])) || !slices.Equal(single, []float64{float64(float32(0.1)), math.Inf(1)}) {
		r.Fatalf("got %d rows and %v", len(rows), single)
	}
	r.Check(s.Close())
	testkit.OnFirst(r, 2, func(comm *mpi.Comm) {
		s := testkit.Open(r, dir, ckpt.Options{Comm: comm})
		_, err := s.Restore(ckpt.Rows("rows", &rows))
		r.Check(err)
		if !slices.Equal(rows, count(150_004*rank, 150_004+150_003*rank)) {
			r.Fatalf("the even split has %d rows from %d", len(rows), rows[0])
		}
		r.Check(s.Close())
	})
})

func TestRowsKeepTheirOrder(t *testing.T) { rowsJob.Run(t, twoNodes, t.TempDir()) }

var sparseJob = inEveryMode("sparse and partial", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	shape, rank := []int{1000, 1000}, r.World.Rank()
	patch := testkit.NewField("u", shape, layout.Box{Offset: []int{100 * rank, 5}, Size: []int{10, 10}}).At(1)
	s := testkit.Open(r, dir, m.Options())
	r.Check(m.Save(s, 1, patch.Var().Sparse()))
	// One row of the patch, and a cell on each side.
	row := testkit.NewField("u", shape, layout.Box{Offset: []int{100 * rank, 4}, Size: []int{1, 12}})
	row.Data[0], row.Data[11] = -1, -1
	_, err := s.Restore(row.Var().Sparse())
	testkit.SameError(r, r.World, err, ckpt.ErrMismatch, "Partial")
	_, err = s.Restore(row.Var().Partial())
	testkit.SameError(r, r.World, err, ckpt.ErrMismatch, "Sparse")
	_, err = s.Restore(row.Var().Partial().Sparse())
	r.Check(err)
	if row.Data[0] != -1 || row.Data[11] != -1 || !slices.Equal(row.Data[1:11], patch.Data[:10]) {
		r.Fatalf("got %v", row.Data)
	}
	r.Check(s.Close())
})

func TestSparseHolesAndPartialReads(t *testing.T) { sparseJob.Run(t, twoNodes, t.TempDir()) }

var leftoverJob = mpitest.Define("nothing left behind", func(r *mpitest.Rank, root string) {
	for _, cells := range []int{300, 7 << 20} { // copied first, and verified first
		dir := filepath.Join(root, strconv.Itoa(cells))
		u, extra := testkit.SplitField("u", r.World, 90), testkit.SplitField("extra", r.World, cells)
		note, rows := "new", []int{1, 2, 3}
		optional := list(extra.Var().Optional(), ckpt.Value("note", &note).Optional(), ckpt.Rows("rows", &rows).Optional())
		s := testkit.Open(r, dir, ckpt.Options{Logger: new(testkit.Log).Logger(), GroupSize: 1})
		r.Check(s.Save(1, u.At(1).Var()))
		extra.At(2)
		r.Check(s.Save(2, append(optional, u.At(2).Var())...))
		// The first file ends with rank 0's part of u, which is read last.
		testkit.Once(r, func() { r.Check(flipLastChunk(newest(dir))) })
		extra.At(0)
		note, rows[0] = "default", -1
		step, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
			_ = c.Read(optional...) // a program cannot hide damage by ignoring it
			_ = c.Read(u.Var())
			return nil
		})
		r.Check(errors.Join(err, u.Check(1), extra.Check(0)))
		if step != 1 || note != "default" || !slices.Equal(rows, []int{-1, 2, 3}) {
			r.Fatalf("step %d left %q and %v", step, note, rows)
		}
		r.Check(s.Close())
	}
})

// flipLastChunk damages the last byte before the index in a checkpoint's first file.
func flipLastChunk(checkpoint string) error {
	m, err := manifestOf(checkpoint)
	if err != nil {
		return err
	}
	return testkit.Flip(filepath.Join(checkpoint, m.Files[0].Name), m.Index[0].Offset-1)
}

func TestFallbackLeavesNothingBehind(t *testing.T) { leftoverJob.Run(t, twoNodes, t.TempDir()) }

var restoreFuncJob = mpitest.Define("restore func", func(r *mpitest.Rank, dir string) {
	u, odd := testkit.SplitField("u", r.World, 40), r.World.Rank() == 1
	s := testkit.Open(r, dir, ckpt.Options{Logger: new(testkit.Log).Logger()})
	r.Check(s.Save(1, u.At(1).Var()))
	r.Check(s.Save(2, u.At(2).Var()))
	// One rank returns early from the newest checkpoint, while the others read.
	early := func(result error) (int, error) {
		return s.RestoreFunc(func(c *ckpt.Checkpoint) error {
			if odd && c.Step() == 2 {
				return result
			}
			return errors.Join(c.Read(u.Var()), c.Read(u.Var()))
		})
	}
	if step, err := early(ckpt.ErrSkip); step != 1 || errors.Join(err, u.Check(1)) != nil {
		r.Fatalf("skipping gave step %d: %v", step, err)
	}
	mine := errors.New("out of memory")
	_, err := early(mine)
	testkit.SameError(r, r.World, err, nil, "rank 1: out of memory")
	if odd && !errors.Is(err, mine) {
		r.Fatalf("%v does not match the rank's own error", err)
	}
	_, err = early(nil)
	testkit.SameError(r, r.World, err, ckpt.ErrMismatch, "returned")
	var kept *ckpt.Checkpoint
	_, err = s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		kept = c
		return ckpt.ErrSkip
	})
	testkit.SameError(r, r.World, err, ckpt.ErrSkip)
	if errors.Is(err, ckpt.ErrNoCheckpoint) {
		r.Fatalf("%v looks like a fresh start", err)
	}
	testkit.SameError(r, r.World, kept.Read(u.Var()), nil, "after its function has returned")
	r.Check(s.Close())
})

func TestRestoreFuncStrandsNobody(t *testing.T) { restoreFuncJob.Run(t, twoNodes, t.TempDir()) }

var communicatorsJob = mpitest.Define("communicators", func(r *mpitest.Rank, root string) {
	if mpi.ThreadMultiple() {
		r.Fatalf("the job should run below MPI_THREAD_MULTIPLE")
	}
	// Two stores at once, on ranks in another order than the world's.
	members := [][]int{{4, 0, 2}, {3, 1}}[r.World.Rank()%2]
	listed, err := mpi.FromRanks(members)
	r.Check(err)
	comm, err := mpi.FromFortran(listed.Fortran())
	r.Check(err)
	if comm.Rank() != slices.Index(members, r.World.Rank()) {
		r.Fatalf("rank %d in %v", comm.Rank(), members)
	}
	u := testkit.SplitField("u", comm, 30, 30).At(len(members))
	for _, m := range testkit.Modes() {
		opts := m.Options()
		opts.Comm = comm
		s := testkit.Open(r, m.Dir(filepath.Join(root, strconv.Itoa(len(members)))), opts)
		r.Check(m.Save(s, len(members), u.Var()))
		r.Check(errors.Join(u.Restores(s, len(members)), s.Close()))
	}
	if _, err := mpi.FromFortran(123_456); err == nil {
		r.Fatalf("a made-up handle was accepted")
	}
	r.Check(errors.Join(listed.Free(), mpi.Finalize()))
	if !mpi.Running() {
		r.Fatalf("Finalize ended an MPI that another binding started")
	}
})

func TestAnyCommunicatorAfterAPlainInit(t *testing.T) {
	communicatorsJob.Run(t, mpitest.Cluster{Nodes: []int{3, 2}, PlainInit: true}, t.TempDir())
}

var forReaderJob = inEveryMode("for the reader", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	s, title := testkit.Open(r, dir, m.Options()), "heat"
	r.Check(m.Save(s, 7, testkit.SplitField("u", r.World, 20, 30, 40).At(7).Var(), ckpt.Value("title", &title)))
	r.Check(s.Close())
})

func TestPackageRestartReadsAnyBoxWithoutMPI(t *testing.T) {
	root := t.TempDir()
	forReaderJob.Run(t, twoNodes, root)
	for _, m := range testkit.Modes() {
		c, err := restart.Open(m.Dir(root))
		must(t, err)
		u := testkit.NewField("u", []int{20, 30, 40}, layout.Box{Offset: []int{3, 0, 9}, Size: []int{5, 30, 22}})
		var title string
		must(t, errors.Join(restart.Read(u.Data, c, "u", u.Box), u.Check(7), restart.ReadValue(&title, c, "title"), c.Verify()))
		if c.Step() != 7 || c.Ranks() != 3 || title != "heat" || len(c.Arrays()) != 2 {
			t.Errorf("%v: step %d, %d ranks, title %q, arrays %v", m, c.Step(), c.Ranks(), title, c.Arrays())
		}
		for _, err := range []error{restart.Read(u.Data[1:], c, "u", u.Box), restart.Read(u.Data, c, "v", u.Box), restart.Read(u.Data, c, "u", grid.Span(0, 1))} {
			if !errors.Is(err, restart.ErrMismatch) {
				t.Errorf("%v: got %v, want a mismatch", m, err)
			}
		}
	}
	if _, err := restart.Open(t.TempDir()); !errors.Is(err, restart.ErrNoCheckpoint) {
		t.Errorf("an empty store gives %v", err)
	}
	if _, err := restart.Open(filepath.Join(root, "missing")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing store gives %v", err)
	}
}
