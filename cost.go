package ckpt

import (
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// What has never been timed is taken to be this slow.
const (
	assumedLatency  = time.Second
	assumedNodeRate = 50e6 // bytes a second
	assumedMainRate = 2e9  // of all nodes together, into the main directory
	longestGuess    = 1000 * time.Hour
)

// maxScale is how many times more bytes a timing may be applied to. Beyond that it
// may be mostly latency.
const maxScale = 4

// A cost is what the next save, and its flush, are expected to take.
type cost struct {
	stall             time.Duration // of this job's last save
	measured, guessed time.Duration // two parts of the time until it is in the main directory
	saved             bool          // whether this job has saved
}

// A meter predicts the time of one kind of write from those before.
type meter struct {
	rate float64 // in bytes a second, for want of a timing
	last time.Duration
	// An incremental write that found little to do says little of the next, so this
	// is the last one that wrote a good part of its state.
	full struct {
		bytes float64
		took  time.Duration
	}
}

func (m *meter) note(s Stats) {
	written := float64(s.Bytes)
	if s.Stored > 0 {
		written *= float64(s.Written) / float64(s.Stored)
	}
	if m.last = s.Durable; written*maxScale >= float64(s.Bytes) {
		m.full.bytes, m.full.took = max(written, 1), s.Durable
	}
}

// addTo adds the time to write all of a state to c.
func (m *meter) addTo(c *cost, state int64) {
	if scale := float64(max(state, 1)) / m.full.bytes; scale <= maxScale {
		c.measured += max(m.last, time.Duration(max(scale, 1)*float64(m.full.took)))
		return
	}
	c.measured += max(m.last, m.full.took)
	c.guessed += assumedLatency + time.Duration(min(float64(state)/m.rate, longestGuess.Seconds())*float64(time.Second))
}

// meters are what rank 0 knows of the time that saving takes.
type meters struct {
	save  meter // to whichever tier
	main  meter // a save to the main directory, or a flush
	state int64 // in bytes, when it was last saved or restored
}

// newMeters starts from the history of the jobs before.
func (s *Store) newMeters(nodes int) (m meters) {
	m.save.rate = float64(nodes) * assumedNodeRate
	if m.main.rate = min(m.save.rate, assumedMainRate); s.tiers != nil && s.opts.FlushRate > 0 {
		// The last flush is not held to it, but it tells what the site can bear.
		m.main.rate = min(m.main.rate, float64(nodes)*float64(s.opts.FlushRate))
	}
	records, _ := directory.ReadHistory(s.catalog.FS, s.catalog.Dir) // without one, the first save tells
	for _, r := range records {
		if r.Outcome == format.OK {
			m.note(Stats{Op: r.Op, Tier: r.Tier, Bytes: r.Bytes, Stored: r.Stored, Written: r.Written, Durable: r.Duration})
		}
	}
	return m
}

func (m *meters) note(s Stats) {
	if s.Op != format.OpFlush { // which may be of an older save
		m.state = s.Bytes
	}
	if s.Op == format.OpSave {
		m.save.note(s)
	}
	if s.Op != format.OpRestore && s.Tier == format.MainTier {
		m.main.note(s)
	}
}

// nextCost is for rank 0.
func (s *Store) nextCost() cost {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	m := &s.ticker.meters
	if s.ticker.firstState > 0 {
		m.state = s.ticker.firstState
	}
	for _, stats := range s.journal.recent {
		if stats.Err == nil {
			m.note(stats)
		}
	}
	c := cost{stall: s.journal.save.Stall, saved: s.journal.save.Op != ""}
	if m.main.addTo(&c, m.state); s.tiers != nil {
		m.save.addTo(&c, m.state)
	}
	return c
}
