package tests

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

func list(vars ...ckpt.Var) []ckpt.Var { return vars }

// line is cells lo up to hi of an array "u" of 30.
func line(lo, hi int) ckpt.Var {
	return ckpt.Array("u", make([]float64, hi-lo), []int{30}, grid.Span(lo, hi))
}

var wrongSaveJob = inEveryMode("wrong input", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	rank := r.World.Rank()
	good, own, one, two := line(10*rank, 10*rank+10), grid.Span(10, 20), 1, 2
	var rows []int
	s := testkit.Open(r, dir, m.Options())
	for _, c := range []struct {
		odd, others []ckpt.Var // on rank 1, and on the rest
		says        []string
	}{
		{list(ckpt.Array("u", make([]float64, 9), []int{30}, own)), list(good), []string{"rank 1", `"u"`, "9 elements"}},
		{list(good.Halo([]int{1}, nil)), list(good), []string{"rank 1", `"u"`, "have 11"}},
		{list(good.Halo([]int{-1}, []int{1})), list(good), []string{"rank 1", `"u"`, "halo"}},
		{list(line(25, 35)), list(good), []string{"rank 1", `"u"`, "outside shape"}},
		{list(ckpt.Array("u", []float64{}, []int{30}, layout.Box{})), list(good), []string{"rank 1", `"u"`, "outside shape"}},
		{list(ckpt.Array("u", []float64{}, []int{math.MaxInt, 4}, layout.Box{})), list(good), []string{"rank 1", `"u"`, "exceeds"}},
		{list(line(9, 20)), list(good), []string{"rank 0", "rank 1", `"u"`, "overlap in [9:10]"}},
		{list(line(9, 19)), list(good), []string{"rank 0", "rank 1", `"u"`, "overlap in [9:10]"}}, // and a hole as large
		{list(good, good), list(good), []string{"rank 1", `"u"`, "overlap"}},
		{list(line(9, 12).Sparse()), list(good.Sparse()), []string{"rank 1", `"u"`, "overlap"}},
		{list(line(10, 19)), list(good), []string{`"u"`, "no rank passes the cells [19:20]"}},
		{list(ckpt.Array("U", make([]float64, 10), []int{30}, own)), list(good), []string{`"U"`, "no rank passes"}},
		{list(ckpt.Array("u", make([]int64, 10), []int{30}, own)), list(good), []string{"rank 1", `"u"`, "int64", "float64"}},
		{list(ckpt.Array("u", make([]float64, 10), []int{31}, own)), list(good), []string{"rank 1", `"u"`, "[31]"}},
		{list(ckpt.Array("u", make([]*int, 10), []int{30}, own)), list(good), []string{"rank 1", `"u"`, "*int"}},
		{list(good), list(good, ckpt.Rows("r", &rows)), []string{"rank 1", `"r"`, "not here"}},
		{list(ckpt.Rows("q", &rows)), list(ckpt.Rows("r", &rows)), []string{"rank 1", `"r"`}},
		{list(ckpt.Value("v", &two)), list(ckpt.Value("v", &one)), []string{"rank 1", `"v"`, "another value"}},
		{list(ckpt.Value("v", &one), ckpt.Local("v", &one)), list(), []string{"rank 1", `"v"`, "twice"}},
		{list(ckpt.Value[int]("v", nil)), list(), []string{"rank 1", `"v"`, "nil"}},
		{list(ckpt.Value("", &one)), list(), []string{"rank 1", "a name has"}},
		{list(ckpt.Local("rng", rand.New(rand.NewPCG(1, 2)))), list(), []string{"rank 1", `"rng"`, "source"}},
		{list(ckpt.Var{}), list(), []string{"rank 1", "zero Var"}},
	} {
		vars := c.others
		if rank == 1 {
			vars = c.odd
		}
		testkit.SameError(r, r.World, m.Save(s, 1, vars...), ckpt.ErrMismatch, c.says...)
	}
	testkit.SameError(r, r.World, m.Save(s, 1+rank/2, good), ckpt.ErrMismatch, "rank 2", "step is 2")
	huge := []float64{1, 1e300 * float64(rank%2)}
	testkit.SameError(r, r.World, m.Save(s, 1, ckpt.Rows("r", &huge).Float32()), nil, "rank 1", `"r"`, "1e+300")

	_, err := s.Restore(good)
	testkit.SameError(r, r.World, err, ckpt.ErrNoCheckpoint)
	if left := testkit.Glob(dir, "ckpt-*"); len(left) > 0 {
		r.Fatalf("refused saves left %v", left)
	}
	r.Check(r.World.Barrier())
	r.Check(m.Save(s, 1, good, ckpt.Value("v", &one)))
	wrongRestores(r, s, good)
	r.Check(s.Close())
	testkit.SameError(r, r.World, s.Save(2, good), os.ErrClosed)
})

