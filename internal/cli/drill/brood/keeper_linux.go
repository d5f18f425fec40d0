package brood

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/cli/relaunch"
)

const (
	keeperName = "ckpt-drill-keeper"
	// grace is for a launcher to end the ranks on other nodes, and to remove its files from /tmp and /dev/shm.
	grace = 5 * time.Second
	// patience is for a killed process to leave the kernel, where it may be syncing a large file.
	patience = 2 * time.Minute
	// lingering is for what ends by itself just after the command, as mpirun's ssh does.
	lingering   = 200 * time.Millisecond
	sweepPeriod = 20 * time.Millisecond
)

// Any program that can call Start must be able to be the keeper, and that includes a test.
func init() {
	if len(os.Args) > 1 && os.Args[0] == keeperName {
		_ = json.NewEncoder(os.Stdout).Encode(keep(os.Args[1:])) // The reader may have been killed.
		syscall.Exit(0)                                          // without the race detector's pause
	}
}

// keep runs a command, and returns once none of its descendants is left.
func keep(argv []string) (exit Exit) {
	dismissed := make(chan os.Signal, 1)
	signal.Notify(dismissed, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // An error means the same as the end.
		dismissed <- syscall.SIGHUP
	}()
	cmd := exec.Command(argv[0], argv[1:]...)
	// In a group of its own, a script's "kill 0" spares the keeper.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stderr, os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return Exit{Status: relaunch.StartStatus(err)}
	}
	status, gone := make(chan int, 1), make(chan struct{})
	go reap(cmd.Process.Pid, status, gone)
	select {
	case exit.Status = <-status:
		select {
		case <-gone:
		case <-time.After(lingering):
		}
		exit.Leftovers, exit.Survivors = sweep(gone)
	case <-dismissed:
		_, exit.Survivors = sweep(gone)
		if len(exit.Survivors) == 0 {
			exit.Status = <-status
		}
	}
	return exit
}

// reap waits for all children, which include the adopted ones, and sends the status of the first.
func reap(first int, status chan<- int, gone chan<- struct{}) {
	defer close(gone)
	for {
		var end syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &end, syscall.WALL, nil); {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid == first:
			status <- relaunch.Status(end)
			first = 0
		}
	}
}

// sweep kills descendants until gone is closed, and returns how many workers it found at first.
// Launchers get SIGTERM and some time, because SIGKILL would leave their files behind.
func sweep(gone <-chan struct{}) (workers int, survivors []int) {
	for began, first := time.Now(), true; ; first = false {
		var launchers []process
		survivors = nil
		for _, p := range descendants(os.Getpid()) {
			survivors = append(survivors, p.pid)
			if p.role() != worker && time.Since(began) < grace {
				launchers = append(launchers, p)
			} else if p.signal(syscall.SIGKILL) == nil && first && !p.zombie {
				workers++
			}
		}
		for _, p := range launchers {
			if first { // mpirun takes a second signal for an order to skip its clean-up
				_ = p.signal(syscall.SIGTERM) // it may have ended
			}
		}
		select {
		case <-gone:
			return workers, nil
		case <-time.After(sweepPeriod):
		}
		if len(survivors) > 0 && time.Since(began) > patience {
			return workers, survivors
		}
	}
}
