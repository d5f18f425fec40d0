package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// A save is a write of the program's state.
type save struct {
	write
	// flushLayout is to bring the checkpoint to the home, if it is saved elsewhere.
	flushLayout stage.Layout
	interval    time.Duration // for which the program has worked since its last save
}

// Save writes a checkpoint, and returns once it is committed.
func (e *Engine) Save(step int, list []vars.Var) (err error) {
	defer e.returning(&err)
	a, err := e.prepare(callSave, step, list)
	if err != nil {
		return err
	}
	// The data is still at hand when a disk fails, so the next target can take it.
	for targets := e.targets; ; {
		s, err := e.startSave(a, targets)
		if err != nil {
			return err
		}
		e.finishSave(s)
		err = e.conclude(s)
		targets = targets[slices.Index(targets, s.target)+1:]
		if len(targets) == 0 || !isDiskFault(err) {
			return err
		}
		e.log.Warn("ckpt: a local tier has failed; trying the next", "tier", s.name(), "err", err)
	}
}

func isDiskFault(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EIO, syscall.EROFS, syscall.EACCES}, errno)
}

// SaveAsync begins a checkpoint, and returns once the program may change its data.
func (e *Engine) SaveAsync(step int, list []vars.Var) error { return e.saveAsync(step, list, nil) }

// saveAsync is SaveAsync for a caller that may need stage.Attempt.OnCaller, as Tick does.
func (e *Engine) saveAsync(step int, list []vars.Var, onCaller func(work func())) (err error) {
	defer e.returning(&err)
	a, err := e.prepare(callSaveAsync, step, list)
	if err != nil {
		return err
	}
	a.Background, a.OnCaller = true, onCaller
	s, err := e.startSave(a, e.targets)
	if err != nil {
		return err
	}
	s.stall = e.since(s.began)
	if s.err != nil {
		e.finishSave(s)
		return e.conclude(s)
	}
	e.pending = s
	e.saves.Start(&task.Phase{After: s.transfer.Written, Run: func() *task.Phase {
		e.finishSave(s)
		return nil
	}})
	return nil
}

// SaveFiles has the program write files of its own, and saves them along with the variables
// that state returns afterwards.
func (e *Engine) SaveFiles(step int, writeFiles func(*scratch.Files) error, state func() []vars.Var) (err error) {
	defer e.returning(&err)
	if err := e.enter(callSaveFiles); err != nil {
		return err
	}
	if err := e.writable(); err != nil {
		return err
	}
	files, remove, err := vars.WriteFiles(e.config.Scratch, writeFiles)
	if err != nil {
		return saveError(step, err)
	}
	defer remove()
	return e.Save(step, slices.Concat(state(), files))
}

// Wait finishes the background save and the deletion of old checkpoints.
func (e *Engine) Wait() (err error) {
	defer e.returning(&err)
	if err := e.usable(); err != nil {
		return err
	}
	err = e.settle()
	for _, level := range e.config.Levels {
		<-level.Idle()
	}
	return err
}

func saveError(step int, err error) error { return fmt.Errorf("ckpt: save step %d: %w", step, err) }

// prepare checks the variables, and returns an attempt that lacks only a destination.
func (e *Engine) prepare(c call, step int, list []vars.Var) (a stage.Attempt, _ error) {
	if err := e.usable(); err != nil {
		return a, err
	}
	began := e.clock.Now()
	if err := e.enter(c); err != nil {
		return a, err
	}
	if err := e.writable(); err != nil {
		return a, err
	}
	e.config.Scratch.RemoveRestored()
	<-e.ticker.warming.Idle()
	parts, err := vars.Agree(e.team, step, list)
	if err != nil {
		return a, fmt.Errorf("ckpt: save: %w", err) // without the step, on which ranks may differ
	}
	a = e.newAttempt(&format.Manifest{
		Version: format.BaseVersion, Step: step, Time: began, Ranks: e.team.Size(),
		Parent: e.lineage.parent, Run: e.config.Run, ProgramVersion: e.config.Version, Attrs: e.config.Attrs,
	})
	if a.Manifest.Arrays, a.Sources, err = parts.Place(e.team, e.config.CheckFinite); err != nil {
		return a, saveError(step, err)
	}
	if err := e.branch(); err != nil {
		return a, saveError(step, err)
	}
	return a, nil
}

// startSave stages a copy of a in the first of the targets that has room. Unless it returns
// an error, finishSave must follow.
func (e *Engine) startSave(a stage.Attempt, targets []target) (*save, error) {
	m := *a.Manifest
	s := &save{write: write{op: format.OpSave, attempt: a, began: m.Time}, interval: m.Time.Sub(e.ticker.lastSave)}
	s.attempt.Leisure = e.leisure(s.interval, 1)
	s.attempt.Manifest, m.Time = &m, m.Time.UTC()
	if err := e.chooseTarget(&s.write, targets); err != nil {
		return nil, saveError(m.Step, err)
	}
	if s.level != e.home {
		s.flushLayout, s.err = e.planFlush(s.attempt)
	}
	s.start(s.level.Layout)
	if s.err == nil {
		e.ticker.saved(m.Step, e.clock.Now())
	}
	return s, nil
}

// chooseTarget aims a write at the first of the targets that has room.
func (e *Engine) chooseTarget(w *write, targets []target) (err error) {
	for _, t := range targets {
		if t.level != e.targets[0].level {
			e.flusher.runner.Wait() // a tier takes one attempt at a time, and a flush is one
			// The first level's ring may already be as large as the user allows, so this one stays small.
			w.attempt.Buffer = min(w.attempt.Buffer, copyBuffer)
		}
		if err = w.aim(t); !errors.Is(err, errNoRoom) {
			break
		}
	}
	if err == nil && w.target != targets[0] {
		e.log.Warn("ckpt: a local tier is full or unusable on some node", "tier", targets[0].name(), "instead", w.name(), "step", w.attempt.Manifest.Step)
	}
	return err
}

// finishSave commits a save, queues its flush if one is due, and prunes.
func (e *Engine) finishSave(s *save) {
	e.finish(&s.write)
	// A slower level may be taking a flush just now, and is pruned after that.
	levels := e.config.Levels[:slices.Index(e.config.Levels, s.level)+1]
	if s.err == nil {
		e.afterCommit(s)
	} else if s.level == e.home {
		levels = levels[:len(levels)-1] // a failed save makes room only in the faster levels
	}
	s.err = cmp.Or(s.err, e.prune(levels))
}

// settle finishes the background save, if there is one, and returns its error.
func (e *Engine) settle() error {
	e.saves.Wait()
	s := e.pending
	e.pending = nil
	return e.conclude(s)
}

// conclude returns the outcome of a finished save, which may be nil, and lets the flushes
// and the archive do what needs the program's goroutine.
func (e *Engine) conclude(s *save) error {
	e.caller.Serve()
	e.flusher.runner.Advance()
	e.archiver.advance()
	switch {
	case s == nil:
	case s.err != nil:
		return saveError(s.attempt.Manifest.Step, s.err)
	default:
		e.guard.survived()
	}
	return nil
}

// planFlush returns the layout that is to flush a, or an error if the home could never take it.
func (e *Engine) planFlush(a stage.Attempt) (stage.Layout, error) {
	planner, ok := e.home.Layout.(stage.Planner)
	if !ok {
		return e.home.Layout, nil
	}
	a.Group = e.home.Group
	layout, unfit := planner.Plan(&a)
	return layout, team.OnFirst(e.team, func() error { return unfit })
}
