package ckpt

import (
	"crypto/rand"

	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// This file takes an attempt into the main directory, whether it is a save or the
// flush of a local checkpoint. Its calls are collective over the store's group.

// A claim is what rank 0 tells the others of a new attempt.
type claim struct {
	Sequence int
	Attempt  string
	Full     bool // the history is not to be used
}

// startMain claims the attempt's directory and begins to fill it. An attempt
// that has its sequence number already is a flush.
func (s *Store) startMain(a *stage.Attempt, layout stage.Layout) (stage.Transfer, error) {
	m := a.Manifest
	last, oldest, saves := s.group.Span()
	c, err := team.Decide(s.group.All(), func() (c claim, err error) {
		if c = (claim{Sequence: m.Sequence, Attempt: m.Attempt}); c.Sequence > 0 {
			err = s.writer.Reclaim(c.Sequence)
		} else {
			c.Attempt = rand.Text()
			c.Sequence, err = s.writer.Claim()
		}
		c.Full = saves == 0 || saves >= s.opts.FullEvery || last >= c.Sequence || !s.writer.Sound(last, oldest)
		return c, err
	})
	if err != nil {
		return nil, err
	}
	m.Sequence, m.Attempt, m.Layout, m.Incremental = c.Sequence, c.Attempt, string(s.opts.Layout), s.opts.Incremental == On
	a.Group, a.Dir = s.group, s.catalog.PathOf(directory.Entry{Sequence: c.Sequence, State: directory.Partial})
	if c.Full {
		s.group.Forget()
	}
	if m.Incremental {
		err = s.group.Link(a, s.catalog.Path(last))
	}
	var transfer stage.Transfer
	if err == nil {
		transfer, err = layout.Begin(a)
	}
	if err != nil {
		_, err = s.concludeMain(a, stage.Summary{}, err)
	}
	return transfer, err
}

// finishMain waits for the data to be durable, and commits it.
func (s *Store) finishMain(a *stage.Attempt, transfer stage.Transfer) (Stats, error) {
	summary, err := transfer.Finish()
	return s.concludeMain(a, summary, err)
}

// concludeMain commits an attempt and prunes or, if rank 0 passes an error,
// removes it. All ranks get rank 0's figures and verdict.
func (s *Store) concludeMain(a *stage.Attempt, summary stage.Summary, err error) (Stats, error) {
	stats, err := team.Decide(s.group.All(), func() (Stats, error) {
		if err == nil {
			err = s.writer.Commit(a.Manifest)
		}
		if err != nil {
			s.writer.Abort(a.Manifest.Sequence)
		} else {
			s.writer.Prune(s.opts.Keep)
		}
		return statsOf(a.Manifest, summary), err
	})
	if err != nil {
		s.group.Forget()
	}
	return stats, err
}
