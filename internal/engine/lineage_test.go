package engine_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

func backTo(step int) setup.Options { return setup.Options{RestoreStep: &step} }

func storeOf(c *simjob.Cluster) directory.Store {
	return directory.Store{FS: c.Shell(), Dir: simjob.Dir}
}

func TestCheckpointsKnowTheirParents(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *simjob.Cluster, spec simjob.Spec) {
		var faults trap
		spec.Hook, spec.Options = faults.hook, setup.Options{Keep: setup.Never, LocalDir: simjob.Fast}
		j := c.Open(spec)
		c.Must(errors.Join(j.SaveAsync(10), j.SaveAsync(20), j.Flush()))
		faults.fail(`2 write`, syscall.EINVAL)
		wantError(t, j.Save(25), syscall.EINVAL)
		c.Must(j.Close())
		launch(c, backTo(20), 30)
		launch(c, backTo(10), 15)
		parents := map[int]int{}
		for _, dir := range c.Shell().Glob(simjob.Dir, "ckpt-????????") {
			m, _, err := directory.ReadManifest(c.Shell(), dir)
			c.Must(err)
			if m.Parent == nil {
				continue
			}
			parent, _, err := directory.ReadManifest(c.Shell(), storeOf(c).Path(m.Parent.Sequence))
			if err != nil || *parent.AsParent() != *m.Parent {
				t.Errorf("step %d has the parent %+v: %v", m.Step, m.Parent, err)
			}
			parents[m.Step] = m.Parent.Step
		}
		if len(parents) != 3 || parents[20] != 10 || parents[30] != 20 || parents[15] != 10 {
			t.Errorf("the parents are %v", parents)
		}
	})
}

func TestGoingBackAbandonsTheNewerCheckpoints(t *testing.T) {
	for name, goBack := range map[string]func(*simjob.Cluster) *simjob.Job{
		"by its step": func(c *simjob.Cluster) *simjob.Job {
			j := c.Open(simjob.Spec{Options: backTo(10)})
			wantRestore(j, 10)
			return j
		},
		"by skipping": func(c *simjob.Cluster) *simjob.Job {
			j := c.Open(simjob.Spec{})
			_, err := offered(j, func(step int) error { return map[int]error{22: errs.ErrSkip}[step] })
			c.Must(err)
			return j
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := afterJob(t, simjob.Spec{}, 10, 22)
			c.Must(goBack(c).Close())
			wantListing(c, "1 2") // A look changes nothing.

			j := goBack(c)
			c.Must(errors.Join(j.Save(13), j.Close()))
			wantListing(c, "1 1.pin 2 2.rollback-to-00000001 3")
			c.Must(c.Shell().Flip(storeOf(c).Path(3)+"/manifest.json", 50))
			wantPeek(c, 10)
			launch(c, setup.Options{}, 14, 15, 16)
			wantListing(c, "1 1.pin 2.rollback-to-00000001 5 6")
		})
	}
}

func TestFallingBackFromDamageAbandonsNothing(t *testing.T) {
	c := afterJob(t, simjob.Spec{}, 10, 20)
	c.Must(c.Shell().Flip(storeOf(c).Path(2)+"/manifest.json", 50))
	launch(c, setup.Options{}, 20, 30)
	wantListing(c, "3 4")
}

func TestAbandonedCheckpointComesBackOnlyOnRequest(t *testing.T) {
	c := afterJob(t, simjob.Spec{Options: setup.Options{Keep: setup.Never}}, 10, 20, 30)
	launch(c, backTo(10), 20)
	c.Must(c.Shell().Flip(storeOf(c).Path(4)+"/manifest.json", 50))
	launch(c, backTo(10), 20)
	flipIn(c, storeOf(c).Path(5))
	_, err := c.Peek(simjob.Spec{Options: backTo(20)})
	wantError(t, err, errs.ErrCorrupt, "no checkpoint is usable")

	launch(c, backTo(30), 40)
	j := c.Open(simjob.Spec{})
	if steps, _ := offered(j, func(int) error { return errs.ErrSkip }); !slices.Equal(steps, []int{40, 30, 20, 10}) {
		t.Errorf("the first branch is back, and offers %v", steps)
	}
}

