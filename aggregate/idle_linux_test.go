package aggregate

import (
	"fmt"
	"testing"
)

func TestIdleCoresAreThoseThatTheRankMayUse(t *testing.T) {
	// stat returns the kernel's text for four cores after so many ticks, with those of each in use.
	stat := func(ticks int, busy ...int) string {
		text := "cpu  1 2 3 4 5 6 7 8 0 0\n"
		for core, n := range busy {
			text += fmt.Sprintf("cpu%d %d 0 %d %d 7 0 0 0 0 0\n", core, n/2, n-n/2, ticks-n)
		}
		return text + "intr 5 5 5 5 5 5 5 5 5\nctxt 99\n"
	}
	for name, c := range map[string]struct {
		busy                []int
		ranks, cores, quota int // The rank may use the first so many cores.
		idle                bool
	}{
		"bound to a busy core":       {[]int{100, 0, 0, 0}, 1, 1, 1, false},
		"bound to a sleepy core":     {[]int{20, 100, 100, 100}, 4, 1, 1, true},
		"a spare core":               {[]int{100, 100, 100, 10}, 1, 4, 4, true},
		"a spare core for three":     {[]int{100, 100, 100, 10}, 3, 4, 4, false},
		"a quota that is used up":    {[]int{50, 50, 50, 50}, 1, 4, 2, false},
		"a hardware thread to spare": {[]int{100, 5, 100, 5}, 2, 2, 2, true},
	} {
		m, allowed := idleMeter{ranks: c.ranks}, func(core int) bool { return core < c.cores }
		m.measure(stat(0, 0, 0, 0, 0), allowed, c.quota)
		if m.wereUnused {
			t.Errorf("%s: the first measurement finds idle cores", name)
		}
		m.measure(stat(100, c.busy...), allowed, c.quota)
		if m.wereUnused != c.idle {
			t.Errorf("%s: idle is %v", name, m.wereUnused)
		}
	}
}
