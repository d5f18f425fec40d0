package engine

import (
	"fmt"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// This file is the one path by which a checkpoint enters a tier, whether it is saved or
// flushed. Its functions are collective over the level's team.
//
//	start:   Reserve a number and a directory -> the layout stages the data
//	finish:  wait for the files -> Seal -> Commit, or Abort -> report -> prune
//
// Nothing is pruned before the commit, so a failure at any step costs no checkpoint.

// A write is one attempt to add a checkpoint to a target.
type write struct {
	target
	op       string // format.OpSave, OpFlush, OpArchive or OpCopy
	slot     tier.Attempt
	attempt  stage.Attempt
	transfer stage.Transfer
	began    time.Time
	saved    time.Time     // the manifest's time, as rank 0 has committed it
	stall    time.Duration // how long a write in the background has held up the program
	err      error         // the first failure, which is the same on all ranks
	// interrupted, if not nil, reports whether the write was told to end. Its failure is then no news.
	interrupted func() bool
}

// newAttempt returns an attempt that has no destination and no sources yet. It is local.
func (e *Engine) newAttempt(m *format.Manifest) stage.Attempt {
	c := &e.config
	return stage.Attempt{
		Log: e.log, Watchdog: c.Watchdog, Manifest: m, Compress: c.Compress, Tiling: c.Tiling, Buffer: c.Buffer, Awaited: e.caller.Waiting,
	}
}

// leisure returns how long a write in the background may take before the program waits for it:
// until so many more saves have begun, but for no more than half of the job's time. It is local.
func (e *Engine) leisure(interval time.Duration, saves int) time.Duration {
	left := e.config.Schedule.Deadline.Sub(e.clock.Now())
	return max(time.Duration(min(float64(interval)*float64(saves), float64(left/2))), 1)
}

var errNoRoom = fmt.Errorf("the tier has no room: %w", syscall.ENOSPC)

// aim makes t the target of a write, or returns errNoRoom.
func (w *write) aim(t target) (err error) {
	w.target = t
	w.slot, err = t.level.Begin(t.place, w.attempt.Bytes())
	if err == nil && w.slot == nil {
		return errNoRoom
	}
	return err
}

// start begins a write, unless it has failed already, and returns once its sources may
// change. Whatever the outcome, finish must follow.
func (w *write) start(layout stage.Layout) {
	w.attempt.Group, w.attempt.Manifest.Layout = w.level.Group, w.level.LayoutName
	if w.err == nil {
		w.err = w.slot.Reserve(&w.attempt)
	}
	if w.err == nil {
		w.transfer, w.err = w.level.Group.Stage(&w.attempt, layout)
	}
	w.attempt.Sources = nil // they are the program's again
}

// finish waits until the data is durable, and commits the write or aborts it.
func (e *Engine) finish(w *write) {
	var summary stage.Summary
	err := w.err // from here on, only rank 0's counts
	if err == nil {
		summary, err = w.transfer.Finish()
		err = w.slot.Seal(err)
	}
	type outcome struct {
		Report
		Milestone bool
	}
	o, err := team.Decide(w.level.Team, func() (outcome, error) {
		atHome, milestone := w.level == e.home, false
		if err == nil && atHome {
			milestone, err = e.markMilestone(w.attempt.Manifest)
		}
		if err == nil {
			err = w.slot.Commit()
		}
		if err != nil && w.slot != nil {
			w.slot.Abort()
		}
		if err == nil && atHome && e.unrecorded {
			e.recordPolicy(e.policy)
		}
		r := Report{Event: w.attempt.Manifest.Event(), Files: summary.Files}
		r.Time = w.attempt.Manifest.Time
		r.Written, r.Slowest = summary.Written, summary.Slowest
		return outcome{r, milestone && err == nil}, err
	})
	report := o.Report
	w.err, w.saved = err, report.Time
	if err != nil {
		w.level.Group.Forget() // the next checkpoint must not build on this one's chunks
	}
	report.Op, report.Step, report.Tier, report.Err = w.op, w.attempt.Manifest.Step, w.name(), err
	report.Stall, report.Duration = w.stall, e.since(w.began)
	if !w.attempt.Background {
		report.Stall = report.Duration
	}
	if err == nil || w.interrupted == nil || !w.interrupted() {
		e.record(report)
	}
	if o.Milestone {
		e.archiveSoon()
	}
}

func (e *Engine) since(t time.Time) time.Duration { return e.clock.Now().Sub(t) }

// manifest reads a manifest on rank 0 of t, and returns it on all ranks.
func manifest(t team.Team, level *Level, sequence int) (*format.Manifest, error) {
	return team.Decide(t, func() (*format.Manifest, error) { return level.Manifest(sequence) })
}
