package ckpt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/catalog"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Save writes a checkpoint of vars, and returns once it is committed and would
// survive a power cut. After an error nothing is committed, and the older
// checkpoints stand.
//
// It first finishes a background save. If that has failed, Save returns its
// error and saves nothing. It is collective, with the same step on all ranks.
func (s *Store) Save(step int, vars ...Var) error {
	if err := s.begin(step, vars, false); err != nil {
		return err
	}
	return s.settle()
}

// SaveAsync is like [Store.Save], but returns once the caller may change its
// data. The writing goes on in the background, and the next collective call
// reports its failure.
//
// With MPI_THREAD_MULTIPLE the checkpoint commits by itself. Below that level no
// background goroutine calls MPI, and the next collective call commits it.
func (s *Store) SaveAsync(step int, vars ...Var) error {
	if err := s.begin(step, vars, true); err != nil {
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
// returns nil once that save is committed, or else its error. It is collective.
func (s *Store) Wait() error {
	if err := s.usable(); err != nil {
		return err
	}
	err := s.settle()
	if s.writer != nil {
		s.writer.Wait()
	}
	return err
}

// A saving is a save whose data is staged, and whose outcome is not yet reported.
type saving struct {
	attempt  *aggregate.Attempt
	transfer *aggregate.Transfer
	began    time.Time
	stall    time.Duration

	finished chan struct{} // not nil if a goroutine finishes it
	stats    Stats
	err      error
}

func saveError(step int, err error) error { return fmt.Errorf("ckpt: save step %d: %w", step, err) }

// begin checks the variables, claims a directory, and stages the data.
func (s *Store) begin(step int, vars []Var, background bool) error {
	began := time.Now()
	if err := s.usable(); err != nil {
		return err
	}
	if err := s.settle(); err != nil {
		return err
	}
	switch {
	case s.opts.ReadOnly:
		return errors.New("ckpt: save: the store is open read-only")
	case s.unrestored && !s.opts.Fresh:
		return fmt.Errorf("ckpt: save: %w: restore from %s first, or set Options.Fresh to start over", ErrExists, s.catalog.Dir)
	}
	shares, err := sharesOf(vars)
	if shares, err = agreeOnShares(s.team, step, shares, err); err != nil {
		return fmt.Errorf("ckpt: save: %w", err) // without the step, on which ranks may differ
	}
	a := &aggregate.Attempt{
		Group: s.group, FS: s.catalog.FS, Log: s.log, Watchdog: s.watchdog,
		Background: background, Compress: s.opts.Compress == CompressZstd, Buffer: s.opts.Buffer,
		Manifest: &layout.Manifest{
			Version: layout.Version, Step: step, Time: began.UTC(), Ranks: s.team.Size(),
			Layout: string(s.opts.Layout), Incremental: s.opts.Incremental == On,
			ProgramVersion: s.opts.Version, Attrs: s.opts.Attrs,
		},
	}
	if a.Manifest.Arrays, a.Sources, err = place(s.team, shares); err != nil {
		return saveError(step, err)
	}
	transfer, err := s.start(a)
	if err != nil {
		return saveError(step, err)
	}
	a.Sources = nil // they are the program's again
	s.pending = &saving{attempt: a, transfer: transfer, began: began, stall: time.Since(began)}
	return nil
}

// start claims the attempt's directory and begins to fill it.
func (s *Store) start(a *aggregate.Attempt) (*aggregate.Transfer, error) {
	type claim struct {
		Sequence int
		Attempt  string
		Full     bool // the history is not to be used
	}
	last, oldest, saves := s.history.Span()
	c, err := team.Decide(s.team, func() (claim, error) {
		sequence, err := s.writer.Claim()
		return claim{sequence, rand.Text(), saves == 0 || saves >= s.opts.FullEvery || !s.writer.Sound(last, oldest)}, err
	})
	if err != nil {
		return nil, err
	}
	a.Manifest.Sequence, a.Manifest.Attempt = c.Sequence, c.Attempt
	a.Dir = s.catalog.PathOf(catalog.Entry{Sequence: c.Sequence, State: catalog.Partial})
	if c.Full {
		s.history = aggregate.History{}
	}
	if a.Manifest.Incremental {
		a.History = &s.history
		err = s.history.Link(a, s.catalog.Path(last))
	}
	var transfer *aggregate.Transfer
	if err == nil {
		transfer, err = s.layout().Begin(a)
	}
	if err != nil {
		_, err = s.conclude(a, Stats{}, err)
	}
	return transfer, err
}

// settle finishes the pending save, if there is one, and returns its error.
func (s *Store) settle() error {
	p := s.pending
	if p == nil {
		return nil
	}
	s.pending = nil
	if p.finished != nil {
		<-p.finished
	} else {
		p.err = s.finish(p)
	}
	if p.err != nil {
		return saveError(p.attempt.Manifest.Step, p.err)
	}
	s.stats = p.stats
	return nil
}

// finish waits for the data to be durable, and commits it.
func (s *Store) finish(p *saving) error {
	summary, err := p.transfer.Finish()
	m := p.attempt.Manifest
	p.stats, err = s.conclude(p.attempt, Stats{
		Step: m.Step, Bytes: m.Bytes, Stored: m.Stored, Written: summary.Written,
		Files: summary.Files, SlowestNode: summary.Slowest,
	}, err)
	p.stats.Durable = time.Since(p.began)
	if p.stats.Stall = p.stall; !p.attempt.Background {
		p.stats.Stall = p.stats.Durable
	}
	return err
}

// conclude commits an attempt and prunes or, if rank 0 passes an error, removes
// it. All ranks get rank 0's figures and verdict.
func (s *Store) conclude(a *aggregate.Attempt, stats Stats, err error) (Stats, error) {
	stats, err = team.Decide(s.team, func() (Stats, error) {
		if err == nil {
			err = s.writer.Commit(a.Manifest)
		}
		if err != nil {
			s.writer.Abort(a.Manifest.Sequence)
		} else {
			s.writer.Prune(s.opts.Keep)
		}
		return stats, err
	})
	if err != nil {
		s.history = aggregate.History{}
	}
	return stats, err
}
