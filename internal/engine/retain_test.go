package engine_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
)

func TestWhatEachSettingKeeps(t *testing.T) {
	never := setup.Never
	for _, c := range []struct {
		opts       setup.Options
		want       string
		fast, slow int // checkpoints on a node
	}{
		{opts: setup.Options{}, want: "4 5"},
		{opts: setup.Options{Keep: 1}, want: "5"},
		{opts: setup.Options{Keep: never}, want: "1 2 3 4 5"},
		// The checkpoints 4 and 5 share files, so one that shares none stays too.
		{opts: setup.Options{Keep: 1, Incremental: setup.On, FullEvery: 3}, want: "3 5"},
		{opts: setup.Options{LocalDir: "/fast", FlushEvery: never}, want: "5.local", fast: 1},
		{opts: setup.Options{LocalDir: "/fast", FlushEvery: never, LocalKeep: 3}, want: "3.local 4.local 5.local", fast: 3},
		{opts: setup.Options{LocalDir: "/fast:/slow", FlushEvery: never}, want: "4.local 5.local", fast: 1, slow: 2},
	} {
		cluster := simjob.NewCluster(t, *seed)
		saveSteps(cluster.Open(simjob.Spec{Options: c.opts}), 1, 2, 3, 4, 5)
		wantListing(cluster, c.want)
		if fast, slow := cluster.Shell().Glob("/fast/*/*"), cluster.Shell().Glob("/slow/*/*"); len(fast) != c.fast || len(slow) != c.slow {
			t.Errorf("%s: a node holds %v and %v", c.want, fast, slow)
		}
	}
}

func TestCheckpointThatIsNotKnownToBeGoodDoesNotCountAsKept(t *testing.T) {
	for name, c := range map[string]struct {
		spoil        func(*simjob.Cluster, *trap) error
		after, later string
	}{
		"marked": {func(c *simjob.Cluster, _ *trap) error {
			return c.Shell().WriteFile(simjob.Dir+"/ckpt-00000002/damaged.txt", nil)
		}, "1 2 3", "3 4"},
		"without a manifest": {func(c *simjob.Cluster, _ *trap) error {
			return c.Shell().RemoveAll(simjob.Dir + "/ckpt-00000002/manifest.json")
		}, "1 2 3", "3 4"},
		"suspect": {func(c *simjob.Cluster, _ *trap) error {
			return c.Shell().WriteFile(simjob.Dir+"/ckpt-00000002.suspect", nil)
		}, "1 2 2.suspect 3", "2 2.suspect 3 4"},
		"unreadable": {func(_ *simjob.Cluster, faults *trap) error {
			faults.fail(`open .*00002/`, syscall.EIO)
			return nil
		}, "1 2 3", "2 3 4"},
	} {
		t.Run(name, func(t *testing.T) {
			var faults trap
			cluster, spec := simjob.NewCluster(t, *seed), simjob.Spec{Hook: faults.hook, Options: setup.Options{Fresh: true}}
			j := cluster.Open(spec)
			saveSteps(j, 1, 2)
			cluster.Must(errors.Join(j.Close(), c.spoil(cluster, &faults)))
			j = cluster.Open(spec)
			saveSteps(j, 3)
			wantListing(cluster, c.after)
			saveSteps(j, 4)
			wantListing(cluster, c.later)
		})
	}
}

func TestLostLocalCheckpointDoesNotCountAsKept(t *testing.T) {
	c, spec := simjob.NewCluster(t, *seed), simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, LocalKeep: 2, FlushEvery: setup.Never}}
	j := c.Open(spec)
	saveSteps(j, 1, 2)
	flipIn(c, "/fast/*/00000002-*")
	wantRestore(j, 1)
	saveSteps(j, 3)
	wantListing(c, "1.local 2.local 3.local")
	saveSteps(j, 4)
	wantListing(c, "3.local 4.local")
}

func TestJobWithoutATierLeavesLocalCheckpointsAlone(t *testing.T) {
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never}})
	saveSteps(j, 1)
	j.Kill()
	saveSteps(c.Open(simjob.Spec{Options: setup.Options{Fresh: true}}), 2, 3, 4)
	wantListing(c, "1.local 3 4")
}

func TestFailureToPruneCostsOnlySpace(t *testing.T) {
	var faults trap
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Hook: faults.hook, Options: setup.Options{Keep: 1}})
	faults.fail(`rename .*pruned`, syscall.EIO)
	saveSteps(j, 1, 2)
	wantListing(c, "1 2")
	wantLog(j, "cannot prune")
	faults.clear()
	saveSteps(j, 3)
	wantListing(c, "3")
}

func TestFailedSaveFreesWhatAFlushHasUnpinned(t *testing.T) {
	var disk trap
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Hook: disk.hook, Options: setup.Options{LocalDir: simjob.Fast}})
	release := disk.hold(t, `write /run/.*dat`)
	saveSteps(j, 1, 2)
	release()
	wantRestore(j, 2) // which waits for the flushes
	wantListing(c, "1 1.local 2 2.local")
	disk.fail(`create /fast`, syscall.EDQUOT)
	wantError(t, errors.Join(j.SaveAsync(3), j.Wait()), syscall.EDQUOT)
	wantListing(c, "1 2 2.local")
}

func TestFailedLocalCommitNeverReplacesAnAcknowledgedOne(t *testing.T) {
	var faults trap
	c := simjob.NewCluster(t, *seed)
	j := c.Open(simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast, FlushEvery: setup.Never}, Hook: faults.hook})
	saveSteps(j, 1)
	faults.fail(`^0 (syncdir `+simjob.Dir+`|remove .*2\.local)$`, syscall.EIO)
	wantError(t, j.Save(2), syscall.EIO)
	faults.fail(`write .*\.dat`, syscall.ENXIO)
	wantRestore(j, 2)
	wantError(t, j.Save(3), syscall.ENXIO)
	c.Must(j.Wait())
	wantListing(c, "1.local 2.local 3.pruned")
}
