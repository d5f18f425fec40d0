package engine_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
)

func TestFailureOnAnyRankCommitsAndPrunesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var faults trap
		spec.Hook, spec.Options.Keep = faults.hook, 2
		j := c.Open(spec)
		saveSteps(j, 1, 2)
		c.Must(j.Close())
		spec.Options.Keep = 1
		j = c.Open(spec)
		wantRestore(j, 2)
		for _, op := range []string{`0 write .*dat`, `2 write .*dat`, `2 sync .*dat`, `0 sync .*partial/manifest`, `0 rename .*partial \S*\d$`, `0 mkdir`} {
			faults.fail(op, syscall.EIO)
			wantError(t, j.Save(3), syscall.EIO, "save step 3", "rank "+op[:1])
			if err := j.SaveAsync(3); err == nil {
				wantError(t, j.Save(4), syscall.EIO, "save step 3") // the next call reports it, and saves nothing
			}
			faults.clear()
			c.Must(j.Wait())
			wantListing(c, "1 2")
		}
		saveSteps(j, 5)
		wantRestore(j, 5)
		wantSteps(j, "save", 5)
	})
}

func TestBackgroundSaveCommitsByItselfOnlyWhereGoroutinesMayCommunicate(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var disk trap
		spec.Hook = disk.hook
		j := c.Open(spec)
		release := disk.hold(t, `2 write .*dat`)
		c.Must(j.SaveAsync(1))
		c.Clock.Advance(time.Minute)
		wantListing(c, "1.partial")
		release()
		if !spec.Serial {
			eventually(t, "the commit", func() bool { return c.Listing() == "1" })
		}
		c.Must(j.Wait())
		wantListing(c, "1")
		if r := j.Ranks[2].Engine.LastSave(); r.Step != 1 || r.Stall != 0 || r.Duration != time.Minute || r.Files != 2 || r.Bytes < 4800 || r.Tier != "main" {
			t.Errorf("the report is %+v", r)
		}
	})
}

func TestCloseFinishesABackgroundSave(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var faults trap
		spec.Hook = faults.hook
		j := c.Open(spec)
		c.Must(errors.Join(j.SaveAsync(1), j.Close()))
		j = c.Open(spec)
		wantRestore(j, 1)
		faults.fail(`2 sync`, syscall.EIO)
		c.Must(j.SaveAsync(2))
		wantError(t, j.Close(), syscall.EIO, "step 2")
		wantListing(c, "1")
	})
}

func TestSaveMovesOnWhenATierIsFullOrFails(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var faults trap
		spec.Hook, spec.Options = faults.hook, setup.Options{LocalDir: "/fast:/slow", Redundancy: "partner", FlushEvery: setup.Never}
		j := c.Open(spec)
		for step, want := range []struct {
			fault  string
			errno  syscall.Errno
			full   string
			target string
		}{
			{target: "/fast"},
			{fault: `2 write /fast`, errno: syscall.EIO, target: "/slow"},
			{fault: `2 mkdir /fast`, errno: syscall.EROFS, target: "/slow"},
			{fault: `2 (write|create) /(fast|slow).*parity`, errno: syscall.ENOSPC, target: "main"},
			{full: "/fast", target: "/slow"},
			{full: "/slow", target: "main"},
		} {
			faults.clear()
			if want.fault != "" {
				faults.fail(want.fault, want.errno)
			}
			if want.full != "" {
				c.Disk.SetCapacity(want.full, 1000)
			}
			saveSteps(j, step)
			if got := j.Ranks[1].Engine.LastSave(); got.Step != step || got.Tier != want.target {
				t.Fatalf("%+v: the save went to %+v", want, got)
			}
			wantRestore(j, step)
		}
		wantLog(j, "has failed; trying the next")
		wantLog(j, "full or unusable")
		if left := c.Shell().Glob("/fast/*/*"); len(left) > 0 {
			t.Errorf("the fast tier still holds %v", left)
		}
	})
}