func wrongRestores(r *mpitest.Rank, s *ckpt.Store, good ckpt.Var) {
	own, text := grid.Span(10, 20), ""
	for _, c := range []struct {
		odd  ckpt.Var
		says []string
	}{
		{line(10, 19), []string{`"u"`, "[19:20]", "Partial"}},
		{ckpt.Array("u", make([]float64, 10), []int{31}, own), []string{"rank 1", `"u"`, "saved as [30]"}},
		{ckpt.Array("u", make([]float32, 10), []int{30}, own), []string{"rank 1", `"u"`, "float32"}},
		{ckpt.Array("u", make([]float64, 3), []int{30}, own), []string{"rank 1", `"u"`, "3 elements"}},
		{ckpt.Value("u", &text), []string{"rank 1", `"u"`, "not as value"}},
		{ckpt.Value("w", &text), []string{"rank 1", `"w"`, `holds "u"`}},
	} {
		v := good
		if r.World.Rank() == 1 {
			v = c.odd
		}
		_, err := s.Restore(v)
		testkit.SameError(r, r.World, err, ckpt.ErrMismatch, c.says...)
	}
}

func TestWrongInputGivesEveryRankOneError(t *testing.T) { wrongSaveJob.Run(t, twoNodes, t.TempDir()) }

var wrongOpenJob = mpitest.Define("wrong open", func(r *mpitest.Rank, root string) {
	file := filepath.Join(root, "file")
	testkit.Once(r, func() { r.Check(os.WriteFile(file, []byte("mine"), 0o600)) })
	refused := func(dir string, opts ckpt.Options, target error, says ...string) {
		r.Helper()
		_, err := ckpt.Open(dir, opts)
		testkit.SameError(r, r.World, err, target, says...)
	}
	refused(file, ckpt.Options{}, syscall.ENOTDIR, file)
	refused(filepath.Join(file, "below"), ckpt.Options{}, syscall.ENOTDIR, file)
	refused("/proc/self/fdinfo/store", ckpt.Options{}, nil, "rank 0", "/proc/self/fdinfo/store") // not even root may write there
	refused("", ckpt.Options{}, nil, "empty")
	refused(root, ckpt.Options{Keep: -2}, nil, "CKPT_KEEP", "1 or more")
	refused(root, ckpt.Options{Keep: 1 + r.World.Rank()/2}, ckpt.ErrMismatch, "rank 2", "CKPT_KEEP=2")
	refused(filepath.Join(root, string(rune('a'+r.World.Rank()))), ckpt.Options{}, ckpt.ErrMismatch, "rank 1", "directory")
	if text, err := os.ReadFile(file); string(text) != "mine" || len(testkit.Glob(root, "*")) != 1 {
		r.Fatalf("refused calls left %v and %q: %v", testkit.Glob(root, "*"), text, err)
	}
})

func TestWrongOpenGivesEveryRankOneError(t *testing.T) { wrongOpenJob.Run(t, twoNodes, t.TempDir()) }
