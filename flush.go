package ckpt

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// flushBuffer caps the ring of a flush, which has no program to keep waiting.
const flushBuffer = 16 << 20

// Flush is [Store.Wait], and then brings the newest checkpoint from the local
// tier to the main directory, if it is not there yet. It is collective.
func (s *Store) Flush() error {
	if err := s.Wait(); err != nil || s.tiers == nil || s.opts.ReadOnly {
		return err
	}
	if err := s.meet(methodFlush); err != nil {
		return err
	}
	return s.flushNewest()
}

func (s *Store) flushNewest() error {
	if s.tiers == nil || s.opts.ReadOnly {
		return nil
	}
	s.drainFlushes()
	err := s.flushUnlessDone(func() (*fetch.Source, error) {
		m, _, err := s.shareManifest(s.team, directory.Entry{Sequence: s.tiers.newest, State: directory.Local})
		if err != nil {
			return nil, err
		}
		src, _, err := s.assemble(m) // a flush before may have failed on damage
		return src, err
	})
	if err != nil {
		return fmt.Errorf("ckpt: flush to %s: %w", s.catalog.Dir, err)
	}
	return nil
}

// flushUnlessDone flushes the newest local checkpoint and waits for it.
func (s *Store) flushUnlessDone(find func() (*fetch.Source, error)) error {
	newest := s.tiers.newest
	if newest == 0 {
		return nil
	}
	done, err := team.Decide(s.team, func() (bool, error) { return s.writer.Flushed(newest) })
	if err != nil {
		return err
	}
	if !done {
		src, err := find()
		if err != nil {
			return err
		}
		if err := s.finishFlush(s.startFlush(src, s.layout(), nil)); err != nil {
			return err
		}
	}
	s.tiers.unflushed = 0
	return s.tidyLocal(s.opts.LocalKeep, mainTier, nil) // what the flushes had pinned
}

// A flushJob is a local checkpoint that this job has saved.
type flushJob struct {
	sequence, tier int
	layout         stage.Layout
}

// flushes are the flushes that are due. They run one at a time, in order: in a
// chain of goroutines or, if those may not call MPI, from the store's collective
// calls, with the copying in the background.
type flushes struct {
	last    chan struct{} // closed when the chain has ended
	queue   []flushJob
	running *flush
	// hurry lifts the cap on the rate, when the job is about to be killed.
	hurry atomic.Bool

	mu     sync.Mutex
	wanted []int // rank 0's decide which are still worth flushing
	active int
}

// A flush is a save whose sources are the chunks of a local checkpoint.
type flush struct {
	saving
	loader fetch.Loader
}

// pinned returns the checkpoints that a flush reads, or is going to.
func (f *flushes) pinned() []int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append(slices.Clone(f.wanted), f.active)
}

// activate moves the pin to a checkpoint, or to none for 0, and reports whether
// that one is still wanted.
func (f *flushes) activate(sequence int) (wanted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wanted, f.active = slices.Contains(f.wanted, sequence), sequence
	f.wanted = slices.DeleteFunc(f.wanted, func(n int) bool { return n == sequence })
	return wanted
}

// hurryFlushes lifts the cap on the rate and drops the flushes that wait, so that
// the last one does not. It is local.
func (s *Store) hurryFlushes() {
	if s.tiers == nil {
		return
	}
	f := &s.tiers.flushes
	f.hurry.Store(true)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wanted = nil
}

func (s *Store) queueFlush(job flushJob) {
	f := &s.tiers.flushes
	f.mu.Lock()
	// When flushes fall behind, those that pruning would remove at once are dropped.
	if f.wanted = append(f.wanted, job.sequence); s.opts.Keep != KeepAll && len(f.wanted) > s.opts.Keep {
		f.wanted = f.wanted[1:]
	}
	f.mu.Unlock()
	if !s.threaded {
		f.queue = append(f.queue, job)
		return
	}
	before, done := f.last, make(chan struct{})
	f.last = done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		if running := s.startQueued(job, s.errands.send); running != nil {
			_ = s.finishFlush(running) // it is logged, and Flush tries the newest again
		}
	}()
}

// advanceFlushes commits the running flush, if it is written or wait is set, and
// starts the next. It is for flushes that cannot do so themselves.
func (s *Store) advanceFlushes(wait bool) {
	if s.tiers == nil {
		return
	}
	for f := &s.tiers.flushes; f.running != nil || len(f.queue) > 0; {
		busy := []int64{0}
		if !wait && !s.flushReady() {
			busy[0] = 1
		}
		if s.group.All().Allreduce(busy, team.Max) == nil && busy[0] == 1 {
			return
		}
		if f.running == nil {
			f.running, f.queue = s.startQueued(f.queue[0], nil), f.queue[1:]
			continue
		}
		_ = s.finishFlush(f.running) // it is logged, and Flush tries the newest again
		f.running = nil
	}
}

