package ckpt

import (
	"slices"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// Stats are the figures of one save, flush or restore. The same go to the log and
// to the store's history, which `ckpt report` charts.
type Stats struct {
	Op   string // "save", "flush" or "restore"
	Step int
	Tier string // "main", or an entry of [Options.LocalDir]
	// Bytes is the size of the state of all ranks, Stored its size on disk, and
	// Written the part of that which an incremental save did not find unchanged.
	Bytes, Stored, Written int64
	// Files is the number of data files created.
	Files int
	// Skipped is the number of newer checkpoints that a restore passed over.
	Skipped int
	// Stall is how long the calling rank was held up, and Durable how long it
	// took from the call until the commit, or the end of a restore.
	Stall, Durable time.Duration
	// SlowestNode is the host whose leader took the longest to write.
	SlowestNode string
	// Err is nil if it succeeded.
	Err error `json:"-"`
}

// Ratio returns how many times smaller the state is on disk.
func (s Stats) Ratio() float64 { return float64(max(s.Bytes, 1)) / float64(max(s.Stored, 1)) }

// of adds what a checkpoint's manifest, which may be nil, tells.
func (s Stats) of(m *format.Manifest) Stats {
	if s.Tier = format.MainTier; m == nil {
		return s
	}
	if s.Step, s.Bytes, s.Stored = m.Step, m.Bytes, m.Stored; m.Local != nil {
		s.Tier = m.Local.Tier
	}
	return s
}

func statsOf(m *format.Manifest, summary stage.Summary) Stats {
	return Stats{Written: summary.Written, Files: summary.Files, SlowestNode: summary.Slowest}.of(m)
}

const recentStats = 100

// A journal remembers what a store has done. Background work adds to it too.
type journal struct {
	file *directory.History // on rank 0, unless the store is read-only

	mu          sync.Mutex
	recent      []Stats
	save, flush Stats // the last that succeeded
}

// Stats returns the figures of the last save that was committed. It is local.
func (s *Store) Stats() Stats {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	return s.journal.save
}

// History returns the figures of the last 100 saves, flushes and restores since
// Open, failed ones too, oldest first. It is local.
func (s *Store) History() []Stats {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	return slices.Clone(s.journal.recent)
}

func (j *journal) add(stats Stats) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recent = append(j.recent[max(0, len(j.recent)+1-recentStats):], stats)
	switch {
	case stats.Err != nil:
	case stats.Op == format.OpSave:
		j.save = stats
	case stats.Op == format.OpFlush:
		j.flush = stats
	}
}

// record reports how a save, flush or restore went. It is local.
func (s *Store) record(stats Stats) {
	s.journal.add(stats)
	r := format.Event{
		Time: time.Now().UTC(), Op: stats.Op, Step: stats.Step, Tier: stats.Tier, Ranks: s.team.Size(),
		Bytes: stats.Bytes, Stored: stats.Stored, Written: stats.Written, Ratio: stats.Ratio(),
		Stall: stats.Stall, Duration: stats.Durable, Slowest: stats.SlowestNode, Outcome: format.OK,
	}
	if stats.Err != nil {
		r.Outcome, r.Error = format.Failed, stats.Err.Error()
		s.log.Error("ckpt: "+r.Op+" failed", "step", r.Step, "tier", r.Tier, "err", stats.Err)
	} else {
		s.log.Info("ckpt: "+r.Op, "step", r.Step, "tier", r.Tier, "bytes", r.Bytes, "ratio", float64(int(100*r.Ratio))/100,
			"stall", r.Stall.Round(time.Microsecond), "took", r.Duration.Round(time.Microsecond), "slowest", r.Slowest)
	}
	if s.journal.file != nil {
		if err := s.journal.file.Append(r); err != nil {
			s.log.Warn("ckpt: cannot add to the history", "err", err)
		}
	}
}
