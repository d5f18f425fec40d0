package engine_test

import (
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// launch runs a job that goes on from the store's checkpoint, if it has one, and saves some steps.
func launch(c *simjob.Cluster, opts setup.Options, steps ...int) *simjob.Job {
	c.T.Helper()
	j := c.Open(simjob.Spec{Options: opts})
	if c.Listing() != "" {
		_, err := j.Restore()
		c.Must(err)
	}
	saveSteps(j, steps...)
	c.Must(j.Close())
	return j
}

// wantStored checks the steps of the home's checkpoints, oldest first.
func wantStored(c *simjob.Cluster, want ...int) {
	c.T.Helper()
	sequences, err := storeOf(c).List()
	c.Must(err)
	var steps []int
	for _, sequence := range slices.Backward(sequences) {
		m, _, err := directory.ReadManifest(c.Shell(), storeOf(c).Path(sequence))
		c.Must(err)
		steps = append(steps, m.Step)
	}
	if !slices.Equal(steps, want) {
		c.T.Errorf("the store has the steps %v, want %v: %s", steps, want, c.Listing())
	}
}

var policyPath = path.Join(simjob.Dir, tier.PolicyRecord)

func TestLaunchFollowsTheStoresPolicy(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	launch(c, setup.Options{Keep: setup.Never}, 10, 20, 30)
	if j := launch(c, setup.Options{}, 40); j.Log() != "" {
		t.Errorf("the job has logged %s", j.Log())
	}
	wantListing(c, "1 2 3 4")

	// A tighter one says what it removes, and counts only from its first save on.
	wantLog(launch(c, setup.Options{Keep: 3}), `steps="[10 20]"`)
	launch(c, setup.Options{}, 50)
	wantListing(c, "1 2 3 4 5")
	wantLog(launch(c, setup.Options{Keep: 3}, 60), `steps="[10 20 30]"`)
	launch(c, setup.Options{}, 70)
	wantListing(c, "5 6 7")

	launch(c, setup.Options{Keep: 1}, 80)
	wantListing(c, "8")
	launch(c, setup.Options{}, 90, 100)
	wantListing(c, "9 10")

	launch(c, setup.Options{Guest: true}, 110)
	wantListing(c, "9 10 11")
	launch(c, setup.Options{}, 120)
	wantListing(c, "11 12")
}

func TestPolicySurvivesAPowerCut(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	launch(c, setup.Options{}, 1)
	c.Open(simjob.Spec{Options: setup.Options{Keep: setup.Never}}).Kill()
	c = c.With(c.Disk.Synced())
	launch(c, setup.Options{}, 2, 3)
	wantListing(c, "1 2 3")
}

func TestStoreWithoutAPolicyHasItsArchivePinnedOnce(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	launch(c, setup.Options{Keep: setup.Never}, 1, 2, 3, 4, 5)
	c.Must(c.Shell().Remove(policyPath))
	c.Must(c.Shell().WriteFile(simjob.Dir+"/ckpt-00000002/damaged.txt", nil))

	var faults trap
	faults.fail(`0 .*\.pin`, syscall.EDQUOT)
	j := c.Open(simjob.Spec{Hook: faults.hook, Options: setup.Options{Fresh: true}})
	saveSteps(j, 6)
	c.Must(j.Close())
	wantLog(j, "keeps all")
	wantListing(c, "1 2 3 4 5 6")

	wantLog(launch(c, setup.Options{}, 7, 8), "checkpoints=3")
	wantListing(c, "1 1.pin 3 3.pin 4 4.pin 7 8")
	c.Must(c.Shell().Remove(simjob.Dir + "/ckpt-00000003.pin"))
	if j := launch(c, setup.Options{}, 9); strings.Contains(j.Log(), "pinned") {
		t.Errorf("the job has logged %s", j.Log())
	}
	wantListing(c, "1 1.pin 4 4.pin 8 9")
}

func TestDamagedPolicyKeepsAll(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	launch(c, setup.Options{Keep: 3}, 1, 2, 3)
	c.Must(c.Shell().Flip(policyPath, 8))
	wantLog(launch(c, setup.Options{}, 4), "policy is damaged")
	wantListing(c, "1 2 3 4")
	launch(c, setup.Options{Keep: 3}, 5)
	launch(c, setup.Options{}, 6)
	wantListing(c, "4 5 6")
}

func TestMilestonesBySteps(t *testing.T) {
	for _, opts := range []setup.Options{{}, {LocalDir: simjob.Fast, FlushEvery: setup.Never}} {
		c := simjob.NewCluster(t, *seed)
		first := opts
		first.Milestone.Steps = 100
		launch(c, first, 30, 100, 130, 160)
		launch(c, opts, 190, 220, 250, 280)
		opts.Milestone.Time = setup.Never
		launch(c, opts, 310, 340)
		opts.Milestone.Time, opts.Keep = 0, 1
		launch(c, opts, 400)
		if got := strings.Replace(c.Listing(), " 11.local", "", 1); got != "2 2.milestone 6 6.milestone 11" {
			t.Errorf("with the tier %q, the store holds %s", opts.LocalDir, got)
		}
	}
}

func TestMilestonesByTime(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	c.Clock.Advance(c.Clock.Now().Truncate(24 * time.Hour).Add(25 * time.Hour).Sub(c.Clock.Now()))
	j := c.Open(simjob.Spec{Options: setup.Options{Keep: 1}, Env: map[string]string{"CKPT_MILESTONE": " 1D "}})
	for step := 1; step <= 7; step++ {
		saveSteps(j, step)
		c.Clock.Advance(8 * time.Hour)
		if step == 4 { // The next of the same day stands in for a damaged milestone.
			c.Must(c.Shell().WriteFile(simjob.Dir+"/ckpt-00000004/damaged.txt", nil))
		}
	}
	c.Must(j.Close())
	wantListing(c, "1 1.milestone 4 4.milestone 5 5.milestone 7 7.milestone")
}

func TestArchiveThatCannotBeReadJustNowIsPinnedToo(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	launch(c, setup.Options{Keep: setup.Never}, 1, 2, 3)
	c.Must(c.Shell().Remove(policyPath))
	var faults trap
	faults.fail(`ckpt-00000001/manifest`, syscall.EACCES)
	c.Must(c.Open(simjob.Spec{Hook: faults.hook}).Close())
	launch(c, setup.Options{}, 4)
	wantListing(c, "1 1.pin 3 4")
}

func TestMilestoneWaitsForASlowFlush(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var disk trap
		spec.Hook, spec.Options = disk.hook, setup.Options{LocalDir: simjob.Fast, Keep: 1, Milestone: setup.Interval{Steps: 10}}
		j := c.Open(spec)
		release := disk.hold(t, `write /run/.*dat`)
		saveSteps(j, 5)
		eventually(t, "the flush", func() bool { return j.Wait() == nil && disk.caught.Load() > 0 })
		saveSteps(j, 10, 15, 20, 25)
		release()
		c.Must(j.Close())
		wantListing(c, "2 2.milestone 4 4.milestone 5 5.local")
	})
}

