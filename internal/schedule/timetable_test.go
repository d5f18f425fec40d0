package schedule

import (
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
)

const hour, minute = time.Hour, time.Minute

var start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func TestIntervalFollowsYoungAndDaly(t *testing.T) {
	for name, c := range map[string]struct {
		policy Policy
		nodes  int
		want   time.Duration // for a stall of half an hour
	}{
		"the job's MTBF":     {Policy{MTBF: 100 * hour}, 1, 10 * hour},
		"a node's MTBF":      {Policy{NodeMTBF: 1600 * hour}, 4, 20 * hour},
		"the job's is less":  {Policy{MTBF: 100 * hour, NodeMTBF: 1600 * hour}, 4, 10 * hour},
		"the nodes' is less": {Policy{MTBF: 100 * hour, NodeMTBF: 1600 * hour}, 64, 5 * hour},
		"a factor of safety": {Policy{MTBF: 100 * hour, Safety: 2.5}, 1, 4 * hour},
		"a fixed interval":   {Policy{MTBF: 100 * hour, Interval: 3 * hour}, 1, 3 * hour},
		"no MTBF to go by":   {Policy{}, 1, hour / 2},
	} {
		c.policy.Deadline, c.policy.Safety = NoDeadline, max(c.policy.Safety, 1)
		table := NewTimetable(c.policy, c.nodes, start, nil)
		// The cost is the stall, and not the time until a background save is durable.
		table.Note(format.Event{Op: format.OpSave, Outcome: format.OK, Stall: hour / 2, Duration: 2 * hour})
		if early, late := table.SaveDue(start.Add(c.want-minute), start), table.SaveDue(start.Add(c.want+time.Second), start); early || !late {
			t.Errorf("%s: due just before %v: %v; just after: %v", name, c.want, early, late)
		}
	}
}

func TestSaveIsTimedOnceBeforeTheDeadline(t *testing.T) {
	table := NewTimetable(Policy{Steps: 1 << 30, Deadline: start.Add(hour)}, 1, start, nil)
	due := func(after time.Duration) bool { return table.SaveDue(start.Add(after), start) }
	if due(29*minute) || !due(31*minute) {
		t.Error("the first save is not due halfway")
	}
	table.Note(format.Event{Op: format.OpSave, Outcome: format.OK, Tier: format.MainTier, Duration: time.Second})
	if due(50 * minute) {
		t.Error("another is due")
	}
}

func TestDeadlineAllowsForTheLastSaveAndFlush(t *testing.T) {
	const state = 6e9 // bytes, for which the default rate needs two minutes
	op := func(op, tier string, bytes, written int64, took time.Duration) format.Event {
		return format.Event{Op: op, Tier: tier, Bytes: bytes, Stored: bytes, Written: written, Duration: took, Outcome: format.OK}
	}
	local := op(format.OpSave, "/tier", state, state, time.Second)
	direct := op(format.OpSave, format.MainTier, state, state, 5*minute)
	flush := op(format.OpFlush, format.MainTier, state, state, 5*minute)
	idle := op(format.OpFlush, format.MainTier, state, 0, time.Millisecond)
	small := op(format.OpFlush, format.MainTier, 8, 8, 10*time.Millisecond)
	failed := op(format.OpFlush, format.MainTier, state, state, time.Millisecond)
	failed.Outcome = format.Failed
	for name, c := range map[string]struct {
		noTier       bool
		rate         int64
		earlier, now []format.Event
		want         time.Duration // the time of one save and one flush
	}{
		"a measured flush":           {now: []format.Event{local, flush}, want: 5 * minute},
		"a flush of an earlier job":  {earlier: []format.Event{local, flush}, want: 5 * minute},
		"an earlier job had no tier": {earlier: []format.Event{direct}, now: []format.Event{local}, want: 5 * minute},
		"an earlier job had a tier":  {noTier: true, earlier: []format.Event{flush, local}, want: 5 * minute},
		"no flush yet":               {now: []format.Event{local}, want: 2 * minute},
		"no flush yet, and a rate":   {rate: 10e6, now: []format.Event{local}, want: 10 * minute},
		"a rate that is no limit":    {rate: 10e9, now: []format.Event{local}, want: 2 * minute},
		"a guess beyond the job":     {rate: 1 << 10, now: []format.Event{local}, want: hour / 4},
		"nothing to do last time":    {now: []format.Event{flush, local, idle}, want: 5 * minute},
		"nothing to do in a job":     {earlier: []format.Event{flush, local, idle}, want: 5 * minute},
		"a failed flush":             {now: []format.Event{flush, local, failed}, want: 5 * minute},
		"a state that was tiny":      {now: []format.Event{small, local}, want: 2 * minute},
		"a state that has doubled":   {now: []format.Event{op(format.OpFlush, format.MainTier, state/2, state/2, 5*minute), local}, want: 10 * minute},
		"an idle save":               {noTier: true, now: []format.Event{direct, op(format.OpSave, format.MainTier, state, 0, time.Second)}, want: 5 * minute},
		"only a restore":             {noTier: true, now: []format.Event{op(format.OpRestore, format.MainTier, state, 0, time.Second)}, want: 2 * minute},
	} {
		deadline := start.Add(hour)
		table := NewTimetable(Policy{Interval: Never, Deadline: deadline, Flushes: !c.noTier, FlushRate: c.rate}, 1, start, c.earlier)
		for _, e := range c.now {
			table.Note(e)
		}
		if table.MustStop(deadline.Add(-2*c.want-minute), 0) || !table.MustStop(deadline.Add(-2*c.want), 0) {
			t.Errorf("%s: the margin is %v, want twice %v", name, table.margin(table.costs.next(), 0), c.want)
		}
	}
}
