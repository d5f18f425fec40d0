package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// Tick is called once in each step. When a save is due, it starts one in the
// background. After a signal, near the deadline, or on `ckpt halt`, it saves
// durably in the main directory and returns stop. It also commits background
// saves that cannot commit by themselves, and returns their errors.
//
// Most calls only count. Ranks agree through a non-blocking reduction that lags
// by about a tenth of a second, or by a step or two if steps take longer. It is
// collective, with the same step on all ranks.
func (s *Store) Tick(step int, vars ...Var) (stop bool, err error) {
	if err := s.usable(); err != nil {
		return false, err
	}
	t := &s.ticker
	if asked := t.asked; asked == nil || *asked != step {
		if err := s.countStep(step); err != nil {
			return false, err
		}
	}
	switch t.asked = nil; {
	case t.stop != Running:
		return true, s.saveToStop(step, vars)
	case t.due:
		return false, s.saveAsync(step, vars, s.errands.send)
	case !t.warmed:
		s.warm(vars)
	}
	return false, nil
}

// warm sizes the state, and grows the ring in the background, so that the first
// save does not stall on fresh pages, which are ten times slower to fill. It is local.
func (s *Store) warm(list []Var) {
	t, group := &s.ticker, s.group
	t.ownBytes += vars.Bytes(unwrap(list), s.team.Rank())
	if t.warmed = true; s.pending != nil || s.opts.Interval.Time == Never {
		return
	}
	if s.tiers != nil {
		group = s.tiers.group
	}
	t.warming.Go(func() { group.Warm(t.ownBytes, s.opts.Buffer) })
}

// Due does the work of [Store.Tick] short of saving, and reports whether Tick
// would save at this step. A program whose variables are costly to build calls it
// in each step, and Tick only if it says so. It is collective.
func (s *Store) Due(step int) (bool, error) {
	if err := s.usable(); err != nil {
		return false, err
	}
	if err := s.countStep(step); err != nil {
		return false, err
	}
	return s.ticker.due || s.ticker.stop != Running, nil
}

// countStep finds out whether this step is to save or to stop.
func (s *Store) countStep(step int) error {
	t := &s.ticker
	if t.poll == nil {
		if err := s.startTicking(step); err != nil {
			return err
		}
	}
	s.errands.run()
	if err := s.vote(); err != nil {
		return err
	}
	if n := s.opts.Interval.Steps; n > 0 && floorDiv(step, n) != floorDiv(t.lastStep, n) {
		t.due = true
	}
	t.askedStep = step
	t.asked = &t.askedStep
	return nil
}

func floorDiv(a, b int) int { return (a - (a%b+b)%b) / b }

// A StopReason says why [Store.Tick] has returned stop.
type StopReason int

// The reasons. A job script resubmits after the first two.
const (
	Running StopReason = iota
	StopDeadline
	StopSignal
	StopHalt
)

// String returns the reason as a word.
func (r StopReason) String() string {
	return map[StopReason]string{Running: "running", StopDeadline: "deadline", StopSignal: "signal", StopHalt: "halt"}[r]
}

// Stopped returns why Tick has returned stop, which is the same on all ranks. It is local.
func (s *Store) Stopped() StopReason {
	if s == nil {
		return Running
	}
	return s.ticker.stop
}

// The ranks vote on these, and the highest value wins.
const (
	voteStop         = iota // a StopReason
	voteDue                 // by rank 0's clock
	voteSaveNotReady        // settling the pending save would wait, or there is none
	voteFlushNotReady
	voteFewestSaves // that a rank had begun when it voted, negated
	voteOwnBytes
	votes
)

// haltPeriod is how often rank 0 looks for a request to halt.
const haltPeriod = 500 * time.Millisecond

// A ticker is the state of Tick.
type ticker struct {
	team    team.Team // its own, since a background save uses the store's
	poll    *schedule.Poll
	signals chan os.Signal
	halted  atomic.Bool
	quit    chan struct{}
	clock   timetable // on rank 0
	meters  meters    // likewise

	warmed  bool
	warming sync.WaitGroup
	// ownBytes is this rank's part of the state at the first Tick, and firstState
	// the whole, if all ranks are as large as the largest.
	ownBytes, firstState int64

	saves     int
	lastStep  int
	lastSave  time.Time
	due       bool
	stop      StopReason
	asked     *int // the step of a Due that Tick has not followed yet
	askedStep int
}

// open catches signals early, so that one during a long restore is not lost.
// SIGTERM waits for the first Tick unless it is named: it must still end a program
// that never ticks, whereas Go drops the other two.
func (t *ticker) open(opts *Options) {
	t.lastSave, t.signals = time.Now(), make(chan os.Signal, 1)
	signals := opts.Signals
	if signals == nil {
		signals = []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
	}
	for _, sig := range signals {
		signal.Notify(t.signals, sig)
	}
}

