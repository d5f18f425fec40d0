// Package memory tells how much memory a job can take without being killed.
//
// Under a cgroup's limit no allocation fails: the kernel kills a process once the
// pages are touched. So the free memory is measured beforehand, less what the Go
// heaps of the node's ranks will still grow by, and less what is promised to files.
//
// All stores of a process draw on the same memory, so they share one account.
package memory

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/team"
)

// margin is left to each rank for MPI, stacks and the kernel's tables.
const margin = 4 << 20

// A Budget is what can be taken now, in bytes, under the tightest limit.
type Budget struct {
	// Node is spare for the ranks of the last [Survey] together, and Rank for each.
	// They are negative if too much is expected already.
	Node, Rank int64
	// Free is a rank's share were no heap to grow. Utmost adds what the kernel
	// gives only after it has written dirty pages, or throttled the job.
	Free, Utmost int64
	// Files is what the node's files in memory can take. It is Node unless the heaps
	// could not reach their targets anyway. Then the program lives only because they
	// do not, and it is half of what is free.
	Files int64
}

// An account is what a process knows of demands that the kernel does not show yet.
type account struct {
	promised int64 // to the caller's files
	held     int64 // in the caller's rings

	// The search for peers is slow, so it is repeated only when the caller has moved.
	group cgroup
	peers []string

	// From the last survey:
	ranks                int   // with the caller
	growth, othersGrowth int64 // of the heaps
	othersPromised       int64

	// The heap's peak at a forced collection, and when the next has been earned.
	collectedAt int64
	collectNext time.Time
}

var (
	root = os.DirFS("/")

	mu      sync.Mutex
	process = account{ranks: 1}
)

func (a *account) measure() (Budget, heap) {
	if group := cgroupOf(root, "self"); group != a.group {
		a.group, a.peers = group, findPeers(root)
	}
	h := readHeap(root)
	return a.budget(readPools(root, a.group, a.peers), len(a.peers), h.growth()), h
}

// budget takes the number of peers, and the growth of the caller's heap.
func (a *account) budget(pools []pool, peers int, growth int64) Budget {
	b := Budget{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64}
	ranks := int64(a.ranks)
	for _, p := range pools {
		// A rank that cannot be seen, as in another container, may be in any pool.
		users := int64(max(peers+1, a.ranks) - p.outsiders)
		expected, promised := users*margin+growth, a.promised
		if users > 1 {
			// Strangers count as average ranks, and all as having changed like the caller since.
			average := (a.growth + a.othersGrowth) / ranks
			expected += a.othersGrowth + max(users-ranks, 0)*average + (users-1)*max(growth-a.growth, 0)
			promised += a.othersPromised
		}
		ours := min(ranks, users)
		spare := (p.free-expected)/users*ours - promised
		files := spare
		if expected > p.free {
			files = p.free/users*ours/2 - promised
		}
		b = Budget{min(b.Node, spare), min(b.Rank, spare/ours), min(b.Free, p.free/users), min(b.Utmost, p.utmost/users), min(b.Files, files)}
	}
	return b
}

// collect is measure, after a garbage collection if memory is short and the young
// objects matter. If they live, the target is about to rise. If not, they may
// pile up towards a target beyond the limit, and saves add to them.
func (a *account) collect() (Budget, heap) {
	b, h := a.measure()
	urgent := b.Rank < 0 || h.objects > a.collectedAt+a.collectedAt/8
	if h.young() <= max(b.Rank/4, b.Utmost/16) || !urgent && time.Now().Before(a.collectNext) {
		return b, h
	}
	began := time.Now()
	runtime.GC()
	a.collectedAt, a.collectNext = max(a.collectedAt, h.objects), time.Now().Add(100*time.Since(began))
	return a.measure()
}

// Measure returns the budget. It is local.
func Measure() Budget {
	mu.Lock()
	defer mu.Unlock()
	b, _ := process.measure()
	return b
}

// Survey tells the ranks of a node of each other's heaps and promises. It is collective.
func Survey(node team.Team) error {
	if node.Can().Simulated { // a pretend host has no memory to measure
		return node.Allreduce([]int64{0, 0}, team.Sum)
	}
	mu.Lock()
	_, h := process.collect()
	growth, promised := h.growth(), process.promised
	mu.Unlock()

	sums := []int64{growth, promised}
	if err := node.Allreduce(sums, team.Sum); err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	process.ranks, process.growth = node.Size(), growth
	process.othersGrowth, process.othersPromised = sums[0]-growth, sums[1]-promised
	return nil
}

// Promise counts bytes as taken until release, which may be called repeatedly. It
// is for a file in memory that is yet to be written. It is local.
func Promise(bytes int64) (release func()) {
	add := func(n int64) {
		mu.Lock()
		defer mu.Unlock()
		process.promised += n
	}
	add(bytes)
	return sync.OnceFunc(func() { add(-bytes) })
}

// CheckPromises returns ENOSPC, which names dir, unless the node can keep the
// promises that the caller knows of. It is local.
func CheckPromises(dir string) error {
	if short := -Measure().Files; short > 0 {
		return fmt.Errorf("%s lies in memory, and the job would be %d MiB short of that once its heaps have grown (GOMEMLIMIT bounds them): %w",
			dir, short>>20+1, syscall.ENOSPC)
	}
	return nil
}

// Take lets one goroutine at a time enlarge a ring. Grow gets the budget, and the
// part of it that is spare for rings. It returns the bytes that it has added and
// touched. It is local.
func Take(grow func(b Budget, spare int64) int64) {
	mu.Lock()
	defer mu.Unlock()
	b, _ := process.collect()
	// The rings of all stores leave as much as they take, for ranks that measure
	// at the same moment and for a program that comes to keep more.
	process.held += grow(b, (b.Rank-process.held)/2)
}

// Return gives back what [Take] has added. It is local.
func Return(bytes int64) {
	mu.Lock()
	defer mu.Unlock()
	process.held -= bytes
}

// Buffer returns the cap on a rank's buffers in the heap: the user's, which is 0
// for none, or a lower one if any rank is short of memory. It is collective, and
// the same on all ranks.
func Buffer(all team.Team, limit int64) (int64, error) {
	// Without a cap, buffers take up to half of ample. They get an eighth of less,
	// since the heap's target doubles them, and a little even of nothing.
	const ample, least = 128 << 20, 1 << 20
	free := []int64{ample}
	if !all.Can().Simulated {
		free[0] = Measure().Utmost
	}
	if err := all.Allreduce(free, team.Min); err != nil || free[0] >= ample {
		return limit, err
	}
	return min(cmp.Or(limit, ample), max(free[0]/8&^(least-1), least)), nil
}
