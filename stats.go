package ckpt

import (
	"time"

	"github.com/ckpt-go/ckpt/internal/engine"
)

// Stats are the figures of one save, flush, restore or copy to the archive. The same go to the log and
// to the store's history, which `ckpt report` charts.
type Stats struct {
	Op   string // "save", "flush", "restore" or "archive"
	Step int
	Tier string // "main", "archive", or an entry of [Options.LocalDir]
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

// Stats returns the figures of the last save that was committed. It is local.
func (s *Store) Stats() Stats { return statsOf(s.engine().LastSave()) }

// History returns the figures of the last 100 saves, flushes, restores and copies to the archive
// since Open, failed ones too, oldest first. It is local.
func (s *Store) History() (history []Stats) {
	for _, r := range s.engine().Reports() {
		history = append(history, statsOf(r))
	}
	return history
}

func statsOf(r engine.Report) Stats {
	return Stats{
		Op: r.Op, Step: r.Step, Tier: r.Tier, Bytes: r.Bytes, Stored: r.Stored, Written: r.Written, Files: r.Files,
		Skipped: r.Skipped, Stall: r.Stall, Durable: r.Duration, SlowestNode: r.Slowest, Err: r.Err,
	}
}