func TestErrorThatIsNoDiskFaultIsNotRetried(t *testing.T) {
	var faults trap
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Hook: faults.hook, Options: setup.Options{LocalDir: simjob.Fast}})
	faults.fail(`2 write /fast`, syscall.EINVAL)
	wantError(t, errors.Join(j.Save(1), j.Wait()), syscall.EINVAL)
	wantListing(c, "")
	if left := c.Shell().Glob("/fast/*/*"); len(left) > 0 {
		t.Errorf("the failed attempt has left %v", left)
	}
}

func TestStoreWithCheckpointsTakesNoSaveBeforeARestore(t *testing.T) {
	for _, local := range []string{"none", simjob.Fast} {
		c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Options: setup.Options{LocalDir: local, FlushEvery: setup.Never}}
		j := c.Open(spec)
		saveSteps(j, 1)
		j.Kill()
		j = c.Open(simjob.Spec{}) // it need not be able to read them
		_, tickErr := j.Tick(1)
		for _, err := range []error{j.Save(2), j.SaveAsync(2), tickErr, j.Do(func(r *simjob.Rank) error { return r.Engine.SaveFiles(2, nil, nil) })} {
			wantError(t, err, errs.ErrExists, "Options.Fresh")
		}
		c.Must(j.Close())
		spec.Options.Fresh = true
		saveSteps(c.Open(spec), 2)
	}
}

func TestReadOnlyStoreChangesNothing(t *testing.T) {
	c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, Keep: 2, MaxCrashes: 1}}
	j := c.Open(spec)
	saveSteps(j, 1, 2)
	c.Must(j.Close())
	flipIn(c, simjob.Dir, "ckpt-00000002")
	c.Disk.Wipe("n2")
	before := c.Disk.Key()
	spec.Options.ReadOnly = true
	j = c.Open(spec)
	wantRestore(j, 1)
	wantError(t, j.Save(3), nil, "read-only")
	c.Must(errors.Join(j.Flush(), j.Close()))
	if c.Disk.Key() != before {
		t.Errorf("the disk has changed, and holds %s", c.Listing())
	}
}

func TestDifferentCallsOnDifferentRanksAreAMismatch(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never}})
	saveSteps(j, 1)
	beside := func(odd func(*engine.Engine) error) error {
		return j.Do(func(r *simjob.Rank) error {
			if r.ID == 1 {
				return odd(r.Engine)
			}
			return r.Engine.Save(2, r.State.At(2))
		})
	}
	wantError(t, beside((*engine.Engine).Flush), errs.ErrMismatch, "Save", "Flush")
	wantError(t, beside(func(e *engine.Engine) error { return e.Import("x", nil) }), errs.ErrMismatch, "Import")
	wantError(t, beside(func(e *engine.Engine) error { return e.Save(3, nil) }), errs.ErrMismatch)
	wantError(t, beside((*engine.Engine).Close), errs.ErrMismatch, "Close")
	wantError(t, j.Save(2), fs.ErrClosed)
	wantPeek(c, 1) // it has closed on all ranks, with its flush
	c.Must(errors.Join(j.Close(), c.Open(simjob.Spec{}).Close()))
}

func TestEngineThatWasNeverOpenedSaysSo(t *testing.T) {
	var e *engine.Engine
	_, restoreErr := e.Restore(nil)
	_, tickErr := e.Tick(1, nil)
	_, dueErr := e.Due(1)
	for _, err := range []error{e.Save(1, nil), e.SaveAsync(1, nil), e.SaveFiles(1, nil, nil), e.Wait(), e.Flush(), e.Close(), e.Import("", nil), restoreErr, tickErr, dueErr} {
		wantError(t, err, fs.ErrClosed)
	}
	if e.Stopped() != engine.Running || e.LastSave().Op != "" || e.Reports() != nil {
		t.Error("it reports something")
	}
}

