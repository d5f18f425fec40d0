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
}

// descend makes a checkpoint the parent of the next. Its number may differ from its manifest's, if
// someone has renamed it.
func (l *lineage) descend(m *format.Manifest, sequence int, saved time.Time) {
	*l = lineage{parent: m.AsParent(), saved: saved}
	l.parent.Sequence = sequence
}

// startsSpan reports whether a child of the parent lies in another span of the milestones.
func (l *lineage) startsSpan(spans tier.Milestones, step int, saved time.Time) bool {
	if l.parent == nil {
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
		_, marks, err := e.list()
		if err != nil {
			return err
		}
		return marks.GoBack(e.config.Home, parent.Sequence, true)
	})
	if err != nil {
		return fmt.Errorf("cannot record that the run has gone back to step %d: %w", parent.Step, err)
	}
	e.lineage.wentBack = false
	e.log.Info("ckpt: going back; the newer checkpoints are abandoned once this save is committed", "step", parent.Step)
	if err := e.flushNewest(); err != nil { // Only the home keeps pinned checkpoints.
		e.log.Warn("ckpt: cannot keep the checkpoint that the run has gone back to", "err", err)
	}
	return nil
}
