package aggregate_test

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const mib = 1 << 20

// startMetered returns a job of two ranks on one node, each with a copy of limits.
func startMetered(t *testing.T, c stagetest.Config, limits aggregate.Ledger) (*stagetest.Job, []aggregate.Ledger) {
	c.Hosts = simteam.Nodes(2)
	j, ledgers := start(t, c), []aggregate.Ledger{limits, limits}
	for rank, g := range j.Groups {
		ledgers[rank].Meter(g)
	}
	return j, ledgers
}

// closeMetered closes the job, and checks that it has given all memory back.
func closeMetered(t *testing.T, j *stagetest.Job, ledgers []aggregate.Ledger) {
	t.Helper()
	j.Close()
	for rank, l := range ledgers {
		if l.Held != 0 || l.Promised != 0 {
			t.Errorf("after Close, rank %d holds %d bytes and promises %d", rank, l.Held, l.Promised)
		}
	}
}

func TestRingStaysWithinItsLimits(t *testing.T) {
	state := stagetest.NewState(1, []int{mib}) // 4 MiB on each rank
	for name, c := range map[string]struct{ spare, buffer, least, most int64 }{
		"plenty":        {spare: 100 * mib, least: 4 * mib, most: 5 * mib},
		"a buffer":      {spare: 100 * mib, buffer: mib, least: mib, most: mib},
		"little spare":  {spare: 3 * mib, least: 3 * mib, most: 3 * mib},
		"nothing spare": {spare: -mib, least: 2 * mib, most: 2*mib + vfs.MaxPageSize}, // two chunks
	} {
		j, ledgers := startMetered(t, stagetest.Config{}, aggregate.Ledger{Spare: c.spare, Utmost: 100 * mib})
		j.MustSave(state, stagetest.Mode{Background: true, Buffer: c.buffer})
		if held := ledgers[1].Held; held < c.least || held > c.most {
			t.Errorf("with %s the ring has %d bytes, want %d to %d", name, held, c.least, c.most)
		}
		closeMetered(t, j, ledgers)
	}
}

func TestWarmTakesAllThatTheSaveNeeds(t *testing.T) {
	state := stagetest.NewState(1, []int{50_000})
	j, ledgers := startMetered(t, stagetest.Config{}, aggregate.Ledger{Spare: mib})
	defer closeMetered(t, j, ledgers)
	if got := j.Groups[0].Warm(state.Bytes()/2, stagetest.SmallBuffer); got != stagetest.SmallBuffer {
		t.Errorf("Warm with a limit gives %d bytes", got)
	}
	for _, g := range j.Groups {
		g.Warm(state.Bytes()/2, 0)
	}
	warmed := slices.Clone(ledgers)
	j.MustSave(state, stagetest.Mode{Background: true})
	if !slices.Equal(ledgers, warmed) {
		t.Errorf("the save changes the memory from %+v to %+v", warmed, ledgers)
	}
}

func TestRankWithoutMemoryFailsTheSave(t *testing.T) {
	state := stagetest.NewState(1, []int{1000})
	j, ledgers := startMetered(t, stagetest.Config{Volume: memfs.Volume{InMemory: true}}, aggregate.Ledger{Utmost: 100 * mib, Files: mib})
	defer closeMetered(t, j, ledgers)
	ledgers[1].Utmost = mib
	err := j.Save(state, stagetest.Mode{}).Err
	if !errors.Is(err, syscall.ENOMEM) || !strings.HasPrefix(err.Error(), "rank 1: ") || ledgers[0].Promised != 0 {
		t.Errorf("got %v, with %d bytes still promised", err, ledgers[0].Promised)
	}
	ledgers[1].Utmost = 100 * mib
	j.MustSave(state, stagetest.Mode{})
}

func TestFileInMemoryIsPromisedUntilItIsWritten(t *testing.T) {
	state := stagetest.NewState(1, []int{1000})
	j, ledgers := startMetered(t, stagetest.Config{Volume: memfs.Volume{InMemory: true}}, aggregate.Ledger{Spare: mib})
	defer closeMetered(t, j, ledgers)
	for _, c := range []struct {
		room  int64
		fault faultfs.Fault
		want  error
	}{
		{room: state.Bytes()},
		{room: state.Bytes() - 1, want: syscall.ENOSPC},
		{room: state.Bytes(), fault: faultfs.Fault{Failure: faultfs.Broken, Persistent: true}, want: syscall.EIO},
	} {
		ledgers[0].Files = c.room
		err := j.Save(state, stagetest.Mode{Faults: map[int]faultfs.Fault{0: c.fault}}).Err
		if !errors.Is(err, c.want) || ledgers[0].Promised != 0 {
			t.Errorf("%+v: got %v, with %d bytes still promised", c, err, ledgers[0].Promised)
		}
	}
}
