package engine_test

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
)

// A crash is a state in which a job can leave the disk.
type crash struct {
	what    string
	promise promise
	killed  bool // the machines ran on, so unsynced changes are still to be lost
	// likely says that a promise has just been made, when a power cut most often breaks one.
	likely bool
	disk   *memfs.Disk
}

const pledged = "a promise"

func (t *trial) note(what string, disk *memfs.Disk) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.crashes = append(t.crashes, crash{what: fmt.Sprintf("after change %d (%s)", len(t.crashes), what), promise: t.promise, killed: true, likely: what == pledged, disk: disk})
}

// record runs body, and returns what a kill would have left after each change to the disk.
func (t *trial) record(body func()) []crash {
	t.crashes = []crash{}
	t.Disk.Watch(t.note)
	body()
	t.Disk.Watch(nil)
	kills := t.crashes
	t.crashes = nil
	return kills
}

// cut returns what is left if the power fails in place of a kill, and all that is unsynced is lost.
func (c crash) cut() crash {
	return crash{c.what + ", a power cut", c.promise, false, c.likely, c.disk.Synced()}
}

// withPowerCuts yields the distinct states among the kills, and among those that a power
// cut can leave in their place. Unless all is set, it has only two power cuts for each kill.
func withPowerCuts(kills []crash, all bool) iter.Seq[crash] {
	return func(yield func(crash) bool) {
		rng, seen := rand.New(rand.NewPCG(*seed, 0)), map[string]bool{}
		offer := func(kill crash, how string, disk *memfs.Disk) bool {
			key := fmt.Sprint(kill.promise, how == "", disk.Key("history.jsonl", "launch.json", "launches.jsonl"))
			known := seen[key]
			seen[key] = true
			return known || yield(crash{what: kill.what + how, promise: kill.promise, killed: how == "", disk: disk})
		}
		for _, kill := range kills {
			cuts := kill.disk.Cuts(rng, 2)
			if !all {
				cuts = maps.All(map[string]*memfs.Disk{"nothing unsynced is kept": kill.disk.Synced(), "writes are torn": kill.disk.Torn(rng)})
			}
			if !offer(kill, "", kill.disk) {
				return
			}
			for how, disk := range cuts {
				if !offer(kill, ", a power cut where "+how, disk) {
					return
				}
			}
		}
	}
}

// likelyCrashes returns the power cuts that come just after a promise.
func likelyCrashes(kills []crash) (cuts []crash) {
	for _, kill := range kills {
		if kill.likely {
			cuts = append(cuts, kill.cut())
		}
	}
	return cuts
}

// nodesToLose returns the nodes whose loss a case is also to survive. A sample takes them in turn.
func nodesToLose(turn int, thorough bool) []string {
	hosts := []string{"n1", "n2", "n3"}
	if thorough || *exhaustive {
		return hosts
	}
	return hosts[turn%len(hosts):][:1]
}

// TestEveryCrashPoint kills the job, and cuts the power in many ways, after each operation.
// The next job must restore, save and clear the debris. Some of those recoveries are crashed
// in turn.
func TestEveryCrashPoint(t *testing.T) {
	sweep(t, 29, func(t *testing.T, s scenario, sampled func() bool, counts map[string]int) {
		first, turn := newTrial(t, s, "without a crash"), 0
		sample := func(kills []crash) iter.Seq[crash] {
			return withPowerCuts(slices.DeleteFunc(slices.Clone(kills), func(crash) bool { return !sampled() }), *exhaustive)
		}
		inspect := func(kind, where string, c crash) {
			turn++
			counts[kind]++
			first.where = where
			first.Must(first.inspect(c.disk, c.promise, nodesToLose(turn, c.likely && s.name == "xor-rebuild")...))
		}
		recoverFrom := func(c crash) []crash {
			inspect(map[bool]string{true: "kills", false: "power cuts"}[c.killed], c.what, c)
			if !c.killed {
				first.Clock.Advance(time.Hour) // the lock file may be garbled, and debris then has to age
			}
			next := first.on(c.disk.Clone(), c.promise)
			return next.record(next.resume)
		}
		crashAgain := func(c crash, states iter.Seq[crash]) {
			for again := range states {
				inspect("crashes in recovery", c.what+"; then, in the recovery, "+again.what, again)
			}
		}
		kills := first.record(func() { first.play(s.script...) })
		for _, c := range likelyCrashes(kills) {
			inspect("power cuts", c.what, c)
		}
		for c := range sample(kills) {
			if recovery := recoverFrom(c); (counts["kills"]+counts["power cuts"])%200 == 20 {
				crashAgain(c, sample(recovery))
			}
		}
		// A killed rebuild leaves pieces that look whole, and may not be durable. The first few
		// kills leave the store's own directories unsynced.
		for _, c := range kills {
			if c.promise.unprotected && s.name == "xor-rebuild" && strings.Contains(c.what, "rename") || c.promise.last == 0 && s.name == "node" {
				crashAgain(c, slices.Values(likelyCrashes(recoverFrom(c))))
			}
		}
		if counts["kills"] == 0 || counts["power cuts"] == 0 {
			t.Errorf("got %v, want both kinds of crash", counts)
		}
	})
}