func TestNextLaunchMakesUpForAMilestoneThatWasNotFlushed(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	opts := setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never, Keep: 1, Milestone: setup.Interval{Steps: 10}}
	var faults trap
	faults.fail(`write /run/.*dat`, syscall.EIO)
	j := c.Open(simjob.Spec{Hook: faults.hook, Options: opts})
	saveSteps(j, 10)
	wantError(t, j.Close(), syscall.EIO)
	wantSteps(launch(c, opts, 13, 16, 20, 23), "flush", 13, 20, 23)
	wantSteps(launch(c, opts, 26, 29), "flush", 29)
}

func TestUnreadablePolicyStopsTheLaunchAndStays(t *testing.T) {
	c := simjob.NewCluster(t, 1)
	launch(c, setup.Options{Keep: 2, Milestone: setup.Interval{Steps: 100}}, 100, 150)
	err := c.Start(simjob.Spec{Options: setup.Options{Keep: 2}, Hook: func(_ int, op *faultfs.Op, run func() error) error {
		if op.Kind == faultfs.Read && op.Path == policyPath {
			return syscall.EIO
		}
		return run()
	}}).Open()
	wantError(t, err, syscall.EIO, "policy")
	launch(c, setup.Options{}, 200, 250, 270, 290)
	wantStored(c, 100, 200, 270, 290)
}

