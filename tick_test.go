package ckpt

import (
	"errors"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/layout"
)

// openQuietly opens a new store in this process alone.
func openQuietly(t *testing.T, opts Options) *Store {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	s, err := Open(t.TempDir(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestTickChoosesTheIntervalOfYoungAndDaly(t *testing.T) {
	const hour = time.Hour
	for name, c := range map[string]struct {
		opts  Options
		nodes int
		want  time.Duration // for a stall of half an hour
	}{
		"the job's MTBF":     {Options{MTBF: 100 * hour}, 1, 10 * hour},
		"a node's MTBF":      {Options{NodeMTBF: 1600 * hour}, 4, 20 * hour},
		"the job's is less":  {Options{MTBF: 100 * hour, NodeMTBF: 1600 * hour}, 4, 10 * hour},
		"the nodes' is less": {Options{MTBF: 100 * hour, NodeMTBF: 1600 * hour}, 64, 5 * hour},
		"a factor of safety": {Options{MTBF: 100 * hour, Safety: 2.5}, 1, 4 * hour},
		"a fixed interval":   {Options{MTBF: 100 * hour, Interval: Interval{Time: 3 * hour}}, 1, 3 * hour},
		"no MTBF to go by":   {Options{}, 1, hour / 2},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.Deadline = noDeadline
			s := openQuietly(t, c.opts)
			// A vote is cast in one call and counted within schedule.MaxRound more.
			dueAfter := func(age time.Duration) (due bool) {
				s.ticker.lastSave = time.Now().Add(-age)
				for step := 0; step <= 2*schedule.MaxRound && !due; step++ {
					var err error
					if due, err = s.Due(step); err != nil {
						t.Fatal(err)
					}
				}
				return due
			}
			// The cost is the stall, and not the time until a background save is durable.
			s.journal.add(Stats{Op: format.OpSave, Stall: hour / 2, Durable: 2 * hour})
			dueAfter(0)
			s.ticker.clock = s.newSchedule(c.nodes)
			if early, late := dueAfter(c.want-time.Minute), dueAfter(c.want+time.Second); early || !late {
				t.Errorf("due just before %v: %v; just after: %v", c.want, early, late)
			}
		})
	}
}

func TestFirstTickWarmsTheRing(t *testing.T) {
	const part, limit = 1 << 20, 256 << 10
	u, rows := make([]float64, part/8), make([]int32, part/4)
	shape := []int{len(u)}
	vars := []Var{Array("u", u, shape, layout.Whole(shape)), Rows("rows", &rows)}
	for name, c := range map[string]struct {
		opts        Options
		least, most int
	}{
		"by default":        {Options{}, 2 * part, 2*part + part/16},
		"of the local tier": {Options{LocalDir: t.TempDir()}, 2 * part, 2*part + part/16},
		"within the buffer": {Options{Buffer: limit}, limit, limit},
		"unless it is off":  {Options{Interval: Interval{Time: Never}}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.Deadline = noDeadline
			s := openQuietly(t, c.opts)
			group := s.group
			if s.tiers != nil {
				group = s.tiers.group
			}
			ring := func() int {
				s.ticker.warming.Wait()
				return group.Warm(math.MaxInt32, 1) // a limit below a page grows nothing
			}
			before := ring()
			if _, err := s.Tick(1, vars...); err != nil {
				t.Fatal(err)
			}
			warm := ring()
			if before != 0 || warm < c.least || warm > c.most || len(s.History()) > 0 || s.pending != nil {
				t.Fatalf("the ring went from %d to %d bytes, with the saves %v", before, warm, s.History())
			}
			if err := errors.Join(s.SaveAsync(2, vars...), s.Wait()); err != nil || warm > 0 && ring() != warm {
				t.Errorf("the first save grew the ring from %d to %d bytes: %v", warm, ring(), err)
			}
		})
	}
}
