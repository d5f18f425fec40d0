package engine_test

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

const vault = "/vault/store"

// archiving makes a milestone of every tenth step, and archives it.
var archiving = setup.Options{Milestone: setup.Interval{Steps: 10}, Archive: vault}

// archived returns the steps in the archive, oldest first. It ends the test unless each is a full
// milestone in the layout node that a job restores exactly.
func archived(c *simjob.Cluster) (steps []int) {
	c.T.Helper()
	store := directory.Store{FS: c.Shell(), Dir: vault}
	sequences, err := store.List()
	c.Must(err)
	for _, sequence := range slices.Backward(sequences) {
		m, _, err := directory.ReadManifest(store.FS, store.Path(sequence))
		c.Must(err)
		if m.Sequence != sequence || m.Layout != setup.LayoutNode || m.Incremental || m.Oldest() != sequence || !store.Has(tier.MilestoneRecord(sequence)) {
			c.T.Fatalf("%s is no milestone that stands alone: %+v", store.Path(sequence), m)
		}
		_, err = c.Peek(simjob.Spec{Dir: vault, Hosts: simteam.Nodes(2), Options: setup.Options{RestoreStep: &m.Step}})
		c.Must(err)
		steps = append(steps, m.Step)
	}
	return steps
}

func wantArchived(c *simjob.Cluster, want ...int) {
	c.T.Helper()
	if got := archived(c); !slices.Equal(got, want) {
		c.T.Fatalf("the archive holds the steps %v, want %v", got, want)
	}
}

// runJob restores if it can, saves some steps, and returns the job and the outcome of its Close.
func runJob(c *simjob.Cluster, spec simjob.Spec, steps ...int) (*simjob.Job, error) {
	c.T.Helper()
	j := c.Open(spec)
	if _, err := j.Restore(); !errors.Is(err, errs.ErrNoCheckpoint) {
		c.Must(err)
	}
	saveSteps(j, steps...)
	return j, j.Close()
}

func mustRun(c *simjob.Cluster, opts setup.Options, steps ...int) *simjob.Job {
	c.T.Helper()
	j, err := runJob(c, simjob.Spec{Options: opts}, steps...)
	c.Must(err)
	return j
}

func failuresToArchive(j *simjob.Job) int {
	return len(slices.DeleteFunc(j.Reports(), func(r engine.Report) bool { return r.Op != format.OpArchive || r.Err == nil }))
}

// awaitArchive makes calls on the store, as a program would, until done reports so.
func awaitArchive(j *simjob.Job, done func() bool) {
	j.T.Helper()
	eventually(j.T, "the archive", func() bool { return j.Wait() == nil && done() })
}

func TestMilestonesAreArchivedInFull(t *testing.T) {
	for _, env := range []map[string]string{
		{"CKPT_INCREMENTAL": "on"},
		{"CKPT_LAYOUT": "shared", "CKPT_INCREMENTAL": "on", "CKPT_COMPRESS": "zstd"},
		{"CKPT_LOCAL_DIR": simjob.Fast, "CKPT_FLUSH_EVERY": "never", "CKPT_GROUP_SIZE": "1"},
	} {
		inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
			spec.Env, spec.Options = env, archiving
			j := c.Open(spec)
			for step := 5; step <= 45; step += 5 {
				c.Must(j.SaveAsync(step))
			}
			c.Must(j.Close())
			history, err := directory.ReadHistory(c.Shell(), simjob.Dir)
			history = slices.DeleteFunc(history, func(e format.Event) bool { return e.Op != format.OpArchive || e.Tier != format.ArchiveTier })
			if err != nil || len(history) != 4 || j.Log() != "" {
				t.Errorf("with %v, the history has %+v, %v\n%s", env, history, err, j.Log())
			}
			c.Must(c.Shell().RemoveAll(simjob.Dir))
			wantArchived(c, 10, 20, 30, 40)

			// A job goes on in the archive, and prunes only its own checkpoints.
			_, err = runJob(c, simjob.Spec{Dir: vault, Options: setup.Options{Keep: 1}}, 41, 42)
			c.Must(err)
			if left, err := (directory.Store{FS: c.Shell(), Dir: vault}).List(); err != nil || !slices.Equal(left, []int{10, 8, 6, 4, 2}) {
				t.Errorf("the archive holds the numbers %v, %v", left, err)
			}
		})
	}
}