// spareSyncs matches the syncs that no promise rests on, in the model of memfs.
var spareSyncs = regexp.MustCompile(strings.Join([]string{
	`\.Drain`,                             // only does Seal's work early
	`\.publish .*/ckpt-N/manifest\.json`,  // for Lustre, which ignores the sync of a directory
	`\.publish .*/ckpt-N\.local`,          // likewise
	`\.surveyDir `,                        // for a second crash, after a killed rebuild: TestEveryCrashPoint shows that
	`\.Put .*/run/store(/ckpt\.policy)?$`, // of the policy: TestPolicySurvivesAPowerCut shows that
}, "|"))

// numbers matches counts, and the names of attempts and stores.
var numbers = regexp.MustCompile(`\b(\d+|[0-9a-f]{32}|[A-Z2-7]{26})\b`)

// syncCaller names the function of the library that has asked for a sync, and what it syncs.
func syncCaller(rank int, op *faultfs.Op) string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for more := op.Kind == faultfs.Sync || op.Kind == faultfs.SyncDir; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if !strings.Contains(f.File, "_test.go") && !strings.Contains(f.File, "/testing/") && !strings.Contains(f.File, "/vfs/") && !strings.HasSuffix(f.File, "/fence.go") {
			return fmt.Sprintf("%s on rank %d of %s", f.Function, rank, numbers.ReplaceAllString(op.Path, "N"))
		}
	}
	return ""
}

// TestEverySyncIsNeeded shows that the crash sweep has teeth: without any one of the
// library's syncs, it finds a state that breaks a promise.
func TestEverySyncIsNeeded(t *testing.T) {
	// The other scenarios add no sync.
	wanted := map[string]string{"node": "", "shared": ".dat", "xor-rebuild": "rank 1 of /fast", "two-places": "rank 1 of /slow"}
	sweep(t, 1, func(t *testing.T, s scenario, _ func() bool, counts map[string]int) {
		part, ok := wanted[s.name]
		if !ok {
			return
		}
		var mu sync.Mutex
		var callers []string
		run := func(omitted string) (*trial, []crash) {
			tr := newTrial(t, s, "without the sync in "+omitted)
			tr.spec.Hook = func(rank int, op *faultfs.Op, run func() error) error {
				caller := syncCaller(rank, op)
				if caller == "" || spareSyncs.MatchString(caller) || !strings.Contains(caller, part) {
					return run()
				}
				if caller == omitted {
					return nil
				}
				mu.Lock()
				defer mu.Unlock()
				if omitted == "" && !slices.Contains(callers, caller) {
					callers = append(callers, caller)
				}
				return run()
			}
			return tr, tr.record(func() { tr.play(s.script...) })
		}
		run("")
		if len(callers) == 0 {
			t.Fatal("no sync was found")
		}
		for _, caller := range callers {
			tr, kills := run(caller)
			breaks := func(states iter.Seq[crash]) bool {
				for c := range states {
					if !c.killed && c.promise.last > 0 && tr.inspect(c.disk, c.promise, nodesToLose(0, true)...) != nil {
						return true
					}
				}
				return false
			}
			if !breaks(slices.Values(likelyCrashes(kills))) && !breaks(withPowerCuts(kills, true)) {
				t.Errorf("no crash breaks a promise without the sync in %s; if none should, add it to spareSyncs", caller)
			}
			counts[caller]++
		}
	})
}
