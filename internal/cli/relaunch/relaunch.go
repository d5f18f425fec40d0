// Package relaunch starts a command again when it fails.
package relaunch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// Statuses other than the command's own, as a shell reports them.
const (
	unfinished  = 1
	cannotStart = 126
	notFound    = 127
	signalled   = 128
)

// Status returns the status that a shell reports for a command that has ended.
func Status(end syscall.WaitStatus) int {
	if end.Signaled() {
		return SignalStatus(end.Signal())
	}
	return end.ExitStatus()
}

// SignalStatus returns that of a command which a signal has ended.
func SignalStatus(sig syscall.Signal) int { return signalled + int(sig) }

// StartStatus returns that of a command which could not be started.
func StartStatus(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return notFound
	}
	return cannotStart
}

const (
	haltPoll = 250 * time.Millisecond
	// haltMemory is how long a request counts once it is gone: a job removes it
	// before it exits.
	haltMemory = time.Minute
)

// A Job is a command and the rules for relaunching it.
type Job struct {
	Command []string
	Retries int
	// Backoff is the first pause. It doubles up to MaxBackoff, and starts over
	// after a launch that lasted longer than that.
	Backoff, MaxBackoff time.Duration
	// Final lists the statuses that are not worth another launch.
	Final []int
	// DoneFile, if set, must be written by a launch for status 0 to be believed.
	DoneFile string
	// Halted reports whether a halt is requested.
	Halted func() bool
	// Environ, if not nil, returns the environment of a launch.
	Environ func() []string
	Logf    func(format string, args ...any)

	signals  chan os.Signal
	stopped  os.Signal // the first that means stop
	haltSeen time.Time
}

// Run returns the status of the last launch.
func (j *Job) Run() int {
	j.signals = make(chan os.Signal, 16)
	signal.Notify(j.signals, append([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}, warnings...)...)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(j.signals, syscall.SIGHUP)
	}
	defer signal.Stop(j.signals)
	for retry, pause := 0, j.Backoff; ; retry, pause = retry+1, 2*pause {
		start := time.Now()
		status, failure, err := j.launch()
		switch {
		case err != nil:
			j.Logf("%v", err)
			return StartStatus(err)
		case status == 0:
			return 0
		}
		if time.Since(start) > j.MaxBackoff {
			pause = j.Backoff
		}
		pause = min(pause, j.MaxBackoff)
		if j.objection(status, retry) == "" {
			j.Logf("%s; relaunch %d of %d in %v", failure, retry+1, j.Retries, pause)
			j.sleep(pause)
		}
		if why := j.objection(status, retry); why != "" {
			j.Logf("%s; not relaunching: %s", failure, why)
			return status
		}
	}
}

// objection returns the reason not to relaunch, if there is one.
func (j *Job) objection(status, retry int) string {
	switch {
	case j.stopped != nil:
		return fmt.Sprintf("received signal %d (%v)", j.stopped, j.stopped)
	case j.halting():
		return "a halt was requested"
	case slices.Contains(j.Final, status):
		return "that status is final"
	case retry >= j.Retries:
		return fmt.Sprintf("the limit of %d is reached", j.Retries)
	}
	return ""
}

func (j *Job) halting() bool {
	if j.Halted() {
		j.haltSeen = time.Now()
	}
	return time.Since(j.haltSeen) < haltMemory
}

// sleep pauses between launches. Any signal ends the pause, since no job is there to receive it.
func (j *Job) sleep(pause time.Duration) {
	for over, poll := time.After(pause), time.Tick(haltPoll); !j.halting(); {
		select {
		case j.stopped = <-j.signals:
			return
		case <-over:
			return
		case <-poll:
		}
	}
}

// launch runs the command once, and says how it failed unless its status is 0.
func (j *Job) launch() (status int, failure string, _ error) {
	cmd := exec.Command(j.Command[0], j.Command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if j.Environ != nil {
		cmd.Env = j.Environ()
	}
	detach(cmd)
	before := j.doneAt()
	j.halting()
	if err := cmd.Start(); err != nil {
		return 0, "", err
	}
	if err := j.wait(cmd); cmd.ProcessState == nil {
		return 0, "", err
	}
	switch end := cmd.ProcessState.Sys().(syscall.WaitStatus); {
	case end.Signaled():
		return Status(end), fmt.Sprintf("the command died of signal %d (%v)", end.Signal(), end.Signal()), nil
	case end.ExitStatus() == 0 && j.DoneFile != "" && j.doneAt().Equal(before):
		return unfinished, "the command exited with status 0 but did not write " + j.DoneFile, nil
	default:
		return end.ExitStatus(), fmt.Sprint("the command exited with status ", end.ExitStatus()), nil
	}
}

func (j *Job) wait(cmd *exec.Cmd) error {
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	var halted chan bool // while a look is under way, which in a bucket may take too long to keep a signal waiting
	for poll := time.Tick(haltPoll); ; {
		select {
		case err := <-ended:
			return err
		case <-poll:
			if halted == nil {
				halted = make(chan bool, 1)
				go func(answer chan<- bool) { answer <- j.Halted() }(halted)
			}
		case seen := <-halted:
			halted = nil
			if seen {
				j.haltSeen = time.Now()
			}
		case s := <-j.signals:
			forward(cmd, s)
			if j.stopped == nil && !slices.Contains(warnings, s) {
				j.stopped = s
			}
		}
	}
}

func (j *Job) doneAt() time.Time {
	info, err := os.Stat(j.DoneFile)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