func TestTickAloneCatchesUpAndArchives(t *testing.T) {
	inBothModes(t, func(_ *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		mustRun(c, setup.Options{Milestone: archiving.Milestone}, 10, 20, 25)
		spec.Hosts, spec.Env = simteam.Nodes(1, 1, 2), map[string]string{"CKPT_ARCHIVE": ` "` + vault + `/" `, "CKPT_INTERVAL": "off"}
		l := &loop{Job: c.Open(spec), step: 30}
		wantRestore(l.Job, 25)
		c.Must(l.SaveAsync(30))
		c.Must(l.until(0, func() bool { return len(stepsOf(l.Job, format.OpArchive)) == 3 }))
		l.Kill()
		wantArchived(c, 10, 20, 30)
		wantSteps(mustRun(c, archiving), format.OpArchive)
	})
}

func TestSlowArchiveHoldsUpOnlyClose(t *testing.T) {
	for _, slow := range []string{`readdir /vault`, `write /vault.*dat`} {
		inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
			var disk trap
			spec.Hook, spec.Options = disk.hook, archiving
			spec.Options.LocalDir = simjob.Fast
			j := c.Open(spec)
			release := disk.hold(t, slow)
			saveSteps(j, 10)
			awaitArchive(j, func() bool { return disk.caught.Load() > 0 })
			saveSteps(j, 20, 21, 30, 31)
			c.Must(j.Flush())
			wantRestore(j, 31)
			wantArchived(c)
			time.AfterFunc(10*time.Millisecond, release)
			c.Must(j.Close())
			wantArchived(c, 10, 20, 30)
		})
	}
}

func TestStoppingJobDoesNotWaitForTheArchive(t *testing.T) {
	for i, hung := range []string{`readdir /vault`, `write /vault.*dat`, ` /vault`} {
		inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
			var disk trap
			spec.Hook, spec.Options = disk.hook, archiving
			spec.Options.Deadline, spec.Options.Interval.Time = c.Clock.Now().Add(time.Hour), setup.Never
			l := &loop{Job: c.Open(spec), step: 20}
			release := disk.hold(t, hung)
			saveSteps(l.Job, 10)
			awaitArchive(l.Job, func() bool { return disk.caught.Load() > 0 })
			if i == 1 {
				l.Ranks[2].Warnings <- syscall.SIGUSR1
			}
			c.Must(l.until(time.Minute, nil))
			var closed atomic.Bool
			go func() {
				for ; !closed.Load(); time.Sleep(time.Millisecond) {
					c.Clock.Advance(time.Second)
				}
			}()
			err := l.Close()
			closed.Store(true)
			if err != nil || failuresToArchive(l.Job) > 0 {
				t.Fatalf("Close: %v\n%s", err, l.Log())
			}
			wantArchived(c)
			next := c.With(c.Disk.Clone()) // as the end of the processes leaves it
			release()
			mustRun(next, archiving)
			wantArchived(next, 10, l.step)
		})
	}
}

func TestStoppingEndsTheCopyInProgress(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var disk trap
		spec.Hook, spec.Cells, spec.Options = disk.hook, 30_000, archiving
		spec.Options.Buffer = 64 << 10
		l := &loop{Job: c.Open(spec), step: 10}
		release := disk.hold(t, `create /vault.*dat`)
		saveSteps(l.Job, 10)
		awaitArchive(l.Job, func() bool { return disk.caught.Load() > 0 })
		l.Ranks[0].Warnings <- syscall.SIGTERM
		c.Must(l.until(0, nil))
		release()
		c.Must(l.Close()) // while the clock stands still
		if left := c.Shell().Glob(vault, "*", "*"); len(left) > 0 || l.Log() != "" {
			t.Errorf("the archive holds %v\n%s", left, l.Log())
		}
	})
}

