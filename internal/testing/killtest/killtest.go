// Package killtest tests an example by killing and restarting it. The example must take the flags
// -dir, -steps and -every. It must print "start at step N: STATE" and "saved step N: STATE", where
// STATE does not depend on the number of ranks.
package killtest

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// Run builds the example in the test's directory. It kills and restarts the example twice,
// continues it on other numbers of ranks, and then repeats all those steps in one undisturbed run.
// Every state that the interrupted runs print must match the undisturbed run, whose states Run
// returns.
func Run(t *testing.T, every int, args ...string) (states []string) {
	t.Helper()
	return RunCommand(t, every, []string{mpitest.Build(t, ".")}, args...)
}

// RunCommand is [Run] for an example that the words of argv start, in any language.
func RunCommand(t *testing.T, every int, argv []string, args ...string) (states []string) {
	t.Helper()
	command := func(c mpitest.Cluster, dir string, steps int) mpitest.Cmd {
		flags := []string{"-dir", dir, "-every", fmt.Sprint(every), "-steps", fmt.Sprint(steps)}
		return mpitest.Command(t, c, argv[0], slices.Concat(argv[1:], flags, args)...)
	}
	dir := t.TempDir()
	var seen []string
	for _, env := range []string{"CKPT_LAYOUT=shared", "CKPT_COMPRESS=zstd"} {
		// With no end in reach, the job cannot finish before the signal.
		job := command(mpitest.Cluster{Nodes: []int{2, 2}, Env: []string{env}}, dir, 1<<30).Start()
		start := job.WaitLine("start at")
		if len(seen) > 0 && stepOf(t, start) < stepOf(t, seen[len(seen)-1]) {
			t.Errorf("after %q, a restart says %q", seen, start)
		}
		seen = append(seen, start, job.WaitLine("saved"), job.WaitLine("saved"))
		job.Signal(1, syscall.SIGKILL)
		job.Kill()
	}
	last := stepOf(t, seen[len(seen)-1])
	for _, ranks := range []int{3, 1} {
		lines := linesOf(command(mpitest.Cluster{Ranks: ranks}, dir, last+2*every).Run())
		if stepOf(t, lines[0]) < last {
			t.Errorf("after step %d, a restart on %d ranks says %q", last, ranks, lines[0])
		}
		seen, last = append(seen, lines...), stepOf(t, lines[len(lines)-1])
	}

	for _, line := range linesOf(command(mpitest.Cluster{Ranks: 2}, t.TempDir(), last).Run()) {
		states = append(states, stateOf(line))
	}
	for _, line := range seen {
		if !slices.Contains(states, stateOf(line)) {
			t.Errorf("an interrupted run says %q, and an undisturbed one:\n%s", line, strings.Join(states, "\n"))
		}
	}
	return states
}

func linesOf(r mpitest.Result) []string { return strings.Split(strings.TrimSpace(r.Stdout), "\n") }

func stateOf(line string) string {
	_, state, _ := strings.Cut(strings.TrimSpace(line), " step ")
	return state
}

func stepOf(t *testing.T, line string) (step int) {
	t.Helper()
	if _, err := fmt.Sscanf(stateOf(line), "%d:", &step); err != nil {
		t.Fatalf("%q: %v", line, err)
	}
	return step
}
