package engine_test

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// A loop is a program's loop of steps.
type loop struct {
	*simjob.Job
	step    int
	stopped bool
}

// until takes steps of the given length until done reports so, Tick fails or the job is to stop.
func (l *loop) until(length time.Duration, done func() bool) (err error) {
	l.T.Helper()
	eventually(l.T, "the end of the loop", func() bool {
		l.step++
		l.Clock.Advance(length)
		l.stopped, err = l.Tick(l.step)
		return l.stopped || err != nil || done != nil && done()
	})
	return err
}

func TestTickSavesEverySoManySteps(t *testing.T) {
	inBothModes(t, func(_ *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		spec.Options.Interval.Steps = 10
		j := c.Open(spec)
		for step := -14; step <= 45; step += 3 {
			c.Must(j.Do(func(r *simjob.Rank) error {
				// A program may ask first, so that it builds its variables only when they are saved.
				if due, err := r.Engine.Due(step); err != nil || !due {
					return err
				}
				_, err := r.Engine.Tick(step, func() []vars.Var { return r.State.At(step) })
				return err
			}))
		}
		wantRestore(j, 40)
		wantSteps(j, "save", -8, 1, 10, 22, 31, 40)
	})
}

func TestTickAloneSavesCommitsAndFlushesByTheClock(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		spec.Options = setup.Options{LocalDir: simjob.Fast, Interval: setup.Interval{Time: time.Hour}, Keep: setup.Never}
		l := &loop{Job: c.Open(spec)}
		c.Must(l.until(time.Minute, func() bool { return len(stepsOf(l.Job, "flush")) >= 3 }))
		last := 0
		for _, step := range stepsOf(l.Job, "save") {
			if step-last < 60 || last == 0 && step > 62 {
				t.Errorf("saved the steps %v, of a minute each", stepsOf(l.Job, "save"))
			}
			last = step
		}
	})
}

func TestTickReportsABackgroundFailure(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var faults trap
		spec.Hook = faults.hook
		l := &loop{Job: c.Open(spec)}
		c.Must(l.until(0, func() bool { return true }))
		faults.fail(`2 write`, syscall.ENOSPC)
		c.Must(l.SaveAsync(1))
		wantError(t, l.until(0, nil), syscall.ENOSPC, "step 1", "rank 2")
		c.Must(l.Close())
	})
}

func TestEveryReasonToStopEndsWithTheStepInTheHome(t *testing.T) {
	for _, reason := range []engine.StopReason{engine.StopDeadline, engine.StopSignal, engine.StopHalt} {
		inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
			// At this rate no flush would end in time, were the last ones not unthrottled.
			spec.Options = setup.Options{LocalDir: simjob.Fast, FlushRate: 1 << 10, Interval: setup.Interval{Steps: 2}}
			end := c.Clock.Now().Add(time.Hour)
			if reason == engine.StopDeadline {
				spec.Env = map[string]string{"SLURM_JOB_END_TIME": fmt.Sprint(end.Unix())}
			}
			l, records := &loop{Job: c.Open(spec)}, directory.Store{FS: c.Shell(), Dir: simjob.Dir}
			c.Must(l.until(0, func() bool { return l.step == 5 }))
			length := time.Duration(0)
			switch reason {
			case engine.StopSignal:
				l.Ranks[2].Warnings <- syscall.SIGUSR1
			case engine.StopHalt:
				length = 100 * time.Millisecond
				c.Must(tier.RequestHalt(records))
			default:
				length = 20 * time.Second
			}
			c.Must(l.until(length, nil))
			for _, r := range l.Ranks {
				if r.Engine.Stopped() != reason || tier.HaltRequested(records) || c.Clock.Now().After(end) {
					t.Fatalf("stopped for %v, want %v, at %v; the store holds %s", r.Engine.Stopped(), reason, c.Clock.Now(), c.Listing())
				}
			}
			l.Kill()
			wantPeek(c, l.step)
		})
	}
}