func TestSecondWriterIsLockedOut(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	first, second := c.Open(simjob.Spec{}), c.Start(simjob.Spec{Hosts: []string{"n3"}, Options: setup.Options{LocalDir: simjob.Fast}})
	wantError(t, second.Open(), errs.ErrLocked, "n1")
	c.Must(errors.Join(second.Close(), first.Save(1), first.Close(), c.Open(second.Spec).Close()))
}

func TestIncrementalSaveBuildsOnlyOnCommittedAndWholeCheckpoints(t *testing.T) {
	var faults trap
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Hook: faults.hook, Options: setup.Options{Incremental: setup.On, FullEvery: 3, Keep: setup.Never}})
	step := 0
	save := func(wantFull bool) {
		t.Helper()
		step++
		saveSteps(j, step)
		if r := j.Ranks[0].Engine.LastSave(); (r.Written == r.Stored) != wantFull {
			t.Fatalf("step %d wrote %d of %d bytes", step, r.Written, r.Stored)
		}
		wantPeek(c, step)
	}
	for _, full := range []bool{true, false, false, true} {
		save(full)
	}
	for _, op := range []string{`0 mkdir`, `2 write .*dat`, `0 sync .*manifest`} {
		faults.fail(op, syscall.EIO)
		wantError(t, j.Save(99), syscall.EIO)
		faults.clear()
		save(true)
	}
	wantRestore(j, step)
	save(true)
	dirs := c.Shell().Glob(simjob.Dir, "ckpt-*")
	c.Must(c.Shell().WriteFile(dirs[len(dirs)-1]+"/damaged.txt", nil)) // as ckpt verify does
	save(true)
	save(false)
}

func TestFilesAreSavedAndTheirDirectoryRemoved(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{})
	saveFiles := func(step int, failure error) error {
		return j.Do(func(r *simjob.Rank) error {
			return r.Engine.SaveFiles(step, func(f *scratch.Files) error {
				path, err := f.Path("state")
				if r.ID == 1 && failure != nil {
					return failure
				}
				return errors.Join(err, os.WriteFile(path, fmt.Append(nil, step, r.ID), 0o600))
			}, func() []vars.Var { return r.State.At(step) })
		})
	}
	c.Must(saveFiles(1, nil))
	wantError(t, saveFiles(2, errors.New("no luck")), nil, "save step 2", "rank 1", "no luck")
	c.Must(j.Do(func(r *simjob.Rank) error {
		_, err := r.Engine.Restore(func(c *vars.Reader) error {
			f, err := c.Files(nil)
			r.Check(err)
			path, err := f.Path("state")
			r.Check(err)
			if got, err := os.ReadFile(path); string(got) != fmt.Sprint(1, r.ID) {
				r.Errorf("got %q, %v", got, err)
			}
			return nil
		})
		return err
	}))
	c.Must(j.Close())
	if left, err := os.ReadDir(temporary); len(left) > 0 || err != nil {
		t.Errorf("%v are left: %v", left, err)
	}
}

func TestWrongVariablesAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{})
	wantError(t, j.Do(func(r *simjob.Rank) error { return r.Engine.Save(1, []vars.Var{govar.Value("rank", &r.ID)}) }), errs.ErrMismatch, `"rank"`)
	wantError(t, j.Do(func(r *simjob.Rank) error { return r.Engine.Save(1, simjob.NewState(300, 3, 0).At(1)) }), errs.ErrMismatch, "save step 1")
	wantListing(c, "")
}

func TestReportsAreBoundedAndReachTheHistory(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Hosts: []string{"n1", "n1"}, Cells: 2})
	var want []int
	for step := range 105 {
		c.Must(j.Save(step))
		want = append(want, step)
	}
	wantSteps(j, "save", slices.Clone(want[5:])...)
	history, err := c.Shell().ReadFile(simjob.Dir + "/history.jsonl")
	if got := strings.Count(string(history), `"op":"save"`); got != len(want) {
		t.Errorf("the history has %d saves: %v", got, err)
	}
}
