//go:build unix

package relaunch

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/term"
)

// warnings are the signals that are passed on without ending the relaunches.
var warnings = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}

// detach takes a command off the terminal, if there is one. In our process group
// it would get Ctrl-C twice, and mpirun takes the second for an order to skip its
// clean-up.
func detach(cmd *exec.Cmd) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		cmd.Stdin, cmd.SysProcAttr = nil, &syscall.SysProcAttr{Setpgid: true}
	}
}

// forward passes a signal on to a command that has started.
func forward(cmd *exec.Cmd, s os.Signal) {
	target := cmd.Process.Pid
	if cmd.SysProcAttr != nil && (s == syscall.SIGINT || s == syscall.SIGQUIT) {
		target = -target // the whole group, as the terminal would
	}
	_ = syscall.Kill(target, s.(syscall.Signal)) // it may have just ended
}
