package simteam

import (
	"slices"
	"sync"
	"time"
)

// A Clock is a clock.Clock that moves only when a test advances it. The zero Clock
// is ready for use, and shows the start of the year 2030.
type Clock struct {
	mu      sync.Mutex
	elapsed time.Duration
	timers  []timer
}

type timer struct {
	due  time.Duration // the value of elapsed at which it fires
	fire chan time.Time
}

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// Now implements clock.Clock.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return epoch.Add(c.elapsed)
}

// After implements clock.Clock.
func (c *Clock) After(d time.Duration) <-chan time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	fire := make(chan time.Time, 1)
	c.timers = append(c.timers, timer{c.elapsed + d, fire})
	c.fireDue()
	return fire
}

// Advance moves the clock on, and fires the timers that have become due.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.elapsed += d
	c.fireDue()
}

// Timers returns how many channels from After have yet to fire. With it a test can
// tell that a goroutine has begun to wait, before it advances the clock.
func (c *Clock) Timers() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.timers)
}

func (c *Clock) fireDue() {
	c.timers = slices.DeleteFunc(c.timers, func(t timer) bool {
		due := t.due <= c.elapsed
		if due {
			t.fire <- epoch.Add(c.elapsed)
		}
		return due
	})
}
