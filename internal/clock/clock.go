// Package clock is the library's access to time: a clock that tests can replace,
// and a watchdog that reports operations which take too long.
package clock

import "time"

// A Clock tells the time. Its methods are safe for concurrent use.
type Clock interface {
	Now() time.Time
	// After returns a channel that receives once d has passed.
	After(d time.Duration) <-chan time.Time
}

// System is the operating system's clock.
type System struct{}

// Now implements Clock.
func (System) Now() time.Time { return time.Now() }

// After implements Clock.
func (System) After(d time.Duration) <-chan time.Time { return time.After(d) }
