package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/drilltest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/restart"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// args returns flags for a cube that divides unevenly among 2, 3 and 4 ranks.
// The flags in more override them.
func args(dir string, more ...string) []string {
	return append([]string{"-dir", dir, "-n", "37", "-every", "25"}, more...)
}

// alone runs the solver as one process without a launcher, and returns its lines.
func alone(t *testing.T, args []string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "timeout", append([]string{"60", mpitest.Build(t, ".")}, args...)...).Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return lines(string(out))
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func last(lines []string) string { return lines[len(lines)-1] }

// The job is killed twice, and changes its layout and its number of ranks at each restart.
// Its time series still has each step once.
func TestSurvivesKill(t *testing.T) {
	heat, dir := mpitest.Build(t, "."), t.TempDir()
	series, undisturbed := filepath.Join(t.TempDir(), "peak.csv"), filepath.Join(t.TempDir(), "peak.csv")
	start := func(layout string, lastStep int, nodes ...int) *mpitest.Job {
		cluster := mpitest.Cluster{Nodes: nodes, Env: []string{"CKPT_LAYOUT=" + layout}}
		return mpitest.Command(t, cluster, heat, args(dir, "-steps", fmt.Sprint(lastStep), "-series", series)...).Start()
	}
	// killAfterSave kills a rank once the job has reported a save. It returns the step
	// of the newest checkpoint, which may be a later one.
	killAfterSave := func(job *mpitest.Job, rank int) int {
		var reported int
		if _, err := fmt.Sscanf(job.WaitLine("saved step"), "saved step %d", &reported); err != nil {
			t.Fatal(err)
		}
		job.Signal(rank, syscall.SIGKILL)
		if result, _ := job.Wait(); strings.Contains(result.Stdout, "checksum") {
			t.Fatalf("the killed job finished:\n%s", result.Output)
		}
		newest, err := restart.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		if newest.Step() < reported {
			t.Fatalf("step %d was reported as saved, but the newest checkpoint is of step %d", reported, newest.Step())
		}
		return newest.Step()
	}
	const never = 1_000_000 // The jobs cannot reach this step before they are killed.

	job := start("node", never, 2, 2)
	job.WaitLine("starting on 4 ranks")
	step := killAfterSave(job, 3)

	job = start("shared", never, 1, 2)
	job.WaitLine(fmt.Sprintf("resumed from step %d on 3 ranks", step))
	step = killAfterSave(job, 2)

	// The kill may have come just after a save, so make sure that there is something to cut.
	if err := os.WriteFile(series, []byte(contents(t, series)+"half a li"), 0o600); err != nil {
		t.Fatal(err)
	}

	end := step + 30
	job = start("node", end, 1, 1)
	job.WaitLine(fmt.Sprintf("resumed from step %d on 2 ranks", step))
	result, err := job.Wait()
	got, want := last(lines(result.Stdout)), last(alone(t, args(t.TempDir(), "-steps", fmt.Sprint(end), "-every", "0", "-series", undisturbed)))
	if err != nil || got != want || !regexp.MustCompile(`^step \d+ checksum [0-9a-f]{16}$`).MatchString(want) {
		t.Errorf("the restart ends with %q and error %v, and an undisturbed run with %q", got, err, want)
	}
	rows := lines(contents(t, series))
	if len(rows) != 1+end || contents(t, series) != contents(t, undisturbed) {
		t.Fatalf("after %d steps the series is\n%s\nand that of an undisturbed run\n%s", end, contents(t, series), contents(t, undisturbed))
	}
	for i, row := range rows[1:] {
		if !strings.HasPrefix(row, fmt.Sprint(i+1, ",")) {
			t.Fatalf("step %d has the row %q", i+1, row)
		}
	}
}

func TestSignalAsksForAnotherRun(t *testing.T) {
	heat, dir := mpitest.Build(t, "."), t.TempDir()
	cluster := mpitest.Cluster{Ranks: 2, Env: []string{"CKPT_INTERVAL=7"}}
	job := mpitest.Command(t, cluster, heat, args(dir, "-every", "0", "-steps", "1000000")...).Start()
	job.WaitLine("saved step 14")
	job.Signal(1, syscall.SIGUSR2)
	result, err := job.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != exitRequeue {
		t.Fatalf("the job ends with %v, want status %d\n%s", err, exitRequeue, result.Output)
	}
	var step int
	if _, err := fmt.Sscanf(result.Stdout[max(0, strings.Index(result.Stdout, "stopped")):], "stopped at step %d: signal", &step); err != nil {
		t.Fatalf("%v\n%s", err, result.Output)
	}
	end := fmt.Sprint(step + 5)
	got, want := alone(t, args(dir, "-steps", end)), alone(t, args(t.TempDir(), "-steps", end))
	if got[0] != fmt.Sprintf("resumed from step %d on 1 ranks", step) || last(got) != last(want) {
		t.Errorf("after a stop at step %d the next run says %q, and an undisturbed one %q", step, got, want)
	}
}

func TestWithoutLauncher(t *testing.T) {
	job := mpitest.Command(t, mpitest.Cluster{Ranks: 8}, mpitest.Build(t, "."), args(t.TempDir(), "-steps", "70")...)
	want := last(lines(job.Run().Stdout))

	dir := t.TempDir()
	early := alone(t, args(dir, "-steps", "25", "-every", "20"))
	if !slices.Equal(early[:len(early)-1], []string{"starting on 1 ranks", "saved step 20", "saved step 25"}) {
		t.Errorf("the first run says %q", early)
	}
	if strings.Fields(last(early))[3] == strings.Fields(want)[3] {
		t.Error("the checksum does not depend on the step")
	}
	got := alone(t, args(dir, "-steps", "70", "-every", "20"))
	if !slices.Equal(got, []string{"resumed from step 25 on 1 ranks", "saved step 40", "saved step 60", "saved step 70", want}) {
		t.Errorf("the second run says %q, and 8 ranks end with %q", got, want)
	}
}

func TestPassesTheDrill(t *testing.T) {
	drilltest.Pass(t, mpitest.Build(t, "."), "-n", "24", "-steps", "600", "-every", "37", "-series", "{dir}/peak.csv")
}
