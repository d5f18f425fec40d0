package engine_test

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
)

const nodes = 4

var nodeOfRank = []int{0, 0, 1, 2, 3}

func hostOf(node int) string { return fmt.Sprint("n", node+1) }

const (
	fastDisk, slowDisk, burstBuffer = simjob.Fast, simjob.Slow, simjob.Burst
	unknownTier                     = "?" // of a checkpoint that no tier has to hold
)

// A plan is where and how a job runs.
type plan struct {
	ranks  []int
	nodes  nodeSet
	tiers  []string
	parity int
	serial bool
	opts   setup.Options
}

func (p plan) String() string {
	o := p.opts
	return fmt.Sprintf("ranks %v, %s, %s, incremental %v, keep %d, groups of %d, tiers %q, %s, local keep %d, flush every %d, serial %v",
		p.ranks, o.Layout, o.Compress, o.Incremental == setup.On, o.Keep, o.GroupSize, o.LocalDir, o.Redundancy, o.LocalKeep, o.FlushEvery, p.serial)
}

// drawPlan returns the last plan with a few things changed, as the next job's is.
func (w *world) drawPlan() plan {
	p := w.plan
	changes := func() bool { return w.plan.ranks == nil || w.rng.IntN(4) == 0 }
	if changes() {
		p.ranks, p.nodes, p.serial = nil, 0, pick(w, false, true)
		for rank, kept := range w.rng.Perm(len(nodeOfRank)) {
			if kept == 0 || w.rng.IntN(4) > 0 {
				p.ranks, p.nodes = append(p.ranks, rank), p.nodes|1<<nodeOfRank[rank]
			}
		}
	}
	o := &p.opts
	if changes() {
		o.Layout, o.Compress = pick(w, setup.LayoutNode, setup.LayoutShared), pick(w, setup.CompressNone, setup.CompressZstd)
		o.Incremental, o.FullEvery, o.GroupSize = pick(w, setup.On, setup.Off), 3, pick(w, 0, 1)
	}
	if changes() {
		o.Keep, o.LocalKeep, o.FlushEvery = pick(w, 1, 2, 3, setup.Never), pick(w, 1, 2), pick(w, 1, 3, setup.Never)
	}
	if changes() {
		p.tiers = pick(w, nil, nil, []string{fastDisk}, []string{fastDisk}, []string{fastDisk, slowDisk}, []string{slowDisk, fastDisk},
			[]string{fastDisk, fastDisk + "/."}, []string{burstBuffer}, []string{fastDisk, burstBuffer})
		o.Redundancy = pick(w, "none", "partner", "xor", "rs:2")
	}
	p.parity = map[string]int{"partner": 1, "xor": 1, "rs:2": 2}[o.Redundancy]
	if len(p.tiers) == 0 || p.tiers[0] == burstBuffer || p.nodes.len() <= p.parity {
		o.Redundancy, p.parity = "none", 0
	}
	o.LocalDir, o.Interval.Steps = strings.Join(p.tiers, ":"), 1
	w.plan = p
	return p
}

// An outcome is how a call on a job went.
type outcome struct {
	step int
	tier string
	err  error
	// dead says that the job was killed before the call returned, so nobody heard its answer.
	dead bool
}

// A job is a store that is open on some ranks.
type job struct {
	plan
	sim    *simjob.Job
	victim atomic.Int64
	fuse   atomic.Int64 // the job dies before so many more file operations of the victim

	newest   int  // the step that it has last saved or restored, or 0
	lockless bool // someone has removed its lock file
	pending  int  // the step of its background save, or 0
}

func (w *world) newJob(p plan, path string) *job {
	j := &job{plan: p}
	spec := simjob.Spec{Dir: path, Options: p.opts, Serial: p.serial, Hook: j.hook}
	for _, rank := range p.ranks {
		spec.Hosts = append(spec.Hosts, hostOf(nodeOfRank[rank]))
	}
	j.sim = w.Start(spec)
	return j
}

func (j *job) hook(rank int, _ *faultfs.Op, run func() error) error {
	if int64(rank) == j.victim.Load() && j.fuse.Add(-1) == 0 {
		j.sim.Sim.KillAll()
	}
	return run()
}

func (j *job) answer(err error) outcome { return outcome{err: err, dead: j.sim.Dead()} }

func (j *job) open() outcome  { return j.answer(j.sim.Open()) }
func (j *job) close() outcome { return j.answer(j.sim.Close()) }

func (j *job) restore() outcome {
	step, err := j.sim.Restore()
	o := j.answer(err)
	if reports := j.sim.Reports(); err == nil && !o.dead {
		o.step, o.tier = step, reports[len(reports)-1].Tier
	}
	return o
}

// A manner is a way to save.
type manner string

const (
	waiting    manner = "and waits"
	background manner = "in the background"
	ticking    manner = "by Tick"
)

func (j *job) save(step int, how manner) outcome {
	if j.sim.Dead() {
		return outcome{dead: true}
	}
	switch how {
	case waiting:
		return j.answer(j.sim.Save(step))
	case background:
		return j.answer(j.sim.SaveAsync(step))
	default:
		_, err := j.sim.Tick(step)
		return j.answer(err)
	}
}
