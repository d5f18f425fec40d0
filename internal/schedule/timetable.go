// Package schedule decides when a job saves and when it stops. A [Timetable] is a pure
// function of the time and of what earlier saves have cost. A [Poll] lets all ranks act
// on one rank's decision in the same step.
package schedule

import (
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
)

// Never is the Policy.Interval that leaves only the deadline to the clock.
const Never = -1

// NoDeadline is the deadline of a job that has none.
var NoDeadline = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

const (
	defaultInterval = 30 * time.Minute
	// maxReserve is the most time that is left for the program to end after its last save.
	maxReserve = 30 * time.Second
)

// A Policy is what the user has asked for. Options in package ckpt documents the fields.
type Policy struct {
	// Steps, if positive, is the interval in steps. Otherwise Interval is the interval in
	// time, or zero for the best one, or Never.
	Steps          int
	Interval       time.Duration
	MTBF, NodeMTBF time.Duration
	Safety         float64
	Deadline       time.Time
	// Flushes says that a save has to be flushed too before the job stops. FlushRate, if
	// positive, caps the bytes a second that each node flushes.
	Flushes   bool
	FlushRate int64
}

// StepDue reports whether a save is due by the count of steps, given the step of the last.
func (p *Policy) StepDue(step, last int) bool {
	floor := func(n int) int { return n - (n%p.Steps+p.Steps)%p.Steps }
	return p.Steps > 0 && floor(step) != floor(last)
}

// A Timetable tells when the clock calls for a save or a stop. Only rank 0 has one.
type Timetable struct {
	policy   Policy
	interval time.Duration // if it is fixed; Never, if the clock has no say
	mtbf     time.Duration
	span     time.Duration // the time that the job had left when the timetable was made
	costs    costs
}

// NewTimetable returns the timetable of a job on so many nodes. The history has the events
// of earlier jobs, from which it guesses what a save will cost.
func NewTimetable(p Policy, nodes int, now time.Time, history []format.Event) *Timetable {
	t := &Timetable{policy: p, interval: p.Interval, mtbf: p.MTBF, span: max(p.Deadline.Sub(now), 0), costs: newCosts(p, nodes, history)}
	if perNode := p.NodeMTBF / time.Duration(nodes); perNode > 0 && (t.mtbf == 0 || perNode < t.mtbf) {
		t.mtbf = perNode
	}
	switch {
	case p.Steps > 0:
		t.interval = Never
	case t.interval == 0 && t.mtbf == 0:
		t.interval = defaultInterval
	}
	return t
}

// Note tells the timetable of a save, flush or restore of this job.
func (t *Timetable) Note(e format.Event) {
	if !telling(e) {
		return
	}
	t.costs.note(e)
	t.costs.sized = t.costs.sized || e.Op != format.OpFlush
	if e.Op == format.OpSave {
		t.costs.saved, t.costs.stall = true, e.Stall
	}
}

// Expect gives the size of the state, which counts until this job saves or restores.
func (t *Timetable) Expect(bytes int64) {
	if bytes > 0 && !t.costs.sized {
		t.costs.state = bytes
	}
}

// SaveDue reports whether it is time for a save, given when the last one began.
func (t *Timetable) SaveDue(now, last time.Time) bool {
	next := t.costs.next()
	untimed := !t.costs.saved && next.guessed > 0
	switch {
	case untimed && t.policy.Interval != Never && t.policy.Deadline.Sub(now) < max(t.span/2, 2*t.margin(next, 0)):
		return true // to learn how long the last save before the deadline will take
	case t.interval == Never:
		return false
	case t.interval > 0:
		return now.Sub(last) >= t.interval
	}
	// Before the first save the stall is zero, and so that save is due at once.
	return now.Sub(last) >= time.Duration(float64(Interval(t.costs.stall, t.mtbf))/t.policy.Safety)
}

// MustStop reports whether the deadline is too near to put off stopping by lag.
func (t *Timetable) MustStop(now time.Time, lag time.Duration) bool {
	return t.policy.Deadline.Sub(now) <= t.margin(t.costs.next(), lag)
}

// margin allows for a save and a flush that are in progress, and for the last ones. A mere
// guess never takes more than half of the job.
func (t *Timetable) margin(next estimate, lag time.Duration) time.Duration {
	known := 2*next.measured + lag + min(t.span/10, maxReserve)
	return max(known, min(known+2*next.guessed, t.span/2))
}
