package engine_test

import (
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
)

// delicateFaults matches the operations that no sample of the rebuild leaves out: the sync of
// a place's own name, and errors that hide a second node's pieces.
var delicateFaults = regexp.MustCompile(`^2 (syncdir /fast|readdir /fast/[^/]*/[^/]*|close /fast/.*\.parity)$`)

// TestEveryFailingOperation fails operation N of each rank, in each way, for every N that the
// script reaches.
func TestEveryFailingOperation(t *testing.T) {
	sweep(t, 89, func(t *testing.T, s scenario, sampled func() bool, counts map[string]int) {
		var mu sync.Mutex
		ops, first := make([][]faultfs.Op, len(s.spec.Hosts)), newTrial(t, s, "without a fault")
		first.spec.Hook = func(rank int, op *faultfs.Op, run func() error) error {
			mu.Lock()
			ops[rank] = append(ops[rank], faultfs.Op{Kind: op.Kind, Path: op.Path})
			mu.Unlock()
			return run()
		}
		first.play(s.script...)
		for _, fault := range []faultfs.Fault{
			{Failure: faultfs.Broken}, {Failure: faultfs.Broken, Persistent: true},
			{Failure: faultfs.Full}, {Failure: faultfs.Full, Persistent: true},
			{Failure: faultfs.Short}, {Failure: faultfs.Short, Persistent: true},
			{Failure: faultfs.Unanswered},
		} {
			for victim := range ops {
				fault.At = 0
				for _, op := range ops[victim] {
					if !fault.Failure.Strikes(op.Kind) {
						continue
					}
					delicate := s.name == "xor-rebuild" && fault.Failure == faultfs.Broken && !fault.Persistent &&
						delicateFaults.MatchString(fmt.Sprint(victim, " ", op.Kind, " ", op.Path))
					if sampled() || delicate {
						tr := newTrial(t, s, fmt.Sprintf("%+v on rank %d", fault, victim))
						counts[tr.suffer(victim, fault, nodesToLose(fault.At, delicate))]++
					}
					fault.At++
				}
			}
		}
		if counts["reported"]+counts["tolerated"] == 0 {
			t.Errorf("got %v, and no fault has fired", counts)
		}
	})
}

// suffer runs the script until a fault fires, and returns what became of it. What a restart
// would give must be right at that point and after the next save, even if the power then fails.
func (t *trial) suffer(victim int, fault faultfs.Fault, losses []string) (outcome string) {
	injector := faultfs.NewInjector(fault)
	t.spec.Hook = func(rank int, op *faultfs.Op, run func() error) error {
		if rank != victim {
			return run()
		}
		return injector.Hook(op, run)
	}
	judge := func(err error) {
		if errors.Is(err, simjob.ErrInexact) || errors.Is(err, errs.ErrCorrupt) || err != nil && !errors.Is(err, fault.Failure.Errno()) {
			t.T.Fatalf("the outcome neither is success nor names the cause: %v", err)
		}
	}
	for _, act := range t.script {
		err := act(t)
		if injector.Fired() == "" {
			t.Must(err)
			continue
		}
		t.where += " at " + injector.Fired()
		judge(err)
		if fault.Persistent && t.job != nil && t.restored {
			judge(save(t))
		}
		injector.Heal()
		t.Must(t.inspect(t.Disk.Clone(), t.promise, losses...))
		t.Must(t.inspect(t.Disk.Synced(), t.promise, losses...))
		if t.job == nil && fault.Persistent {
			t.Clock.Advance(time.Hour) // a failed Close may have garbled the lock file, and debris then has to age
		}
		t.where += ", and after the next save"
		for _, c := range t.record(t.resume) {
			if c.likely && len(c.promise.steps) == 1 && c.promise.last == t.promise.last {
				t.Must(t.inspect(c.disk.Synced(), c.promise, losses...))
			}
		}
		if names := injector.OpenFiles(); len(names) > 0 {
			t.T.Fatalf("files are left open: %v", names)
		}
		return map[bool]string{true: "tolerated", false: "reported"}[err == nil]
	}
	return "not reached"
}

// TestDeathInEveryCollective lets one rank die as it enters collective N, for every N that
// the script reaches. The others must return from their call and from Close.
func TestDeathInEveryCollective(t *testing.T) {
	sweep(t, 29, func(t *testing.T, s scenario, sampled func() bool, counts map[string]int) {
		var jobs []*simjob.Job
		first := newTrial(t, s, "without a death")
		first.started = func(j *simjob.Job) { jobs = append(jobs, j) }
		first.play(s.script...)
		for launch, j := range jobs {
			for victim := range j.Ranks {
				for n := range j.Sim.Collectives(victim) {
					if sampled() {
						tr := newTrial(t, s, fmt.Sprintf("rank %d of job %d dies in collective %d", victim, launch, n))
						counts[tr.survive(launch, victim, n)]++
					}
				}
			}
		}
		if counts["deaths"] == 0 {
			t.Error("no rank has died")
		}
	})
}

func (t *trial) survive(launch, victim, n int) (outcome string) {
	var doomed *simjob.Job
	t.started = func(j *simjob.Job) {
		if launch == 0 {
			doomed = j
			j.Sim.KillAt(victim, n)
		}
		launch--
	}
	for _, act := range t.script {
		err := act(t)
		if doomed == nil || !doomed.Dead() {
			t.Must(err)
			continue
		}
		if err != nil && !errors.Is(err, simteam.ErrRankFailed) {
			t.T.Fatalf("the error does not name the death: %v", err)
		}
		_ = doomed.Close()
		t.job, t.restored = nil, false
		t.Must(t.inspect(t.Disk.Synced(), t.promise, nodesToLose(n, false)...))
		// The next job may use the number of the aborted attempt again, whose pieces then stay until that is pruned.
		t.play(open, restore, save)
		t.resume()
		return "deaths"
	}
	return "not reached"
}
