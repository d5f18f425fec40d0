// Package scaling measures the costs in docs/scaling.md, each at two sizes. It has only
// benchmarks, since the quick tests of the same costs lie beside the code that they guard.
package scaling

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// A trial is one run of a job, in an empty directory.
type trial struct {
	Dir  string
	Size int
}

// costs are what a rank has measured, by unit.
type costs map[string]float64

// measure runs a job at each size, and reports the highest costs among its ranks.
func measure(b *testing.B, job mpitest.Program[trial], cluster mpitest.Cluster, sizes ...int) {
	cluster.Timeout = 20 * time.Minute
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			highest := costs{"ns/op": 0} // which hides the time of the whole job
			for b.Loop() {
				for _, rank := range mpitest.Reports[costs](b, job.Run(b, cluster, trial{b.TempDir(), size})) {
					for unit, cost := range rank {
						highest[unit] = max(highest[unit], cost)
					}
				}
			}
			for unit, cost := range highest {
				b.ReportMetric(cost, unit)
			}
		})
	}
}

// peakRise returns by how many bytes body raises the resident size of the process at most.
func peakRise(r *mpitest.Rank, body func()) float64 {
	peak := func() (kib float64) {
		status, err := os.ReadFile("/proc/self/status")
		r.Check(err)
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &kib)
		r.Check(err)
		return kib
	}
	debug.FreeOSMemory()
	r.Check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
	before := peak()
	body()
	return (peak() - before) * 1024
}

// watchFiles shows each file call of the stores that are opened later to visit, concurrently.
func watchFiles(visit func(*faultfs.Op)) {
	vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		defer visit(op)
		return run()
	})
}

func BenchmarkArchive(b *testing.B) {
	measure(b, archiveJob, mpitest.Cluster{Ranks: 1}, 100, 10_000, 100_000)
}

// The earlier checkpoints are empty directories. A save that looked into them would show in the count.
var archiveJob = mpitest.Define("archive", func(r *mpitest.Rank, t trial) {
	const saves = 20
	dir := filepath.Join(t.Dir, "store")
	for sequence := range t.Size {
		r.Check(os.MkdirAll(filepath.Join(dir, tier.Name(sequence+1)), 0o700))
	}
	var calls, listings atomic.Int64
	watchFiles(func(op *faultfs.Op) {
		calls.Add(1)
		if op.Kind == faultfs.ReadDir && op.Path == dir {
			listings.Add(1)
		}
	})
	s := testkit.Open(r, dir, ckpt.Options{Keep: ckpt.KeepAll, LocalDir: filepath.Join(t.Dir, "tier"), Fresh: true})
	u := testkit.SplitField("u", r.World, 1000)
	calls.Store(0)
	listings.Store(0)
	began := time.Now()
	for step := range saves {
		r.Check(s.Save(step, u.At(step).Var()))
	}
	r.Check(s.Flush())
	r.Report(costs{
		"calls/save": float64(calls.Load()) / saves, "listings/save": float64(listings.Load()) / saves,
		"ms/save": time.Since(began).Seconds() * 1000 / saves,
	})
	r.Check(errors.Join(u.Restores(s, saves-1), s.Close()))
})

func BenchmarkLargeMap(b *testing.B) {
	measure(b, mapJob, mpitest.Cluster{Ranks: 1}, 3_000_000, 30_000_000)
}

// The unit is the bytes of the keys and values. The cost of the restore includes the new map.
var mapJob = mpitest.Define("large map", func(r *mpitest.Rank, t trial) {
	var saved, restored map[int64]float64
	own := peakRise(r, func() {
		saved = make(map[int64]float64, t.Size)
		for i := range t.Size {
			saved[int64(grid.Mix(uint64(i)))] = float64(i)
		}
	})
	s, size := testkit.Open(r, t.Dir, ckpt.Options{}), float64(16*t.Size)
	save := peakRise(r, func() { r.Check(s.Save(1, ckpt.Value("m", &saved))) })
	restore := peakRise(r, func() {
		_, err := s.Restore(ckpt.Value("m", &restored))
		r.Check(err)
	})
	if !maps.Equal(restored, saved) {
		r.Errorf("the restored map differs")
	}
	r.Report(costs{"map-sizes": own / size, "save-sizes": save / size, "restore-sizes": restore / size})
	r.Check(s.Close())
})

func BenchmarkRowsAsColumns(b *testing.B) {
	measure(b, columnsJob, mpitest.Cluster{Ranks: 2}, 1000, 10_000)
}

var columnsJob = mpitest.Define("rows as columns", func(r *mpitest.Rank, t trial) {
	shape := []int{t.Size, t.Size}
	// lines returns the caller's rows for axis 0, and its columns for axis 1.
	lines := func(axis, step int) (fields []*testkit.Field, vars []ckpt.Var) {
		for i := r.World.Rank(); i < t.Size; i += r.World.Size() {
			box := layout.Whole(shape)
			box.Offset[axis], box.Size[axis] = i, 1
			f := testkit.NewField("u", shape, box).At(step)
			fields, vars = append(fields, f), append(vars, f.Var())
		}
		return fields, vars
	}
	s := testkit.Open(r, t.Dir, ckpt.Options{})
	_, rows := lines(0, 1)
	r.Check(s.Save(1, rows...))
	fields, columns := lines(1, 0)
	began := time.Now()
	rise := peakRise(r, func() {
		_, err := s.Restore(columns...)
		r.Check(err)
	})
	r.Report(costs{"MiB/rank": rise / (1 << 20), "s/restore": time.Since(began).Seconds()})
	for _, f := range fields {
		r.Check(f.Check(1))
	}
	r.Check(s.Close())
})

// BenchmarkTierRestore takes the MiB of each rank for its size.
func BenchmarkTierRestore(b *testing.B) {
	for _, scheme := range []string{"none", "xor", "partner"} {
		b.Run(scheme, func(b *testing.B) {
			measure(b, tierJob, mpitest.Cluster{Nodes: []int{1, 1, 1, 1}, Disks: b.TempDir(), Env: []string{"CKPT_REDUNDANCY=" + scheme}}, 16, 160)
		})
	}
}

var tierJob = mpitest.Define("restore from a tier", func(r *mpitest.Rank, t trial) {
	var data, parity atomic.Int64
	watchFiles(func(op *faultfs.Op) {
		switch {
		case op.Kind != faultfs.Read:
		case filepath.Ext(op.Path) == ".dat":
			data.Add(int64(len(op.Data)))
		case filepath.Ext(op.Path) == ".parity":
			parity.Add(int64(len(op.Data)))
		}
	})
	// Without compression, the bytes that are read compare with those of the array.
	s := testkit.Open(r, t.Dir, ckpt.Options{LocalDir: os.Getenv(mpitest.DiskEnv), FlushEvery: ckpt.Never, Compress: ckpt.CompressNone})
	size := t.Size << 20
	u := testkit.SplitField("u", r.World, r.World.Size()*size/8)
	r.Check(s.Save(1, u.At(1).Var()))
	data.Store(0)
	parity.Store(0)
	r.Check(u.Restores(s, 1))
	r.Report(costs{"data-sizes": float64(data.Load()) / float64(size), "parity-sizes": float64(parity.Load()) / float64(size)})
	r.Check(s.Close())
})
