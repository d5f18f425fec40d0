package brood

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Brood is a running command and its descendants. One goroutine uses it at a time.
type Brood struct {
	keeper   *exec.Cmd
	lifeline io.Closer
	report   bytes.Buffer
	done     chan struct{}
	workers  []*os.Process
}

// Start runs a command in a session of its own, with no input and with its output in log.
// End must follow.
func Start(argv, env []string, log *os.File) (*Brood, error) {
	b := &Brood{done: make(chan struct{})}
	b.keeper = &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{keeperName}, argv...), Env: env,
		Stdout: &b.report, Stderr: log, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	var err error
	if b.lifeline, err = b.keeper.StdinPipe(); err != nil {
		return nil, err
	}
	if err := b.keeper.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = b.keeper.Wait() // Its report tells more, and End misses that if it has failed.
		close(b.done)
	}()
	return b, nil
}

// Done is closed once no process is left.
func (b *Brood) Done() <-chan struct{} { return b.done }

// End kills the processes that are left, and waits until they are gone.
func (b *Brood) End() (exit Exit, _ error) {
	_ = b.lifeline.Close() // It is closed already if the keeper has ended.
	<-b.done
	b.release()
	if err := json.Unmarshal(b.report.Bytes(), &exit); err != nil {
		return exit, fmt.Errorf("the process that watches over the command has failed: %v", b.keeper.ProcessState)
	}
	if len(exit.Survivors) > 0 {
		return exit, fmt.Errorf("cannot end the processes %v", exit.Survivors)
	}
	return exit, nil
}

// Muster finds the processes that Freeze acts on, which are all but MPI's launchers. That takes
// milliseconds, which Freeze cannot spare.
func (b *Brood) Muster() {
	b.release()
	for _, p := range b.members() {
		if handle := p.handle(); handle != nil && p.role() == worker {
			b.workers = append(b.workers, handle)
		}
	}
}

func (b *Brood) members() []process {
	select {
	case <-b.done: // The keeper's id may be another's by now.
		return nil
	default:
		return descendants(b.keeper.Process.Pid)
	}
}

func (b *Brood) release() {
	for _, p := range b.workers {
		_ = p.Release() // never fails on Linux
	}
	b.workers = nil
}

// Freeze suspends the mustered processes, so that the caller can see where they are before it ends them.
func (b *Brood) Freeze() { b.tell(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (b *Brood) Thaw() { b.tell(syscall.SIGCONT) }

func (b *Brood) tell(sig syscall.Signal) {
	for _, p := range slices.Backward(b.workers) { // The ranks come last, and matter most.
		_ = p.Signal(sig) // it may have ended
	}
}

// Warn sends the signal of a name such as USR1, and returns the name of the program that got it.
// That is MPI's launcher if the signal is USR1, the only one that all launchers pass on. Otherwise
// it is the process that has the given file open. A shell around either would die of the signal.
func (b *Brood) Warn(signal, file string) (recipient string, _ error) {
	sig, members := unix.SignalNum("SIG"+signal), b.members()
	i := slices.IndexFunc(members, func(p process) bool { return sig == syscall.SIGUSR1 && p.role() == launcher })
	if info, err := os.Stat(file); i < 0 && err == nil {
		i = slices.IndexFunc(members, func(p process) bool { return p.holds(info) })
	}
	if i < 0 {
		return "", errors.New("neither a known launcher nor rank 0 is among the command's processes")
	}
	return members[i].name, members[i].signal(sig)
}