// flushReady reports whether advanceFlushes has work that would not keep it
// waiting. It is local.
func (s *Store) flushReady() bool {
	if s.tiers == nil || s.threaded {
		return false
	}
	f := &s.tiers.flushes
	if f.running == nil {
		return len(f.queue) > 0 && (s.writer == nil || s.writer.AtRest())
	}
	return f.running.err != nil || f.running.ready()
}

// drainFlushes returns once no flush is running or queued. No save may be pending.
func (s *Store) drainFlushes() {
	if s.advanceFlushes(true); s.tiers != nil && s.tiers.flushes.last != nil {
		s.errands.runUntil(s.tiers.flushes.last)
	}
}

// startQueued starts the flush of a job, or returns nil if it has been dropped.
func (s *Store) startQueued(job flushJob, errand func(func())) *flush {
	all := s.group.All()
	mine := s.tiers.flushes.activate(job.sequence)
	if wanted, err := team.Announce(all, 0, mine, nil); err == nil && !wanted {
		s.tiers.flushes.activate(0)
		return nil
	}
	m, _, err := s.shareManifest(all, directory.Entry{Sequence: job.sequence, State: directory.Local})
	if err != nil {
		return &flush{saving: saving{attempt: &stage.Attempt{Manifest: new(format.Manifest)}, began: time.Now(), err: err}}
	}
	return s.startFlush(s.tiers.site.Fresh(job.tier, m), job.layout, errand)
}

// startFlush begins to save the chunks of src, each rank a share of its node's.
// Each chunk is verified as it is read. A flush that a goroutine runs passes errand.
func (s *Store) startFlush(src *fetch.Source, layout stage.Layout, errand func(func())) *flush {
	all, local := s.group.All(), src.Manifest
	m := *local
	m.Files, m.Index, m.Local = nil, nil, nil
	a := s.newAttempt(&m)
	f := &flush{saving: saving{attempt: &a, began: time.Now()}, loader: fetch.Loader{Source: src}}
	chunks, err := src.IndexShare(all.Rank(), all.Size())
	if f.err = team.Agree(all, err); f.err != nil {
		return f
	}
	for i := range chunks {
		c := &chunks[i]
		a.Sources = append(a.Sources, stage.Source{
			Array: c.Array, Box: c.Box, View: grid.View{Box: c.Box, Elem: m.Arrays[c.Array].Type.Size},
			Load: func() ([]byte, error) { return f.loader.Load(c) },
		})
	}
	if s.opts.FlushRate > 0 {
		f.loader.Pace = s.pacer(float64(s.opts.FlushRate) / float64(s.tiers.group.Members().Size()))
	}
	a.Background, a.Immutable, a.OnCaller = true, true, errand
	if a.Buffer == 0 || a.Buffer > flushBuffer {
		a.Buffer = flushBuffer
	}
	f.transfer, f.err = s.startMain(&a, layout)
	if !s.threaded {
		f.stall = time.Since(f.began)
	}
	return f
}

// pacer returns a function that sleeps so that the bytes it is told of pass at
// the given rate.
func (s *Store) pacer(bytesPerSecond float64) func(bytes int) {
	next := time.Now()
	return func(bytes int) {
		next = next.Add(time.Duration(float64(bytes) / bytesPerSecond * float64(time.Second)))
		for time.Now().Before(next) && !s.tiers.flushes.hurry.Load() {
			time.Sleep(min(time.Until(next), 50*time.Millisecond))
		}
	}
}

// finishFlush commits a flush, and records how it went.
func (s *Store) finishFlush(f *flush) error {
	var stats Stats
	if f.err == nil {
		stats, f.err = s.finishMain(f.attempt, f.transfer)
	}
	if err := f.loader.Close(); err != nil {
		s.ownLog.Warn("ckpt: cannot close a local file", "err", err)
	}
	s.tiers.flushes.activate(0)
	stats.Op, stats.Step, stats.Tier, stats.Err = format.OpFlush, f.attempt.Manifest.Step, format.MainTier, f.err
	stats.Stall, stats.Durable = f.stall, time.Since(f.began)
	s.record(stats)
	return f.err
}
