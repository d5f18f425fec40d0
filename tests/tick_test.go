package tests

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

// savedSteps returns the steps that a store has saved since it was opened.
func savedSteps(s *ckpt.Store) (steps []int) {
	for _, stats := range s.History() {
		if stats.Op == "save" && stats.Err == nil {
			steps = append(steps, stats.Step)
		}
	}
	return steps
}

var everyNJob = inEveryMode("tick every N steps", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	opts := m.Options()
	opts.Interval.Steps, opts.Logger = 10, new(testkit.Log).Logger()
	s, u := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 30, 30)
	for step := 1; step <= 45; step += 3 {
		// One half of the modes builds its variables only when asked to.
		due, err := true, error(nil)
		if m.Background {
			due, err = s.Due(step)
		}
		r.Check(err)
		if due {
			_, err = s.Tick(step, u.At(step).Var())
			r.Check(err)
		}
	}
	r.Check(u.Restores(s, 40))
	if !slices.Equal(savedSteps(s), []int{10, 22, 31, 40}) {
		r.Fatalf("saved %v", savedSteps(s))
	}
	r.Check(s.Close())
})

func TestTickSavesEveryNSteps(t *testing.T) { everyNJob.Run(t, twoNodes, t.TempDir()) }

var clockJob = mpitest.Define("tick by the clock", func(r *mpitest.Rank, root string) {
	for i, opts := range []ckpt.Options{
		{Interval: ckpt.Interval{Time: 30 * time.Millisecond}},
		{NodeMTBF: 200 * time.Millisecond, Safety: 2},
		{MTBF: 100 * time.Millisecond, LocalDir: filepath.Join(root, "local")},
	} {
		dir := filepath.Join(root, strconv.Itoa(i))
		opts.Logger = new(testkit.Log).Logger()
		s, u := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 30, 30)
		// Nothing but Tick commits and flushes here, and the ranks' steps are uneven.
		for step, enough := 1, []int64{0}; enough[0] == 0; step++ {
			time.Sleep(time.Duration((step+r.World.Rank())%3) * time.Millisecond)
			_, err := s.Tick(step, u.At(step).Var())
			r.Check(err)
			if step%50 == 0 {
				enough[0] = int64(min(len(savedSteps(s))/3, len(stepsIn(dir))))
				r.Check(mpi.Allreduce(r.World, enough, mpi.Min))
			}
		}
		r.Check(s.Wait())
		r.Report(savedSteps(s))
		r.Check(errors.Join(u.Restores(s, s.Stats().Step), s.Close()))
	}
})

func TestRanksAgreeOnStepsThatTheClockChooses(t *testing.T) {
	for _, plain := range []bool{false, true} {
		out := clockJob.Run(t, mpitest.Cluster{Ranks: 3, PlainInit: plain}, t.TempDir())
		for rank := 1; rank < 3; rank++ {
			if got, want := fmt.Sprint(mpitest.ReportsOf[[]int](t, out, rank)), fmt.Sprint(mpitest.ReportsOf[[]int](t, out, 0)); got != want {
				t.Errorf("rank %d saved %s, and rank 0 %s", rank, got, want)
			}
		}
	}
}

var runAheadJob = mpitest.Define("ticks do not wait", func(r *mpitest.Rank, dir string) {
	s, step := testkit.Open(r, dir, ckpt.Options{}), 0
	tick := func(n int) {
		for range n {
			step++
			_, err := s.Tick(step)
			r.Check(err)
		}
	}
	tick(2000)
	// Rank 1 ticks only once rank 0 has gone ahead, which would hang if rank 0 waited.
	for range 20 {
		signal := []byte{0}
		if r.World.Rank() == 0 {
			tick(1)
		}
		r.Check(mpi.Bcast(r.World, signal, 0))
		if r.World.Rank() != 0 {
			tick(1)
		}
	}
	r.Check(s.Close())
	if len(savedSteps(s)) > 0 {
		r.Fatalf("saved %v long before the default interval", savedSteps(s))
	}
})

func TestTickDoesNotMakeRanksWaitForEachOther(t *testing.T) {
	runAheadJob.Run(t, mpitest.Cluster{Ranks: 2}, t.TempDir())
}

type stopped struct {
	Step   int
	Reason string
}

