package directory_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
)

type hook = func(rank int, op *faultfs.Op, run func() error) error

func withoutLocks(_ int, op *faultfs.Op, run func() error) error {
	if op.Kind == faultfs.Lock {
		return errors.ErrUnsupported
	}
	return run()
}

// dyingAt returns a hook without locks, under which nothing takes effect from an operation
// on a file with the given suffix on.
func dyingAt(kind faultfs.Kind, suffix string) hook {
	var dead atomic.Bool
	return func(rank int, op *faultfs.Op, run func() error) error {
		if op.Kind == kind && strings.HasSuffix(op.Path, suffix) {
			dead.Store(true)
		}
		if dead.Load() && op.Kind != faultfs.Close {
			return syscall.EIO
		}
		return withoutLocks(rank, op, run)
	}
}

// A rivalry is jobs of one rank that write the same store, with no lock to keep them apart.
type rivalry struct {
	spec  simjob.Spec
	mu    sync.Mutex // a job's pruning runs in the background, and so may its rivals
	saved []int      // the steps that a restart may give
}

func (r *rivalry) job(c *simjob.Cluster, h hook, steps ...int) {
	spec := r.spec
	spec.Hook = h
	j := c.Start(spec)
	if j.Open() == nil {
		for _, step := range steps {
			if j.Save(step) == nil {
				r.mu.Lock()
				r.saved = append(slices.DeleteFunc(r.saved, func(step int) bool { return step == 1 }), step)
				r.mu.Unlock()
			}
		}
	}
	_ = j.Close() // only what is left on the disk counts
}

// TestTwoWritersWithoutLocks lets other jobs run before each operation of a first, on a file
// system that has no locks. Each save is refused or sound.
func TestTwoWritersWithoutLocks(t *testing.T) {
	// The second of these finds the store cleanly closed, and so takes the first job's attempt
	// for debris. The third must not get that attempt's number.
	crowd := func(last func() hook) func(*rivalry, *simjob.Cluster) {
		return func(r *rivalry, c *simjob.Cluster) {
			r.job(c, withoutLocks)
			r.job(c, withoutLocks)
			r.job(c, last(), 3)
		}
	}
	for name, others := range map[string]func(*rivalry, *simjob.Cluster){
		"one that only opens":            func(r *rivalry, c *simjob.Cluster) { r.job(c, withoutLocks) },
		"one that saves":                 func(r *rivalry, c *simjob.Cluster) { r.job(c, withoutLocks, 3) },
		"three, of which one saves":      crowd(func() hook { return withoutLocks }),
		"three, of which one dies early": crowd(func() hook { return dyingAt(faultfs.Create, ".dat") }),
		"three, of which one dies late":  crowd(func() hook { return dyingAt(faultfs.Sync, ".json") }),
	} {
		for _, local := range []string{"none", simjob.Burst} {
			t.Run(fmt.Sprint(name, ", local tier ", local), func(t *testing.T) {
				t.Parallel()
				spec := simjob.Spec{Hosts: []string{"n1"}, Cells: 10, Options: setup.Options{Keep: 1, Fresh: true, LocalDir: local, FlushEvery: setup.Never}}
				start := simjob.NewCluster(t, 1)
				(&rivalry{spec: spec}).job(start, withoutLocks, 1)
				for n, reached := int64(1), true; reached; n++ {
					r, c, theirs := &rivalry{spec: spec, saved: []int{1}}, start.With(start.Disk.Clone()), simjob.NewCluster(t, 2)
					theirs.Disk = c.Disk
					var seen atomic.Int64
					r.job(c, func(rank int, op *faultfs.Op, run func() error) error {
						if seen.Add(1) == n {
							others(r, theirs)
						}
						return withoutLocks(rank, op, run)
					}, 2)
					reached = seen.Load() >= n
					if step, err := c.Peek(spec); err != nil || !slices.Contains(r.saved, step) || !reached && step != 2 {
						t.Fatalf("before operation %d: restored step %d, %v; want one of %v", n, step, err, r.saved)
					}
					c.Must(c.VerifyHome(0))
				}
			})
		}
	}
}
