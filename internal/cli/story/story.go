// Package story tells what became of each launch of a store's program.
package story

import (
	"cmp"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// The endings, besides the reasons for which Tick stops: signal, deadline and halt.
const (
	Running  = "running"
	Closed   = "closed"
	Failed   = "error"
	Vanished = "vanished"
	Unknown  = "unknown" // the launch has left no record
)

// silence is how long a launch must be silent to count as gone. It allows for a slow file
// system, and for clocks that differ.
const silence = 8 * format.HeartbeatPeriod

// A Launch is a record, and what follows from it. One that is only inferred from the
// history has the number 0.
type Launch struct {
	format.Launch
	Ending string `json:"ending"`
	// Silent is for how long a running launch has not been heard from.
	Silent time.Duration `json:"silent_ns,omitempty"`
	Lost   *Loss         `json:"lost,omitempty"` // nil if the launch is running, or has no record
}

// A Loss is work that has to be done again.
type Loss struct {
	Steps int           `json:"steps"`
	Time  time.Duration `json:"time_ns"`
	// Resumed is the step that the next launch restored, if that lies before this one's
	// last save. Time is then an estimate.
	Resumed *int `json:"resumed,omitempty"`
}

// Read returns the launches of a store, oldest first, as a host sees them now.
func Read(s directory.Store, host string, now time.Time) ([]Launch, error) {
	// A launch writes its last record before it lets go of the lock, and locks before it
	// writes its first. So the lock is tried on both sides of the reading.
	before, _ := s.LaunchLocked()
	records, err := s.Launches()
	if err != nil {
		return nil, err
	}
	locked, lockErr := s.LaunchLocked()
	events, err := directory.ReadHistory(s.FS, s.Dir)
	if err != nil {
		return nil, err
	}
	launches := []Launch{}
	for i, r := range records {
		l := Launch{Launch: r, Ending: ending(r)}
		// A free lock proves nothing on another host, since locks may be local to a node.
		gone := lockErr == nil && r.Host == host || now.Sub(r.Seen) > silence
		if i == len(records)-1 && !r.Closed && (before || locked || !gone) {
			l.Ending, l.Silent = Running, max(now.Sub(r.Seen), 0)
		}
		launches = append(launches, l)
	}
	launches = merge(launches, infer(events))
	var resumed *format.Moment
	for i := len(launches) - 1; i >= 0; i-- {
		l := &launches[i]
		if l.Number > 0 && l.Ending != Running {
			l.Lost = loss(l.Launch, resumed)
		}
		if l.Last != nil { // or else it failed to start, and the one after it tells
			resumed = l.Restored
		}
	}
	return launches, nil
}

// ending returns how a launch that is no longer running has ended.
func ending(l format.Launch) string {
	switch {
	case l.Error != "":
		return Failed
	case l.Stop != "" && (l.Closed || l.Saved != nil && l.Last != nil && l.Saved.Step == l.Last.Step):
		return l.Stop
	case l.Closed:
		return Closed
	}
	return Vanished
}

// loss returns the work of l that no checkpoint has kept, given what the next launch has
// restored, if anything.
func loss(l format.Launch, resumed *format.Moment) *Loss {
	if l.Last == nil {
		return &Loss{}
	}
	start := l.Restored
	if start == nil && l.First != nil {
		start = &format.Moment{Step: l.First.Step - 1, Time: l.Began}
	}
	kept := cmp.Or(l.Saved, start, &format.Moment{Step: l.Last.Step, Time: l.Began})
	lost := &Loss{Steps: max(l.Last.Step-kept.Step, 0)}
	// A program that does not tick may have worked on since its last save.
	if end := ending(l); lost.Steps > 0 || end == Vanished || end == Failed {
		lost.Time = max(l.Seen.Sub(kept.Time), 0)
	}
	if resumed == nil || l.Saved == nil || resumed.Step >= kept.Step {
		return lost
	}
	start = cmp.Or(start, &format.Moment{Step: min(resumed.Step, 0), Time: l.Began})
	if redone := kept.Step - max(resumed.Step, start.Step); redone > 0 {
		lost.Resumed = &resumed.Step
		lost.Steps += redone
		lost.Time += time.Duration(float64(kept.Time.Sub(start.Time)) * float64(redone) / float64(kept.Step-start.Step))
	}
	return lost
}

// infer returns the launches that only the history tells of, such as those of the first
// release. A restore or another number of ranks shows that a new one has begun.
func infer(events []format.Event) (launches []Launch) {
	open := false
	for _, e := range events {
		if e.Launch != 0 || e.Guest {
			open = false
			continue
		}
		if !open || e.Op == format.OpRestore || e.Ranks != launches[len(launches)-1].Ranks {
			launches, open = append(launches, Launch{Launch: format.Launch{Began: e.Time.Add(-e.Duration), Ranks: e.Ranks}}), true
		}
		l := &launches[len(launches)-1]
		l.Note(e)
		l.Ending, l.Error = Unknown, e.Error
	}
	return launches
}

// merge puts inferred launches among the recorded ones, whose order does not rest on clocks.
func merge(recorded, inferred []Launch) []Launch {
	all := make([]Launch, 0, len(recorded)+len(inferred))
	for _, l := range recorded {
		for ; len(inferred) > 0 && !inferred[0].Began.After(l.Seen); inferred = inferred[1:] {
			if inferred[0].Began.Before(l.Began) { // or else it is l, before it could write its record
				all = append(all, inferred[0])
			}
		}
		all = append(all, l)
	}
	return append(all, inferred...)
}