var untilStopJob = mpitest.Define("until stopped", func(r *mpitest.Rank, dir string) {
	s, u := testkit.Open(r, dir, ckpt.Options{Logger: new(testkit.Log).Logger()}), testkit.SplitField("u", r.World, 30, 30)
	for step := 1; ; step++ {
		time.Sleep(time.Millisecond)
		stop, err := s.Tick(step, u.At(step).Var())
		r.Check(err)
		if step == 1 {
			testkit.Once(r, func() { r.Logf("ticking") })
		}
		if stop {
			// It is in the main directory already, whatever happens to the job now.
			restoresOn(r, 2, dir, step, 30, 30)
			if steps := stepsIn(dir); steps[len(steps)-1] != step {
				r.Fatalf("stopped at %d with %v in the main directory", step, steps)
			}
			r.Report(stopped{step, s.Stopped().String()})
			break
		}
	}
	r.Check(s.Close())
})

func TestEveryReasonToStopLeadsToOneStep(t *testing.T) {
	signal := func(rank int, signals ...syscall.Signal) func(*mpitest.Job, string) {
		return func(job *mpitest.Job, _ string) {
			pid := sync.OnceValue(func() int { return job.PID(rank) })
			for _, sig := range signals {
				_ = syscall.Kill(pid(), sig) // The first may have ended the job.
			}
		}
	}
	for name, c := range map[string]struct {
		env     []string
		trigger func(job *mpitest.Job, dir string)
		reason  string
	}{
		"USR1 on one rank":   {nil, signal(1, syscall.SIGUSR1), "signal"},
		"USR2 twice":         {nil, signal(2, syscall.SIGUSR2, syscall.SIGUSR2), "signal"},
		"TERM during saves":  {[]string{"CKPT_INTERVAL=1"}, signal(0, syscall.SIGTERM), "signal"},
		"a chosen signal":    {[]string{"CKPT_SIGNALS=sigint, XCPU"}, signal(1, syscall.SIGXCPU), "signal"},
		"with a local tier":  {[]string{"CKPT_LOCAL_DIR=" + t.TempDir(), "CKPT_FLUSH_EVERY=never"}, signal(1, syscall.SIGUSR2), "signal"},
		"halt":               {nil, func(_ *mpitest.Job, dir string) { must(t, tier.RequestHalt(directory.Store{FS: vfs.OS{}, Dir: dir})) }, "halt"},
		"deadline":           {[]string{"CKPT_DEADLINE=500ms"}, signal(0), "deadline"},
		"end of a Slurm job": {[]string{fmt.Sprint("SLURM_JOB_END_TIME=", time.Now().Unix()+1)}, signal(0), "deadline"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			job := untilStopJob.Start(t, mpitest.Cluster{Ranks: 3, Env: c.env, PlainInit: len(name)%2 == 0}, dir)
			job.WaitLine("ticking")
			c.trigger(job, dir)
			out, err := job.Wait()
			must(t, err)
			if all := slices.Compact(mpitest.Reports[stopped](t, out)); len(all) != 1 || all[0].Reason != c.reason || tier.HaltRequested(directory.Store{FS: vfs.OS{}, Dir: dir}) {
				t.Errorf("the ranks stopped at %v, or left the request to halt", all)
			}
		})
	}
}

var noTickJob = mpitest.Define("never ticks", func(r *mpitest.Rank, dir string) {
	r.Check(testkit.Open(r, dir, ckpt.Options{}).Save(1))
	r.Logf("saved")
	time.Sleep(time.Minute)
})

func TestProgramThatNeverTicksKeepsItsSignals(t *testing.T) {
	job := noTickJob.Start(t, mpitest.Cluster{Ranks: 1}, t.TempDir())
	job.WaitLine("saved")
	job.Signal(0, syscall.SIGTERM)
	if _, err := job.Wait(); err == nil {
		t.Error("the job survived SIGTERM")
	}
}

var crashLoopJob = mpitest.Define("restart loop", func(r *mpitest.Rank, dir string) {
	s, u := testkit.Open(r, dir, ckpt.Options{MaxCrashes: 2}), testkit.SplitField("u", r.World, 9)
	step, err := s.Restore(u.Var())
	r.Check(errors.Join(err, u.Check(step)))
	r.Report(step)
	if step == 20 {
		r.Check(r.World.Barrier())
		r.World.Abort(9)
	}
	r.Check(errors.Join(s.Save(step+1, u.At(step+1).Var()), s.Close()))
})

