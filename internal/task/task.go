// Package task runs the library's background work.
//
// A task is a chain of phases. Each phase waits for some local work, such as a write
// to the disk, and then takes a collective step, such as the commit. Where MPI lets
// any goroutine communicate, a goroutine runs the whole task. Elsewhere the local work
// still goes on in the background, but the collective steps wait for the program's next
// call on the store. No other package knows the difference.
package task

import (
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/team"
)

// A Phase is one stretch of a task.
type Phase struct {
	// After, if not nil, returns a channel that is closed once Run may begin. It is local.
	After func() <-chan struct{}
	// Run takes the collective step, and returns the next phase, or nil after the last.
	Run func() *Phase
}

func (p *Phase) ready() bool { return p.After == nil || isClosed(p.After()) }

func (p *Phase) step() *Phase {
	if p.After != nil {
		<-p.After()
	}
	return p.Run()
}

// A Runner runs tasks one at a time, in the order in which they were started. The zero
// Runner runs them on a goroutine, which suits tasks that do not communicate.
type Runner struct {
	// team is set if the program's goroutine has to take the collective steps. Only
	// that goroutine then uses the runner.
	team  team.Team
	queue []*Phase // the next phase of each task

	caller *Caller
	mu     sync.Mutex
	last   chan struct{} // closed when the goroutine of the last task has ended
}

// A Caller stands for the program's goroutine, which all runners of a store share.
type Caller struct {
	concurrent bool
	requests   chan func()
	waiting    atomic.Bool
}

// NewCaller finds out whether goroutines may communicate on all ranks. It is collective.
func NewCaller(t team.Team) (*Caller, error) {
	concurrent, err := team.All(t, t.Can().Concurrent)
	return &Caller{concurrent: concurrent, requests: make(chan func())}, err
}

// Concurrent reports whether tasks run without holding up the program. It is local.
func (c *Caller) Concurrent() bool { return c.concurrent }

// Waiting reports whether the program is waiting for a task, and so leaves its cores idle. It
// is local, and any goroutine may call it.
func (c *Caller) Waiting() bool { return c.waiting.Load() }

// NewRunner returns a runner for tasks that communicate on t. All ranks of t must start
// the same tasks. It is local.
func (c *Caller) NewRunner(t team.Team) *Runner {
	if c.concurrent {
		return &Runner{caller: c}
	}
	return &Runner{caller: c, team: t}
}

// Serve does the work that a task has asked for through [Runner.OnCaller], if there is
// any. The program's goroutine calls it. It is local.
func (c *Caller) Serve() {
	select {
	case work := <-c.requests:
		work()
	default:
	}
}

// OnCaller returns a function by which a task has work done on the program's goroutine,
// during the program's next call on the store. That is for libhdf5, which the program
// may be using itself at any other time. It returns nil if the tasks' steps run on that
// goroutine anyway.
func (r *Runner) OnCaller() func(work func()) {
	if r.team != nil {
		return nil
	}
	return func(work func()) {
		done := make(chan struct{})
		r.caller.requests <- func() {
			defer close(done)
			work()
		}
		<-done
	}
}

// Start adds a task, given its first phase. It is local, and does not wait.
func (r *Runner) Start(first *Phase) {
	if r.team != nil {
		r.queue = append(r.queue, first)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	before, done := r.last, make(chan struct{})
	r.last = done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		Complete(first)
	}()
}

// Go adds a task that does not communicate. It is for the zero Runner.
func (r *Runner) Go(work func()) {
	r.Start(&Phase{Run: func() *Phase {
		work()
		return nil
	}})
}

// Complete runs a whole task on the calling goroutine. It is collective.
func Complete(p *Phase) {
	for p != nil {
		p = p.step()
	}
}

// Idle returns a channel that is closed once the tasks that run on a goroutine have
// ended. Tasks that are started later do not count. It is local.
func (r *Runner) Idle() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil {
		r.last = make(chan struct{})
		close(r.last)
	}
	return r.last
}

// Ready reports whether the caller's local work is done, so that the next phase, if
// there is one, would not keep it waiting. It is local.
func (r *Runner) Ready() bool {
	if len(r.queue) > 0 {
		return r.queue[0].ready()
	}
	return isClosed(r.Idle())
}

// Advance takes the collective steps for which all ranks are ready. It is collective.
func (r *Runner) Advance() {
	for len(r.queue) > 0 {
		// After a failure of the team, the step fails at once and cleans up.
		if ready, err := team.All(r.team, r.Ready()); err == nil && !ready {
			return
		}
		r.step()
	}
}

// Wait returns once all tasks have ended. It is collective.
func (r *Runner) Wait() {
	var requests chan func()
	if r.caller != nil {
		requests = r.caller.requests
		r.caller.waiting.Store(true)
		defer r.caller.waiting.Store(false)
	}
	for len(r.queue) > 0 {
		r.step()
	}
	for idle := r.Idle(); ; {
		select {
		case work := <-requests:
			work()
		case <-idle:
			return
		}
	}
}

func (r *Runner) step() {
	r.queue[0] = r.queue[0].step()
	if r.queue[0] == nil {
		r.queue = r.queue[1:]
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
