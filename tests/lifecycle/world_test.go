package lifecycle

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// A world is one life: some stores, their jobs, and the nodes. Its methods are
// collective over all ranks.
type world struct {
	*mpitest.Rank
	team   team.Team
	rng    *rand.Rand
	root   string
	stores []*store
	plan   plan // of the last job
	serial int  // numbers steps and paths
	story  []string
	counts map[string]int
}

func newWorld(r *mpitest.Rank, root string, seed uint64, counts map[string]int) *world {
	t, err := mpiteam.New(r.World)
	r.Check(errors.Join(err, os.MkdirAll(root, 0o700), os.Setenv(burstBuffer[1:], filepath.Join(root, "buffer"))))
	w := &world{Rank: r, team: t, rng: rand.New(rand.NewPCG(seed, 0)), root: root, counts: counts, story: []string{fmt.Sprint("-seed ", seed)}}
	w.stores = []*store{{path: w.newPath("store"), floor: -1}}
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

func (w *world) next() int {
	w.serial++
	return w.serial
}

func (w *world) newPath(kind string) string { return filepath.Join(w.root, fmt.Sprint(kind, w.next())) }

// tell counts an event, and adds it to the story that a failure prints.
func (w *world) tell(s *store, event string, details ...any) {
	w.counts[event]++
	w.story = append(w.story, strings.TrimSpace(fmt.Sprintln(append([]any{filepath.Base(s.path) + ":", event}, details...)...)))
}

// must fails the test unless err is nil. It is local.
func (w *world) must(err error) {
	if err != nil {
		w.Fatalf("%s\n=> %v", strings.Join(w.story, "\n"), err)
	}
}

// heard reports whether a job was alive to hear a call's answer, which must then be success.
func (w *world) heard(o outcome) bool {
	if !o.Dead && o.Err != "" {
		w.must(errors.New(o.Err))
	}
	return !o.Dead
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

// end checks every store once more, and clears the disks.
func (w *world) end() {
	for _, s := range w.stores {
		if s.job == nil {
			w.start(s)
		}
		w.stop(s)
		w.audit(s)
	}
	for node := range ranksOnNodes {
		w.wipe(node)
	}
	w.byHand(func() error { return os.RemoveAll(w.root) })
	w.Check(w.team.Free())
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
	if s.job = w.newJob(p); doomed {
		defer w.bury(s)
		w.lightFuse(s)
	}
	if !w.heard(s.job.open(s.path)) {
		return
	}
	o := s.job.restore()
	if o.Dead {
		return
	}
	if s.oldestAllowed(p) >= 0 {
		w.counts["restores that the model demanded"]++
	}
	w.must(s.judge(p, o))
	switch {
	case o.Err == "":
		w.restored(s, o)
	case o.Fresh:
		w.tell(s, "fresh starts")
	case !doomed:
		w.tell(s, "refusals", o.Err)
		w.heard(s.job.close())
		p.opts.Fresh = true
		s.job = w.newJob(p)
		w.heard(s.job.open(s.path))
	}
}

func (w *world) restored(s *store, o outcome) {
	c := s.find(o.Step)
	s.job.newest, c.acknowledged, s.used = o.Step, true, true
	if o.Tier == "main" {
		w.tell(s, "restores from the main directory", o.Step)
		s.flushed(o.Step)
		return
	}
	// Its pieces and their redundancy are on the job's nodes now. If they were due
	// to be in its first tier, they stay so, unless the burst buffer has stood in for a node.
	w.tell(s, "restores from a tier", o.Step)
	within := c.within(s.job.plan) && !slices.Contains(s.job.tiers[1:], burstBuffer)
	if c.holders, c.lost, c.borrowed = s.job.nodes, 0, false; c.tier != s.job.tiers[0] || !within {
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
	step, background := w.next(), pick(w, false, true)
	w.tell(s, "saves", step, map[bool]string{true: "in the background"}[background])
	s.begin(step, s.job.plan)
	w.recallLoans(s)
	if !w.heard(s.job.save(step, background)) {
		return
	}
	w.settled(s)
	if s.job.pending = step; !background {
		w.settled(s)
	}
}

func (w *world) flush(s *store) {
	w.tell(s, "flushes")
	w.drained(s, s.job.call(func(*outcome) error { return s.job.store.Flush() }))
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
	if w.settled(s); s.job.newest != 0 {
		s.flushed(s.job.newest)
		s.prune(s.job.opts.Keep)
	}
}

// lightFuse makes a job die some operations from now.
func (w *world) lightFuse(s *store) {
	victim, operations := pick(w, s.job.ranks[0], pick(w, s.job.ranks...)), 1+w.rng.IntN(pick(w, 20, 150))
	if w.tell(s, "kills", "before operation", operations, "of rank", victim); victim == w.World.Rank() {
		s.job.fuse.Store(int64(operations))
	}
}

func (w *world) kill(s *store) {
	w.lightFuse(s)
	if w.save(s); w.rng.IntN(3) == 0 {
		w.stop(s)
	} else {
		w.bury(s)
	}
}

// bury kills a job now, unless it is dead already.
func (w *world) bury(s *store) {
	s.job.die()
	s.job.close()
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

func (w *world) wipe(node int) {
	if slices.Index(nodeOfRank, node) == w.World.Rank() {
		w.Check(errors.Join(os.RemoveAll(os.ExpandEnv(fastDisk)), os.RemoveAll(os.ExpandEnv(slowDisk))))
	}
	w.Check(team.Agree(w.team, nil))
}

func (w *world) loseNode(s *store) {
	node := w.rng.IntN(len(ranksOnNodes))
	w.tell(s, "lost nodes", node)
	w.buryAll(func(j *job) bool { return j.nodes>>node&1 != 0 })
	w.wipe(node)
	for _, s := range w.stores {
		for i := range s.checkpoints {
			s.checkpoints[i].lost |= 1 << node & s.checkpoints[i].holders
		}
	}
}

func (w *world) loseBuffer(s *store) {
	w.tell(s, "lost burst buffers")
	w.buryAll(func(j *job) bool { return slices.Contains(j.tiers, burstBuffer) })
	w.byHand(func() error { return os.RemoveAll(os.ExpandEnv(burstBuffer)) })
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
	j := w.newJob(w.drawPlan())
	if o := j.open(s.path); !o.Locked {
		w.must(fmt.Errorf("a second job was not locked out: %+v", o))
	}
	j.close()
}

// audit reads, beside any running job, the newest checkpoint and each that the main directory has to hold.
func (w *world) audit(s *store) {
	w.tell(s, "audits")
	p := w.drawPlan()
	p.tiers, p.opts = nil, ckpt.Options{ReadOnly: true, Logger: p.opts.Logger}
	read := func() outcome {
		j := w.newJob(p)
		defer j.close()
		w.heard(j.open(s.path))
		return j.restore()
	}
	w.must(s.judge(p, read()))
	for _, c := range s.checkpoints {
		if p.opts.RestoreStep = &c.step; c.inMain {
			w.counts["restores that the model demanded"]++
			w.heard(read())
		}
	}
}
