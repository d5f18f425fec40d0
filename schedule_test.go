package ckpt

import (
	"errors"
	"log/slog"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// TestDeadlineAllowsForTheLastSaveAndFlush runs a job of an hour on a fake clock,
// which real saves do not advance. What they are said to have cost is made up.
func TestDeadlineAllowsForTheLastSaveAndFlush(t *testing.T) {
	const (
		hour, minute = time.Hour, time.Minute
		state        = 6e9 // bytes, for which the default rate needs two minutes
	)
	op := func(op, tier string, bytes, written int64, took time.Duration) Stats {
		return Stats{Op: op, Tier: tier, Bytes: bytes, Stored: bytes, Written: written, Durable: took}
	}
	local := op(format.OpSave, "/tier", state, state, time.Second)
	direct := op(format.OpSave, format.MainTier, state, state, 5*minute)
	flush := op(format.OpFlush, format.MainTier, state, state, 5*minute)
	idle := op(format.OpFlush, format.MainTier, state, 0, time.Millisecond)
	small := op(format.OpFlush, format.MainTier, 8, 8, 10*time.Millisecond)
	failed := op(format.OpFlush, format.MainTier, state, state, time.Millisecond)
	failed.Err = syscall.EIO
	for name, c := range map[string]struct {
		noTier       bool
		rate         int64
		earlier, now []Stats
		want         time.Duration // the time of one save and one flush
	}{
		"a measured flush":           {now: []Stats{local, flush}, want: 5 * minute},
		"a flush of an earlier job":  {earlier: []Stats{local, flush}, want: 5 * minute},
		"an earlier job had no tier": {earlier: []Stats{direct}, now: []Stats{local}, want: 5 * minute},
		"an earlier job had a tier":  {noTier: true, earlier: []Stats{flush, local}, want: 5 * minute},
		"no flush yet":               {now: []Stats{local}, want: 2 * minute},
		"no flush yet, and a rate":   {rate: 10e6, now: []Stats{local}, want: 10 * minute},
		"a rate that is no limit":    {rate: 10e9, now: []Stats{local}, want: 2 * minute},
		"a guess beyond the job":     {rate: 1 << 10, now: []Stats{local}, want: hour / 4},
		"nothing to do last time":    {now: []Stats{flush, local, idle}, want: 5 * minute},
		"nothing to do in a job":     {earlier: []Stats{flush, local, idle}, want: 5 * minute},
		"a failed flush":             {now: []Stats{flush, local, failed}, want: 5 * minute},
		"a state that was tiny":      {now: []Stats{small, local}, want: 2 * minute},
		"a state that has doubled":   {now: []Stats{op(format.OpFlush, format.MainTier, state/2, state/2, 5*minute), local}, want: 10 * minute},
		"an idle save":               {noTier: true, now: []Stats{direct, op(format.OpSave, format.MainTier, state, 0, time.Second)}, want: 5 * minute},
		"only a restore":             {noTier: true, now: []Stats{op(format.OpRestore, format.MainTier, state, 0, time.Second)}, want: 2 * minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, opts := t.TempDir(), timedOptions()
				if opts.FlushRate, opts.Interval.Time = c.rate, Never; !c.noTier {
					opts.LocalDir = t.TempDir()
				}
				left := time.Duration(0)
				for _, launch := range [][]Stats{c.earlier, c.now} {
					opts.Deadline = time.Now().Add(hour)
					s, err := Open(dir, opts)
					if err != nil {
						t.Fatal(err)
					}
					for _, stats := range launch {
						s.record(stats)
					}
					for due := false; !due && err == nil; due, err = s.Due(0) {
						time.Sleep(time.Second)
					}
					if left = time.Until(opts.Deadline); errors.Join(err, s.Close()) != nil {
						t.Fatal("cannot tick and close: ", err)
					}
				}
				if left < 2*c.want-5*time.Second || left > 2*c.want+minute {
					t.Errorf("it stops %v before the deadline, want twice %v", left, c.want)
				}
			})
		})
	}
}

// timedOptions are for a store on a fake clock, which no signal can reach.
func timedOptions() Options {
	return Options{Logger: slog.New(slog.DiscardHandler), Signals: []syscall.Signal{}, Watchdog: Never}
}

func TestFirstSaveIsEstimatedFromTheVariables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, opts := make([]byte, 60<<10), timedOptions()
		opts.LocalDir, opts.FlushRate, opts.Interval.Time, opts.Deadline = t.TempDir(), 1<<10, Never, time.Now().Add(time.Hour)
		s, shape := openQuietly(t, opts), []int{len(u)}
		for step, stop := 0, false; !stop; step++ {
			time.Sleep(time.Second)
			var err error
			if stop, err = s.Tick(step, Array("u", u, shape, layout.Whole(shape))); err != nil {
				t.Fatal(err)
			}
		}
		if left := time.Until(opts.Deadline); left < 2*time.Minute || left > 3*time.Minute {
			t.Errorf("it stops %v before the deadline, with a flush of a minute ahead", left)
		}
	})
}

func TestDeadlineAllowsForASlowStepThatRecurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := timedOptions()
		opts.Interval.Time, opts.Deadline = Never, time.Now().Add(time.Hour)
		s := openQuietly(t, opts)
		for step, due := 1, false; !due; step++ {
			if time.Sleep(time.Second); step%1500 == 0 {
				time.Sleep(7 * time.Minute) // the program's own output
			}
			var err error
			if due, err = s.Due(step); err != nil {
				t.Fatal(err)
			}
		}
		if left := time.Until(opts.Deadline); left < 0 || left > 8*time.Minute {
			t.Errorf("it stops %v before the deadline", left)
		}
	})
}
