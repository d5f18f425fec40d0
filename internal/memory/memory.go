// Package memory tells how much memory a job can take without being killed.
//
// Under a cgroup's limit, allocations do not fail. Instead, the kernel kills a process when it
// touches too many pages. So this package measures the free memory beforehand. From that it
// subtracts how much the Go heaps of the node's ranks will still grow, and the memory that is
// promised to files which are about to be written. What remains is called spare.
//
// All stores of a process use the same memory, so they share one account.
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

// margin is the memory that is left to each rank for MPI, stacks and the kernel's tables.
const margin = 4 << 20

// A Budget says how many bytes can be taken now, under the tightest limit that applies.
type Budget struct {
	// Node is the spare memory of all ranks of the last [Survey] together, and Rank is that of
	// each one. Both are negative if more memory will be needed than is free.
	Node, Rank int64
	// Free is one rank's part of the free memory, ignoring the growth of the heaps. Utmost also
	// includes the memory that the kernel provides only after it has written dirty pages or
	// throttled the job.
	Free, Utmost int64
	// Files is how much the node's in-memory files may take. It normally equals Node. But if there
	// is too little memory for the heaps ever to reach their targets, the program can only be
	// running because its heaps do not grow. Files is then half of the free memory.
	Files int64
}

// An account records the demands for memory that a process knows of, and that the kernel's figures
// do not show yet.
type account struct {
	promised int64 // bytes promised to this process's files
	held     int64 // bytes in this process's ring buffers

	// peers holds the cgroups of the node's other processes that run this program. Finding them is
	// slow, so it is repeated only when this process has moved to another cgroup.
	group cgroup
	peers []string

	last       Budget
	measuredAt time.Time

	// The last Survey has set these fields.
	ranks                int   // the node's ranks, including this one
	growth, othersGrowth int64 // the expected growth of this rank's heap, and of the others'
	othersPromised       int64

	// collectedAt is the largest size that the heap has had at a forced collection. collectNext is
	// the earliest time for another one that is not urgent, which limits them to 1% of the time.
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
	a.last, a.measuredAt = a.budget(readPools(root, a.group, a.peers), len(a.peers), h.growth()), time.Now()
	return a.last, h
}

// mayBeShort returns false if a recent measurement has found memory to be far too plentiful for
// the heap's garbage to matter. Measuring again would be a tenth of the time of a small save.
func (a *account) mayBeShort(h heap) bool {
	return time.Since(a.measuredAt) > 10*time.Second || h.young() >= a.last.Rank/64
}

// budget computes the budget under the tightest of the pools. Its arguments peers and growth are
// the number of peer processes and the expected growth of this process's heap.
func (a *account) budget(pools []pool, peers int, growth int64) Budget {
	b := Budget{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64}
	ranks := int64(a.ranks)
	for _, p := range pools {
		// A rank that cannot be seen, as in another container, may be in any pool.
		users := int64(max(peers+1, a.ranks) - p.outsiders)
		expected, promised := users*margin+growth, a.promised
		if users > 1 {
			// Processes that took no part in the survey count as average ranks. All other
			// processes are assumed to have grown as much since the survey as this one has.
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

// collect is like measure, but it first runs a garbage collection if memory is short and there are
// enough young objects to matter. If those objects are live, the collection reveals the higher
// target that they cause. If they are garbage, it keeps them from piling up towards a target that
// lies beyond the limit, which saves would speed up.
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

// Survey tells each rank of a node how much the other ranks' heaps will grow, and how much they
// have promised to files. It is collective.
func Survey(node team.Team) error {
	if node.Can().Simulated { // A simulated host has no memory to measure.
		return node.Allreduce([]int64{0, 0}, team.Sum)
	}
	mu.Lock()
	h := readHeap(root)
	if process.mayBeShort(h) {
		_, h = process.collect()
	}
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

// Promise counts bytes as taken until release is called, on behalf of an in-memory file that has
// yet to be written. It is safe to call release more than once. Promise is local.
func Promise(bytes int64) (release func()) {
	add := func(n int64) {
		mu.Lock()
		defer mu.Unlock()
		process.promised += n
	}
	add(bytes)
	return sync.OnceFunc(func() { add(-bytes) })
}

// CheckPromises returns an error that names dir and matches ENOSPC, unless the node has enough
// memory for all the promises that the caller knows of. It is local.
func CheckPromises(dir string) error {
	if short := -Measure().Files; short > 0 {
		return fmt.Errorf("%s lies in memory, and the job would be %d MiB short of that once its heaps have grown (GOMEMLIMIT bounds them): %w",
			dir, short>>20+1, syscall.ENOSPC)
	}
	return nil
}

// Take calls grow to enlarge a ring buffer, and lets only one goroutine do so at a time. The
// function receives the budget and the number of bytes that ring buffers may still take. It must
// touch the memory that it adds, and return its size. Take is local.
func Take(grow func(b Budget, spare int64) int64) {
	mu.Lock()
	defer mu.Unlock()
	b, _ := process.collect()
	// The ring buffers of all stores together take at most half of the spare memory. The other
	// half is left for ranks that measure at the same moment, and for growth of the program's own
	// data.
	process.held += grow(b, (b.Rank-process.held)/2)
}

// Return gives back what [Take] has added. It is local.
func Return(bytes int64) {
	mu.Lock()
	defer mu.Unlock()
	process.held -= bytes
}

// Buffer returns the limit on a rank's buffers in the Go heap. That is the user's limit, where 0
// means none, or a lower one if any rank is short of memory. Buffer is collective, and returns the
// same value on all ranks.
func Buffer(all team.Team, limit int64) (int64, error) {
	// Without a limit, the buffers take up to half of ample. If less than ample is free, they get
	// an eighth of the free memory, because the heap's target doubles whatever they take. Even
	// with no memory free, they get 1 MiB.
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
