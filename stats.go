package ckpt

import "time"

// Stats are the figures of one save.
type Stats struct {
	Step int
	// Bytes is the size of the state of all ranks, Stored its size on disk, and
	// Written the part of that which an incremental save did not find unchanged.
	Bytes, Stored, Written int64
	// Files is the number of data files created.
	Files int
	// Stall is how long the calling rank was held up, and Durable how long it
	// took from the call until the commit.
	Stall, Durable time.Duration
	// SlowestNode is the host whose leader took the longest to write.
	SlowestNode string
}

// Stats returns the figures of the last save that a call has reported as
// committed. It is local.
func (s *Store) Stats() Stats { return s.stats }
