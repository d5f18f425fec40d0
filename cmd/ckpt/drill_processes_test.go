//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/drill"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// daemon is a script's way to leave behind a process that has left its session and its parent, and
// ignores SIGTERM. Its id goes to the file $1.
const daemon = `(trap '' TERM; setsid sleep 300 & echo $! >>"$1"); `

// running returns those of the processes in a file that still sleep.
func running(t *testing.T, file string) (pids []string) {
	t.Helper()
	ids, err := os.ReadFile(file)
	check(t, err)
	for pid := range strings.FieldsSeq(string(ids)) {
		if command, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.Contains(string(command), "300") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting until ", what)
		}
	}
}

func TestDrillEndsItsOwnProcessesAndNoOthers(t *testing.T) {
	t.Parallel()
	bystander := exec.CommandContext(t.Context(), "sleep", "300") // a child of the drill's process too
	check(t, bystander.Start())
	t.Cleanup(func() { _ = bystander.Wait() })
	pids := filepath.Join(t.TempDir(), "pids")
	r := drilled(t, 0, "--every 29 --signals 1", "sh", "-c", daemon+`"$0" {dir} long; true`, planted(t, "")[0], pids)
	noted(t, r, "left processes running")
	if left := running(t, pids); len(left) > 0 || !ended(r, drill.Stopped) {
		t.Errorf("the processes %v are left, after %v", left, r.Runs)
	}
	if command, _ := os.ReadFile("/proc/" + strconv.Itoa(bystander.Process.Pid) + "/cmdline"); len(command) == 0 {
		t.Error("it has ended another's process")
	}
}

// Without namespaces, nothing but the drill ends the ranks, and nothing but mpirun removes its files.
func TestDrillLetsMpirunCleanUp(t *testing.T) {
	t.Parallel()
	temporary, pids := t.TempDir(), filepath.Join(t.TempDir(), "pids")
	rank := `echo $$ >>"$1"; exec "$0" "$2" mpi long 300`
	r := drilled(t, 0, "--every 29 --kills 1 --signals 1", "env", "TMPDIR="+temporary, "sh", "-c", `"$@"; true`, "sh",
		"../../scripts/mpirun.sh", "-n", "2", "sh", "-c", rank, planted(t, "")[0], pids, "{dir}")
	for _, l := range launches(r, "signals") {
		if l.Signal != "" && !strings.HasPrefix(l.Recipient, "mpi") && l.Recipient != "prterun" {
			t.Errorf("the signal did not go through the launcher: %v", l)
		}
	}
	files, _ := os.ReadDir(temporary)
	if left := running(t, pids); len(left)+len(files) > 0 || !ended(r, drill.Stopped) {
		t.Errorf("the ranks %v and the files %v are left, after %v", left, files, r.Runs)
	}
}

func TestDrillInterrupted(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			work, pids := t.TempDir(), filepath.Join(t.TempDir(), "pids")
			cmd := exec.CommandContext(t.Context(), mpitest.Build(t, "."), "drill", "--work", work, "--",
				"sh", "-c", daemon+`echo $$ >>"$1"; exec "$0" {dir} endless 300`, planted(t, "")[0], pids)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			check(t, cmd.Start())
			eventually(t, "the program runs", func() bool { return exists(pids) && len(running(t, pids)) == 2 })
			check(t, syscall.Kill(-cmd.Process.Pid, sig)) // the group, as a terminal does
			_ = cmd.Wait()
			if sig == syscall.SIGKILL {
				eventually(t, "the processes end", func() bool { return len(running(t, pids)) == 0 })
				return
			}
			files, _ := os.ReadDir(work)
			if left := running(t, pids); len(left)+len(files) > 0 || cmd.ProcessState.ExitCode() != 128+int(sig) {
				t.Errorf("%v, and the processes %v and the files %v are left", cmd.ProcessState, left, files)
			}
		})
	}
}
