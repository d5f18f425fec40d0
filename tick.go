package ckpt

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/control"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
)

// Tick is called once in each step. When a save is due, it starts one in the
// background. After a signal, near the deadline, or on `ckpt halt`, it saves
// durably in the main directory and returns stop. It also commits background
// saves that cannot commit by themselves, and returns their errors.
//
// Most calls only count. Ranks agree through a non-blocking reduction that lags
// by about a tenth of a second, or by a step if steps take longer. It is
// collective, with the same step on all ranks.
func (s *Store) Tick(step int, vars ...Var) (stop bool, err error) {
	t := &s.ticker
	if asked := t.asked; asked == nil || *asked != step {
		if _, err := s.Due(step); err != nil {
			return false, err
		}
	}
	switch t.asked = nil; {
	case t.stop != Running:
		return true, s.saveToStop(step, vars)
	case t.due:
		return false, s.SaveAsync(step, vars...)
	case !t.warmed:
		s.warm(vars)
	}
	return false, nil
}

// warm grows the ring in the background, so that the first save does not stall
// on fresh pages, which are ten times slower to fill. It is local.
func (s *Store) warm(vars []Var) {
	t, group := &s.ticker, s.group
	if t.warmed = true; s.pending != nil || s.opts.Interval.Time == Never {
		return
	}
	if s.tiers != nil {
		group = s.tiers.group
	}
	shares, _ := sharesOf(vars) // the save will report what is wrong
	var bytes int64
	for _, sh := range shares {
		bytes += int64(sh.count(s.team.Rank()) * sh.Type.Size)
	}
	t.warming.Go(func() { group.Prepare(stage.RingSize(bytes), s.opts.Buffer) })
}