// saved notes that the state of a step is being saved, or was restored.
func (t *ticker) saved(step int) {
	t.saves++
	t.lastStep, t.lastSave, t.due, t.asked = step, time.Now(), false, nil
}

func (s *Store) startTicking(step int) (err error) {
	// A forgotten Restore shows at once, and not at the first save.
	if err := cmp.Or(s.enter(methodTick), s.writable()); err != nil {
		return err
	}
	t := &s.ticker
	if s.opts.Signals == nil {
		signal.Notify(t.signals, syscall.SIGTERM)
	}
	if t.saves == 0 {
		t.lastStep = step - 1
	}
	nodes := []int64{0}
	if s.group.FirstOnNode() {
		nodes[0] = 1
	}
	if err := s.team.Allreduce(nodes, team.Sum); err != nil {
		return err
	}
	if t.team, err = s.team.Split(0); err != nil {
		return err
	}
	if t.poll = schedule.NewPoll(t.team, votes); s.team.Rank() == 0 {
		t.clock, t.meters, t.quit = s.newSchedule(int(nodes[0])), s.newMeters(int(nodes[0])), make(chan struct{})
		go s.watchForHalt(t.quit)
	}
	// A warning that came during the restore cannot wait for another step.
	ballot := make([]int64, votes)
	s.fillBallot(ballot)
	if err := t.team.Allreduce(ballot, team.Max); err != nil {
		return err
	}
	t.stop = StopReason(ballot[voteStop])
	return nil
}

// watchForHalt keeps a slow file system out of the program's steps.
func (s *Store) watchForHalt(quit <-chan struct{}) {
	for !tier.HaltRequested(directory.Store{FS: s.catalog.FS, Dir: s.catalog.Dir}) {
		select {
		case <-quit:
			return
		case <-time.After(haltPeriod):
		}
	}
	s.ticker.halted.Store(true)
}

// vote counts the last vote and casts the next, when their time has come.
func (s *Store) vote() (err error) {
	poll := s.ticker.poll
	result, failure := poll.Count()
	if failure == nil && result != nil {
		err = s.act(result)
	}
	if failure := poll.Cast(s.fillBallot); failure != nil { // which repeats that of Count
		return fmt.Errorf("ckpt: tick: %w", failure)
	}
	return err
}

// act does what the ranks have voted for.
func (s *Store) act(result []int64) (err error) {
	t := &s.ticker
	t.stop = max(t.stop, StopReason(result[voteStop]))
	t.firstState = result[voteOwnBytes] * int64(s.team.Size())
	// A stop settles by itself, and a vote about an earlier save is out of date.
	if t.stop != Running || -result[voteFewestSaves] != int64(t.saves) {
		return nil
	}
	t.due = t.due || result[voteDue] != 0
	if result[voteSaveNotReady] == 0 {
		err = s.settle()
	}
	if result[voteFlushNotReady] == 0 {
		s.advanceFlushes(false)
	}
	return err
}

func (s *Store) fillBallot(ballot []int64) {
	t := &s.ticker
	ballot[voteFewestSaves], ballot[voteOwnBytes] = -int64(t.saves), t.ownBytes
	if s.pending == nil || !s.pending.ready() {
		ballot[voteSaveNotReady] = 1
	}
	if !s.flushReady() {
		ballot[voteFlushNotReady] = 1
	}
	if s.team.Rank() == 0 {
		cost := s.nextCost()
		if s.pending == nil && t.clock.saveDue(t.lastSave, cost) {
			ballot[voteDue] = 1
		}
		if t.clock.mustStop(cost, t.poll.Horizon()) {
			ballot[voteStop] = int64(StopDeadline)
		}
	}
	if len(t.signals) > 0 {
		ballot[voteStop] = int64(StopSignal)
	}
	if t.halted.Load() {
		ballot[voteStop] = int64(StopHalt)
	}
}

func (s *Store) saveToStop(step int, vars []Var) error {
	reason := s.ticker.stop
	s.log.Info("ckpt: stopping", "reason", reason.String(), "step", step)
	// The last chance to save is not given up because a save before has failed.
	s.hurryFlushes()
	before := s.settle()
	s.hurryFlushes() // that save may have queued one
	err := s.Save(step, vars...)
	if err == nil {
		err = s.Flush()
	}
	if err == nil && reason == StopHalt && s.team.Rank() == 0 {
		if err := tier.CancelHalt(directory.Store{FS: s.catalog.FS, Dir: s.catalog.Dir}); err != nil {
			s.log.Warn("ckpt: cannot remove the request to halt", "err", err)
		}
	}
	return errors.Join(before, err)
}

// close is collective, if the program has ticked.
func (t *ticker) close() (err error) {
	t.warming.Wait()
	if t.signals != nil {
		signal.Stop(t.signals)
	}
	if t.quit != nil {
		close(t.quit)
	}
	if t.poll != nil {
		err = errors.Join(t.poll.Close(), t.team.Free())
	}
	return err
}
