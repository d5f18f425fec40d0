package filesystems

// These tests need the guest: make test-nfs. With -short they leave out the
// sizes and settings that TestNoPageHasTwoWriters covers too, and all waits for a lease.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/restart"
)

// An nfsTask is what a job on NFS is told.
type nfsTask struct {
	Root, Version string
	Short         bool
}

// onNFS runs a job on new clients of a new server, for each version.
func onNFS(t *testing.T, job mpitest.Program[nfsTask], nodes ...int) {
	for _, version := range []string{"3", "4.2"} {
		t.Run(version, func(t *testing.T) {
			c := mpitest.Cluster{Nodes: nodes, NFS: t.TempDir(), Disks: t.TempDir(), Timeout: 20 * time.Minute}
			job.Run(t, c, nfsTask{c.NFSPath(version), version, testing.Short()})
		})
	}
}

// onRank runs body on one rank while the others wait.
func onRank(r *mpitest.Rank, rank int, body func()) {
	r.Check(r.World.Barrier())
	if r.World.Rank() == rank {
		body()
	}
	r.Check(r.World.Barrier())
}

var everyVariantJob = mpitest.Define("every variant on NFS", func(r *mpitest.Rank, p nfsTask) {
	for _, large := range []bool{true, false} {
		if p.Short && !large {
			return
		}
		s := newState(r.World, large)
		for _, v := range variants(large && !p.Short) {
			dir := v.save(r, filepath.Join(p.Root, fmt.Sprint("large=", large)), s, v.steps())
			if err := s.holds(r, dir, v.steps()); err != nil {
				r.Errorf("%v", err)
			}
		}
	}
})

func TestNFSEveryVariant(t *testing.T) { onNFS(t, everyVariantJob, 1, 1, 2) }

// A client remembers for up to a minute that a name is missing, or which
// directory it leads to.
var cachedNamesJob = mpitest.Define("cached names", func(r *mpitest.Rank, p nfsTask) {
	s := newState(r.World, false)
	for i, l := range testkit.Layouts {
		mover, other := i%2, 1-i%2
		v := variant{Mode: testkit.Mode{Layout: l}, opts: ckpt.Options{Layout: l, Logger: silent}}
		dir := filepath.Join(p.Root, v.String())
		store := testkit.Open(r, dir, v.opts)
		for _, name := range []string{"ckpt-00000001.partial", "ckpt-00000001"} {
			if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				r.Fatalf("%s: %v", name, err)
			}
		}
		r.Check(r.World.Barrier())
		r.Check(errors.Join(store.Save(7, s.at(7)...), s.restores(store, 7), store.Close()))

		// Another store takes the name, and its checkpoint the same number.
		onRank(r, mover, func() { r.Check(os.Rename(dir, dir+"old")) })
		r.Check(s.holds(r, v.save(r, p.Root, s, 1), 1))

		// The old one comes back.
		onRank(r, mover, func() { r.Check(errors.Join(os.Rename(dir, dir+"new"), os.Rename(dir+"old", dir))) })
		r.Check(s.holds(r, dir, 7))

		// A reader without MPI looks too early, and then again.
		onRank(r, other, func() {
			if _, err := restart.Open(dir + "moved"); err == nil {
				r.Fatalf("opened a store that does not exist")
			}
		})
		onRank(r, mover, func() { r.Check(os.Rename(dir+"new", dir+"moved")) })
		onRank(r, other, func() {
			c, err := restart.Open(dir + "moved")
			r.Check(err)
			r.Check(c.Verify())
		})
	}
})

func TestNFSCachedNames(t *testing.T) { onNFS(t, cachedNamesJob, 1, 1) }

// The old job's client still has the old store in its caches.
var replacedStoreJob = mpitest.Define("replaced store", func(r *mpitest.Rank, p nfsTask) {
	alone, err := r.World.Split(r.World.Rank(), 0)
	r.Check(err)
	s, dir, opts := newState(alone, false), filepath.Join(p.Root, "store"), ckpt.Options{Comm: alone, Logger: silent, Keep: 1}
	var store *ckpt.Store
	for rank := range 2 {
		onRank(r, rank, func() {
			r.Check(os.RemoveAll(dir))
			store = testkit.Open(r, dir, opts)
			r.Check(errors.Join(store.Save(rank+1, s.at(rank+1)...), store.Wait()))
		})
	}
	onRank(r, 0, func() {
		if err := store.Save(9, s.at(9)...); !errors.Is(err, ckpt.ErrLocked) {
			r.Errorf("the old job's save gives %v", err)
		}
		_ = store.Close() // its descriptors are stale
	})
	onRank(r, 1, func() { r.Check(errors.Join(s.restores(store, 2), store.Save(3, s.at(3)...), store.Close())) })
})

