package engine_test

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// The model knows only what the manual promises. Where that leaves a choice, as
// for a save that was killed, it allows each outcome.

// A nodeSet has a bit for each node.
type nodeSet uint

func (n nodeSet) len() int { return bits.OnesCount(uint(n)) }

// A checkpoint is a save that was begun. No two have the same step.
type checkpoint struct {
	step         int
	acknowledged bool
	// inMain says that the main directory has to hold it.
	inMain bool
	// damaged says that its copy there is, which no job need have noticed.
	damaged bool
	// newer counts the saves since, each of which may have made pruning take one.
	newer int

	// tier is where it has to be, if that is not "", unless more than parity of
	// its holders are lost.
	tier          string
	holders, lost nodeSet
	parity        int
	// borrowed says that it came with a copy, and lasts only while the original keeps it.
	borrowed bool
}

// A store is what the model knows of one directory.
type store struct {
	path        string
	checkpoints []checkpoint // oldest first
	// used says that a save was acknowledged, so that a fresh start would be a loss.
	used bool
	// floor is the index of the newest checkpoint that has been in the main directory
	// with nobody removing any since, or -1. Pruning takes it only for a later one.
	floor int
	job   *job // the one that is running, or nil
}

func (s *store) index(step int) int {
	return slices.IndexFunc(s.checkpoints, func(c checkpoint) bool { return c.step == step })
}

func (s *store) find(step int) *checkpoint { return &s.checkpoints[s.index(step)] }

// begin notes that a job starts a save.
func (s *store) begin(step int, p plan) {
	for i := range s.checkpoints {
		s.checkpoints[i].newer++
	}
	c := checkpoint{step: step, holders: p.nodes, parity: p.parity}
	if len(p.tiers) > 0 {
		c.tier = p.tiers[0]
	}
	s.checkpoints = append(s.checkpoints, c)
	s.prune(p.opts.Keep)
}

func (s *store) acknowledge(step int) {
	c := s.find(step)
	c.acknowledged, s.used = true, true
	if c.tier == "" {
		s.flushed(step)
	}
}

// flushed notes that a checkpoint has reached the main directory.
func (s *store) flushed(step int) {
	if i := s.index(step); !s.checkpoints[i].damaged {
		s.checkpoints[i].inMain, s.floor = true, max(s.floor, i)
	}
}

func (s *store) prune(keep int) {
	for i := range s.checkpoints {
		if c := &s.checkpoints[i]; keep > 0 && c.newer >= keep {
			c.inMain = false
		}
	}
}

// within reports whether a job can put the local checkpoint together, if it was committed.
func (c *checkpoint) within(p plan) bool {
	gone := c.lost | c.holders&^p.nodes
	return slices.Contains(p.tiers, c.tier) && (c.tier == burstBuffer || gone.len() <= c.parity)
}

// oldestAllowed returns the index of the oldest checkpoint that a job may restore,
// or -1 if it may fail.
func (s *store) oldestAllowed(p plan) int {
	// A local checkpoint makes way for the next, so it counts only if all later ones do.
	local := true
	for i, c := range slices.Backward(s.checkpoints) {
		local = local && c.within(p)
		if c.inMain || local && c.acknowledged {
			return max(i, s.floor)
		}
	}
	return s.floor
}

// judge returns an error unless the model allows the outcome of a restore.
func (s *store) judge(p plan, o outcome) error {
	oldest, fresh := s.oldestAllowed(p), errors.Is(o.err, errs.ErrNoCheckpoint)
	switch {
	case fresh && s.used:
		return fmt.Errorf("a fresh start: %w", o.err)
	case o.err != nil && oldest >= 0:
		return fmt.Errorf("want step %d or later, got: %w", s.checkpoints[oldest].step, o.err)
	case o.err != nil && !fresh && len(s.checkpoints) == 0:
		return fmt.Errorf("want a fresh start, got: %w", o.err)
	case o.err == nil && s.index(o.step) < max(oldest, 0):
		return fmt.Errorf("got step %d, want one of %+v", o.step, s.checkpoints[max(oldest, 0):])
	}
	return nil
}
