package engine_test

import (
	"errors"
	"path"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// An archive is a job whose store keeps every checkpoint. It counts the job's file calls.
type archive struct {
	*simjob.Job
	step            int
	calls, listings atomic.Int64
}

// newArchive returns a job that has saved twice into a store with so many earlier checkpoints.
// Those are empty directories, since a save has no reason to look into them.
func newArchive(t testing.TB, checkpoints int, localDir string) *archive {
	c, a := simjob.NewCluster(t, *seed), new(archive)
	for sequence := range checkpoints {
		c.Must(c.Shell().MkdirAll(simjob.Dir + "/" + tier.Name(sequence+1)))
	}
	a.Job = c.Open(simjob.Spec{
		Serial:  true, // so that each flush ends within the next Wait
		Options: setup.Options{Keep: setup.Never, LocalDir: localDir, Fresh: true},
		Hook: func(_ int, op *faultfs.Op, run func() error) error {
			a.calls.Add(1)
			if op.Kind == faultfs.ReadDir && op.Path == simjob.Dir {
				a.listings.Add(1)
			}
			return run()
		},
	})
	a.save()
	a.save()
	return a
}

// save returns the file calls of the next save, and how many of them list the store.
func (a *archive) save() (calls, listings int64) {
	a.step++
	a.Must(errors.Join(a.Save(a.step), a.Wait()))
	return a.calls.Swap(0), a.listings.Swap(0)
}

func TestSaveIntoAnArchiveMakesFewFileCalls(t *testing.T) {
	for localDir, most := range map[string]int64{"": 1, simjob.Fast: 3} {
		// Work in the background may be counted for the next save, so the test adds up several.
		const saves, checkpoints = 10, 1000
		var calls, listings int64
		a := newArchive(t, checkpoints, localDir)
		for range saves {
			c, l := a.save()
			calls, listings = calls+c, listings+l
		}
		if calls/saves > checkpoints/3 || listings/saves > most {
			t.Errorf("with the tier %q, %d saves make %d file calls, and list the store %d times", localDir, saves, calls, listings)
		}
	}
}

func TestRestoreFromALocalTierReadsEachPieceOnce(t *testing.T) {
	for _, scheme := range []string{"none", "partner", "xor", "rs:2"} {
		c := simjob.NewCluster(t, *seed)
		spec := simjob.Spec{Hosts: simteam.Nodes(2, 1, 1, 1), Cells: 100_000, Options: setup.Options{LocalDir: simjob.Fast, Redundancy: scheme, FlushEvery: setup.Never}}
		first := c.Open(spec)
		c.Must(first.Save(1))
		first.Kill()

		var mu sync.Mutex
		read := map[string]int{} // by the name of the piece
		spec.Hosts, spec.Hook = simteam.Nodes(1, 2, 1, 2), func(_ int, op *faultfs.Op, run func() error) error {
			err := run()
			if op.Kind == faultfs.Read {
				mu.Lock()
				defer mu.Unlock()
				read[path.Base(op.Path)] += len(op.Data)
			}
			return err
		}
		second := c.Open(spec)
		_, err := second.Restore()
		c.Must(err)
		second.Kill()

		for _, host := range simteam.Nodes(1, 1, 1, 1) {
			shell := c.Disk.Shell(host)
			pieces := shell.Glob(simjob.Fast, "*", "*", "node-*")
			if len(pieces) == 0 {
				t.Errorf("%s: %s has no piece", scheme, host)
			}
			for _, piece := range pieces {
				info, err := shell.Stat(piece)
				c.Must(err)
				// Reads are rounded to whole blocks.
				if passes := float64(read[path.Base(piece)]) / float64(info.Size()); passes < 0.9 || passes > 1.1 {
					t.Errorf("%s: %s was read %.2f times", scheme, piece, passes)
				}
			}
		}
	}
}