// Due does the work of [Store.Tick] short of saving, and reports whether Tick
// would save at this step. A program whose variables are costly to build calls it
// in each step, and Tick only if it says so. It is collective.
func (s *Store) Due(step int) (bool, error) {
	t := &s.ticker
	if s.closed || t.team == nil {
		if err := s.startTicking(step); err != nil {
			return false, err
		}
	}
	if err := s.poll(); err != nil {
		return false, err
	}
	if n := s.opts.Interval.Steps; n > 0 && floorDiv(step, n) != floorDiv(t.lastStep, n) {
		t.due = true
	}
	t.askedStep = step
	t.asked = &t.askedStep
	return t.due || t.stop != Running, nil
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
func (s *Store) Stopped() StopReason { return s.ticker.stop }

// The ranks vote on these, and the highest value wins.
const (
	voteStop         = iota // a StopReason
	voteDue                 // by rank 0's clock
	voteSaveNotReady        // settling the pending save would wait, or there is none
	voteFlushNotReady
	voteStepTime // in nanoseconds
	votes
)

const (
	targetLag = 100 * time.Millisecond
	// maxLag bounds the steps between votes, in case steps become slow of a sudden.
	maxLag = 32
	// haltPeriod is how often rank 0 looks for a request to halt.
	haltPeriod = 500 * time.Millisecond
)

// A ticker is the state of Tick. A vote is cast in one call and counted a fixed
// number of calls later, the same on all ranks, so all act in the same step and
// none waits unless another is that many steps behind.
type ticker struct {
	team    team.Team // its own, since a background save uses the store's
	signals chan os.Signal
	halted  atomic.Bool
	quit    chan struct{}
	clock   schedule // on rank 0

	warmed  bool
	warming sync.WaitGroup

	ballot    []int64
	counted   func(wait bool) (bool, error)
	arrived   bool
	castAt    time.Time
	castAfter int // saves
	lag, left int // calls between votes, and until the next

	saves     int
	lastStep  int
	lastSave  time.Time
	due       bool
	stop      StopReason
	asked     *int // the step of a Due that Tick has not followed yet
	askedStep int
}

func (t *ticker) open(opts *Options) {
	if t.lastSave = time.Now(); opts.Signals != nil {
		t.catch(opts.Signals) // the program has asked for it, so it need not tick first
	}
}

func (t *ticker) catch(signals []syscall.Signal) {
	t.signals = make(chan os.Signal, 1)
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
	if err := s.usable(); err != nil {
		return err
	}
	// A forgotten Restore shows at once, and not at the first save.
	if err := errors.Join(s.writable(), s.settle()); err != nil {
		return err
	}
	t := &s.ticker
	if t.signals == nil {
		t.catch([]syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTERM})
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
	if s.team.Rank() == 0 {
		t.clock, t.quit = s.newSchedule(int(nodes[0])), make(chan struct{})
		go s.watchForHalt(t.quit)
	}
	t.team, err = s.team.Split(0)
	return err
}

// watchForHalt keeps a slow file system out of the program's steps.
func (s *Store) watchForHalt(quit <-chan struct{}) {
	for !control.HaltRequested(s.catalog.FS, s.catalog.Dir) {
		select {
		case <-quit:
			return
		case <-time.After(haltPeriod):
		}
	}
	s.ticker.halted.Store(true)
}

// poll counts the last vote and casts the next, when their time has come.
func (s *Store) poll() (err error) {
	t := &s.ticker
	if t.left--; t.counted != nil && !t.arrived {
		t.arrived, err = t.counted(t.left <= 0)
	}
	if err != nil {
		return fmt.Errorf("ckpt: tick: %w", err)
	}
	if t.left > 0 {
		return nil
	}
	stepTime := time.Duration(0)
	if t.counted != nil {
		stepTime = time.Since(t.castAt) / time.Duration(t.lag)
		err = s.act()
	}
	if failure := s.cast(stepTime); failure != nil {
		return fmt.Errorf("ckpt: tick: %w", failure)
	}
	return err
}

// act does what the ranks have voted for.
func (s *Store) act() (err error) {
	t := &s.ticker
	t.stop = max(t.stop, StopReason(t.ballot[voteStop]))
	if stepTime := t.ballot[voteStepTime]; stepTime > 0 {
		t.lag = min(max(int(int64(targetLag)/stepTime), 1), 2*t.lag, maxLag)
	}
	// A stop settles by itself, and a vote about an earlier save is out of date.
	if t.stop != Running || t.castAfter != t.saves {
		return nil
	}
	t.due = t.due || t.ballot[voteDue] != 0
	if t.ballot[voteSaveNotReady] == 0 {
		err = s.settle()
	}
	if t.ballot[voteFlushNotReady] == 0 {
		s.advanceFlushes(false)
	}
	return err
}

func (s *Store) cast(stepTime time.Duration) (err error) {
	t := &s.ticker
	t.lag = max(t.lag, 1)
	t.ballot = make([]int64, votes)
	t.ballot[voteStepTime] = int64(stepTime)
	if s.pending == nil || !s.pending.ready() {
		t.ballot[voteSaveNotReady] = 1
	}
	if !s.flushReady() {
		t.ballot[voteFlushNotReady] = 1
	}
	if s.team.Rank() == 0 {
		cost := s.costs()
		if s.pending == nil && t.clock.saveDue(t.lastSave, cost) {
			t.ballot[voteDue] = 1
		}
		// If this vote is not to stop, the next is counted two lags on, and the lag may double.
		if t.clock.mustStop(cost, 3*time.Duration(t.lag)*stepTime) {
			t.ballot[voteStop] = int64(StopDeadline)
		}
	}
	if len(t.signals) > 0 {
		t.ballot[voteStop] = int64(StopSignal)
	}
	if t.halted.Load() {
		t.ballot[voteStop] = int64(StopHalt)
	}
	t.castAt, t.castAfter, t.left, t.arrived = time.Now(), t.saves, t.lag, false
	t.counted, err = t.team.StartMax(t.ballot)
	if err != nil {
		t.counted = nil
	}
	return err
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
		if err := control.CancelHalt(s.catalog.FS, s.catalog.Dir); err != nil {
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
	if t.counted != nil && !t.arrived {
		_, err = t.counted(true)
	}
	if t.team != nil {
		err = errors.Join(err, t.team.Free())
	}
	return err
}
