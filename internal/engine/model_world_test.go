package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
)

// A world is one life: some stores, their jobs, and the nodes.
type world struct {
	*simjob.Cluster
	shell  memfs.Shell
	rng    *rand.Rand
	stores []*store
	plan   plan // of the last job
	serial int  // numbers steps and paths
	story  []string
	counts map[string]int
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{}, story: []string{fmt.Sprint("-lives 1 -seed ", seed)}}
	w.Cluster = simjob.NewCluster(narrator{t, func() string { return strings.Join(w.story, "\n") }}, seed)
	w.shell, w.stores = w.Shell(), []*store{{path: w.newPath("store"), floor: -1}}
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

func (w *world) next() int {
	w.serial++
	return w.serial
}

func (w *world) newPath(kind string) string { return fmt.Sprint("/", kind, w.next()) }

// tell counts an event, and adds it to the story that a failure prints.
func (w *world) tell(s *store, event string, details ...any) {
	w.counts[event]++
	w.story = append(w.story, strings.TrimSpace(fmt.Sprintln(append([]any{filepath.Base(s.path) + ":", event}, details...)...)))
}

// heard reports whether a job was alive to hear a call's answer, which must then be success.
func (w *world) heard(o outcome) bool {
	if !o.dead {
		w.Must(o.err)
	}
	return !o.dead
}

// An action is something that happens to a store, and how often.
type action struct {
	do     func(*store)
	weight int
}

// act draws one thing to happen to one store.
func (w *world) act() {
	s := pick(w, w.stores...)
	actions := []action{{w.loseNode, 3}, {w.audit, 1}, {w.removeSmallFile, 1}}
	if s.job != nil {
		actions = append(actions, []action{
			{w.save, 14}, {w.kill, 10}, {w.stop, 4}, {w.flush, 1}, {w.startSecondJob, 1}, {w.replaceUnderJob, 1}, {w.copyUnderJob, 1},
		}...)
	} else {
		actions = append(actions, []action{
			{w.start, 24}, {w.killWhileStarting, 3}, {w.copy, 5}, {w.rename, 2}, {w.link, 1}, {w.delete, 1},
			{w.purge, 1}, {w.removeNewest, 2}, {w.linkNewest, 1}, {w.loseBuffer, 1}, {w.damageNewest, 2},
		}...)
	}
	var lots []func(*store)
	for _, a := range actions {
		lots = append(lots, slices.Repeat([]func(*store){a.do}, a.weight)...)
	}
	pick(w, lots...)(s)
}

// end checks every store once more.
func (w *world) end() {
	for _, s := range w.stores {
		if s.job == nil {
			w.start(s)
		}
		w.stop(s)
		w.audit(s)
	}
}

func (w *world) start(s *store) { w.launch(s, false) }

func (w *world) killWhileStarting(s *store) { w.launch(s, true) }

// launch opens and restores, as a program does. If there is nothing to be had, its
// user starts over with Fresh.
func (w *world) launch(s *store, doomed bool) {
	p := w.drawPlan()
	w.tell(s, "starts", p)
	s.prune(p.opts.Keep)
	w.recallLoans(s)
	s.job = w.newJob(p, s.path)
	if doomed {
		defer w.bury(s)
		w.lightFuse(s)
	}
	if !w.heard(s.job.open()) {
		return
	}
	o := s.job.restore()
	if o.dead {
		return
	}
	if s.oldestAllowed(p) >= 0 {
		w.counts["restores that the model demanded"]++
	}
	w.Must(s.judge(p, o))
	switch {
	case o.err == nil:
		w.restored(s, o)
	case errors.Is(o.err, errs.ErrNoCheckpoint):
		w.tell(s, "fresh starts")
	case !doomed:
		w.tell(s, "refusals", o.err)
		w.heard(s.job.close())
		p.opts.Fresh = true
		s.job = w.newJob(p, s.path)
		w.heard(s.job.open())
	}
}

func (w *world) restored(s *store, o outcome) {
	c := s.find(o.step)
	s.job.newest, c.acknowledged, s.used = o.step, true, true
	if o.tier == "main" {
		w.tell(s, "restores from the main directory", o.step)
		s.flushed(o.step)
		return
	}
	// Its pieces and their redundancy are on the job's nodes now. If they were due
	// to be in its first tier, they stay so, unless the burst buffer has stood in for a node.
	w.tell(s, "restores from a tier", o.step)
	within := c.within(s.job.plan) && !slices.Contains(s.job.tiers[1:], burstBuffer)
	c.holders, c.lost, c.borrowed = s.job.nodes, 0, false
	if c.tier != s.job.tiers[0] || !within {
		c.tier = unknownTier
	}
}

