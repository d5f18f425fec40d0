package ckpt

import (
	"os"
	"time"

	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/setting"
)

const (
	defaultInterval = 30 * time.Minute
	// maxReserve is the most time that is left for the program to end after its last save.
	maxReserve = 30 * time.Second
)

// A schedule is when rank 0's clock calls for a save or a stop.
type timetable struct {
	interval time.Duration // if fixed; Never, if the clock has no say
	measures bool          // whether it may save to learn the cost
	mtbf     time.Duration
	safety   float64
	began    time.Time
	deadline time.Time
}

func (s *Store) newSchedule(nodes int) timetable {
	o := &s.opts
	c := timetable{interval: o.Interval.Time, measures: o.Interval.Time != Never, mtbf: o.MTBF, safety: o.Safety, began: time.Now(), deadline: o.Deadline}
	if perNode := o.NodeMTBF / time.Duration(nodes); perNode > 0 && (c.mtbf == 0 || perNode < c.mtbf) {
		c.mtbf = perNode
	}
	switch {
	case o.Interval.Steps > 0:
		c.interval = Never
	case c.interval == 0 && c.mtbf == 0:
		c.interval = defaultInterval
	}
	if c.deadline.IsZero() {
		c.deadline = noDeadline
		if end, err := setting.Time(os.Getenv("SLURM_JOB_END_TIME")); err == nil {
			c.deadline = end
		}
	}
	return c
}

// saveDue reports whether it is time for a save, given when the last one began.
func (c *timetable) saveDue(last time.Time, cost cost) bool {
	switch {
	case c.measures && !cost.saved && cost.guessed > 0 && time.Until(c.deadline) < max(c.span()/2, 2*c.margin(cost, 0)):
		return true // to learn how long the last save will take
	case c.interval == Never:
		return false
	case c.interval > 0:
		return time.Since(last) >= c.interval
	}
	// With no cost measured yet this is zero, and the first save measures it.
	return time.Since(last) >= time.Duration(float64(schedule.Interval(cost.stall, c.mtbf))/c.safety)
}

// mustStop reports whether the deadline is too near to put off stopping by lag.
func (c *timetable) mustStop(cost cost, lag time.Duration) bool {
	return time.Until(c.deadline) <= c.margin(cost, lag)
}

// margin allows for a save and a flush in progress, and for the last ones. A mere
// guess never takes more than half of the job.
func (c *timetable) margin(cost cost, lag time.Duration) time.Duration {
	known := 2*cost.measured + lag + min(c.span()/10, maxReserve)
	return max(known, min(known+2*cost.guessed, c.span()/2))
}

// span is the time that the job had at its first Tick.
func (c *timetable) span() time.Duration { return max(c.deadline.Sub(c.began), 0) }
