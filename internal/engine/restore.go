package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vars"
)

var (
	errEmpty = errors.New("the store is empty")
	// errPruned sends a restore back to the list, because a running job has moved on.
	errPruned = errors.New("the checkpoint was pruned while it was read")
	// errOtherStep passes over a checkpoint that Config.RestoreStep rules out.
	errOtherStep = errors.New("CKPT_RESTORE_STEP names another step")
)

// A candidate is one tier's copy of a checkpoint.
type candidate struct {
	Level int
	tier.Entry
	Abandoned bool
}

func (e *Engine) levelOf(c candidate) *Level { return e.config.Levels[c.Level] }

// list returns the checkpoints of all tiers, newest first, and their marks. Of two copies, the
// one in the faster tier comes first. Only rank 0 calls it.
func (e *Engine) list() (found []candidate, _ *tier.Marks, _ error) {
	newest := 0
	// Checkpoints move to slower tiers, so in this order none is missed.
	for i, level := range e.config.Levels {
		entries, err := level.List()
		if err != nil {
			return nil, nil, err
		}
		for _, entry := range entries {
			found, newest = append(found, candidate{Level: i, Entry: entry}), max(newest, entry.Sequence)
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return b.Sequence - a.Sequence })
	marks, err := tier.ReadMarks(e.config.Home, newest)
	for i := range found {
		found[i].Abandoned = marks.Abandoned(found[i].Sequence)
	}
	return found, marks, err
}

// find returns the list on all ranks. It comes before a job chooses the checkpoint to go on from, so
// a writer also drops any earlier choice that no save has confirmed.
func (e *Engine) find() ([]candidate, error) {
	return team.Decide(e.team, func() ([]candidate, error) {
		found, marks, err := e.list()
		if err == nil && len(e.targets) > 0 {
			err = marks.DropPending(e.config.Home)
		}
		return found, err
	})
}

// Restore offers checkpoints to load, newest first, until it accepts one. It returns the
// step of that checkpoint. Known lists what load will read, if the caller can tell: a fresh
// start never calls load, but must empty the files that the program appends to.
func (e *Engine) Restore(load func(*vars.Reader) error, known ...vars.Var) (step int, err error) {
	defer e.returning(&err)
	if err := e.enter(callRestore); err != nil {
		return 0, err
	}
	e.flusher.runner.Wait()
	e.guard.survived()
	e.lineage = lineage{} // After a failure, the program's state comes from no checkpoint.
	for _, t := range e.targets {
		// The next save must be full: the checkpoint that it would build on may prove damaged.
		t.level.Group.Forget()
	}
	began := e.clock.Now()
	var m *format.Manifest
	passed := map[int]bool{}
	empty := false
	var offered *vars.Reader
	for again := true; again; {
		m, err = e.restoreNewest(func(r *vars.Reader) error {
			offered = r
			return load(r)
		}, passed)
		again, empty = errors.Is(err, errPruned), errors.Is(err, errEmpty)
		if empty {
			err = e.explainAbsence()
			again = err == nil
		}
	}
	switch {
	case err == nil:
		e.logTolerances(m)
		if err = e.rewind(offered.Outputs()); err != nil {
			e.lineage = lineage{}
		}
	case empty && errors.Is(err, errs.ErrNoCheckpoint):
		err = cmp.Or(e.rewind(vars.FreshOutputs(known)), err)
	}
	// An empty store adds nothing to its history, where a loop of restarts would bury the last commit.
	if !empty {
		r := Report{Event: cmp.Or(m, new(format.Manifest)).Event(), Skipped: len(passed), Err: err}
		r.Op, r.Duration = format.OpRestore, e.since(began)
		r.Stall = r.Duration
		e.record(r)
	}
	if err != nil {
		return 0, fmt.Errorf("ckpt: restore from %s: %w", e.config.Name, err)
	}
	e.unrestored = false
	e.ticker.saved(m.Step, e.clock.Now())
	return m.Step, nil
}

// rewind brings appended files to the state from which the program goes on.
func (e *Engine) rewind(o vars.Outputs) error {
	return o.Rewind(e.team, len(e.targets) > 0, e.config.Log)
}

