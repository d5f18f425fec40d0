package faults

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
)

// A crash is a state in which a job can leave the disk.
type crash struct {
	What    string
	Promise promise
	Killed  bool          // the machines ran on, so unsynced changes are still to be lost
	disk    *faultfs.Disk // on rank 0
}

func (c crash) key() string { return fmt.Sprint(c.Promise, c.Killed, c.disk.Key()) }

// crashes yields the distinct states that a kill or a power cut leaves after each
// of the records, which follow the state from. The syncs that omit accepts do nothing.
func crashes(from crash, records []faultfs.Record, rng *rand.Rand, omit func(faultfs.Record) bool) iter.Seq[crash] {
	return func(yield func(crash) bool) {
		disk, p, seen := from.disk.Clone(), from.Promise, map[string]bool{}
		offer := func(c crash) bool {
			key := c.key()
			known := seen[key]
			seen[key] = true
			return known || yield(c)
		}
		for i, r := range records {
			switch {
			case r.Kind == faultfs.Note:
				p = promise{}
				if err := json.Unmarshal(r.Data, &p); err != nil {
					panic(err)
				}
			case omit != nil && omit(r):
				disk.Observe(r)
			default:
				disk.Apply(r)
			}
			if i+1 < len(records) {
				disk.Observe(records[i+1]) // what was written past the seam came before its sync
			}
			after := fmt.Sprintf("%s after record %d (%v)", from.What, i, r)
			if !offer(crash{after + ", a kill;", p, true, disk.Clone()}) {
				return
			}
			for how, cut := range disk.Cuts(rng, 2) {
				if !offer(crash{after + ", a power cut where " + how + ";", p, false, cut}) {
					return
				}
			}
		}
	}
}

// visit puts the volumes into each state of rank 0's sequence that choose
// accepts, and calls body on all ranks until that returns false.
func (t *trial) visit(states iter.Seq[crash], choose func(crash) bool, body func(crash) bool) {
	next, stop := iter.Pull(states)
	defer stop()
	for {
		var mine crash
		c, err := team.Decide(t.ranks, func() (*crash, error) {
			for {
				var more bool
				mine, more = next()
				if !more {
					return nil, nil
				}
				if choose(mine) {
					return &mine, nil
				}
			}
		})
		t.must(err)
		if c == nil {
			return
		}
		// A power cut may garble the lock file, and debris then has to age first.
		age := time.Hour
		if c.Killed {
			age = 0
		}
		c.disk, t.where = mine.disk, c.What
		t.reset(c.disk, age, c.Promise)
		if !body(*c) {
			return
		}
	}
}

// firstRun records the script, from before the store exists.
func (t *trial) firstRun() (crash, []faultfs.Record) {
	start := crash{Promise: nothingSaved, disk: new(faultfs.Disk)}
	t.reset(start.disk, 0, start.Promise)
	return start, t.record(func() { t.play(t.script...) })
}

// TestEveryCrashPoint kills the job, and cuts the power in many ways, after each
// operation. The next job must restore, save and clear the debris. Some of those
// recoveries are crashed at each of their operations in turn.
func TestEveryCrashPoint(t *testing.T) {
	if c := runSweep(t, crashSweep, oneIn(53)); *only == "" && len(c) > 0 && len(c) < 3 {
		t.Errorf("got %v, want kills, power cuts and crashes in recovery", c)
	}
}

// crashedRecoveries is the number of recoveries for each one that is crashed too.
const crashedRecoveries = 200

// likelyCrash matches the crashes that most often break a promise: those that
// lose all that is unsynced, just after it was made.
var likelyCrash = regexp.MustCompile(`: note\), a power cut where nothing`)