func TestFailureToArchiveIsTriedAgainAndFailsOnlyClose(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var disk trap
		spec.Hook, spec.Options = disk.hook, archiving
		j := c.Open(spec)
		disk.fail(`2 write /vault`, syscall.ENOSPC)
		saveSteps(j, 10, 11)
		awaitArchive(j, func() bool { return failuresToArchive(j) > 0 })
		wantLog(j, "archive failed")
		disk.clear()
		saveSteps(j, 20)
		awaitArchive(j, func() bool { return len(stepsOf(j, format.OpArchive)) == 2 })
		disk.fail(`read /run/store/ckpt-00000005/.*dat`, syscall.EIO)
		saveSteps(j, 30, 40, 41)
		wantError(t, j.Close(), syscall.EIO, "archive to "+vault)
		wantArchived(c, 10, 20, 30)
		mustRun(c, archiving)
		wantArchived(c, 10, 20, 30, 40)
	})
}

func TestAbandonedAndDamagedMilestonesAreNotArchived(t *testing.T) {
	c, opts := simjob.NewCluster(t, *seed), setup.Options{Milestone: archiving.Milestone}
	mustRun(c, opts, 10, 20, 30, 40, 50)
	opts.RestoreStep = new(40)
	mustRun(c, opts, 51)
	flipIn(c, simjob.Dir, tier.Name(1))
	c.Must(directory.MarkDamaged(c.Shell(), path.Join(simjob.Dir, tier.Name(2)), errs.ErrCorrupt))
	wantLog(mustRun(c, archiving), "checksum")
	wantArchived(c, 30, 40, 51)
	if j := mustRun(c, archiving); j.Log() != "" {
		t.Errorf("the damage was not noted:\n%s", j.Log())
	}

	// A damaged copy is replaced, but no restore ever turns to the archive.
	flipIn(c, vault, tier.Name(3))
	c.Must(directory.MarkDamaged(c.Shell(), path.Join(vault, tier.Name(3)), errs.ErrCorrupt))
	wantSteps(mustRun(c, archiving), format.OpArchive, 30)
	wantArchived(c, 30, 40, 51)
	c.Must(c.Shell().RemoveAll(simjob.Dir))
	wantError(t, c.Start(simjob.Spec{Options: archiving}).Open(), errs.ErrMismatch, "ckpt.archive-of")
	c.Must(c.Shell().Remove(vault + "/ckpt.archive-of"))
	_, err := c.Open(simjob.Spec{Options: archiving}).Restore()
	wantError(t, err, errs.ErrNoCheckpoint)
}

func TestAnotherSaveInTheArchiveIsNeverOverwritten(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		mustRun(c, archiving, 10)
		c.Must(errors.Join(c.Shell().RemoveAll(simjob.Dir), c.Shell().Remove(vault+"/ckpt.archive-of")))
		spec.Options = archiving
		j, err := runJob(c, spec, 12, 22)
		wantError(t, err, errs.ErrMismatch, vault+"/ckpt-00000001 holds another save, of step 10, so step 12 is not archived")
		wantLog(j, "holds another save")
		wantArchived(c, 10, 22)

		first := path.Join(vault, tier.Name(1))
		c.Must(c.Shell().Remove(path.Join(first, directory.ManifestName)))
		_, err = runJob(c, spec)
		wantError(t, err, errs.ErrMismatch, "cannot tell which save")
		c.Must(c.Shell().RemoveAll(first))
		mustRun(c, archiving)
		wantArchived(c, 12, 22)
	})
}

func TestArchiveServesOneStore(t *testing.T) {
	c, other := simjob.NewCluster(t, 1), simjob.Spec{Dir: "/run/other", Options: archiving}
	_, err := runJob(c, other, 1) // An archive without milestones is still free.
	c.Must(err)
	mustRun(c, archiving, 10)
	if err := c.Start(other).Open(); !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), "another store") {
		t.Errorf("the other store gets %v", err)
	}
	c.Must(c.Shell().Rename(simjob.Dir, "/run/moved"))
	_, err = runJob(c, simjob.Spec{Dir: "/run/moved", Options: archiving}, 20)
	c.Must(err)
	wantArchived(c, 10, 20)
}

