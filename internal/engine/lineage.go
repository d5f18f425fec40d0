package engine

import (
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// A lineage says where the program's state comes from. It is the same on all ranks.
type lineage struct {
	parent *format.Parent // the checkpoint that was last saved or restored, if any
	saved  time.Time      // when that one was saved, by rank 0's clock
	// wentBack says that the program has chosen the parent over newer checkpoints, and that the
	// store is yet to learn of that. Falling back from damage is no choice.
	wentBack bool
	branched bool // the store has learnt of it, and the next commit makes it final
	// unmarked says that the parent's span lacks a milestone, as when a job has died before its flush.
	unmarked bool
}

// descend makes a checkpoint the parent of the next. Its number may differ from its manifest's, if
// someone has renamed it.
func (l *lineage) descend(m *format.Manifest, sequence int, saved time.Time) {
	*l = lineage{parent: m.AsParent(), saved: saved}
	l.parent.Sequence = sequence
}

// resume makes a restored checkpoint the parent of the next. It is collective.
func (e *Engine) resume(m *format.Manifest, sequence int, wentBack bool) (err error) {
	e.lineage.descend(m, sequence, m.Time)
	e.lineage.wentBack = wentBack
	if e.policy.Milestones.On() {
		e.lineage.unmarked, err = team.Decide(e.team, func() (bool, error) {
			child := *m
			child.Sequence = sequence + 1
			lacking, err := e.opensSpan(&child)
			return lacking || err != nil, nil // One flush too many costs only time.
		})
	}
	return err
}

// startsSpan reports whether a child of the parent may be the milestone of its span.
func (l *lineage) startsSpan(spans tier.Milestones, step int, saved time.Time) bool {
	if l.parent == nil || l.unmarked {
		return spans.On()
	}
	return spans.Span(step, saved) != spans.Span(l.parent.Step, l.saved)
}

// branch precedes a save. If the program has gone back, it has the store keep the checkpoint that
// it went back to, and abandon the newer ones once the save is committed.
func (e *Engine) branch() error {
	if !e.lineage.wentBack {
		return nil
	}
	parent := e.lineage.parent
	err := team.OnFirst(e.team, func() error {
		marks, err := e.config.Home.Marks()
		if err != nil {
			return err
		}
		return marks.GoBack(e.config.Home, parent.Sequence, true)
	})
	if err != nil {
		return fmt.Errorf("cannot record that the run has gone back to step %d: %w", parent.Step, err)
	}
	e.lineage.wentBack, e.lineage.branched = false, true
	e.log.Info("ckpt: going back; the newer checkpoints are abandoned once this save is committed", "step", parent.Step)
	if err := e.flushNewest(); err != nil { // Only the home keeps pinned checkpoints.
		e.log.Warn("ckpt: cannot keep the checkpoint that the run has gone back to", "err", err)
	}
	return nil
}

// confirmBranch follows a commit. It makes a rollback outlast the checkpoints after it, which
// someone may delete by hand. It is local.
func (e *Engine) confirmBranch() {
	if !e.lineage.branched || e.team.Rank() != 0 {
		return
	}
	marks, err := e.config.Home.Marks()
	if err == nil {
		err = marks.Confirm(e.config.Home)
	}
	if err != nil { // The tentative record holds meanwhile.
		e.log.Warn("ckpt: cannot confirm that the run has gone back", "err", err)
	}
}
