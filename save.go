package ckpt

import (
	"errors"
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// Save writes a checkpoint of vars, and returns once it is committed and would
// survive a power cut. After an error nothing is committed, and the older
// checkpoints stand.
//
// It first finishes a background save. If that has failed, Save returns its
// error and saves nothing. It is collective, with the same step on all ranks.
func (s *Store) Save(step int, vars ...Var) error {
	a, err := s.prepare(methodSave, step, vars)
	if err != nil {
		return err
	}
	// The data is still at hand when a local tier fails, so the next can take it.
	for from := 0; ; {
		tier, err := s.begin(a, from)
		if err == nil {
			err = s.settle()
		}
		if tier == mainTier || !isDiskFault(err) {
			return err
		}
		s.log.Warn("ckpt: a local tier has failed; trying the next", "tier", s.tierName(tier), "err", err)
		from = tier + 1
	}
}

// SaveAsync is like [Store.Save], but returns once the caller may change its
// data. The writing goes on in the background, and the next collective call
// reports its failure.
//
// With MPI_THREAD_MULTIPLE the checkpoint commits by itself. Below that level no
// background goroutine calls MPI, and the next collective call commits it.
func (s *Store) SaveAsync(step int, vars ...Var) error { return s.saveAsync(step, vars, nil) }

func (s *Store) saveAsync(step int, vars []Var, errand func(func())) error {
	a, err := s.prepare(methodSaveAsync, step, vars)
	if err != nil {
		return err
	}
	a.Background, a.OnCaller = true, errand
	if _, err := s.begin(a, 0); err != nil {
		return err
	}
	if p := s.pending; s.threaded {
		p.finished = make(chan struct{})
		go func() {
			defer close(p.finished)
			p.err = s.finish(p)
		}()
	}
	return nil
}

// Wait finishes a background save and the deletion of old checkpoints. It
// returns nil once that save is committed, or else its error. It does not wait
// for the flush of a local tier; [Store.Flush] does. It is collective.
func (s *Store) Wait() error {
	if err := s.usable(); err != nil {
		return err
	}
	err := s.settle()
	if s.writer != nil {
		s.writer.Wait()
	}
	if s.tiers != nil {
		s.tiers.site.Wait()
	}
	return err
}

// A saving is an attempt whose data is staged, and whose outcome is not yet reported.
type saving struct {
	attempt     *stage.Attempt
	transfer    stage.Transfer
	tier        int
	flushLayout stage.Layout // if the tier is local
	began       time.Time
	stall       time.Duration

	finished chan struct{} // not nil if a goroutine finishes it
	err      error
}

// ready reports whether settling p would not have the caller wait for its own data.
func (p *saving) ready() bool {
	done := p.transfer.Written()
	if p.finished != nil {
		done = p.finished
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func saveError(step int, err error) error { return fmt.Errorf("ckpt: save step %d: %w", step, err) }

// prepare checks the variables, and returns an attempt that lacks a destination.
func (s *Store) prepare(m method, step int, list []Var) (a stage.Attempt, _ error) {
	began := time.Now()
	if err := s.enter(m); err != nil {
		return a, err
	}
	if err := s.writable(); err != nil {
		return a, err
	}
	s.scratch.RemoveRestored()
	s.ticker.warming.Wait()
	parts, err := vars.Agree(s.team, step, unwrap(list))
	if err != nil {
		return a, fmt.Errorf("ckpt: save: %w", err) // without the step, on which ranks may differ
	}
	a = s.newAttempt(&format.Manifest{
		Version: format.Version, Step: step, Time: began, Ranks: s.team.Size(),
		ProgramVersion: s.opts.Version, Attrs: s.opts.Attrs,
	})
	if a.Manifest.Arrays, a.Sources, err = parts.Place(s.team, s.opts.CheckFinite == On); err != nil {
		return a, saveError(step, err)
	}
	return a, nil
}

func (s *Store) writable() error {
	switch {
	case s.opts.ReadOnly:
		return errors.New("ckpt: save: the store is open read-only")
	case s.unrestored && !s.opts.Fresh:
		return fmt.Errorf("ckpt: save: %w: restore from %s first, or set Options.Fresh to start over", ErrExists, s.catalog.Dir)
	}
	return nil
}

func (s *Store) newAttempt(m *format.Manifest) stage.Attempt {
	a := stage.Attempt{
		FS: s.catalog.FS, Log: s.log, Watchdog: s.watchdog, Manifest: m,
		Compress: s.opts.Compress == CompressZstd, Buffer: s.opts.Buffer,
	}
	// A local tier is cut as the main directory will be, so a flush reads in order.
	switch {
	case s.opts.Incremental == On:
		a.Tiling = stage.Cubes
	case a.Compress && s.opts.Layout != LayoutHDF5:
		a.Tiling = stage.Bricks
	}
	return a
}

// begin stages a copy of a in the first tier, from the given one on, that has
// room, and makes it the pending save. It returns that tier.
func (s *Store) begin(a stage.Attempt, from int) (tier int, err error) {
	m := *a.Manifest
	p := &saving{attempt: &a, began: m.Time}
	a.Manifest, m.Time = &m, m.Time.UTC()
	if p.tier, err = s.chooseTier(&a, from); err != nil {
		return mainTier, saveError(m.Step, err)
	}
	if p.tier == mainTier {
		p.transfer, err = s.startMain(&a, s.layout())
	} else {
		p.transfer, err = s.startLocal(p)
	}
	if p.stall = time.Since(p.began); err != nil {
		s.record(Stats{Op: format.OpSave, Step: m.Step, Tier: s.tierName(p.tier), Stall: p.stall, Durable: p.stall, Err: err})
		return p.tier, saveError(m.Step, err)
	}
	a.Sources = nil // they are the program's again
	s.pending = p
	s.ticker.saved(m.Step)
	return p.tier, nil
}

// settle finishes the pending save, if there is one, and returns its error.
func (s *Store) settle() error {
	p := s.pending
	defer s.advanceFlushes(false)
	defer s.errands.run()
	if p == nil {
		return nil
	}
	s.pending = nil
	if p.finished != nil {
		s.errands.runUntil(p.finished)
	} else {
		p.err = s.finish(p)
	}
	if p.err != nil {
		return saveError(p.attempt.Manifest.Step, p.err)
	}
	s.outlive()
	return nil
}

// finish waits for the data to be durable, and commits it.
func (s *Store) finish(p *saving) (err error) {
	var stats Stats
	if p.tier == mainTier {
		stats, err = s.finishMain(p.attempt, p.transfer)
	} else {
		stats, err = s.finishLocal(p.attempt, p.transfer, p.tier)
	}
	stats.Op, stats.Step, stats.Tier, stats.Err = format.OpSave, p.attempt.Manifest.Step, s.tierName(p.tier), err
	stats.Durable = time.Since(p.began)
	if stats.Stall = p.stall; !p.attempt.Background {
		stats.Stall = stats.Durable
	}
	s.record(stats)
	return errors.Join(err, s.retainLocal(p, err == nil))
}
