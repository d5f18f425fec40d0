package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// A StopReason says why Tick has returned stop. Where there are several, the highest counts.
type StopReason int

// The reasons.
const (
	Running StopReason = iota
	StopDeadline
	StopSignal
	StopHalt
)

func (r StopReason) String() string {
	return map[StopReason]string{Running: "running", StopDeadline: "deadline", StopSignal: "signal", StopHalt: "halt"}[r]
}

// These are the fields of a ballot. For each, the highest value of any rank wins.
const (
	voteStop            = iota // a StopReason
	voteDue                    // a save is due by rank 0's clock
	voteSaveNotReady           // the rank has no background save whose data is already written
	voteFlushNotReady          // the next step of a flush would wait
	voteArchiveNotReady        // likewise for the archive
	voteFewestSaves            // the saves that a rank had begun when it voted, negated
	voteOwnBytes               // the size of a rank's state
	voteFields
)

// haltPeriod is how often rank 0 looks for a request to halt.
const haltPeriod = 500 * time.Millisecond

// A ticker is the state of Tick.
type ticker struct {
	team     team.Team // its own, since a background save uses the store's
	poll     *schedule.Poll
	warnings Warnings

	// These are on rank 0.
	timetable *schedule.Timetable
	noted     int // the reports that the timetable has been given
	halted    atomic.Bool
	quit      chan struct{} // ends the watch for a request to halt

	warmed   bool
	warming  task.Runner
	ownBytes int64 // the caller's part of the state at the first Tick

	saves    int
	lastStep int
	lastSave time.Time
	due      bool
	stop     StopReason
	// stopping says that Tick has tried to make the last checkpoint. A program that only asks Due
	// makes that by itself.
	stopping bool
	// counted says that Due has counted countedStep, and Tick is not to count it again.
	counted     bool
	countedStep int
}

// Tick counts a step, and saves if that is due or the job must stop. It calls state only
// when it needs the variables.
func (e *Engine) Tick(step int, state func() []vars.Var) (stop bool, err error) {
	defer e.returning(&err)
	if err := e.usable(); err != nil {
		return false, err
	}
	t := &e.ticker
	if !t.counted || t.countedStep != step {
		if err := e.countStep(step); err != nil {
			return false, err
		}
	}
	t.counted = false
	switch {
	case t.stop != Running:
		return true, e.saveToStop(step, state())
	case t.due:
		return false, e.saveAsync(step, state(), e.saves.OnCaller())
	case !t.warmed:
		e.warm(state())
	}
	return false, nil
}

// Check returns an error if any rank has a variable that no Tick could save, because it was built wrongly.
func (e *Engine) Check(list []vars.Var) (err error) {
	defer e.returning(&err)
	if err := e.enter(callTick); err != nil {
		return err
	}
	if err := team.Agree(e.team, vars.Check(list)); err != nil {
		return fmt.Errorf("ckpt: tick: %w", err)
	}
	return nil
}

// Due counts a step, and reports whether Tick would save at it.
func (e *Engine) Due(step int) (_ bool, err error) {
	defer e.returning(&err)
	if err := e.usable(); err != nil {
		return false, err
	}
	if err := e.countStep(step); err != nil {
		return false, err
	}
	return e.ticker.due || e.ticker.stop != Running, nil
}

// Stopped returns why Tick has returned stop. It is local.
func (e *Engine) Stopped() StopReason {
	if e == nil {
		return Running
	}
	return e.ticker.stop
}

// warm sizes the state, and grows the ring in the background. The first save would
// otherwise stall on fresh pages, which are ten times slower to fill. It is local.
func (e *Engine) warm(list []vars.Var) {
	t := &e.ticker
	t.warmed, t.ownBytes = true, vars.Bytes(list, e.team.Rank())
	if e.pending == nil && e.config.Schedule.Interval != schedule.Never {
		t.warming.Go(func() { e.targets[0].level.Group.Warm(t.ownBytes, e.config.Buffer) })
	}
}

// countStep finds out whether this step is to save or to stop.
func (e *Engine) countStep(step int) error {
	t := &e.ticker
	if t.poll == nil {
		if err := e.startTicking(step); err != nil {
			return err
		}
	}
	e.caller.Serve()
	result, failure := t.poll.Count()
	var err error
	if failure == nil && result != nil {
		err = e.act(result)
	}
	if t.stop == StopDeadline || t.stop == StopSignal {
		e.archiver.interrupted.Store(true)
	}
	e.recorder.step(step, t.stop)
	if failure := t.poll.Cast(e.fillBallot); failure != nil { // after a failure of Count, Cast returns that
		return fmt.Errorf("ckpt: tick: %w", failure)
	}
	if err != nil {
		return err
	}
	t.due = t.due || e.config.Schedule.StepDue(step, t.lastStep)
	t.counted, t.countedStep = true, step
	return nil
}

// Warnings watches for the signals that tell a rank that its job is about to end. Its methods are local.
type Warnings interface {
	// Catch adds a signal to those that are watched for, until Release.
	Catch(syscall.Signal)
	// Arrived reports whether any of them has arrived since it was added.
	Arrived() bool
	Release()
}

// CatchSignals has warnings watch for the signals that make Tick stop, until the engine is
// closed. It comes before Open, so that no signal is lost while a store opens and restores.
//
// If signals is nil, SIGTERM waits for the first Tick: it must still end a program that
// never ticks, whereas Go ignores the other two. CatchSignals is local.
func CatchSignals(warnings Warnings, signals []syscall.Signal) {
	if signals == nil {
		signals = []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
	}
	for _, sig := range signals {
		warnings.Catch(sig)
	}
}