// restoreNewest tries the checkpoints that are there now, and notes those that it passes over.
func (e *Engine) restoreNewest(load func(*vars.Reader) error, passed map[int]bool) (*format.Manifest, error) {
	found, err := e.find()
	if err != nil {
		return nil, err
	}
	var rejected []error
	var otherSteps []int
	skipped := -1 // the program has refused this one, so its other copies are not offered
	// Only a request for its step brings back an abandoned checkpoint, and only if no other has that step.
	abandoned := slices.DeleteFunc(slices.Clone(found), func(c candidate) bool { return !c.Abandoned })
	found = slices.DeleteFunc(found, func(c candidate) bool { return c.Abandoned })
	if e.config.RestoreStep != nil {
		found = append(found, abandoned...)
	}
	chosen, matched := false, false // The program has chosen to go back. A checkpoint that is not abandoned has its step.
	for i, c := range found {
		if c.Sequence == skipped || c.Abandoned && matched {
			continue
		}
		src := &source{config: &e.config, level: e.levelOf(c), sequence: c.Sequence}
		err := e.restoreOne(src, found[i+1:], load)
		unavailable := src.unavailable != nil && errs.IsDamage(err)
		if unavailable {
			err = src.unavailable
		}
		matched = matched || !c.Abandoned && src.manifest != nil && !errors.Is(err, errOtherStep)
		switch {
		case errors.Is(err, errOtherStep):
			otherSteps, chosen = append(otherSteps, src.manifest.Step), true
			e.recorder.skip(c.Sequence, src.manifest, err)
			continue
		case err == nil:
			delete(passed, c.Sequence)
			e.recorder.skipAbandoned(abandoned, c)
			return src.manifest, e.resume(src.manifest, c.Sequence, chosen || c.Abandoned)
		case errors.Is(err, errs.ErrSkip):
			skipped, chosen = c.Sequence, chosen || !errors.Is(err, errSuspect)
		case unavailable && i+1 < len(found) && found[i+1].Sequence == c.Sequence:
			e.log.Warn("ckpt: taking the flushed copy of a local checkpoint", "reason", err)
			continue
		}
		if err := e.reject(c, err); err != nil {
			return src.manifest, err
		}
		e.recorder.skip(c.Sequence, src.manifest, err)
		rejected, passed[c.Sequence] = append(rejected, err), true
	}
	switch {
	case len(rejected) > 0:
		return nil, fmt.Errorf("no checkpoint is usable: %w", errors.Join(rejected[:min(len(rejected), 5)]...))
	case e.config.RestoreStep != nil:
		slices.Sort(otherSteps)
		return nil, fmt.Errorf("%w: CKPT_RESTORE_STEP is %d, but the store holds the steps %v", errs.ErrMismatch, *e.config.RestoreStep, slices.Compact(otherSteps))
	case len(abandoned) > 0:
		return nil, errs.Corrupt("the checkpoint that the run went back to is gone, and only abandoned ones are left; CKPT_RESTORE_STEP can ask for one")
	}
	return nil, errEmpty
}

// restoreOne offers one checkpoint to load. Older lists those that the restore will try if
// this one is rejected.
func (e *Engine) restoreOne(src *source, older []candidate, load func(*vars.Reader) error) (err error) {
	level, sequence := src.level, src.sequence
	if src.manifest, err = manifest(e.team, level, sequence); err != nil {
		return err
	}
	condition, err := team.Decide(e.team, func() (tier.Condition, error) { return level.Inspect(sequence) })
	if err != nil {
		return err
	}
	if want := e.config.RestoreStep; want != nil && src.manifest.Step != *want {
		return errOtherStep
	}
	if err := e.guard.admit(e.team, sequence); err != nil {
		return err
	}
	if err := src.open(condition.Damaged || e.config.Repair); err != nil {
		return err
	}
	config := vars.ReaderConfig{Team: e.team, Manifest: src.manifest, Source: src, Buffer: e.config.Buffer, Scratch: e.config.Scratch}
	for _, c := range older {
		config.Older = append(config.Older, func() (*format.Manifest, error) { return e.levelOf(c).Manifest(c.Sequence) })
	}
	reader := vars.NewReader(config)
	if condition.Damaged {
		// The damage may have been a fault that has passed, or it may lie in a variable
		// that this program does not read.
		if err := reader.Verify(); err != nil {
			return err
		}
		if e.team.Rank() == 0 && src.extrasAreWhole() {
			level.Mark(sequence, nil)
		}
	}
	if err := reader.Offer(load); err != nil {
		return err
	}
	e.setNewest(level, src.manifest.Sequence)
	if src.stored.Unprotected && len(e.targets) > 0 {
		e.log.Warn("ckpt: these nodes cannot hold the checkpoint with its redundancy; flushing it", "step", src.manifest.Step)
		if err := e.flushNewest(); err != nil {
			e.log.Warn("ckpt: the checkpoint stays without its redundancy until a flush succeeds", "err", err)
		}
	}
	return nil
}

// reject deals with a checkpoint that did not load. It returns nil if the restore may go
// on to the one before.
func (e *Engine) reject(c candidate, cause error) error {
	damaged, skipped := errs.IsDamage(cause), errors.Is(cause, errs.ErrSkip)
	e.guard.survived()
	gone, err := team.Decide(e.team, func() (bool, error) {
		if entries, err := e.levelOf(c).List(); err == nil && !slices.Contains(tier.Sequences(entries), c.Sequence) {
			return true, nil
		}
		if damaged {
			e.levelOf(c).Mark(c.Sequence, cause)
		}
		return false, nil
	})
	switch {
	case err != nil:
		return err
	case gone:
		return errPruned
	case !damaged && !skipped:
		return cause
	}
	e.log.Warn("ckpt: passing over a checkpoint", "dir", c.Name, "reason", cause)
	return nil
}

// explainAbsence returns the error of a store that has nothing to restore, or nil if it has
// something by now.
func (e *Engine) explainAbsence() error {
	err := team.OnFirst(e.team, e.config.Home.Absence)
	switch {
	case err == nil:
		return nil
	case e.config.Fresh && errors.Is(err, errs.ErrCorrupt):
		e.log.Warn("ckpt: starting afresh", "reason", err)
	case !errors.Is(err, errs.ErrNoCheckpoint):
		e.log.Error("ckpt: restore failed", "err", err)
		return err
	case len(e.targets) == 0: // a read-only job has not made the directory, so its name may be mistyped
		e.log.Warn("ckpt: there is nothing to restore", "reason", err)
		return err
	}
	return errs.ErrNoCheckpoint
}
