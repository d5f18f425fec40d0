package ckpt

import (
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/nodelocal"
)

// mainTier is the store's own directory. The local tiers count from 0.
const mainTier = -1

// tiers is the part of a store that uses the nodes' own storage.
type tiers struct {
	site  *nodelocal.Site
	group stage.Group // whole nodes, so that no two files share one
	// newest is the local checkpoint that the program last saved or restored, or
	// 0 if that one lies in the main directory.
	newest int
	// unflushed counts the saves since one was due for a flush.
	unflushed int
	flushes   flushes
}

func (s *Store) openTiers() error {
	type start struct {
		Identity  string
		Unflushed int
	}
	first, err := team.Decide(s.team, func() (first start, _ error) {
		identify := s.catalog.Identity
		if s.writer != nil {
			identify = s.writer.Identify
		}
		entries, err := s.catalog.Restorable()
		if len(entries) > 0 {
			first.Unflushed = entries[0].Sequence
		}
		if i := slices.IndexFunc(entries, func(e directory.Entry) bool { return e.State == directory.Committed }); i >= 0 {
			first.Unflushed -= entries[i].Sequence
		}
		if err == nil {
			first.Identity, err = identify()
		}
		return first, err
	})
	if err != nil {
		return err
	}
	t := &tiers{unflushed: first.Unflushed}
	if t.group, err = aggregate.NewGroup(s.team, 0); err != nil {
		return err
	}
	s.tiers = t
	t.site, err = nodelocal.Open(nodelocal.Config{
		FS: s.catalog.FS, Log: s.ownLog, Store: first.Identity, Tiers: splitTiers(s.opts.LocalDir),
		Scheme: s.opts.Redundancy, SetSize: s.opts.SetSize, Domains: s.opts.Domains,
		Memory: s.opts.Buffer, ReadOnly: s.opts.ReadOnly,
	}, s.team, t.group.Members(), t.group.Leaders())
	if err != nil || s.opts.ReadOnly {
		return err
	}
	if err := t.group.MapRings(); err != nil {
		return err
	}
	// This clears what dead jobs have left, and nothing that has a record.
	return s.tidyLocal(math.MaxInt32, mainTier, nil)
}

func (t *tiers) close() (err error) {
	if t.site != nil {
		err = t.site.Close()
	}
	return errors.Join(err, t.group.Close())
}

func (s *Store) tierName(tier int) string {
	if tier == mainTier {
		return format.MainTier
	}
	return s.tiers.site.Tiers[tier]
}

func isDiskFault(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EIO, syscall.EROFS, syscall.EACCES}, errno)
}

// chooseTier returns the first tier, from the given one on, that has room for a.
func (s *Store) chooseTier(a *stage.Attempt, from int) (int, error) {
	if s.tiers == nil {
		return mainTier, nil
	}
	tier, err := s.tiers.site.Choose(from, a.Bytes())
	if err != nil {
		return mainTier, err
	}
	if tier != from && from < len(s.tiers.site.Tiers) {
		s.log.Warn("ckpt: a local tier is full or unusable on some node", "tier", s.tierName(from), "instead", s.tierName(tier), "step", a.Manifest.Step)
	}
	if tier == mainTier {
		s.drainFlushes()                      // they use the same group
		a.Buffer = min(a.Buffer, flushBuffer) // the tier's ring has had the cap already
	}
	return tier, nil
}

// startLocal claims a sequence number in the main directory, and begins to write
// a file on each node.
func (s *Store) startLocal(p *saving) (stage.Transfer, error) {
	a, tier := p.attempt, p.tier
	var unfit error
	p.flushLayout, unfit = s.planFlush(*a)
	c, err := team.Decide(s.team, func() (claim, error) {
		if unfit != nil {
			return claim{}, unfit
		}
		sequence, err := s.writer.ClaimLocal()
		return claim{Sequence: sequence, Attempt: rand.Text()}, err
	})
	if err != nil {
		return nil, err
	}
	m := a.Manifest
	m.Sequence, m.Attempt, m.Layout = c.Sequence, c.Attempt, string(LayoutNode)
	a.Group, a.Dir = s.tiers.group, s.tiers.site.Dir(tier, m)
	var transfer stage.Transfer
	if err = s.tiers.site.Prepare(tier, m); err == nil {
		transfer, err = aggregate.NodeFiles{}.Begin(a)
	}
	if err != nil {
		_, err = s.concludeLocal(m, stage.Summary{}, err)
	}
	return transfer, err
}