func TestOnlyAbandonedCheckpointsAreNoFreshStart(t *testing.T) {
	c := afterJob(t, simjob.Spec{}, 10, 20)
	marks, err := storeOf(c).Marks()
	c.Must(errors.Join(err, marks.GoBack(storeOf(c), 1, false), c.Shell().RemoveAll(storeOf(c).Path(1))))
	_, err = c.Peek(simjob.Spec{})
	wantError(t, err, errs.ErrCorrupt, "only abandoned")
}

func TestNumbersOfAbandonedCheckpointsAreNotUsedAgain(t *testing.T) {
	c := afterJob(t, simjob.Spec{}, 10, 20)
	marks, err := storeOf(c).Marks()
	c.Must(errors.Join(err, marks.GoBack(storeOf(c), 1, false), c.Shell().RemoveAll(storeOf(c).Path(2))))
	launch(c, setup.Options{}, 11)
	wantPeek(c, 11)
}

func TestGoingBackToALocalCheckpointFlushesIt(t *testing.T) {
	opts := setup.Options{LocalDir: simjob.Fast, LocalKeep: 2, FlushEvery: setup.Never}
	c := afterJob(t, simjob.Spec{Options: opts}, 10, 22)
	opts.RestoreStep = new(10)
	launch(c, opts, 13, 14, 15)
	c.Disk.Wipe("n1")
	if step, err := c.Peek(simjob.Spec{Options: backTo(10)}); step != 10 {
		t.Errorf("restored step %d: %v", step, err)
	}
}

// Whenever the power fails, the job has either not gone back at all, or has for good.
func TestGoingBackIsAtomic(t *testing.T) {
	c := afterJob(t, simjob.Spec{}, 10, 22)
	var mu sync.Mutex
	var disks []*memfs.Disk
	j := c.Open(simjob.Spec{Hosts: []string{"n1"}, Options: backTo(10), Hook: func(_ int, op *faultfs.Op, run func() error) error {
		err := run()
		if op.Kind == faultfs.Sync || op.Kind == faultfs.SyncDir || op.Kind == faultfs.Rename {
			mu.Lock()
			defer mu.Unlock()
			disks = append(disks, c.Disk.Clone())
		}
		return err
	}})
	wantRestore(j, 10)
	c.Must(errors.Join(j.Save(13), j.Close()))

	seen := map[int]int{}
	for _, disk := range disks {
		for what, cut := range disk.Cuts(rand.New(rand.NewPCG(*seed, 0)), 1) {
			after := c.With(cut)
			j := after.Open(simjob.Spec{Hosts: []string{"n1", "n1"}})
			step, err := j.Restore()
			c.Must(errors.Join(err, j.Save(step+1)))
			got, _ := offered(j, func(int) error { return errs.ErrSkip })
			if want := map[int][]int{22: {23, 22}, 13: {14, 13, 10}}[step]; want == nil || !slices.Equal(got[:min(len(got), len(want))], want) {
				t.Errorf("after %s, step %d is restored, and then %v are offered", what, step, got)
			}
			c.Must(j.Close())
			seen[step]++
		}
	}
	if len(seen) != 2 {
		t.Errorf("the outcomes are %v", seen)
	}
}

func TestPinThatComesDuringPruningHolds(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Options: setup.Options{Keep: 1}, Hook: func(_ int, op *faultfs.Op, run func() error) error {
		if op.Kind == faultfs.Rename && op.Path == storeOf(c).Path(1) {
			return errors.Join(c.Shell().WriteFile(op.Path+".pin", nil), run())
		}
		return run()
	}})
	saveSteps(j, 1, 2, 3)
	c.Must(errors.Join(j.Close(), c.VerifyHome(0)))
	wantListing(c, "1 1.pin 3")
}

func TestDeletingTheNewBranchBringsNoAbandonedCheckpointBack(t *testing.T) {
	c := afterJob(t, simjob.Spec{}, 10, 22)
	launch(c, backTo(10), 13)
	c.Must(c.Shell().RemoveAll(storeOf(c).Path(3)))
	wantPeek(c, 10)
}
