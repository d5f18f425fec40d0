package memory_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

func TestOneNode(t *testing.T)  { run(t, mpitest.Cluster{Ranks: 3}, onOneNode) }
func TestTwoNodes(t *testing.T) { run(t, mpitest.Cluster{Nodes: []int{2, 2}}, onTwoNodes) }

// A node has 48 MiB of state here.
var onOneNode = []scenario{
	{name: "large buffer", limit: 84, run: func(j *job) {
		j.holdInHeap()
		s := j.open(ckpt.Options{Buffer: 1 << 30})
		j.save(1, s)
		j.restores(1, s)
	}},
	{name: "several stores", limit: 130, run: func(j *job) {
		j.holdOutsideHeap()
		var stores []*ckpt.Store
		for range 3 {
			stores = append(stores, j.open(ckpt.Options{}))
		}
		for _, s := range stores {
			_, err := s.Tick(0, j.field.Var()) // grows the ring in the background
			j.Check(err)
		}
		j.save(1, stores...)
		j.restores(1, stores...)
	}},
	{name: "a store for each rank", limit: 88, run: func(j *job) {
		j.holdOutsideHeap()
		alone, err := j.World.Split(j.World.Rank(), 0)
		j.Check(err)
		j.atEnd = append(j.atEnd, alone.Free)
		j.field.Shape = j.field.Box.Size
		j.field.Box = layout.Split(j.field.Shape, 1, 0)
		s := j.openAt(filepath.Join(j.disk, fmt.Sprint(j.World.Rank())), ckpt.Options{Comm: alone})
		j.Check(j.World.Barrier())
		j.save(1, s)
		j.restores(1, s)
		j.Check(j.World.Barrier())
	}},
	{name: "heaps grow to their targets", limit: 128, run: func(j *job) {
		j.holdInHeap()
		s := j.open(ckpt.Options{})
		j.save(1, s)
		j.makeGarbage()
		j.restores(1, s)
	}},
	{name: "another rank's heap grows", limit: 176, run: func(j *job) {
		j.holdOutsideHeap()
		if j.World.Rank() == 2 {
			defer runtime.KeepAlive(touched(3 * state))
		}
		runtime.GC()
		s := j.open(ckpt.Options{})
		j.save(1, s)
		j.makeGarbage()
		j.restores(1, s)
	}},
	{name: "the target is about to double", limit: 236, run: func(j *job) {
		defer runtime.KeepAlive(touched(state + state/8))
		runtime.GC()
		s := j.open(ckpt.Options{})
		j.hold(make([]float64, (state-2*mib)/8)) // too little to start a collection
		j.save(1, s)
		j.makeGarbage()
		j.restores(1, s)
	}},
	{name: "the target is out of reach", limit: 84, run: func(j *job) {
		// This program makes no garbage, so only that of saves and restores can kill it.
		j.holdInHeap()
		s := j.open(ckpt.Options{LocalDir: filepath.Join(j.disk, "tier")})
		j.save(3, s)
		j.restores(3, s)
	}},
	{name: "GOMEMLIMIT leaves room", limit: 240, run: func(j *job) {
		defer debug.SetGCPercent(debug.SetGCPercent(400))
		defer debug.SetMemoryLimit(math.MaxInt64)
		debug.SetMemoryLimit(2 * state)
		j.holdInHeap()
		s := j.open(ckpt.Options{})
		j.save(1, s)
		j.hasFullRings(3)
		j.makeGarbage()
		j.restores(1, s)
	}},
	{name: "a tight limit for each rank", limit: 42, perRank: true, run: func(j *job) {
		j.holdInHeap()
		s := j.open(ckpt.Options{})
		j.save(1, s)
		j.makeGarbage()
		j.restores(1, s)
	}},
	{name: "a wide limit for each rank", limit: 80, perRank: true, run: func(j *job) {
		j.holdInHeap()
		s := j.open(ckpt.Options{})
		j.save(1, s)
		j.hasFullRings(1)
		j.restores(1, s)
	}},
	{name: "throttling", limit: 1024, run: func(j *job) {
		j.cgroup.set("memory.high", 94*mib)
		j.holdOutsideHeap()
		j.Check(j.open(ckpt.Options{}).Save(1, j.field.Var()))
		if n := j.cgroup.get("memory.events", "high"); n > 0 {
			j.Fatalf("the kernel has throttled the job %d times", n)
		}
	}},
	{name: "a cache full of output", limit: 84, run: func(j *job) {
		j.holdOutsideHeap()
		out, err := os.Create(filepath.Join(j.disk, fmt.Sprint("output-", j.World.Rank())))
		j.Check(err)
		j.atEnd = append(j.atEnd, out.Close)
		s, line := j.open(ckpt.Options{}), touched(mib)
		for range state / mib {
			_, err := out.Write(line)
			j.Check(err)
		}
		j.save(1, s)
		j.restores(1, s)
	}},
	{name: "compressed hdf5", limit: 104, run: func(j *job) {
		j.holdOutsideHeap()
		s := j.open(ckpt.Options{Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressZstd, Buffer: 1 << 30})
		j.save(1, s)
		j.restores(1, s)
	}},
	{name: "no room for any ring", limit: 512, run: func(j *job) {
		j.holdOutsideHeap()
		s := j.open(ckpt.Options{})
		j.leave(5 * mib)
		testkit.SameError(j.Rank, j.World, s.Save(1, j.field.Var()), syscall.ENOMEM, "memory")
		j.leave(32 * mib)
		j.save(1, s)
		j.restores(1, s)
	}},
	{name: "no room to compress", limit: 68, run: func(j *job) {
		j.holdOutsideHeap()
		s := j.open(ckpt.Options{Layout: ckpt.LayoutShared, Compress: ckpt.CompressZstd})
		testkit.SameError(j.Rank, j.World, s.SaveAsync(1, j.field.Var()), syscall.ENOMEM, "memory")
	}},
	{name: "a tier in memory", limit: 232, run: func(j *job) {
		j.holdInHeap()
		s := j.open(ckpt.Options{LocalDir: j.shm, LocalKeep: 3})
		j.save(3, s)
		j.wentTo(s, j.shm, "main")
		j.makeGarbage()
		j.restores(3, s)
	}},
	{name: "several stores in a tier", limit: 184, run: func(j *job) {
		j.holdOutsideHeap()
		opts := ckpt.Options{LocalDir: j.shm}
		stores := []*ckpt.Store{j.open(opts), j.open(opts)}
		j.save(1, stores...)
		j.wentTo(stores[0], j.shm, j.shm)
		j.restores(1, stores...)
	}},
	{name: "a slower tier in memory", limit: 120, run: func(j *job) {
		j.holdOutsideHeap()
		s := j.open(ckpt.Options{LocalDir: filepath.Join(j.disk, "tier") + ":" + j.shm, FlushEvery: ckpt.Never})
		j.save(2, s)
		j.restores(2, s)
	}},
	{name: "the store in memory", limit: 168, run: func(j *job) {
		j.holdOutsideHeap()
		s := j.openAt(j.shm, ckpt.Options{Keep: ckpt.KeepAll})
		j.save(1, s)
		step := 1
		var err error
		for ; err == nil; step++ {
			err = s.Save(step+1, j.field.At(step+1).Var())
		}
		testkit.SameError(j.Rank, j.World, err, syscall.ENOSPC, "memory")
		j.restores(step-1, s)
	}},
}

// A node has 32 MiB of state here.
var onTwoNodes = []scenario{
	{name: "parity", limit: 192, run: func(j *job) {
		j.holdOutsideHeap()
		s := j.open(ckpt.Options{LocalDir: j.shm, Redundancy: "partner"})
		j.save(2, s)
		j.wentTo(s, j.shm, "main")
		j.restores(2, s)
	}},
	{name: "rebuild", limit: 512, run: func(j *job) {
		j.holdOutsideHeap()
		s := j.open(ckpt.Options{LocalDir: j.shm, Redundancy: "partner", FlushEvery: ckpt.Never})
		j.save(1, s)
		// The second node is replaced by one with less memory.
		if j.World.Rank() == 2 {
			j.Check(os.RemoveAll(j.shm))
			j.cgroup.set("memory.max", 88*mib)
		}
		j.Check(j.World.Barrier())
		_, err := s.Restore(j.field.Var())
		testkit.SameError(j.Rank, j.World, err, syscall.ENOSPC, "memory")
		j.cgroup.set("memory.max", 512*mib)
		j.restores(1, s)
	}},
}