var crashSweep = defineSweep("crash", func(t *trial) {
	rng := rand.New(rand.NewPCG(t.Seed, 0))
	start, records := t.firstRun()
	recoveries, kills, sampled := 0, 0, func(crash) bool { return t.sampled() }
	// Kills are so few among the states that a sample may miss them all. So it always has this one.
	const sureKill = 10
	choose := func(c crash) bool {
		if c.Killed {
			kills++
		}
		return sampled(c) || c.Killed && kills == sureKill
	}
	t.visit(crashes(start, records, rng, nil), choose, func(c crash) bool {
		t.counts[map[bool]string{true: "kills", false: "power cuts"}[c.Killed]]++
		t.must(t.inspect())
		recovery := t.record(t.resume)
		t.must(t.inspect())
		recoveries++
		if recoveries%crashedRecoveries == 3 {
			t.visit(crashes(c, recovery, rng, nil), sampled, func(crash) bool {
				t.counts["crashes in recovery"]++
				t.must(t.inspect())
				return true
			})
		}
		return true
	})
})

// spareSyncs matches the syncs that no promise rests on, in the model of faultfs.Disk.
var spareSyncs = regexp.MustCompile(strings.Join([]string{
	`\.Drain `,                            // only does Seal's work early
	`\.publish .*/ckpt-N/manifest\.json`,  // for Lustre, which ignores the sync of a directory
	`\.MarkDamaged `,                      // the next restore finds the damage again
	`\.Put .*/run/store(/ckpt\.policy)?$`, // of the policy: the engine's TestPolicySurvivesAPowerCut shows that
}, "|"))

// numbers matches counts, and the names of attempts and stores.
var numbers = regexp.MustCompile(`\b(\d+|[0-9a-f]{32}|[A-Z2-7]{26})\b`)

// syncCaller names the line of code behind a sync, and the rank that ran it.
func syncCaller(r faultfs.Record) string {
	if r.Caller == "" {
		return ""
	}
	return fmt.Sprintf("%s on rank %d of %s", r.Caller, r.Writer, numbers.ReplaceAllString(r.Path, "N"))
}

// TestEverySyncIsNeeded shows that the crash sweep has teeth: without any one of
// the library's syncs, it finds a state that breaks a promise.
func TestEverySyncIsNeeded(t *testing.T) {
	if c := runSweep(t, syncSweep, oneIn(100)); !t.Failed() && len(c) == 0 {
		t.Error("no sync was removed")
	}
}

var syncSweep = defineSweep("syncs", func(t *trial) {
	wanted := "" // a part of the names of the syncs to remove
	if t.Stride > 1 {
		wanted = "." + map[ckpt.Layout]string{ckpt.LayoutShared: "N.dat", ckpt.LayoutHDF5: "h5"}[t.variant.Layout]
	}
	start, records := t.firstRun()
	callers, err := team.Decide(t.ranks, func() (callers []string, _ error) {
		for _, r := range records {
			if caller := syncCaller(r); caller != "" && !spareSyncs.MatchString(caller) && !slices.Contains(callers, caller) {
				callers = append(callers, caller)
			}
		}
		return callers, nil
	})
	t.must(err)
	usual := map[string]bool{} // states that need no look: the crash sweep passes them
	for c := range crashes(start, records, rand.New(rand.NewPCG(t.Seed, 0)), nil) {
		usual[c.key()] = true
	}
	for _, caller := range callers {
		if !strings.Contains(caller, wanted) {
			continue
		}
		broken := false
		states := crashes(start, records, rand.New(rand.NewPCG(t.Seed, 0)), func(r faultfs.Record) bool { return syncCaller(r) == caller })
		for _, likely := range []bool{true, false} {
			t.visit(states, func(c crash) bool { return likelyCrash.MatchString(c.What) == likely && !usual[c.key()] }, func(crash) bool {
				broken = t.inspect() != nil
				return !broken
			})
			if broken {
				break
			}
		}
		if !broken {
			t.Fatalf("%s: no crash breaks a promise without the sync in %s; if none should, add it to spareSyncs", t.name, caller)
		}
		t.counts[caller]++
	}
})
