package faults

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// TestEveryFailingOperation fails operation N of each rank, in each way, for
// every N that the script reaches.
func TestEveryFailingOperation(t *testing.T) {
	if c := runSweep(t, failSweep, oneIn(67)); len(c) > 0 && (c["reported"] == 0 || c["tolerated"] == 0) {
		t.Errorf("got %v, want faults of both kinds", c)
	}
}

var failSweep = defineSweep("fail", func(t *trial) {
	ops := t.operations()
	for _, fault := range []faultfs.Fault{
		{Failure: faultfs.Broken}, {Failure: faultfs.Broken, Persistent: true},
		{Failure: faultfs.Full}, {Failure: faultfs.Full, Persistent: true},
		{Failure: faultfs.Short}, {Failure: faultfs.Short, Persistent: true},
		{Failure: faultfs.Unanswered},
	} {
		for victim := range t.World.Size() {
			fault.At = 0
			for _, op := range ops[victim] {
				if fault.Failure.Strikes(op.Kind) {
					if t.sampled() {
						t.suffer(victim, fault)
					}
					fault.At++
				}
			}
		}
	}
})

// operations runs the script without a fault, and returns what each rank did.
func (t *trial) operations() [][]faultfs.Op {
	var mu sync.Mutex
	var mine []faultfs.Op
	t.reset(new(faultfs.Disk), 0, nothingSaved)
	t.record(func() {
		vfs.Default = faultfs.Wrap(vfs.Default, func(op *faultfs.Op, run func() error) error {
			mu.Lock()
			mine = append(mine, faultfs.Op{Kind: op.Kind, Path: op.Path})
			mu.Unlock()
			return run()
		})
		t.play(t.script...)
	})
	all := make([][]faultfs.Op, t.World.Size())
	for rank := range all {
		var err error
		all[rank], err = team.Announce(t.ranks, rank, mine, nil)
		t.must(err)
	}
	return all
}

// suffer runs the script until a fault fires. What a restart would give must be
// right at that point and after the next save, and also if the power then fails.
func (t *trial) suffer(victim int, fault faultfs.Fault) {
	t.where = fmt.Sprintf("%+v on rank %d", fault, victim)
	t.reset(new(faultfs.Disk), 0, nothingSaved)
	injector := faultfs.NewInjector(fault)
	if t.World.Rank() != victim {
		injector.Heal()
	}
	var atFault promise
	fired := false
	records := t.record(func() {
		vfs.Default = faultfs.Wrap(vfs.Default, injector.Hook)
		fired = t.playUntilFault(injector, victim, fault)
		if !fired {
			return
		}
		injector.Heal()
		atFault = t.promise
		t.must(t.inspect())
		t.must(t.journal.Note(nil))
		if t.store == nil && fault.Persistent {
			testkit.Once(t.Rank, t.ageDebris)
		}
		t.must(t.World.Barrier())
		t.resume()
	})
	if names := injector.OpenFiles(); len(names) > 0 {
		t.must(fmt.Errorf("files are left open: %v", names))
	}
	if fired {
		atEnd := t.promise
		healed := slices.IndexFunc(records, func(r faultfs.Record) bool { return r.Kind == faultfs.Note && len(r.Data) == 0 })
		t.where += ", then a power cut"
		t.cutAfter(records[:healed+1], atFault)
		t.cutAfter(records, atEnd)
	}
}

// ageDebris stands in for the wait after a failed Close that has garbled the lock file.
func (t *trial) ageDebris() {
	then := time.Now().Add(-time.Hour)
	for _, path := range append(testkit.Glob(t.dir, "*.partial", "*"), testkit.Glob(t.dir, "*.partial")...) {
		t.must(os.Chtimes(path, then, then))
	}
}

func (t *trial) playUntilFault(injector *faultfs.Injector, victim int, fault faultfs.Fault) bool {
	for _, act := range t.script {
		err := act(t)
		op, failure := team.Announce(t.ranks, victim, injector.Fired(), nil)
		t.must(failure)
		if op == "" {
			t.must(err)
			t.must(t.World.Barrier())
			continue
		}
		t.where += " at " + op
		t.judge(err, fault)
		if err == nil {
			t.counts["tolerated"]++
		} else {
			t.counts["reported"]++
		}
		if fault.Persistent && t.store != nil && t.restored {
			t.judge(save(t), fault)
		}
		return true
	}
	return false
}

// judge checks the outcome of a call that a fault has struck: success on all
// ranks, or the same error, which names the cause and is not taken for damage.
func (t *trial) judge(err error, fault faultfs.Fault) {
	if errors.Is(err, errInexact) || errors.Is(err, ckpt.ErrCorrupt) || err != nil && !errors.Is(err, fault.Failure.Errno()) {
		t.must(fmt.Errorf("wrong outcome: %w", err))
	}
	if team.Agree(t.ranks, err) != nil {
		testkit.SameError(t.Rank, t.World, err, nil, "rank ", t.Root)
	}
}

// cutAfter checks a promise against what is left of records if nothing unsynced is.
func (t *trial) cutAfter(records []faultfs.Record, p promise) {
	disk := new(faultfs.Disk)
	for _, r := range records {
		disk.Apply(r)
	}
	t.reset(disk.Synced(), 0, p)
	t.must(t.inspect())
}