// planFlush returns the layout that is to flush a. Rank 0's error refuses a save
// that the main directory could never take. It is local.
func (s *Store) planFlush(a stage.Attempt) (stage.Layout, error) {
	main := s.layout()
	if planner, ok := main.(stage.Planner); ok {
		a.Group = s.group
		return planner.Plan(&a)
	}
	return main, nil
}

// finishLocal waits for the data, protects it, and records it in the main directory.
func (s *Store) finishLocal(a *stage.Attempt, transfer stage.Transfer, tier int) (Stats, error) {
	summary, err := transfer.Finish()
	return s.concludeLocal(a.Manifest, summary, s.tiers.site.Protect(tier, a.Manifest, err))
}

func (s *Store) concludeLocal(m *format.Manifest, summary stage.Summary, err error) (Stats, error) {
	return team.Decide(s.team, func() (Stats, error) {
		if err == nil {
			err = s.writer.CommitLocal(m)
		}
		if err != nil {
			s.writer.Abort(m.Sequence)
		}
		return statsOf(m, summary), err
	})
}

// retainLocal follows each save: it queues the flush, if one is due, and lets go
// of the local checkpoints that are no longer needed.
func (s *Store) retainLocal(p *saving, committed bool) error {
	t, m := s.tiers, p.attempt.Manifest
	switch {
	case t == nil:
		return nil
	case !committed:
		return s.tidyLocal(s.opts.LocalKeep, mainTier, nil)
	case p.tier == mainTier:
		t.newest, t.unflushed = 0, 0
		return s.tidyLocal(s.opts.LocalKeep, mainTier, nil)
	}
	t.newest = m.Sequence
	if t.unflushed++; s.opts.FlushEvery != Never && t.unflushed >= s.opts.FlushEvery {
		t.unflushed = 0
		s.queueFlush(flushJob{m.Sequence, p.tier, p.flushLayout})
	}
	return s.tidyLocal(s.opts.LocalKeep, p.tier, m)
}

// tidyLocal prunes the local tiers, and copies m, if it is not nil, to the slower ones.
func (s *Store) tidyLocal(keep, from int, m *format.Manifest) error {
	t := s.tiers
	kept, err := team.Decide(s.team, func() (*directory.Retention, error) {
		// Slower tiers keep one more, since their copy of the newest is yet to be made.
		kept, err := s.writer.PruneLocal(keep, min(len(t.site.Tiers)-1, 1), t.flushes.pinned())
		if err != nil {
			s.log.Warn("ckpt: cannot prune", "err", err)
			return nil, nil
		}
		return &kept, nil
	})
	if kept != nil {
		t.site.Tidy(*kept, from, m)
	}
	return err
}

// assemble puts a local checkpoint together, and reports whether its redundancy
// could not be restored.
func (s *Store) assemble(m *format.Manifest) (_ *fetch.Source, exposed bool, _ error) {
	if s.tiers == nil {
		return nil, false, errs.Corrupt("step %d lies in the node-local tier %s, and CKPT_LOCAL_DIR is not set", m.Step, m.Local.Tier)
	}
	return s.tiers.site.Assemble(m)
}

// resumeTiers follows a restore from src.
func (s *Store) resumeTiers(src *fetch.Source, exposed bool) {
	if s.tiers == nil || s.opts.ReadOnly {
		return
	}
	if s.tiers.newest = 0; src.Manifest.Local == nil {
		return
	}
	if s.tiers.newest = src.Manifest.Sequence; exposed {
		s.log.Warn("ckpt: these nodes cannot hold the checkpoint with its redundancy; flushing it", "step", src.Manifest.Step)
		_ = s.flushUnlessDone(func() (*fetch.Source, error) { return src, nil }) // it is logged, and Close tries again
	}
}
