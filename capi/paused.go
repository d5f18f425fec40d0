//go:build !nompi

package main

// #include "ckpt.h"
import "C"

import (
	"errors"
	"fmt"
	"iter"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// A pausedCall is a call of the engine that is waiting in its callback. That turns a callback into a
// begin and an end, between which the program does the callback's work. So no exception or
// longjmp of the program has to pass through Go.
//
// The call runs as a coroutine. That keeps it on the program's thread, as MPI may require.
type pausedCall struct {
	name   string // "restore" or "save"
	step   int    // of a save
	thread int
	next   func() (struct{}, bool)

	begun   bool  // the program has been told of this pause
	lastErr error // of the program's calls during this pause
	verdict error // what the callback is to return
	result  error
}

// begin continues to the next pause of the named call. Unless that call has already paused
// again, it starts run, whose callback must return what pause returns.
func (s *store) begin(name string, step int, run func(pause func() error) error) error {
	if p := s.paused; p != nil && p.name == name && p.step == step && !p.begun {
		p.begun = true
		return nil
	}
	if err := s.cancel(); err != nil {
		return err
	}
	p := &pausedCall{name: name, step: step, thread: syscall.Gettid(), begun: true}
	p.next, _ = iter.Pull(func(yield func(struct{}) bool) {
		p.result = run(func() error {
			yield(struct{}{})
			return p.verdict
		})
	})
	s.paused = p
	_, err := s.resume(nil)
	return err
}

// resume lets the callback return a verdict, and runs the call until it pauses again or ends.
func (s *store) resume(verdict error) (ended bool, _ error) {
	p := s.paused
	if p.thread != syscall.Gettid() {
		return false, usage("only the thread that began the %s can end it", p.name)
	}
	p.verdict, p.lastErr, s.paused = verdict, nil, nil // a panic ends the call too
	if _, pausedAgain := p.next(); !pausedAgain {
		return true, p.result
	}
	s.paused = p
	return false, nil
}

// during returns an error unless the program is between the begin and the end of the named call.
func (s *store) during(name string) error {
	if p := s.paused; p == nil || p.name != name || !p.begun {
		return usage("the call belongs between ckpt_%s_begin and ckpt_%[1]s_end", name)
	}
	return nil
}

// end gives the program's status to the named call.
func (s *store) end(name string, status C.int) error {
	if err := s.during(name); err != nil {
		return err
	}
	var verdict error
	switch last := s.paused.lastErr; {
	case status == C.CKPT_OK:
	case status == C.CKPT_ERR_SKIP && name == restoring:
		verdict = errs.ErrSkip
	case status != codeOf(last):
		verdict = fmt.Errorf("%w: status %d", errs.ErrProgram, status)
	case errors.Is(last, errNotFound), errors.Is(last, errUsage):
		// These sentinels do not travel between ranks, which must all return the same code.
		verdict = fmt.Errorf("%w: %s", errs.ErrProgram, last.Error())
	default:
		verdict = last
	}
	if ended, err := s.resume(verdict); ended || err != nil {
		return err
	}
	s.paused.begun = false
	return errAgain
}

// cancel ends the paused call with an error, and returns that. It returns nil if there is none.
func (s *store) cancel() (err error) {
	for s.paused != nil && err == nil {
		_, err = s.resume(fmt.Errorf("%w: it made another call before ckpt_%s_end had ended this one", errs.ErrProgram, s.paused.name))
	}
	return err
}

// The names of the calls that pause.
const (
	restoring = "restore"
	saving    = "save"
)
