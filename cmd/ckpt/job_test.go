//go:build linux

package main

import (
	"bufio"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/health"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func TestRun(t *testing.T) {
	for name, c := range map[string]struct {
		flags    []string
		script   string
		code     exitCode
		launches int
	}{
		"success":    {nil, "", 0, 1},
		"third time": {nil, `[ $(wc -l <log) = 3 ]`, 0, 3},
		"limit":      {line("--retries", "2"), "exit 7", 7, 3},
		"killed":     {line("--retries", "1"), "kill -KILL $$", 137, 2},
		"final":      {line("--final", "2,9"), "exit 9", 9, 1},
		"halted":     {line("--dir", "."), "touch ckpt.halt; exit 4", 4, 1},
		"false 0":    {line("--done-file", "done"), `[ $(wc -l <log) = 1 ] || touch done`, 0, 2},
		"stale file": {line("--done-file", "stale", "--retries", "1"), "", 1, 2},
		"arguments":  {nil, `[ "$#|$1|$2|$3" = '3|--retries|$HOME *|' ]`, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			check(t, os.WriteFile("stale", nil, 0o666))
			args := append(line("run", "--backoff", "1ms"), c.flags...)
			call(t, c.code, append(args, "--", "sh", "-c", "echo >>log; "+c.script, "sh", "--retries", "$HOME *", ""))
			if log, _ := os.ReadFile("log"); len(log) != c.launches {
				t.Errorf("%d launches, want %d", len(log), c.launches)
			}
		})
	}
	call(t, 127, line("run", "no-such-program"), "not found")
	call(t, 126, line("run", t.TempDir()))
	call(t, 1, line("run", "--backoff", "20ms", "--max-backoff", "1h", "false"), "1 of 3 in 20ms", "2 of 3 in 40ms", "3 of 3 in 80ms")
}

func TestRunForwardsSignals(t *testing.T) {
	const waiting = `trap 'exit 11' TERM; trap 'exit 12' INT; trap 'exit 0' USR1; echo ready >&2; for i in $(seq 500); do sleep 0.02; done`
	program := mpitest.Build(t, ".")
	for _, c := range []struct {
		script string
		signal syscall.Signal
		code   int
	}{{waiting, syscall.SIGTERM, 11}, {waiting, syscall.SIGINT, 12}, {waiting, syscall.SIGUSR1, 0}, {"exit 5", syscall.SIGTERM, 5}} {
		cmd := exec.Command(program, "run", "--backoff", "20s", "--retries", "1", "sh", "-c", c.script)
		pipe, err := cmd.StderrPipe()
		check(t, errors.Join(err, cmd.Start()))
		lines := bufio.NewScanner(pipe)
		lines.Scan() // the script is ready, or the pause has begun
		check(t, cmd.Process.Signal(c.signal))
		for lines.Scan() {
			if !strings.Contains(lines.Text(), "not relaunching: received signal") {
				t.Errorf("after %v: %s", c.signal, lines.Text())
			}
		}
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != c.code {
			t.Errorf("after %v: %v, want status %d", c.signal, err, c.code)
		}
	}
}

func TestHalt(t *testing.T) {
	store := save(t, whole("u", []int{1}, 1))
	for _, args := range [][]string{{store}, {store}, {"--cancel", store}, {"--cancel", store}, {nth(store, 1)}} {
		call(t, 0, append(line("halt"), args...))
		if got := tier.HaltRequested(directory.Store{FS: vfs.Default, Dir: store}); got != (len(args) == 1) {
			t.Errorf("after halt %q, requested is %v", args, got)
		}
	}
	call(t, exitFailed, line("halt", store+"?"), "no such file")
}

func TestReportAndInterval(t *testing.T) {
	store := t.TempDir()
	call(t, exitFailed, line("report", store), "no history")
	history := directory.History{FS: vfs.Default, Store: store}
	for step := range 12 {
		r := format.Event{
			Time: time.Unix(int64(step), 0), Op: format.OpSave, Step: step, Tier: format.MainTier, Outcome: format.OK,
			Bytes: 1 << 30, Written: 1 << 30, Stall: time.Minute, Duration: 2 * time.Minute, Slowest: "<b>n1",
		}
		switch step {
		case 5:
			r.Duration *= 3
		case 7: // slower only because it is larger
			r.Duration, r.Written = 3*r.Duration, 3*r.Written
		case 9:
			r.Outcome, r.Error = format.Failed, "<script>alert(1)</script>"
		case 11: // another tier has a speed of its own
			r.Duration, r.Tier = time.Hour, "</title></svg>"
		}
		check(t, history.Append(r))
	}
	check(t, history.Close())

	path := filepath.Join(t.TempDir(), "report.html")
	report := callJSON[health.Report](t, 0, "report", store, "-o", path)
	if f := report.Findings; len(f) != 2 || f[0].Kind != health.Slowdown || f[0].Record.Step != 5 || f[1].Kind != health.Failure || report.Saves != 11 {
		t.Errorf("report gave %+v", report)
	}
	html := call(t, 0, line("report", store, "-o", "-"), "<svg", "&lt;script&gt;", "took 360 s, where 120 s is usual")
	for _, banned := range line("<script", "<b>", "</title></svg>", "http:", "https:", "NaN", "ZgotmplZ") {
		if strings.Contains(html, banned) {
			t.Errorf("the page contains %q", banned)
		}
	}
	if written, _ := os.ReadFile(path); string(written) != html {
		t.Error("the file is not the page")
	}

	call(t, 0, line("interval", "--cost", "60 s", "--mtbf", "10H"), "2,078 s", "5.77%")
	if a := callJSON[advice](t, 0, "interval", store, "--node-mtbf", "1000h", "--nodes", "100"); math.Round(a.Interval) != 2078 || a.Saves != 11 {
		t.Errorf("interval gave %+v", a)
	}
}

func TestHaltRefusesWhatIsNoStore(t *testing.T) {
	parent := t.TempDir()
	store := filepath.Join(parent, "checkpoints")
	check(t, os.Mkdir(store, 0o700))
	call(t, exitFailed, line("halt", parent), "not a store")
	if tier.HaltRequested(directory.Store{FS: vfs.OS{}, Dir: parent}) {
		t.Error("the request was left in the parent")
	}
	call(t, 0, line("halt", store)) // before its first job
	call(t, 0, line("halt", "--cancel", store))
}
