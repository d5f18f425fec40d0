package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// This file copies the home's milestones to the archive, in rounds:
//
//	compare the two stores -> for each that is missing, newest first: mark it -> copy it
//
// A round is queued at Open, after each new milestone and at Close. It goes only by what the stores
// hold, so catching up and trying again need no record. Milestones are never pruned, so a round need not hold them.

const (
	// maxFailures ends a round. One unreadable milestone then keeps no other out of the
	// archive, and a full archive is not offered all of them.
	maxFailures = 3
	// archivePatience is how long the Close of a job that has to end lets the archive clear up.
	archivePatience = 2 * time.Second
)

// errInterrupted ends a copy that is left to the next job.
var errInterrupted = errors.New("the job has to end")

// An Archive is a second store, which takes a copy of each milestone. It is a level behind the
// home that no save, restore or pruning looks at.
type Archive struct {
	Level
	Records tier.Records
	Name    string // for messages
	// Abandon makes all operations on the archive's storage fail at once, even those in
	// progress. It is local, and any goroutine may call it.
	Abandon func()
}

// An archiver is the state of the rounds.
type archiver struct {
	*Archive // nil if the store has none
	runner   *task.Runner

	due         atomic.Bool  // no round has begun since one was queued; only rank 0's counts
	interrupted atomic.Bool  // the job has to end
	awaited     atomic.Bool  // Close waits
	compared    map[int]bool // on rank 0: the archive's checkpoints that were found to be good copies
	err         error        // the first failure of the last round
}

// A round is what is left to do of one.
type round struct {
	Skipped  bool  // an earlier one has done its work, or the job has to end
	Missing  []int // newest first
	Step     int   // of the milestone that a failure of the comparison is reported for
	failures int
}

// archiveSoon queues a round. It is local, but all ranks must call it equally often. As rounds are all
// alike, it does not matter whether a save's goroutine or a flush's comes first.
func (e *Engine) archiveSoon() {
	a := &e.archiver
	if a.Archive == nil {
		return
	}
	a.due.Store(true)
	var r round
	var err error
	var began time.Time
	// The comparison is local work, so that a slow archive holds up no call at any thread level.
	compared := sync.OnceValue(func() <-chan struct{} {
		var comparing task.Runner
		began = e.clock.Now()
		if a.Team.Rank() == 0 {
			comparing.Go(func() { r, err = e.compare() })
		}
		return comparing.Idle()
	})
	a.runner.Start(&task.Phase{After: compared, Run: func() *task.Phase {
		r, err := team.Announce(a.Team, 0, r, err)
		if r.Skipped {
			return nil
		}
		a.err = err
		if err != nil && !a.interrupted.Load() {
			e.record(Report{Event: format.Event{Op: format.OpArchive, Step: r.Step, Tier: a.Places()[0], Duration: e.since(began)}, Err: err})
		}
		return e.archiveNext(&r)
	}})
}

// compare returns a new round. It may have work even if there is an error. Only rank 0 calls it.
func (e *Engine) compare() (r round, _ error) {
	a := &e.archiver
	if !a.due.Swap(false) || a.interrupted.Load() {
		return round{Skipped: true}, nil
	}
	found, marks, err := e.list()
	found = slices.DeleteFunc(found, func(c candidate) bool {
		return e.levelOf(c) != e.home || c.Abandoned || !marks.Milestone[c.Sequence]
	})
	if err != nil || len(found) == 0 {
		return r, err
	}
	entries, err := a.List()
	if err != nil {
		if m, err := e.home.Manifest(found[0].Sequence); err == nil {
			r.Step = m.Step
		}
		return r, err
	}
	listed := map[int]bool{}
	for _, entry := range entries {
		listed[entry.Sequence] = true
	}
	for _, c := range found {
		switch {
		case a.interrupted.Load():
		case !listed[c.Sequence]:
			r.Missing = append(r.Missing, c.Sequence)
		case !a.compared[c.Sequence]:
			step, failure := e.compareCopy(&r, c.Sequence)
			if err == nil && failure != nil {
				r.Step, err = step, failure
			}
			if failure != nil && !errors.Is(failure, errs.ErrMismatch) && r.fail() {
				return r, err
			}
		}
	}
	return r, err
}

// fail counts a failure, and reports whether the round has had enough.
func (r *round) fail() bool {
	r.failures++
	return r.failures >= maxFailures
}