// Whichever operation of a save fails or is its last, that step stays if it is ever restored.
func TestCommittedMilestoneHasItsMark(t *testing.T) {
	for n, fired := int64(1), true; fired; n++ {
		for _, kill := range []bool{false, true} {
			c := simjob.NewCluster(t, 1)
			var j *simjob.Job
			var left atomic.Int64
			j = c.Open(simjob.Spec{Options: setup.Options{Milestone: setup.Interval{Steps: 100}}, Hook: func(_ int, _ *faultfs.Op, run func() error) error {
				if left.Add(-1) != 0 {
					return run()
				}
				if kill {
					j.Sim.KillAll()
				}
				return syscall.EIO
			}})
			saveSteps(j, 100)
			left.Store(n)
			_ = j.Save(200) // Either outcome is right.
			j.Kill()
			fired = left.Load() <= 0
			want := []int{100, 350, 370, 390}
			step, err := c.Peek(simjob.Spec{})
			c.Must(err)
			if step == 200 {
				want = slices.Insert(want, 1, 200)
			}
			launch(c, setup.Options{}, 350, 360, 370, 390)
			wantStored(c, want...)
		}
	}
}

func TestPinHoldsIfPruningCannotSeeIt(t *testing.T) {
	for i := range 4 {
		c, kill, opts := simjob.NewCluster(t, 1), i%2 == 1, setup.Options{}
		if i >= 2 {
			opts.LocalDir, opts.LocalKeep = simjob.Fast, 3
		}
		var j *simjob.Job
		j = c.Open(simjob.Spec{Options: opts, Hook: func(_ int, op *faultfs.Op, run func() error) error {
			switch {
			case op.Kind == faultfs.Stat && strings.HasSuffix(op.Path, tier.PinRecord(1)):
				if kill {
					j.Sim.KillAll()
				}
				return syscall.EIO
			case op.Kind == faultfs.Rename && strings.HasSuffix(op.To, "1.pruned"):
				c.Must(tier.Pin(storeOf(c), 1, "just in time"))
			}
			return run()
		}})
		for step := 1; step <= 3; step++ {
			_, _ = j.Save(step), j.Flush() // They fail if the job is killed.
		}
		j.Kill()
		if next := launch(c, opts, 4); kill {
			if !strings.Contains(next.Log(), "pinned while it was pruned") {
				t.Errorf("the next job logs:\n%s", next.Log())
			}
			c.Must(c.Shell().Rename(storeOf(c).Path(1)+".pruned", storeOf(c).Path(1)))
		}
		wantStored(c, 1, 3, 4)
		wantRestore(c.Open(simjob.Spec{Options: setup.Options{ReadOnly: true, RestoreStep: new(1)}}), 1)
	}
}

func TestNextSaveMakesUpForAMilestonesFailedFlush(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var trap trap
		trap.fail(`2\.milestone`, syscall.EIO)
		spec.Hook, spec.Options = trap.hook, setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never, Milestone: setup.Interval{Steps: 100}}
		j := c.Open(spec)
		saveSteps(j, 100, 200)
		eventually(t, "the flush fails", func() bool { return j.Wait() == nil && strings.Contains(j.Log(), "flush failed") })
		saveSteps(j, 230, 260, 290, 300)
		c.Must(j.Close())
		if listing := c.Listing(); !strings.Contains(listing, "3 3.milestone") && !strings.Contains(listing, "4 4.milestone") {
			t.Errorf("the store holds %s", listing)
		}
	})
}

func TestMilestonesOutlastADamagedPolicyAndATighterLaunch(t *testing.T) {
	c, every100 := simjob.NewCluster(t, 1), setup.Interval{Steps: 100}
	launch(c, setup.Options{Keep: 5}, 50)
	launch(c, setup.Options{Keep: 2, Milestone: every100})
	launch(c, setup.Options{Keep: 2}, 100, 150, 170)
	c.Must(c.Shell().Flip(policyPath, 8))
	wantLog(launch(c, setup.Options{Keep: 2}, 200, 250, 270), "policy is damaged")
	wantStored(c, 100, 150, 170, 200, 250, 270)
}
