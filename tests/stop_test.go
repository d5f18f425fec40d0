package tests

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

type stopParams struct{ Dir, Reason string }

// lastFastStep is late enough for the votes to be as far apart as they get.
const lastFastStep = 200

var slowingJob = mpitest.Define("steps become slow", func(r *mpitest.Rank, p stopParams) {
	opts := ckpt.Options{Logger: new(testkit.Log).Logger()}
	if p.Reason == "deadline" {
		opts.Deadline = time.Now().Add(6 * time.Second)
	}
	s, u := testkit.Open(r, p.Dir, opts), testkit.SplitField("u", r.World, 30, 30)
	for step := 1; ; step++ {
		switch first := step == lastFastStep+1 && r.World.Rank() == 1; {
		case first && p.Reason == "signal":
			r.Check(syscall.Kill(os.Getpid(), syscall.SIGUSR2))
		case first && p.Reason == "halt":
			r.Check(tier.RequestHalt(directory.Store{FS: vfs.OS{}, Dir: p.Dir}))
		}
		time.Sleep(time.Millisecond)
		if step > lastFastStep {
			time.Sleep(400 * time.Millisecond)
		}
		stop, err := s.Tick(step, u.At(step).Var())
		r.Check(err)
		if p.Reason == "deadline" && time.Now().After(opts.Deadline) || p.Reason != "deadline" && step > lastFastStep+10 {
			r.Fatalf("still running after %d slow steps", step-lastFastStep)
		}
		if stop {
			r.Report(stopped{step, s.Stopped().String()})
			r.Check(errors.Join(u.Restores(s, step), s.Close()))
			return
		}
	}
})

func TestStopIsPromptWhenStepsBecomeSlow(t *testing.T) {
	for i, reason := range []string{"deadline", "signal", "halt"} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			out := slowingJob.Run(t, mpitest.Cluster{Ranks: 3, PlainInit: i == 1}, stopParams{t.TempDir(), reason})
			all := slices.Compact(mpitest.Reports[stopped](t, out))
			t.Logf("stopped at %v", all)
			if len(all) != 1 || all[0].Reason != reason {
				t.Error("want one step, and that reason")
			}
		})
	}
}

var earlySignalJob = mpitest.Define("signal before the first tick", func(r *mpitest.Rank, root string) {
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTERM} {
		opts := ckpt.Options{Logger: new(testkit.Log).Logger()}
		if sig == syscall.SIGALRM || sig == syscall.SIGTERM {
			opts.Signals = []syscall.Signal{sig}
		}
		s, u := testkit.Open(r, root+"/"+sig.String(), opts), testkit.SplitField("u", r.World, 30, 30)
		if r.World.Rank() == 1 {
			r.Check(syscall.Kill(os.Getpid(), sig))
		}
		time.Sleep(300 * time.Millisecond) // the restore
		if stop, err := s.Tick(1, u.At(1).Var()); err != nil || !stop || s.Stopped() != ckpt.StopSignal {
			r.Fatalf("after %v the first Tick gives %v, %v", sig, s.Stopped(), err)
		}
		r.Check(errors.Join(u.Restores(s, 1), s.Close()))
	}
})

func TestSignalDuringTheRestoreStopsTheFirstTick(t *testing.T) {
	earlySignalJob.Run(t, mpitest.Cluster{Ranks: 2}, t.TempDir())
}

func TestTickNeedsAnOpenStore(t *testing.T) {
	closed := openAlone(t, t.TempDir(), ckpt.Options{})
	_, err := closed.Due(1) // whose answer Tick would go by
	must(t, errors.Join(err, closed.Close()))
	for name, s := range map[string]*ckpt.Store{"closed": closed, "zero": {}, "nil": nil} {
		stop, tickErr := s.Tick(1)
		due, dueErr := s.Due(1)
		if stop || due || !errors.Is(tickErr, fs.ErrClosed) || !errors.Is(dueErr, fs.ErrClosed) || s.Stopped() != ckpt.Running {
			t.Errorf("a %s store gives %v and %v", name, tickErr, dueErr)
		}
	}
}

var closeBesideTickJob = mpitest.Define("close beside a tick", func(r *mpitest.Rank, dir string) {
	s := testkit.Open(r, dir, ckpt.Options{Interval: ckpt.Interval{Steps: 2}, Logger: new(testkit.Log).Logger()})
	_, err := s.Tick(1)
	r.Check(err)
	if r.World.Rank() == 1 {
		err = s.Close()
	} else {
		_, err = s.Tick(2)
	}
	if !errors.Is(err, ckpt.ErrMismatch) {
		r.Fatalf("got %v", err)
	}
	r.Check(s.Close())
})

func TestCloseBesideATickThatSavesIsAMismatch(t *testing.T) {
	closeBesideTickJob.Run(t, mpitest.Cluster{Ranks: 3}, t.TempDir())
}