// saved notes that the state of a step is being saved, or has been restored.
func (t *ticker) saved(step int, now time.Time) {
	t.saves++
	t.lastStep, t.lastSave, t.due, t.counted = step, now, false, false
}

func (e *Engine) startTicking(step int) error {
	// A forgotten Restore shows at once, and not at the first save.
	if err := cmp.Or(e.enter(callTick), e.writable()); err != nil {
		return err
	}
	t := &e.ticker
	if e.config.Signals == nil {
		t.warnings.Catch(syscall.SIGTERM)
	}
	if t.saves == 0 {
		t.lastStep = step - 1
	}
	nodes, err := team.Count(e.team, e.home.Group.FirstOnNode())
	if err != nil {
		return err
	}
	if t.team, err = e.team.Split(0); err != nil {
		return err
	}
	t.poll = schedule.NewPoll(t.team, e.clock, voteFields)
	if e.team.Rank() == 0 {
		history, _ := e.config.Home.History() // without one, the first save tells what saving costs
		t.timetable, t.quit = schedule.NewTimetable(e.config.Schedule, nodes, e.clock.Now(), history), make(chan struct{})
		go e.watchForHalt()
	}
	// A signal that came during the restore cannot wait for another step.
	ballot := make([]int64, voteFields)
	e.fillBallot(ballot)
	if err := t.team.Allreduce(ballot, team.Max); err != nil {
		return err
	}
	t.stop = StopReason(ballot[voteStop])
	return nil
}

// watchForHalt runs in the background, to keep a slow file system out of the program's steps.
func (e *Engine) watchForHalt() {
	for !tier.HaltRequested(e.config.Home) {
		select {
		case <-e.ticker.quit:
			return
		case <-e.clock.After(haltPeriod):
		}
	}
	e.ticker.halted.Store(true)
}

func (e *Engine) fillBallot(ballot []int64) {
	t := &e.ticker
	ballot[voteFewestSaves], ballot[voteOwnBytes] = -int64(t.saves), t.ownBytes
	if e.pending == nil || !e.saves.Ready() {
		ballot[voteSaveNotReady] = 1
	}
	if !e.flusher.runner.Ready() {
		ballot[voteFlushNotReady] = 1
	}
	if !e.archiver.runner.Ready() {
		ballot[voteArchiveNotReady] = 1
	}
	if t.timetable != nil {
		var reports []Report
		reports, t.noted = e.journal.after(t.noted)
		for _, r := range reports {
			t.timetable.Note(r.Event)
		}
		now := e.clock.Now()
		if e.pending == nil && t.timetable.SaveDue(now, t.lastSave) {
			ballot[voteDue] = 1
		}
		if t.timetable.MustStop(now, t.poll.Horizon()) {
			ballot[voteStop] = int64(StopDeadline)
		}
	}
	if t.warnings.Arrived() {
		ballot[voteStop] = int64(StopSignal)
	}
	if t.halted.Load() {
		ballot[voteStop] = int64(StopHalt)
	}
}

// act does what the ranks have voted for.
func (e *Engine) act(result []int64) (err error) {
	t := &e.ticker
	t.stop = max(t.stop, StopReason(result[voteStop]))
	if t.timetable != nil {
		t.timetable.Expect(result[voteOwnBytes] * int64(e.team.Size())) // as if all ranks were the largest
	}
	// A stop finishes all work by itself, and a vote about an earlier save is out of date.
	if t.stop != Running || -result[voteFewestSaves] != int64(t.saves) {
		return nil
	}
	t.due = t.due || result[voteDue] != 0
	if result[voteSaveNotReady] == 0 {
		err = e.settle()
	}
	if result[voteFlushNotReady] == 0 {
		e.flusher.runner.Advance()
	}
	if result[voteArchiveNotReady] == 0 {
		e.archiver.advance()
	}
	return err
}

// saveToStop makes the job's last checkpoint, and brings it to the home.
func (e *Engine) saveToStop(step int, list []vars.Var) error {
	e.ticker.stopping = true
	e.log.Info("ckpt: stopping", "reason", e.ticker.stop.String(), "step", step)
	e.flusher.unthrottle()
	before := e.settle()   // its failure is no reason to give up the last chance to save
	e.flusher.unthrottle() // that save may have queued a flush
	err := e.Save(step, list)
	if err == nil {
		err = e.Flush()
	}
	if err == nil {
		e.confirmHalt()
	}
	return errors.Join(before, err)
}

// confirmHalt removes the request to halt, if that is why the job stops. It is local.
func (e *Engine) confirmHalt() {
	if e.ticker.stop != StopHalt || e.team.Rank() != 0 {
		return
	}
	if err := tier.CancelHalt(e.config.Home); err != nil {
		e.log.Warn("ckpt: cannot remove the request to halt", "err", err)
	}
}

// close is collective, if the program has ticked.
func (t *ticker) close() error {
	<-t.warming.Idle()
	if t.warnings != nil {
		t.warnings.Release()
	}
	if t.quit != nil {
		close(t.quit)
	}
	if t.poll == nil {
		return nil
	}
	return errors.Join(t.poll.Close(), t.team.Free())
}
