package memory_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	mib = 1 << 20
	// state is each rank's. Fresh pages are slow in the guest.
	state = 16 * mib
)

// A scenario is what the ranks do under a limit.
type scenario struct {
	name  string
	limit int // MiB for each node or, with perRank, each rank
	// perRank gives each rank a cgroup of its own.
	perRank bool
	run     func(*job)
}

// A job is a rank's view of a scenario.
type job struct {
	*mpitest.Rank
	cgroup    cgroup
	disk, shm string // directories of the scenario's own
	field     *testkit.Field
	atEnd     []func() error
}

type order struct {
	Scenarios []string
	Dir       string
}

var play = mpitest.Define("play", func(r *mpitest.Rank, o order) {
	host, err := os.Hostname()
	r.Check(err)
	for _, s := range slices.Concat(onOneNode, onTwoNodes) {
		if !slices.Contains(o.Scenarios, s.name) {
			continue
		}
		group := s.name + " on " + host
		if s.perRank {
			group += fmt.Sprint(" for ", r.World.Rank())
		}
		debug.FreeOSMemory()
		j := &job{Rank: r, cgroup: join(r, group), disk: filepath.Join(o.Dir, s.name), shm: filepath.Join("/dev/shm", s.name)}
		j.cgroup.set("memory.max", s.limit*mib)
		r.Check(os.MkdirAll(j.disk, 0o755))
		r.Check(r.World.Barrier())
		s.run(j)
		for _, do := range slices.Backward(j.atEnd) {
			r.Check(do())
		}
		r.Check(r.World.Barrier())
		_ = os.RemoveAll(j.shm) // another rank may be first
		r.Report(s.name)
	}
})

// run plays the scenarios that -run selects in one job, since a job is slow to
// start in the guest. After a failure, a new job goes on with the next.
func run(t *testing.T, c mpitest.Cluster, scenarios []scenario) {
	if !inGuest() {
		t.Skip("needs cgroups of its own: pass -guest to run in user-mode Linux (scripts/deps.sh guest)")
	}
	c.Timeout = 10 * time.Minute // one job plays all scenarios, on an emulated CPU
	var left []string
	for _, s := range scenarios {
		t.Run(s.name, func(*testing.T) { left = append(left, s.name) })
	}
	for len(left) > 0 {
		before := kills(t)
		result, err := play.Start(t, c, order{left, t.TempDir()}).Wait()
		if err == nil {
			return
		}
		failed := min(len(mpitest.ReportsOf[string](t, result, 0)), len(left)-1)
		if kills(t) > before {
			t.Errorf("%s: killed for memory", left[failed])
		} else {
			t.Errorf("%s: %v\n%s", left[failed], err, result.Output)
		}
		left = left[failed+1:]
	}
}

// hold makes data the rank's state.
func (j *job) hold(data []float64) {
	shape := []int{j.World.Size() * len(data)}
	j.field = &testkit.Field{Name: "u", Shape: shape, Box: layout.Split(shape, j.World.Size(), j.World.Rank()), Data: data}
	j.field.At(0)
	j.Check(j.World.Barrier())
}

// holdInHeap puts the state in Go's heap, whose target is then twice that.
func (j *job) holdInHeap() {
	j.hold(make([]float64, state/8))
	runtime.GC()
}

// holdOutsideHeap puts the state where a C library would.
func (j *job) holdOutsideHeap() {
	data, err := syscall.Mmap(-1, 0, state, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	j.Check(err)
	j.atEnd = append(j.atEnd, func() error { return syscall.Munmap(data) })
	j.hold(unsafe.Slice((*float64)(unsafe.Pointer(&data[0])), state/8))
}

// touched returns so many bytes of the heap, backed by memory.
func touched(bytes int) []byte {
	data := make([]byte, bytes)
	for i := 0; i < bytes; i += 4096 {
		data[i] = 1
	}
	return data
}

// makeGarbage makes garbage, as a program does between saves, until the heap has met
// its target twice.
func (j *job) makeGarbage() {
	cycles := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	for end := cycles() + 2; cycles() < end; runtime.Gosched() {
		touched(128 << 10)
	}
	j.Check(j.World.Barrier())
}

// leave sets the node's limit to so many bytes beyond what it uses.
func (j *job) leave(bytes int) {
	testkit.Once(j.Rank, func() {
		j.cgroup.set("memory.max", j.cgroup.get("memory.stat", "anon")+j.cgroup.get("memory.stat", "shmem")+bytes)
	})
}

// open opens a store on the disk, which is closed when the scenario ends.
func (j *job) open(opts ckpt.Options) *ckpt.Store {
	return j.openAt(filepath.Join(j.disk, fmt.Sprint("store-", len(j.atEnd))), opts)
}

func (j *job) openAt(dir string, opts ckpt.Options) *ckpt.Store {
	opts.Logger = slog.New(slog.DiscardHandler)
	s := testkit.Open(j.Rank, dir, opts)
	j.atEnd = append(j.atEnd, s.Close)
	return s
}

// save saves the steps from 1 to last in the background, to all stores at once.
func (j *job) save(last int, stores ...*ckpt.Store) {
	for step := 1; step <= last; step++ {
		j.field.At(step)
		for _, s := range stores {
			j.Check(s.SaveAsync(step, j.field.Var()))
		}
		for _, s := range stores {
			j.Check(s.Wait())
		}
	}
}

func (j *job) restores(step int, stores ...*ckpt.Store) {
	j.Helper()
	for _, s := range stores {
		j.Check(j.field.Restores(s, step))
	}
}

// wentTo checks the tiers of a store's first and last save.
func (j *job) wentTo(s *ckpt.Store, first, last string) {
	j.Helper()
	var tiers []string
	for _, stats := range s.History() {
		if stats.Op == "save" {
			tiers = append(tiers, stats.Tier)
		}
	}
	if tiers[0] != first || tiers[len(tiers)-1] != last {
		j.Fatalf("the saves went to %q, want %q first and %q last", tiers, first, last)
	}
}

// hasFullRings checks that the cgroup's ranks have ring buffers as large as their state.
func (j *job) hasFullRings(ranks int) {
	j.Helper()
	if got := j.cgroup.get("memory.stat", "shmem"); got < ranks*(state-mib) { // the kernel's count lags
		j.Fatalf("the rings have %d MiB, though there is room for the state", got/mib)
	}
}
