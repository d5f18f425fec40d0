package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/drilltest"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// size gives four blocks, of which the last is short.
const size = 400

var whole = layout.Box{Offset: []int{0}, Size: []int{size}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// launch runs the solver under mpirun, keeping all checkpoints, and returns its output.
func launch(t *testing.T, dir string, ranks, wantStatus int, flags string, env ...string) string {
	t.Helper()
	cluster := mpitest.Cluster{Ranks: ranks, Env: append(env, "CKPT_KEEP=all")}
	args := append([]string{"-dir", dir, "-n", fmt.Sprint(size), "-steps", "25", "-every", "10"}, strings.Fields(flags)...)
	result, err := mpitest.Command(t, cluster, mpitest.Build(t, "."), args...).Start().Wait()
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if err != nil || status != wantStatus {
		t.Fatalf("status %d and error %v, want status %d\n%s", status, err, wantStatus, result.Output)
	}
	t.Log(result.Output)
	return result.Output
}

// expect checks the numbers that pattern finds in the output.
func expect(t *testing.T, output, pattern string, want ...int) {
	t.Helper()
	if got := numbers(output, pattern); !slices.Equal(got, want) {
		t.Errorf("%q finds %v, want %v", pattern, got, want)
	}
}

func numbers(output, pattern string) (found []int) {
	for _, match := range regexp.MustCompile(strings.Replace(pattern, "N", `(\d+)`, 1)).FindAllStringSubmatch(output, -1) {
		n, _ := strconv.Atoi(match[1])
		found = append(found, n)
	}
	return found
}

// A state is the contents of a checkpoint.
type state struct {
	step    int
	x, r, p []float64
}

// trueResidual returns b - A·x, with none of the solver's arithmetic.
func (s state) trueResidual() []float64 {
	r := make([]float64, size)
	for i := range r {
		r[i] = source(i)
		for j, v := range s.x {
			r[i] -= coefficient(i, j) * v
		}
	}
	return r
}

var normOfB = floats.Norm(state{}.trueResidual(), 2)

// saved returns all checkpoints, oldest first, and fails the test if one breaks an invariant.
func saved(t *testing.T, dir string) (states []state) {
	t.Helper()
	dirs, err := restart.List(dir)
	if !errors.Is(err, restart.ErrNoCheckpoint) {
		must(t, err)
	}
	for _, dir := range slices.Backward(dirs) {
		c, err := restart.Open(dir)
		must(t, err)
		s := state{step: c.Step()}
		for name, v := range map[string]*[]float64{"x": &s.x, "r": &s.r, "p": &s.p} {
			*v = make([]float64, size)
			must(t, restart.Read(*v, c, name, whole))
		}
		gap := floats.Distance(s.trueResidual(), s.r, 2) / normOfB
		skew := math.Abs(floats.Dot(s.p, s.r)/floats.Dot(s.r, s.r) - 1)
		if holds := gap <= drift && skew <= drift; !holds {
			t.Errorf("the checkpoint of step %d misses its invariants by %g and %g", s.step, gap, skew)
		}
		states = append(states, s)
	}
	return states
}

// undisturbed holds steps 1 to 25 of a run on one rank without flips.
var undisturbed struct {
	sync.Once
	states []state
}

// expectSaved checks that the store holds just these steps, with the bits of an undisturbed run.
func expectSaved(t *testing.T, dir string, steps ...int) {
	t.Helper()
	undisturbed.Do(func() {
		dir := filepath.Join(mpitest.SharedDir(), "undisturbed")
		launch(t, dir, 1, 0, "-every 1")
		undisturbed.states = saved(t, dir)
	})
	var got []int
	for _, s := range saved(t, dir) {
		got = append(got, s.step)
		if want := undisturbed.states[s.step-1]; !slices.Equal(slices.Concat(s.x, s.r, s.p), slices.Concat(want.x, want.r, want.p)) {
			t.Errorf("step %d differs from that of an undisturbed run", s.step)
		}
	}
	if !slices.Equal(got, steps) {
		t.Errorf("the store holds the steps %v, want %v", got, steps)
	}
}

func TestCorrectsInPlace(t *testing.T) {
	for _, bit := range []string{"45", "62"} {
		dir := t.TempDir()
		out := launch(t, dir, 3, 0, "-flips 1 -flip-in product,matrix -flip-bit "+bit)
		flips := numbers(out, "step N: flipping")
		if len(flips) != 25 || !strings.Contains(out, "in product") || !strings.Contains(out, "in matrix") {
			t.Errorf("the flips are in the steps %v, want both kinds and all steps", flips)
		}
		expect(t, out, "step N: corrected in place", flips...)
		expect(t, out, "rolled back to step N")
		expectSaved(t, dir, 10, 20, 25)
	}
}

// Each new step has a flip, so both background saves and the last one first meet a bad state.
func TestRollsBackRatherThanSave(t *testing.T) {
	for target, reason := range map[target]string{inX: "the residual", inR: "the residual", inP: "the direction"} {
		t.Run(string(target), func(t *testing.T) {
			dir := t.TempDir()
			out := launch(t, dir, 3, 0, "-flips 1 -flip-bit 50 -flip-in "+string(target))
			expect(t, out, "step N: "+reason+" does not fit", 10, 20, 25)
			expect(t, out, "rolled back to step N", 0, 10, 20)
			expectSaved(t, dir, 1, 10, 20, 25) // With nothing to restore, the refused save stays due.
		})
	}
}

// Only one rank sees this fault. It comes right after a background save has begun, and more
// often than maxRollbacks, but the solver gets further each time.
func TestRollsBackFromADamagedMatrix(t *testing.T) {
	dir := t.TempDir()
	out := launch(t, dir, 3, 0, "-flips 1 -flip-bit 50 -flip-in rows -flip-from 20")
	expect(t, out, "step N: a product cannot be corrected", 20, 21, 22, 23, 24, 25)
	expect(t, out, "rolled back to step N", 10, 20, 20, 20, 20, 20)
	expectSaved(t, dir, 10, 20, 25)
}

// pastDeadline makes Tick stop as soon as the ranks have voted.
const pastDeadline = "CKPT_DEADLINE=2001-01-01T00:00:00"

func TestStopSavesOnlyAGoodState(t *testing.T) {
	const flags = "-steps 1000 -every 0 -flips 1 -flip-bit 50 -flip-in x"
	dir := t.TempDir()
	out := launch(t, dir, 2, exitRequeue, flags, pastDeadline)
	expect(t, out, "rolled back to step N", 0)
	expect(t, out, "stopped at step N: deadline", 1)
	expectSaved(t, dir, 1)

	launch(t, dir, 2, 1, flags+" -flip-again", pastDeadline)
	expectSaved(t, dir, 1)
}

func TestGivesUpOnAFaultThatPersists(t *testing.T) {
	dir := t.TempDir()
	out := launch(t, dir, 3, 1, "-flips 1 -flip-bit 62 -flip-in x -flip-from 25 -flip-again")
	expect(t, out, "rolled back to step N", 20, 20, 20)
	expect(t, out, "the fault persists: step N", 25)
	expect(t, out, "step N residual")
	expectSaved(t, dir, 10, 20)

	// Sound hardware finishes the job, here with a rank that owns no rows.
	expect(t, launch(t, dir, 5, 0, ""), "starting from step N", 20)
	expectSaved(t, dir, 10, 20, 25)
}

// Flips of low bits go unnoticed, so this run differs from an undisturbed one. Its answer is as good.
func TestConvergesUnderAllKindsOfFlips(t *testing.T) {
	dir := t.TempDir()
	out := launch(t, dir, 2, 0, "-steps 1000 -flips 0.2")
	if len(numbers(out, "rolled back to step N")) == 0 || len(numbers(out, "step N: corrected")) == 0 {
		t.Error("the flips have not caused both corrections and rollbacks")
	}
	states := saved(t, dir)
	last := states[len(states)-1]
	expect(t, out, "step N residual", last.step)
	if got := floats.Norm(last.trueResidual(), 2) / normOfB; got > goal+drift {
		t.Errorf("the residual of step %d is %g", last.step, got)
	}
}

func TestSkipsACheckpointThatFailsTheCheck(t *testing.T) {
	dir := t.TempDir()
	launch(t, dir, 2, 0, "-steps 10")
	s := saved(t, dir)[0]
	s.x[7] *= 2
	store, err := ckpt.Open(dir, ckpt.Options{Fresh: true, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	must(t, store.Save(11, (&solver{n: size, box: whole, x: s.x, r: s.r, p: s.p}).state()...))
	must(t, store.Close())

	out := launch(t, dir, 3, 0, "")
	expect(t, out, "skipping the checkpoint of step N", 11)
	expect(t, out, "starting from step N", 10)
	if sum := regexp.MustCompile(`step 25 .* checksum \w{16}`).FindString(out); sum == "" || !strings.Contains(launch(t, t.TempDir(), 1, 0, ""), sum) {
		t.Errorf("the run ends with %q, unlike an undisturbed one", sum)
	}
}

func TestBadFlags(t *testing.T) {
	for _, flags := range []string{"-n 0", "-steps -1", "-flips 2", "-flips NaN", "-flip-bit 64", "-flip-in y", "-flip-in=", "extra"} {
		cmd := exec.CommandContext(t.Context(), mpitest.Build(t, "."), strings.Fields(flags)...)
		cmd.Dir = t.TempDir()
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || len(out) == 0 {
			t.Errorf("%s: status %d\n%s", flags, cmd.ProcessState.ExitCode(), out)
		}
	}
}

func TestPassesTheDrill(t *testing.T) { drilltest.Pass(t, mpitest.Build(t, "."), "-n", "1000") }
