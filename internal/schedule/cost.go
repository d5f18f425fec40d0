package schedule

import (
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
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

// An estimate is the time from the start of the next save until its checkpoint is in the
// main directory. One part of it has been measured, and the other is guessed.
type estimate struct{ measured, guessed time.Duration }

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

func (m *meter) note(e format.Event) {
	written := float64(e.Bytes)
	if e.Stored > 0 {
		written *= float64(e.Written) / float64(e.Stored)
	}
	m.last = e.Duration
	if written*maxScale >= float64(e.Bytes) {
		m.full.bytes, m.full.took = max(written, 1), e.Duration
	}
}

// addTo adds the time to write a whole state of so many bytes to e.
func (m *meter) addTo(e *estimate, state int64) {
	if scale := float64(max(state, 1)) / m.full.bytes; scale <= maxScale {
		e.measured += max(m.last, time.Duration(max(scale, 1)*float64(m.full.took)))
		return
	}
	e.measured += max(m.last, m.full.took)
	e.guessed += assumedLatency + time.Duration(min(float64(state)/m.rate, longestGuess.Seconds())*float64(time.Second))
}

// costs are what is known of the time that saving takes.
type costs struct {
	flushes bool
	save    meter // a save to any tier
	main    meter // a save to the main directory, or a flush
	state   int64 // in bytes

	sized, saved bool          // whether this job has learnt the size of the state, and has saved
	stall        time.Duration // of this job's last save
}

func newCosts(p Policy, nodes int, history []format.Event) costs {
	c := costs{flushes: p.Flushes}
	c.save.rate = float64(nodes) * assumedNodeRate
	c.main.rate = min(c.save.rate, assumedMainRate)
	if p.Flushes && p.FlushRate > 0 {
		// The last flush is not held to the cap, but the cap tells what the file system can bear.
		c.main.rate = min(c.main.rate, float64(nodes)*float64(p.FlushRate))
	}
	for _, e := range history {
		if telling(e) {
			c.note(e)
		}
	}
	return c
}

// telling reports whether an event tells what saving costs. One process makes a copy, so its speed
// is not the job's, and no job that stops waits for the archive.
func telling(e format.Event) bool {
	return e.Outcome == format.OK && e.Op != format.OpCopy && e.Op != format.OpArchive
}

func (c *costs) note(e format.Event) {
	if e.Op != format.OpFlush { // a flush may be of an older save
		c.state = e.Bytes
	}
	if e.Op == format.OpSave {
		c.save.note(e)
	}
	if e.Op != format.OpRestore && e.Tier == format.MainTier {
		c.main.note(e)
	}
}

func (c *costs) next() (e estimate) {
	c.main.addTo(&e, c.state)
	if c.flushes {
		c.save.addTo(&e, c.state)
	}
	return e
}