// recallLoans comes before a store changes: its copies can no longer count on its pieces.
func (w *world) recallLoans(lender *store) {
	for _, s := range w.stores {
		for i := range s.checkpoints {
			if c := &s.checkpoints[i]; c.borrowed && s != lender {
				c.tier = unknownTier
			}
		}
	}
}

// settled follows a call that has succeeded, and so has finished the background save.
func (w *world) settled(s *store) {
	if j := s.job; j.pending != 0 {
		s.acknowledge(j.pending)
		s.prune(j.opts.Keep)
		j.newest, j.pending = j.pending, 0
	}
}

func (w *world) save(s *store) {
	step, how := w.next(), pick(w, waiting, waiting, background, ticking)
	w.tell(s, "saves", step, how)
	s.begin(step, s.job.plan)
	w.recallLoans(s)
	if !w.heard(s.job.save(step, how)) {
		return
	}
	w.settled(s)
	s.job.pending = step
	if how == waiting {
		w.settled(s)
	}
}

func (w *world) flush(s *store) {
	w.tell(s, "flushes")
	w.drained(s, s.job.answer(s.job.sim.Flush()))
}

func (w *world) stop(s *store) {
	w.tell(s, "closes")
	w.drained(s, s.job.close())
	s.job = nil
}

// drained follows a call that brings the newest checkpoint to the main directory.
func (w *world) drained(s *store, o outcome) {
	if !w.heard(o) {
		return
	}
	w.settled(s)
	if s.job.newest != 0 {
		s.flushed(s.job.newest)
		s.prune(s.job.opts.Keep)
	}
}

// lightFuse makes a job die some operations from now.
func (w *world) lightFuse(s *store) {
	victim, operations := pick(w, 0, w.rng.IntN(len(s.job.ranks))), 1+w.rng.IntN(pick(w, 20, 150))
	w.tell(s, "kills", "before operation", operations, "of rank", victim)
	s.job.victim.Store(int64(victim))
	s.job.fuse.Store(int64(operations))
}

func (w *world) kill(s *store) {
	w.lightFuse(s)
	w.save(s)
	if w.rng.IntN(3) == 0 {
		w.stop(s)
	} else {
		w.bury(s)
	}
}

// bury kills a job now, unless it is dead already.
func (w *world) bury(s *store) {
	s.job.sim.Kill()
	s.job = nil
}

func (w *world) buryAll(affected func(*job) bool) {
	for _, s := range w.stores {
		if s.job != nil && affected(s.job) {
			w.tell(s, "kills")
			w.bury(s)
		}
	}
}

func (w *world) loseNode(s *store) {
	node := w.rng.IntN(nodes)
	w.tell(s, "lost nodes", node)
	w.buryAll(func(j *job) bool { return j.nodes>>node&1 != 0 })
	w.Disk.Wipe(hostOf(node))
	for _, s := range w.stores {
		for i := range s.checkpoints {
			s.checkpoints[i].lost |= 1 << node & s.checkpoints[i].holders
		}
	}
}

func (w *world) loseBuffer(s *store) {
	w.tell(s, "lost burst buffers")
	w.buryAll(func(j *job) bool { return slices.Contains(j.tiers, burstBuffer) })
	w.Must(w.shell.RemoveAll(burstBuffer))
	for _, s := range w.stores {
		for i := range s.checkpoints {
			if c := &s.checkpoints[i]; c.tier == burstBuffer {
				c.tier = unknownTier
			}
		}
	}
}

func (w *world) startSecondJob(s *store) {
	if s.job.lockless {
		return
	}
	w.tell(s, "second jobs")
	j := w.newJob(w.drawPlan(), s.path)
	if o := j.open(); !errors.Is(o.err, errs.ErrLocked) {
		w.Must(fmt.Errorf("a second job was not locked out: %+v", o))
	}
	j.close()
}

// audit reads, beside any running job, the newest checkpoint and each that the main directory has to hold.
func (w *world) audit(s *store) {
	w.tell(s, "audits")
	p := w.drawPlan()
	p.tiers, p.opts = nil, setup.Options{ReadOnly: true}
	read := func() outcome {
		j := w.newJob(p, s.path)
		defer j.close()
		w.heard(j.open())
		return j.restore()
	}
	w.Must(s.judge(p, read()))
	for _, c := range s.checkpoints {
		if c.inMain {
			p.opts.RestoreStep = &c.step
			w.counts["restores that the model demanded"]++
			w.heard(read())
		}
	}
}
