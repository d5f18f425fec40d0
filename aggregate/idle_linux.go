package aggregate

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// idlePeriod is the shortest time over which the cores are measured. The kernel counts in
// hundredths of a second.
const idlePeriod = 100 * time.Millisecond

// An idleMeter finds out whether a rank's cores have time to spare.
type idleMeter struct {
	ranks      int // on the node
	measured   time.Time
	busy, all  int64 // the ticks of the rank's cores, when they were measured
	wereUnused bool
}

// newIdleMeter returns a function that reports whether half a core has been idle for each rank
// that shares the caller's cores, since the last measurement.
func newIdleMeter(ranksOnNode int) func() bool {
	m := &idleMeter{ranks: ranksOnNode}
	return func() bool {
		if time.Since(m.measured) >= idlePeriod {
			var allowed unix.CPUSet
			_ = unix.SchedGetaffinity(0, &allowed) // Without the set or the file, no core counts as idle.
			stat, _ := os.ReadFile("/proc/stat")
			m.measure(string(stat), allowed.IsSet, runtime.GOMAXPROCS(0))
			m.measured = time.Now()
		}
		return m.wereUnused
	}
}

// measure reads the text of /proc/stat. The rank may run on the allowed cores, but may use only
// so many at once, as under a container's quota.
func (m *idleMeter) measure(stat string, allowed func(core int) bool, quota int) {
	var busy, all, cores, nodeCores int64
	for line := range strings.Lines(stat) {
		var core int
		var user, nice, system, idle, iowait, irq, softirq int64
		if !strings.HasPrefix(line, "cpu") || strings.HasPrefix(line, "cpu ") {
			continue
		}
		if _, err := fmt.Sscan(line[len("cpu"):], &core, &user, &nice, &system, &idle, &iowait, &irq, &softirq); err != nil {
			continue
		}
		nodeCores++
		if allowed(core) {
			cores++
			busy += user + nice + system + irq + softirq
			all += user + nice + system + irq + softirq + idle + iowait
		}
	}
	// The first measurement has no earlier one to be compared with.
	if m.all > 0 && all > m.all {
		spare := float64(min(cores, int64(quota))) - float64(cores)*float64(busy-m.busy)/float64(all-m.all)
		m.wereUnused = spare >= max(1, float64(m.ranks)*float64(cores)/float64(nodeCores))/2
	}
	m.busy, m.all = busy, all
}
