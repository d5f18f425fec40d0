package rdma

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/mpi"
)

var exhaustive = flag.Bool("exhaustive", false, "damage every transfer in turn, not a sample")

const garbled = "damaged in transit"

// onAnyRank reports whether any rank passes true.
func onAnyRank(r *mpitest.Rank, yes bool) bool {
	all, err := mpi.Allgather(r.World, []bool{yes}) // which the tap never damages
	r.Check(err)
	return slices.Contains(all, true)
}

// Each transfer of each call is damaged in turn, in a team that lacks rank 0.
var teamJob = mpitest.Define("team", func(r *mpitest.Rank, _ bool) {
	const n, victim = 5000, 2
	tap, random := openTap(r), rand.New(rand.NewPCG(1, 2))
	reduce := func(n int, op team.Op, want []int64) func(team.Team) (bool, error) {
		return func(t team.Team) (bool, error) {
			values := ramp(n, t.Rank())
			err := t.Allreduce(values, op)
			return slices.Equal(values, want), err
		}
	}
	sums := ramp(n, 1)
	for i := range sums {
		sums[i] += int64(i)
	}
	text := strings.Repeat("text", n)
	for _, c := range []struct {
		name     string
		kind     kind
		repaired bool // by a majority of copies
		call     func(team.Team) (right bool, _ error)
	}{
		{"Sum", reduction, false, reduce(n, team.Sum, sums)},
		{"short Sum", reduction, false, reduce(1, team.Sum, sums[:1])},
		{"Max", reduction, false, reduce(n, team.Max, ramp(n, 1))},
		{"short Min", reduction, true, reduce(3, team.Min, ramp(3, 0))},
		{"Exscan", reduction, false, func(t team.Team) (bool, error) {
			got, err := t.Exscan(ramp(n, 4))
			return slices.Equal(got, [][]int64{make([]int64, n), ramp(n, 4)}[t.Rank()]), err
		}},
		{"StartMax", reduction, true, func(t team.Team) (bool, error) {
			values := ramp(3, t.Rank())
			done, err := t.StartMax(values)
			if err == nil {
				_, err = done(true)
			}
			return slices.Equal(values, ramp(3, 1)), err
		}},
		{"Bcast", broadcast, false, func(t team.Team) (bool, error) {
			got, err := t.Bcast([]byte(text), 0)
			return string(got) == text, err
		}},
		{"Exchange", message, false, func(t team.Team) (bool, error) {
			arrived := false
			err := team.Deliver(t, team.Outbox{1 - t.Rank(): []byte(text)}, func(_ int, got []byte) {
				if arrived = true; string(got) != text {
					r.Errorf("a damaged message was delivered")
				}
			})
			return arrived, err
		}},
	} {
		flips, failures := 0, 0
		for trial := range int64(18) {
			all, err := mpiteam.New(r.World)
			r.Check(err)
			part, err := all.Split(min(r.World.Rank(), 1))
			r.Check(err)
			if f := (flip{Kind: c.kind, Countdown: 1 + trial%3, Bit: random.Int64()}); r.World.Rank() == victim {
				tap.arm(f)
			}
			if r.World.Rank() > 0 {
				if right, err := c.call(part); err == nil && !right {
					r.Errorf("%s gives a wrong result", c.name)
				}
			}
			flipped := tap.read().Flipped > 0
			tap.arm(flip{})
			if err = team.Agree(all, nil); onAnyRank(r, err != nil) {
				testkit.SameError(r, r.World, err, nil, garbled)
				failures++
			}
			if onAnyRank(r, flipped) {
				flips++
			}
			r.Check(errors.Join(part.Free(), all.Free()))
		}
		if flips == 0 || failures > flips || c.repaired != (failures == 0) || c.kind != reduction && failures != flips {
			r.Errorf("%s: %d flips, %d failures", c.name, flips, failures)
		}
	}
})

func TestTeamChecksWhatArrives(t *testing.T) {
	teamJob.Run(t, tapped(t, mpitest.Cluster{Ranks: 3}), false)
}

// A sweep damages one transfer in each of many lives of a store.
type sweep struct {
	Root       string
	Layout     ckpt.Layout
	Background bool
	Tier       bool
	Strides    [3]int64 // between the transfers that it tries, by kind
}

const edge = 24

