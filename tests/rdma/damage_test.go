package rdma

import (
	"bytes"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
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
	"github.com/ckpt-go/ckpt/mpiio"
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
		{"short Sum", reduction, true, reduce(1, team.Sum, sums[:1])},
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
		{"short Bcast", reduction, true, func(t team.Team) (bool, error) {
			got, err := t.Bcast([]byte(text[:99]), 0)
			return string(got) == text[:99], err
		}},
		{"short Exscan", reduction, true, func(t team.Team) (bool, error) {
			got, err := t.Exscan(ramp(3, 4))
			return slices.Equal(got, [][]int64{make([]int64, 3), ramp(3, 4)}[t.Rank()]), err
		}},
		{"Exchange", message, false, func(t team.Team) (bool, error) {
			arrived := false
			err := team.Deliver(t, team.Outbox{1 - t.Rank(): []byte(text)}, func(_ int, got []byte) {
				arrived = true
				if string(got) != text {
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
			err = team.Agree(all, nil)
			if onAnyRank(r, err != nil) {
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

var collectiveWriteJob = mpitest.Define("collective write", func(r *mpitest.Rank, path string) {
	tap, rank := openTap(r), r.World.Rank()
	f, err := mpiio.Create(r.World, path, nil)
	r.Check(err)
	for bit := range int64(3 * 64) {
		if rank == 1 {
			tap.arm(flip{Kind: reduction, Countdown: 1, Bit: bit})
		}
		r.Check(f.WriteAtAll([]byte{byte(bit)}, 2*bit+int64(rank)))
		if rank == 1 && tap.read().Flipped == 0 {
			r.Errorf("bit %d was not flipped", bit)
		}
	}
	r.Check(f.Close())
})

func TestCollectiveWriteOutvotesADamagedCount(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	collectiveWriteJob.Run(t, tapped(t, mpitest.Cluster{Ranks: 2}), path)
	var want []byte
	for bit := range byte(3 * 64) {
		want = append(want, bit, bit)
	}
	if got, err := os.ReadFile(path); !bytes.Equal(got, want) {
		t.Errorf("the file holds %v (error: %v)", got, err)
	}
}

// A sweep opens, restores, saves and closes a store many times, and damages one
// transfer each time.
type sweep struct {
	Root       string
	Layout     ckpt.Layout
	Background bool
	Tier       bool
	Strides    [3]int64 // between the transfers that it tries, by kind
}

const edge = 24

// cycle opens the store, restores the step that it holds, and saves the next step. It
// returns the first error, after checking that all ranks got it from the same call.
func (s sweep) cycle(r *mpitest.Rank, opts ckpt.Options, step int) (acknowledged bool, failure error) {
	fails := func(err error) bool {
		if errors.Is(err, errWrong) || errors.Is(err, ckpt.ErrCorrupt) {
			r.Fatalf("%v", err)
		}
		if onAnyRank(r, err != nil) && failure == nil {
			failure = err
			if err == nil || !strings.Contains(err.Error(), garbled) {
				r.Fatalf("got %v, want an error with %q", err, garbled)
			}
		}
		return failure != nil
	}
	store, err := ckpt.Open(s.Root, opts)
	if fails(err) {
		return false, failure
	}
	acknowledged = !fails(restore(store, r.World, edge, step, false)) &&
		!fails(testkit.Mode{Background: s.Background}.Save(store, step+1, newState(r.World, edge, step+1, false).vars()...))
	fails(store.Close())
	return acknowledged, failure
}

var sweepJob = mpitest.Define("sweep", func(r *mpitest.Rank, s sweep) {
	tap, random := openTap(r), rand.New(rand.NewPCG(3, 4))
	var log testkit.Log
	opts := ckpt.Options{Layout: s.Layout, Collective: ckpt.On, GroupSize: 2, Logger: log.Logger()}
	if s.Tier {
		opts.LocalDir, opts.Redundancy = "$TMPDIR", "partner"
	}
	step := 1
	store := testkit.Open(r, s.Root, opts)
	r.Check(errors.Join(store.Save(step, newState(r.World, edge, step, false).vars()...), store.Close()))

	// An undamaged cycle shows how many transfers of each kind every rank receives.
	before := tap.read().Received
	_, err := s.cycle(r, opts, step)
	r.Check(err)
	step++
	mine := tap.read().Received
	for k := range mine {
		mine[k] -= before[k]
	}
	transfers, err := mpi.Allgather(r.World, [][3]int64{mine})
	r.Check(err)

	// try runs a cycle with a flip, and reports whether the cycle had that many transfers.
	try := func(victim int, f flip) bool {
		if r.World.Rank() == victim {
			tap.arm(f)
		}
		acknowledged, err := s.cycle(r, opts, step)
		flipped := tap.read().Flipped > 0
		tap.arm(flip{})
		flipped = onAnyRank(r, flipped)
		if err != nil && !flipped || err == nil && flipped && f.Kind != reduction {
			r.Fatalf("rank %d, %+v: flipped is %v, and the error %v", victim, f, flipped, err)
		}

		// The store must be as healthy as before, and its lock must be free.
		store := testkit.Open(r, s.Root, opts)
		restored, err := restoreNewest(store, r.World, edge, false)
		r.Check(errors.Join(err, store.Close()))
		rightStep := restored == step+1 || restored == step && !acknowledged
		if !rightStep || len(testkit.Glob(s.Root, "*", "damaged.txt")) > 0 || strings.Contains(log.String(), "passing over") {
			r.Fatalf("rank %d, %+v: restored step %d after step %d, with the log:\n%s", victim, f, restored, step, &log)
		}
		step = restored
		return flipped
	}
	flips := 0
	for victim := range r.World.Size() {
		for k, stride := range s.Strides {
			// The number of transfers varies a little, so an exhaustive sweep goes on until a flip misses.
			for n := 1 + random.Int64N(stride); n <= transfers[victim][k] || stride == 1; n += stride {
				if !try(victim, flip{Kind: kind(k), Countdown: n, Bit: random.Int64()}) {
					break
				}
				flips++
			}
		}
	}
	r.Report(flips)
})

func TestDamageInTransitFailsEveryRankAndSparesTheStore(t *testing.T) {
	mpitest.Large(t)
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
			// Only a tier needs nodes. Messages within one node are much faster, and the
			// group size still gives two leaders.
			c := mpitest.Cluster{Ranks: 3}
			if s.Tier {
				mpitest.NeedNodes(t)
				c = mpitest.Cluster{Nodes: []int{2, 1}}
			}
			if s.Layout != ckpt.LayoutShared {
				mpitest.Slow(t)
			}
			if *exhaustive {
				c.Timeout = time.Hour
			}
			s.Root, s.Strides = t.TempDir(), strides
			flips := mpitest.Reports[int](t, sweepJob.Run(t, tapped(t, c), s))[0]
			if least := c.Size() * len(strides); flips < least {
				t.Errorf("only %d transfers were damaged, want %d", flips, least)
			}
			t.Log(flips, "trials")
		})
	}
}