func TestOpenRefusesAnUnfitArchive(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	refusal := func(opts setup.Options) error {
		j := c.Start(simjob.Spec{Options: opts})
		return errors.Join(j.Open(), j.Close())
	}
	for name, want := range map[string]string{
		simjob.Dir + "/": "the store itself", simjob.Dir + "/a/b": "inside it", "true": "./true", "~/a": "nothing is expanded",
		"https://me:secret@host/a": "s3:// URL", "s3://me:secret@bucket": "AWS_ variables",
	} {
		err := refusal(setup.Options{Milestone: archiving.Milestone, Archive: name})
		wantError(t, err, nil, "CKPT_ARCHIVE", want)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows a password: %v", err)
		}
	}
	wantError(t, refusal(setup.Options{Archive: vault}), nil, "set CKPT_MILESTONE")
	if made := append(c.Shell().Glob("/run/*"), c.Shell().Glob("/vault/*")...); len(made) > 0 {
		t.Fatalf("refused jobs have made %v", made)
	}

	mustRun(c, setup.Options{Milestone: archiving.Milestone}, 10)
	wantError(t, refusal(setup.Options{Archive: vault, Milestone: setup.Interval{Time: setup.Never}}), nil, "set CKPT_MILESTONE")
	c.Must(errors.Join(c.Shell().Symlink(simjob.Dir, "/run/link"), c.Shell().WriteFile("/run/file", nil)))
	wantError(t, refusal(setup.Options{Archive: "/run/link/a"}), nil, "inside it")
	wantError(t, refusal(setup.Options{Archive: "/run/file/a"}), nil, "cannot open /run/file/a")
	c.Open(simjob.Spec{Dir: vault})
	wantError(t, refusal(setup.Options{Archive: vault}), errs.ErrLocked, "cannot open "+vault)
	for _, opts := range []setup.Options{{Archive: vault, ReadOnly: true}, {Archive: vault, Guest: true}, {Archive: "OFF"}} {
		c.Must(refusal(opts))
	}
	wantSteps(mustRun(c, setup.Options{Archive: simjob.Dir + "-2"}), format.OpArchive, 10)
}

// TestEveryMishapWhileArchiving strikes each operation on the archive in turn, on each leader.
func TestEveryMishapWhileArchiving(t *testing.T) {
	before := simjob.NewCluster(t, *seed)
	mustRun(before, setup.Options{Milestone: archiving.Milestone}, 10)
	for _, mishap := range []string{"failure", "lost reply", "outage", "death"} {
		for _, victim := range []int{0, 2} {
			for n := int64(1); strikeArchive(before.With(before.Disk.Clone()), mishap, victim, n); n++ {
				if n > 500 {
					t.Fatal("the operations never end")
				}
			}
		}
	}
}

// strikeArchive runs a job that has a milestone to archive, and reports whether it came to operation n.
func strikeArchive(c *simjob.Cluster, mishap string, victim int, n int64) bool {
	var count atomic.Int64
	var where atomic.Value
	var j *simjob.Job
	c.T = narrator{c.T.(*testing.T), func() string { return fmt.Sprint(mishap, " on rank ", victim, " at ", where.Load()) }}
	j = c.Start(simjob.Spec{Serial: n%2 == 0, Options: archiving, Hook: func(rank int, op *faultfs.Op, run func() error) error {
		if rank != victim || !strings.HasPrefix(op.Path, "/vault") {
			return run()
		}
		switch at := count.Add(1); {
		case at == n:
			where.Store(fmt.Sprint(op.Kind, " ", op.Path))
		case at < n || mishap != "outage":
			return run()
		}
		if mishap == "death" {
			j.Sim.KillAll()
		}
		if mishap == "lost reply" || op.Kind == faultfs.Close {
			_ = run()
		}
		return syscall.EIO
	}})
	err := j.Open()
	if err == nil {
		_, err = j.Restore()
		err = errors.Join(err, j.Save(11))
		if !j.Dead() {
			c.Must(err)
		}
	}
	if err = errors.Join(err, j.Close()); !j.Dead() && err != nil && !errors.Is(err, syscall.EIO) {
		c.T.Fatalf("the error does not name the cause: %v", err)
	}
	if err == nil && !j.Dead() {
		wantArchived(c.With(c.Disk.Synced()), 10)
	}
	archived(c.With(c.Disk.Synced()))
	mustRun(c, archiving)
	wantArchived(c, 10)
	return count.Load() >= n
}
