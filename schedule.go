package ckpt

import (
	"os"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/control"
	"github.com/ckpt-go/ckpt/internal/setting"
)

const (
	defaultInterval = 30 * time.Minute
	// maxReserve is the most time that is left for the program to end after its last save.
	maxReserve = 30 * time.Second
)

// A schedule is when rank 0's clock calls for a save or a stop.
type schedule struct {
	interval time.Duration // if fixed; Never, if the clock has no say
	measures bool          // whether it may save to learn the cost
	mtbf     time.Duration
	safety   float64
	began    time.Time
	deadline time.Time
	earlier  costs // as the history has them from the jobs before
}

// costs are the measured times of saving; zero is unknown.
type costs struct{ stall, durable, flush time.Duration }

func (s *Store) newSchedule(nodes int) schedule {
	o := &s.opts
	c := schedule{interval: o.Interval.Time, measures: o.Interval.Time != Never, mtbf: o.MTBF, safety: o.Safety, began: time.Now(), deadline: o.Deadline}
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
	records, _ := control.ReadHistory(s.catalog.FS, s.catalog.Dir) // without one, the first save tells
	for _, r := range slices.DeleteFunc(records, func(r control.Record) bool { return r.Outcome != control.OK }) {
		switch r.Op {
		case control.OpSave:
			c.earlier.durable = r.Duration
		case control.OpFlush:
			c.earlier.flush = r.Duration
		}
	}
	return c
}

func (s *Store) costs() costs {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	c := s.ticker.clock.earlier
	if save := s.journal.save; save.Op != "" {
		c.stall, c.durable = save.Stall, save.Durable
	}
	if flush := s.journal.flush; flush.Op != "" || s.tiers == nil {
		c.flush = flush.Durable
	}
	return c
}

// saveDue reports whether it is time for a save, given when the last one began.
func (c *schedule) saveDue(last time.Time, cost costs) bool {
	switch {
	case cost.durable == 0 && c.measures && time.Since(c.began) > c.deadline.Sub(c.began)/2:
		return true // to learn how long the last save will take
	case c.interval == Never:
		return false
	case c.interval > 0:
		return time.Since(last) >= c.interval
	}
	// With no cost measured yet this is zero, and the first save measures it.
	return time.Since(last) >= time.Duration(float64(control.Interval(cost.stall, c.mtbf))/c.safety)
}

// mustStop reports whether the deadline is too near to put off stopping by lag.
// It allows for a save and a flush in progress, and for the last ones.
func (c *schedule) mustStop(cost costs, lag time.Duration) bool {
	reserve := min(max(c.deadline.Sub(c.began)/10, 0), maxReserve)
	return time.Until(c.deadline) <= 2*(cost.durable+cost.flush)+lag+reserve
}
