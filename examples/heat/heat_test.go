package main

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

const lastStep = 3000

// args divide unevenly on 2, 3 and 4 ranks. Later flags override them.
func args(dir string, more ...string) []string {
	return append([]string{"-dir", dir, "-n", "37", "-steps", fmt.Sprint(lastStep), "-every", "250"}, more...)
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

func last(lines []string) string { return lines[len(lines)-1] }

func TestSurvivesKill(t *testing.T) {
	heat := mpitest.Build(t, ".")
	want := last(lines(mpitest.Command(t, mpitest.Cluster{Ranks: 2}, heat, args(t.TempDir())...).Run().Stdout))
	if !regexp.MustCompile(`^step 3000 checksum [0-9a-f]{16}$`).MatchString(want) {
		t.Fatalf("an undisturbed run ends with %q", want)
	}

	for _, c := range []struct{ killed, resumed string }{{"node", "shared"}, {"shared", "node"}} {
		t.Run(c.killed, func(t *testing.T) {
			dir := t.TempDir()
			cluster := mpitest.Cluster{Nodes: []int{2, 2}, Env: []string{"CKPT_LAYOUT=" + c.killed}}
			// With no end in reach, the job cannot finish before the signal.
			job := mpitest.Command(t, cluster, heat, args(dir, "-steps", "1000000")...).Start()
			job.WaitLine("starting on 4 ranks")
			job.WaitLine("saved step 500")
			job.Signal(3, syscall.SIGKILL)
			if result, _ := job.Wait(); strings.Contains(result.Stdout, "checksum") {
				t.Fatalf("the killed job finished:\n%s", result.Output)
			}

			cluster = mpitest.Cluster{Nodes: []int{1, 2}, Env: []string{"CKPT_LAYOUT=" + c.resumed}}
			got := lines(mpitest.Command(t, cluster, heat, args(dir)...).Run().Stdout)
			var step int
			if _, err := fmt.Sscanf(got[0], "resumed from step %d on 3 ranks", &step); err != nil || step < 500 {
				t.Errorf("after step 500 was saved, the restart says %q", got[0])
			}
			if last(got) != want {
				t.Errorf("the restart ends with %q, an undisturbed run with %q", last(got), want)
			}
		})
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