func TestSignalBeforeTheFirstTickStopsIt(t *testing.T) {
	j := simjob.NewCluster(t, *seed).Open(simjob.Spec{})
	j.Ranks[1].Warnings <- syscall.SIGUSR2
	if stop, err := j.Tick(1); !stop || err != nil {
		t.Fatalf("got %v, %v", stop, err)
	}
	wantPeek(j.Cluster, 1)
}

func TestLastSaveIsMadeThoughTheOneBeforeHasFailed(t *testing.T) {
	var faults trap
	c := simjob.NewCluster(t, *seed)
	l := &loop{Job: c.Open(simjob.Spec{Serial: true, Hook: faults.hook})}
	l.Ranks[0].Warnings <- syscall.SIGUSR1
	c.Must(l.Do(func(r *simjob.Rank) error {
		_, err := r.Engine.Due(1)
		return err
	}))
	faults.fail(`2 write .*1\.partial`, syscall.EIO)
	c.Must(l.SaveAsync(0))
	wantError(t, l.until(0, nil), syscall.EIO, "step 0")
	wantPeek(c, 1)
}

func TestRequestToHaltStaysUntilTheJobHasSaved(t *testing.T) {
	var faults trap
	c := simjob.NewCluster(t, *seed)
	l, records := &loop{Job: c.Open(simjob.Spec{Hook: faults.hook})}, directory.Store{FS: c.Shell(), Dir: simjob.Dir}
	c.Must(tier.RequestHalt(records))
	faults.fail(`2 write`, syscall.EIO)
	wantError(t, l.until(time.Second, nil), syscall.EIO)
	if !l.stopped || !tier.HaltRequested(records) {
		t.Errorf("stopped: %v; the store holds %v", l.stopped, c.Shell().Glob(simjob.Dir, "*"))
	}
	c.Must(l.Close())
	if !tier.HaltRequested(records) {
		t.Error("closing has removed the request")
	}
}

func TestCloseRemovesARequestToHaltThatDueHasReported(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j, records := c.Open(simjob.Spec{}), directory.Store{FS: c.Shell(), Dir: simjob.Dir}
	c.Must(tier.RequestHalt(records))
	eventually(t, "the halt", func() bool {
		c.Clock.Advance(time.Second)
		c.Must(j.Do(func(r *simjob.Rank) error {
			_, err := r.Engine.Due(1)
			return err
		}))
		return j.Ranks[0].Engine.Stopped() == engine.StopHalt
	})
	c.Must(j.Save(1))
	c.Must(j.Close())
	if tier.HaltRequested(records) {
		t.Error("the next job would halt too")
	}
}

func TestDeadlineAllowsForWhatIsKnownOfTheJob(t *testing.T) {
	for name, c := range map[string]struct {
		opts        setup.Options
		slowStep    time.Duration
		least, most time.Duration
	}{
		// The variables of the first Tick need a minute at this rate.
		"the size of the state":   {setup.Options{LocalDir: simjob.Fast, FlushRate: 1 << 10}, 0, 2 * time.Minute, 3 * time.Minute},
		"a slow step that recurs": {setup.Options{}, 7 * time.Minute, 7 * time.Minute, 9 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := simjob.NewCluster(t, *seed)
			c.opts.Interval.Time, c.opts.Deadline = setup.Never, cluster.Clock.Now().Add(time.Hour)
			l := &loop{Job: cluster.Open(simjob.Spec{Hosts: []string{"n1"}, Cells: 60 << 10 / 16, Options: c.opts})}
			cluster.Must(errors.Join(l.until(0, func() bool { return true }), l.until(c.slowStep, func() bool { return true }), l.until(5*time.Second, nil)))
			if left := c.opts.Deadline.Sub(cluster.Clock.Now()); left < c.least || left > c.most {
				t.Errorf("it stops %v before the deadline", left)
			}
		})
	}
}