// live opens a store that holds step 1, restores that, and saves step 2. It
// returns the first error, once it has seen that all ranks have it from the same call.
func (s sweep) live(r *mpitest.Rank, dir string, opts ckpt.Options) (acknowledged bool, failure error) {
	fails := func(err error) bool {
		if errors.Is(err, errWrong) || errors.Is(err, ckpt.ErrCorrupt) {
			r.Fatalf("%v", err)
		}
		if onAnyRank(r, err != nil) && failure == nil {
			if failure = err; err == nil || !strings.Contains(err.Error(), garbled) {
				r.Fatalf("got %v, want an error with %q", err, garbled)
			}
		}
		return failure != nil
	}
	store, err := ckpt.Open(dir, opts)
	if fails(err) {
		return false, failure
	}
	acknowledged = !fails(restore(store, r.World, edge, 1, false)) &&
		!fails(testkit.Mode{Background: s.Background}.Save(store, 2, newState(r.World, edge, 2, false).vars()...))
	fails(store.Close())
	return acknowledged, failure
}

var sweepJob = mpitest.Define("sweep", func(r *mpitest.Rank, s sweep) {
	tap, random := openTap(r), rand.New(rand.NewPCG(3, 4))
	var log testkit.Log
	opts := ckpt.Options{Layout: s.Layout, Logger: log.Logger()}
	if s.Tier {
		opts.LocalDir, opts.Redundancy = "$TMPDIR", "partner"
	}
	trials := 0
	// try reports whether the life was long enough for the flip.
	try := func(victim int, f flip) bool {
		trials++
		dir := filepath.Join(s.Root, fmt.Sprint(trials))
		store := testkit.Open(r, dir, opts)
		r.Check(errors.Join(store.Save(1, newState(r.World, edge, 1, false).vars()...), store.Close()))
		if r.World.Rank() == victim {
			tap.arm(f)
		}
		acknowledged, err := s.live(r, dir, opts)
		flipped := tap.read().Flipped > 0
		tap.arm(flip{})
		if flipped = onAnyRank(r, flipped); err != nil && !flipped || err == nil && flipped && f.Kind != reduction {
			r.Fatalf("rank %d, %+v: flipped is %v, and the error %v", victim, f, flipped, err)
		}

		// The store is as healthy as before, and its lock is free.
		store = testkit.Open(r, dir, opts)
		step, err := store.RestoreFunc(func(*ckpt.Checkpoint) error { return nil })
		r.Check(errors.Join(err, restore(store, r.World, edge, step, false), store.Close()))
		if acknowledged && step != 2 || len(testkit.Glob(dir, "*", "damaged.txt")) > 0 || strings.Contains(log.String(), "passing over") {
			r.Fatalf("rank %d, %+v: restored step %d, with the log:\n%s", victim, f, step, &log)
		}
		return flipped
	}
	for victim := range r.World.Size() {
		for k, stride := range s.Strides {
			f := flip{Kind: kind(k), Countdown: 1 + random.Int64N(stride)}
			for f.Bit = random.Int64(); try(victim, f); f.Bit = random.Int64() {
				f.Countdown += stride
			}
		}
	}
	r.Report(trials)
})

func TestDamageInTransitFailsEveryRankAndSparesTheStore(t *testing.T) {
	strides := [...]int64{message: 12, broadcast: 12, reduction: 90}
	if *exhaustive {
		strides = [...]int64{1, 1, 1}
	}
	for name, s := range map[string]sweep{
		"shared":             {Layout: ckpt.LayoutShared},
		"hdf5":               {Layout: ckpt.LayoutHDF5},
		"tier in background": {Layout: ckpt.LayoutNode, Background: true, Tier: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := mpitest.Cluster{Nodes: []int{2, 1}}
			if s.Tier {
				mpitest.NeedNodes(t)
			}
			if s.Layout != ckpt.LayoutShared {
				mpitest.Slow(t)
			}
			if *exhaustive {
				c.Timeout = time.Hour
			}
			s.Root, s.Strides = t.TempDir(), strides
			trials := mpitest.Reports[int](t, sweepJob.Run(t, tapped(t, c), s))[0]
			if least := 2 * c.Size() * len(strides); trials < least {
				t.Errorf("only %d trials, want %d", trials, least)
			}
			t.Log(trials, "trials")
		})
	}
}
