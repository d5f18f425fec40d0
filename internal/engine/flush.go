package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// A flusher is the state of the flushes, which copy checkpoints from a faster level to the
// home. They run one at a time, in order.
type flusher struct {
	runner *task.Runner
	// newest is the checkpoint that the program last saved or restored. Its level is nil
	// if there is none, or if it lies in the home.
	newest struct {
		level    *Level
		sequence int
	}
	behind int         // the saves since one was last due for a flush
	failed atomic.Bool // a flush has failed since the last save; only rank 0's counts

	unthrottled chan struct{} // closed when the job is about to end, to lift the cap on the rate
	once        sync.Once

	// A checkpoint that waits for its flush, or is being read by it, is held: it is not
	// pruned. Only rank 0's lists count.
	mu                  sync.Mutex
	waiting, milestones []int
	active              int
}

// enqueue holds a checkpoint. If more than limit wait that are no milestones, it drops the
// oldest of them, which the home would prune at once.
func (f *flusher) enqueue(sequence int, milestone bool, limit int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if milestone {
		f.milestones = append(f.milestones, sequence)
		return
	}
	f.waiting = append(f.waiting, sequence)
	if limit > 0 && len(f.waiting) > limit {
		f.waiting = f.waiting[1:]
	}
}

// activate makes a checkpoint, or none for 0, the one that is being read. It reports
// whether that one was still waiting.
func (f *flusher) activate(sequence int) (waiting bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	waiting, f.active = slices.Contains(f.waiting, sequence) || slices.Contains(f.milestones, sequence), sequence
	active := func(n int) bool { return n == sequence }
	f.waiting, f.milestones = slices.DeleteFunc(f.waiting, active), slices.DeleteFunc(f.milestones, active)
	return waiting
}

func (f *flusher) held() []int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append(slices.Concat(f.waiting, f.milestones), f.active)
}

// unthrottle lifts the cap on the rate, and drops the flushes that wait, so that the job's
// last flush comes sooner.
func (f *flusher) unthrottle() {
	f.once.Do(func() { close(f.unthrottled) })
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting, f.milestones = nil, nil
}

// setNewest notes which checkpoint the program's state was last saved to or restored from.
func (e *Engine) setNewest(level *Level, sequence int) {
	if level == e.home || level.Layout == nil {
		level = nil
	}
	e.flusher.newest.level, e.flusher.newest.sequence = level, sequence
}

// afterCommit queues the flush of a committed save, if one is due. It is local.
func (e *Engine) afterCommit(s *save) {
	f, sequence := &e.flusher, s.attempt.Manifest.Sequence
	e.setNewest(s.level, sequence)
	milestone := e.lineage.startsSpan(e.policy.Milestones, s.attempt.Manifest.Step, s.saved) // which only the home keeps
	e.confirmBranch()
	e.lineage.descend(s.attempt.Manifest, sequence, s.saved)
	f.behind++
	if s.level == e.home {
		f.behind = 0
		return
	}
	switch every, makeUp := e.config.FlushEvery, f.failed.Swap(false); {
	case milestone || every > 0 && f.behind >= every:
		f.behind = 0
		f.enqueue(sequence, milestone, e.home.Keep)
	case !e.policy.Milestones.On():
		return
	case makeUp: // That may have been a milestone's. The ranks learn of it at different times, so all start the task.
		f.enqueue(sequence, true, e.home.Keep)
	}
	f.runner.Start(&task.Phase{After: e.home.Idle, Run: func() *task.Phase {
		wanted, err := team.Announce(e.home.Team, 0, f.activate(sequence), nil)
		if err == nil && !wanted {
			f.activate(0)
			return nil
		}
		m, err := manifest(e.home.Team, s.level, sequence)
		if err != nil {
			m = s.attempt.Manifest // for the report
		}
		// A failure is logged, and Flush or Close tries the newest checkpoint again.
		w := e.newCopy(e.home, format.OpFlush, m, err)
		w.attempt.OnCaller, w.attempt.Leisure = f.runner.OnCaller(), e.leisure(s.interval, max(e.config.FlushEvery, 1))
		return e.flushHome(w, s.level, s.slot.Source(m), s.flushLayout)
	}})
}