func TestGuardBreaksARestartLoop(t *testing.T) {
	dir := t.TempDir()
	s := openAlone(t, dir, ckpt.Options{})
	saveSteps(t, s, wholeField(9), 10, 20)
	must(t, s.Close())
	for _, want := range []int{20, 20, 10, 11, 12} {
		out, err := crashLoopJob.Start(t, mpitest.Cluster{Ranks: 2}, dir).Wait()
		if got := mpitest.ReportsOf[int](t, out, 0); !slices.Equal(got, []int{want}) || (err != nil) != (want == 20) {
			t.Fatalf("restored %v, want %d: %v", got, want, err)
		}
	}
	wantSteps(t, dir, 20, 12, 13)
	if marks := append(testkit.Glob(dir, "*.suspect"), testkit.Glob(dir, "*.loads")...); len(marks) != 1 || filepath.Base(marks[0]) != "ckpt-00000002.suspect" {
		t.Errorf("the marks are %v", marks)
	}
}

var finiteJob = inEveryMode("finite", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	opts := m.Options()
	opts.CheckFinite, opts.Keep, opts.Logger = ckpt.On, 1, new(testkit.Log).Logger()
	s, u, limit := testkit.Open(r, dir, opts), testkit.SplitField("u", r.World, 30, 30), math.Inf(1)
	r.Check(m.Save(s, 1, u.At(1).Var(), ckpt.Value("limit", &limit)))
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		if r.World.Rank() == 1 {
			u.Data[77] = bad
		}
		testkit.SameError(r, r.World, m.Save(s, 2, u.Var()), nil, "rank 1", `"u"`, "NaN")
	}
	r.Check(errors.Join(u.Restores(s, 1), s.Close()))
})

func TestNaNIsNotSavedOverGoodCheckpoints(t *testing.T) { finiteJob.Run(t, twoNodes, t.TempDir()) }

func TestHistoryIsBoundedAndMatchesTheProgramsFigures(t *testing.T) {
	dir := t.TempDir()
	full := slices.Repeat([]byte("a line that a crash has torn\n"), 512<<10/29)
	must(t, os.WriteFile(filepath.Join(dir, "history.jsonl"), full, 0o600))
	s, u := openAlone(t, dir, ckpt.Options{Compress: ckpt.CompressZstd}), wholeField(100, 100)
	saveSteps(t, s, u, 1, 2)
	must(t, u.Restores(s, 2))
	records, err := directory.ReadHistory(vfs.OS{}, dir)
	must(t, err)
	if len(records) != 3 || len(testkit.Glob(dir, "history*")) != 2 {
		t.Fatalf("got %v in %v", records, testkit.Glob(dir, "history*"))
	}
	for i, stats := range s.History() {
		if r := records[i]; r.Op != stats.Op || r.Step != stats.Step || r.Bytes != 80_000 || r.Ratio != stats.Ratio() || r.Ratio < 1.1 ||
			r.Duration != stats.Durable || r.Outcome != format.OK {
			t.Errorf("the history has %+v for %+v", r, stats)
		}
	}
}

// BenchmarkTick measures a Tick that saves nothing, between steps of 1 ms.
func BenchmarkTick(b *testing.B) {
	out := tickCostJob.Run(b, mpitest.Cluster{Ranks: 2}, b.TempDir())
	b.ReportMetric(slices.Max(mpitest.Reports[float64](b, out)), "ns/op")
}

var tickCostJob = mpitest.Define("cost of a tick", func(r *mpitest.Rank, dir string) {
	const steps = 3000
	s, u, spent := testkit.Open(r, dir, ckpt.Options{}), testkit.SplitField("u", r.World, 30, 30), time.Duration(0)
	for step := -100; step < steps; step++ {
		for began := time.Now(); time.Since(began) < time.Millisecond; {
			u.Data[0]++
		}
		r.Check(mpi.Sendrecv(r.World, u.Data[:1], 1-r.World.Rank(), u.Data[1:2], 1-r.World.Rank())) // a halo exchange
		began := time.Now()
		_, err := s.Tick(step, u.Var())
		if step >= 0 {
			spent += time.Since(began)
		}
		r.Check(err)
	}
	r.Report(float64(spent) / steps)
	r.Check(s.Close())
})