// compareCopy looks at what the archive holds under a milestone's number, and has the round replace
// it if it is a damaged copy. It returns the milestone's step. Only rank 0 calls it.
func (e *Engine) compareCopy(r *round, sequence int) (step int, _ error) {
	a := &e.archiver
	original, err := e.home.Manifest(sequence)
	if errors.Is(err, errs.ErrCorrupt) { // It is damaged, and not to be archived.
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	const advice = "move it away, or name another archive"
	duplicate, err := a.Manifest(sequence)
	switch {
	case errors.Is(err, errs.ErrCorrupt):
		return original.Step, errs.Mismatch("cannot tell which save %s/%s holds (%s); %s", a.Name, tier.Name(sequence), err.Error(), advice)
	case err != nil:
		return original.Step, err
	case duplicate.Attempt != original.Attempt:
		return original.Step, errs.Mismatch("%s/%s holds another save, of step %d, so step %d is not archived; %s",
			a.Name, tier.Name(sequence), duplicate.Step, original.Step, advice)
	}
	c, err := a.Inspect(sequence)
	if err == nil && c.Damaged {
		r.Missing = append(r.Missing, sequence)
	}
	a.compared[sequence] = err == nil && !c.Damaged
	return original.Step, err
}

// archiveNext starts the next copy of a round, and returns the phase that finishes it.
func (e *Engine) archiveNext(r *round) *task.Phase {
	a := &e.archiver
	if len(r.Missing) == 0 {
		return nil
	}
	sequence := r.Missing[0]
	r.Missing = r.Missing[1:]
	m, err := team.Decide(a.Team, func() (*format.Manifest, error) { return e.admit(sequence) })
	if m == nil && err == nil {
		return &task.Phase{Run: func() *task.Phase { return e.archiveNext(r) }}
	}
	if m == nil {
		m = new(format.Manifest) // for the report
	}
	w := e.newCopy(&a.Level, format.OpArchive, m, err)
	w.attempt.Awaited, w.interrupted = a.awaited.Load, a.interrupted.Load
	loader := &fetch.Loader{Source: e.config.Home.Source(sequence, m), Pace: a.pace}
	return e.copyStored(w, loader, a.Layout, func() *task.Phase {
		refused := w.slot != nil && w.transfer == nil // Any damage is then the archive's own.
		if errs.IsDamage(w.err) && !refused && a.Team.Rank() == 0 {
			e.home.Mark(sequence, w.err)
		}
		a.err = cmp.Or(a.err, w.err)
		if w.err != nil && r.fail() {
			return nil
		}
		return e.archiveNext(r)
	})
}

// admit returns the manifest of a missing milestone, or nil if that is not to be archived by now. It marks
// the copy beforehand, so that no crash leaves one that a job might prune. Only rank 0 calls it.
func (e *Engine) admit(sequence int) (*format.Manifest, error) {
	a := &e.archiver
	if a.interrupted.Load() {
		return nil, nil
	}
	if c, err := e.home.Inspect(sequence); err != nil || c.Damaged {
		return nil, err
	}
	if marks, err := e.config.Home.Marks(); err != nil || marks.Abandoned(sequence) || !marks.Milestone[sequence] {
		return nil, err
	}
	m, err := e.home.Manifest(sequence)
	if err != nil {
		return nil, err
	}
	m.Sequence = sequence // Someone may have renamed it.
	return m, a.Records.Put(tier.MilestoneRecord(sequence), nil)
}

// pace lets a copy read on, unless the job has to end.
func (a *archiver) pace(int) error {
	if a.interrupted.Load() {
		return errInterrupted
	}
	return nil
}

// advance takes the collective steps for which all ranks are ready. It is collective.
func (a *archiver) advance() {
	if !a.interrupted.Load() {
		a.runner.Advance()
	}
}

// finishArchive follows the last flush. It returns why the archive still lacks a milestone. If the job
// has to end, it only ends the copy in progress, and abandons the archive unless that is closed in time.
func (e *Engine) finishArchive(closed <-chan struct{}) error {
	a := &e.archiver
	switch {
	case a.Archive == nil:
		return nil
	case a.interrupted.Load():
		e.log.Info("ckpt: the next job archives the milestones that are left, if any")
		timeout := e.clock.After(archivePatience)
		go func() {
			select {
			case <-timeout:
				a.Abandon()
			case <-closed:
			}
		}()
		a.runner.Wait()
		return nil
	}
	a.awaited.Store(true)
	e.archiveSoon()
	a.runner.Wait()
	if a.err != nil {
		return fmt.Errorf("ckpt: archive to %s: %w", a.Name, a.err)
	}
	return nil
}
