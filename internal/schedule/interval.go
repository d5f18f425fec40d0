package schedule

import (
	"math"
	"time"
)

// Interval returns the time between checkpoints that wastes the least, by the
// formula of Young and Daly: the root of 2 x cost x MTBF.
func Interval(cost, mtbf time.Duration) time.Duration {
	return time.Duration(min(math.Sqrt(2*float64(cost)*float64(mtbf)), 1<<62))
}

// Waste returns the expected fraction of a job's time that goes to saving and to
// redoing lost work. It is the first-order estimate, good while cost is far
// below the MTBF, and leaves out the time to restart.
func Waste(cost, mtbf, interval time.Duration) float64 {
	if interval <= 0 {
		return 0
	}
	return min(1, float64(cost)/float64(interval)+float64(interval)/(2*float64(mtbf)))
}