// Flush is Wait, and then brings the newest checkpoint to the home.
func (e *Engine) Flush() (err error) {
	defer e.returning(&err)
	if err := e.Wait(); err != nil || len(e.targets) == 0 || e.targets[0].level == e.home {
		return err
	}
	if err := e.meet(callFlush); err != nil {
		return err
	}
	return e.flushNewest()
}

// flushNewest waits for the flushes in the background, and then makes sure that the home
// holds the newest checkpoint.
func (e *Engine) flushNewest() error {
	e.flusher.runner.Wait()
	from, sequence := e.flusher.newest.level, e.flusher.newest.sequence
	if from == nil {
		return nil
	}
	done, err := team.Decide(e.team, func() (bool, error) { return e.flushed(from, sequence) })
	if err == nil && !done {
		err = e.flushNow(from, sequence)
	}
	if err == nil {
		e.flusher.behind = 0
		err = e.prune(e.config.Levels[:len(e.config.Levels)-1]) // no flush holds their checkpoints any more
	}
	if err != nil {
		return fmt.Errorf("ckpt: flush to %s: %w", e.config.Name, err)
	}
	return nil
}

// flushNow repairs a checkpoint, if it is damaged, and copies it to the home.
func (e *Engine) flushNow(from *Level, sequence int) error {
	m, err := manifest(e.team, from, sequence)
	if err != nil {
		return err
	}
	c, err := from.Open(sequence, m, true)
	if err != nil {
		return err
	}
	w := e.newCopy(e.home, format.OpFlush, m, nil)
	w.attempt.Awaited = func() bool { return true }
	task.Complete(e.flushHome(w, from, c.Source, e.home.Layout))
	return w.err
}

// flushed reports whether the home holds a copy of a checkpoint that is not known to be
// damaged. It goes by the storage, which people may have changed. Only rank 0 calls it.
func (e *Engine) flushed(from *Level, sequence int) (bool, error) {
	duplicate, err := e.home.Manifest(sequence)
	if errors.Is(err, errs.ErrCorrupt) { // or absent
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if original, err := from.Manifest(sequence); err == nil && original.Attempt != duplicate.Attempt {
		return false, fmt.Errorf("%s/%s holds another save, of step %d; move it out of the store to make way for step %d",
			e.config.Name, tier.Name(sequence), duplicate.Step, original.Step)
	}
	c, err := e.home.Inspect(sequence)
	return err == nil && !c.Damaged, err
}

// flushHome copies a faster level's checkpoint to the home, and then lets it go and prunes the home.
func (e *Engine) flushHome(w *write, from *Level, src *fetch.Source, layout stage.Layout) *task.Phase {
	loader := &fetch.Loader{Source: src}
	if rate := e.config.Schedule.FlushRate; rate > 0 {
		loader.Pace = e.pacer(float64(rate) / float64(from.Group.Members().Size()))
	}
	return e.copyStored(w, loader, layout, func() *task.Phase {
		e.flusher.activate(0)
		if w.err != nil {
			e.flusher.failed.Store(true)
			return nil
		}
		w.err = e.prune([]*Level{e.home})
		return nil
	})
}

// pacer returns a function that sleeps, so that the bytes it is told of pass at the given rate.
func (e *Engine) pacer(bytesPerSecond float64) func(bytes int) error {
	next := e.clock.Now()
	return func(bytes int) error {
		next = next.Add(time.Duration(float64(bytes) / bytesPerSecond * float64(time.Second)))
		if wait := -e.since(next); wait > 0 {
			select {
			case <-e.clock.After(wait):
			case <-e.flusher.unthrottled:
			}
		}
		return nil
	}
}
