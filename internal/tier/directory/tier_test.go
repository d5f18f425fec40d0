package directory_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/tiertest"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

func TestConformance(t *testing.T) {
	tiertest.Conform(t, func(env tiertest.Env) (tier.Tier, func() error, error) {
		home, err := directory.Open(directory.Config{Team: env.Group.All(), FS: env.FS, Clock: env.Clock, Log: env.Log, Dir: env.Dir, ReadOnly: env.ReadOnly})
		return home, home.Close, err
	})
}

func wantListing(c *simjob.Cluster, want string) {
	c.T.Helper()
	if got := c.Listing(); got != want {
		c.T.Fatalf("the store holds %q, want %q", got, want)
	}
}

func TestDamagedCopyStaysUntilItsReplacementIsWritten(t *testing.T) {
	var full atomic.Bool
	c := simjob.NewCluster(t, 1)
	j := c.Open(simjob.Spec{Options: setup.Options{LocalDir: simjob.Fast}, Hook: func(_ int, op *faultfs.Op, run func() error) error {
		if full.Load() && op.Kind == faultfs.Write {
			return syscall.ENOSPC
		}
		return run()
	}})
	c.Must(errors.Join(j.Save(1), j.Flush(), directory.MarkDamaged(c.Shell(), simjob.Dir+"/ckpt-00000001", errs.ErrCorrupt)))
	full.Store(true)
	for _, err := range []error{j.Flush(), j.Save(2)} {
		if !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %v, want ENOSPC", err)
		}
	}
	wantListing(c, "1 1.local")
	full.Store(false)
	c.Must(j.Close())
	if _, marked, err := directory.Damage(c.Shell(), simjob.Dir+"/ckpt-00000001"); marked || err != nil {
		t.Errorf("the copy was not replaced: %v", err)
	}
}

func TestDamageIsRememberedBesideOlderDebris(t *testing.T) {
	c := simjob.NewCluster(t, 1)
	j, shell := c.Open(simjob.Spec{}), c.Shell()
	c.Must(errors.Join(j.Save(1), j.Save(2), shell.Flip(shell.Glob(simjob.Dir, "ckpt-00000002", "*.dat")[0], 9)))
	_, err := j.Restore()
	// It is as if the mark had not fitted, and an earlier attempt of that number were still there.
	c.Must(errors.Join(err, shell.RemoveAll(simjob.Dir+"/ckpt-00000002/damaged.txt"), shell.MkdirAll(simjob.Dir+"/ckpt-00000002.pruned")))
	c.Must(errors.Join(j.Save(3), j.Wait()))
	wantListing(c, "1 2 3")
}

func TestAttemptOfAJobThatMayBeAliveStaysUntilItIsAbandoned(t *testing.T) {
	c := simjob.NewCluster(t, 1)
	first := c.Open(simjob.Spec{Serial: true})
	c.Must(first.SaveAsync(1))
	first.Kill()
	// On another host, a free lock does not prove that its holder is dead.
	j := c.Open(simjob.Spec{Hosts: []string{"n3"}})
	c.Must(errors.Join(j.Save(2), j.Wait()))
	wantListing(c, "1.partial 2")
	c.Clock.Advance(tier.AbandonedAfter + time.Second)
	c.Must(errors.Join(j.Save(3), j.Wait()))
	wantListing(c, "2 3")
}

func TestJobWhoseStoreWasReplacedTouchesNothing(t *testing.T) {
	c := simjob.NewCluster(t, 1)
	old := c.Open(simjob.Spec{Options: setup.Options{Keep: 1}})
	c.Must(errors.Join(old.Save(1), old.Wait(), c.Shell().Rename(simjob.Dir, "/run/moved")))
	c.Must(c.Open(simjob.Spec{}).Close())
	before := c.Disk.Key("history.jsonl", "launch.json")
	if err := old.Save(2); !errors.Is(err, errs.ErrLocked) || !strings.Contains(err.Error(), "was replaced") || c.Disk.Key("history.jsonl", "launch.json") != before {
		t.Errorf("got %v, and the store holds %s", err, c.Listing())
	}
}

func TestJobNeverCommitsADirectoryThatAnotherHasPutInPlaceOfItsOwn(t *testing.T) {
	c := simjob.NewCluster(t, 1)
	j := c.Open(simjob.Spec{Serial: true})
	c.Must(j.SaveAsync(1))
	c.Must(c.Shell().WriteFile(simjob.Dir+"/ckpt-00000001.partial/manifest.json", []byte(strings.Repeat("another job's token ", 9))))
	if err := j.Wait(); !errors.Is(err, errs.ErrLocked) {
		t.Errorf("got %v, and the store holds %s", err, c.Listing())
	}
}