func TestNFSStoreIsReplacedFromAnotherNode(t *testing.T) { onNFS(t, replacedStoreJob, 1, 1) }

// To the server, a client that is cut off is one whose node has died.
var deadHolderJob = mpitest.Define("dead holder", func(r *mpitest.Rank, p nfsTask) {
	alone, err := r.World.Split(r.World.Rank(), 0)
	r.Check(err)
	s, dir, opts := newState(alone, false), filepath.Join(p.Root, "store"), ckpt.Options{Comm: alone, Logger: silent}
	route := func(verb string) {
		r.Check(exec.Command("ip", "route", verb, "blackhole", os.Getenv("CLUSTER_NFS_SERVER")).Run())
	}
	var store *ckpt.Store
	onRank(r, 0, func() {
		store = testkit.Open(r, dir, opts)
		r.Check(errors.Join(store.Save(1, s.at(1)...), store.Wait()))
		route("add")
	})
	onRank(r, 1, func() {
		_, err := ckpt.Open(dir, opts)
		if !errors.Is(err, ckpt.ErrLocked) || !strings.Contains(err.Error(), "lease") || !strings.Contains(err.Error(), "held by n1") {
			r.Errorf("a second writer got %v", err) // not fatal: the holder cannot exit until it is back
		}
		if p.Version == "3" { // which has no leases: the lock lasts until its holder reboots
			r.Check(os.Remove(filepath.Join(dir, "ckpt.lock")))
		}
		for deadline := time.Now().Add(3 * time.Minute); errors.Is(err, ckpt.ErrLocked) && time.Now().Before(deadline); time.Sleep(time.Second) {
			store, err = ckpt.Open(dir, opts)
		}
		if err = errors.Join(err, s.restores(store, 1), store.Save(2, s.at(2)...)); err != nil {
			r.Errorf("after the lease: %v", err)
		}
	})
	// The holder was not dead after all, and must not overwrite the new writer's checkpoints.
	onRank(r, 0, func() {
		route("del")
		if err := store.Save(9, s.at(9)...); err == nil {
			r.Errorf("a writer that has lost its lock has saved")
		}
		_ = store.Close() // it may report the lost lock
	})
	onRank(r, 1, func() { r.Check(errors.Join(s.restores(store, 2), store.Close())) })
})

func TestNFSClientDiesHoldingTheLock(t *testing.T) {
	mpitest.Slow(t)
	onNFS(t, deadHolderJob, 1, 1)
}

// armReboot returns a function that reboots the server. The process for that starts
// beforehand, since starting one makes NFS flush the caller's open files.
func armReboot(r *mpitest.Rank) func() {
	cmd := exec.Command("sh", "-c", `cat; exec "$CLUSTER_DIR/reboot-nfs"`)
	cmd.Stderr = os.Stderr
	trigger, err := cmd.StdinPipe()
	r.Check(errors.Join(err, cmd.Start()))
	return func() { r.Check(errors.Join(trigger.Close(), cmd.Wait())) }
}

// The server loses power while leaders write, or as one is about to sync, and again
// once all is acknowledged. Clients wait for it, so no save may even fail.
var rebootJob = mpitest.Define("server reboots", func(r *mpitest.Rank, p nfsTask) {
	s, dirs := newState(r.World, true), []string{}
	for _, v := range variants(false) {
		if v.Background != (v.Compress == ckpt.CompressZstd) {
			continue // each reboot costs a grace period
		}
		moment := map[bool]faultfs.Kind{false: faultfs.Sync, true: faultfs.Write}[v.Background]
		var rebooted atomic.Bool
		if r.World.Rank() == 1 {
			reboot := armReboot(r)
			vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
				if op.Kind == moment && strings.Contains(op.Path, "ckpt-00000002.partial") && !rebooted.Swap(true) {
					reboot()
				}
				return run()
			})
		}
		dirs = append(dirs, v.save(r, p.Root, s, 2))
		if r.World.Rank() == 1 && !rebooted.Load() {
			r.Fatalf("%v: the server was not rebooted", v)
		}
	}
	onRank(r, 0, func() {
		armReboot(r)()
		r.Check(os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0)) // of the guest, and so of all clients
	})
	for _, dir := range dirs {
		r.Check(s.holds(r, dir, 2))
	}
})

func TestNFSServerRebootsDuringASave(t *testing.T) {
	mpitest.Slow(t)
	onNFS(t, rebootJob, 1, 1, 1)
}
