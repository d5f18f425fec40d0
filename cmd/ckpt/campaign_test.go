package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/restart"
)

func stepAsState(step int) []ckpt.Var { return []ckpt.Var{ckpt.Value("step", &step)} }

// saveTens returns a store that keeps all of the steps 10, 20, ..., 10n.
func saveTens(t *testing.T, opts ckpt.Options, n int) string {
	dir := filepath.Join(t.TempDir(), "a store")
	opts.Keep, opts.Logger = ckpt.KeepAll, slog.New(slog.DiscardHandler)
	store, err := ckpt.Open(dir, opts)
	for step := 10; step <= 10*n && err == nil; step += 10 {
		err = store.Save(step, stepAsState(step)...)
	}
	check(t, errors.Join(err, store.Close()))
	return dir
}

// resume restores a store, saves some steps, and returns the step that it restored.
func resume(t *testing.T, dir string, opts ckpt.Options, steps ...int) int {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	store, err := ckpt.Open(dir, opts)
	check(t, err)
	from, err := store.Restore(stepAsState(0)...)
	for _, step := range steps {
		err = errors.Join(err, store.Save(step, stepAsState(step)...))
	}
	check(t, errors.Join(err, store.Close()))
	return from
}

// wantKept compares the steps that ls lists, and why each is kept.
func wantKept(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	for _, s := range callJSON[[]inspect.Summary](t, 0, "ls", dir) {
		got = append(got, fmt.Sprint(s.Step, " ", whyKept(s.Standing)))
	}
	if !slices.Equal(got, want) {
		t.Errorf("ls lists %q, want %q", got, want)
	}
}

func TestPinsHoldAgainstJobsAndPrune(t *testing.T) {
	dir := saveTens(t, ckpt.Options{Milestone: ckpt.Interval{Steps: 30}}, 5)
	call(t, 0, line("pin", dir, "--step", "10", "--label", "fig. 3\x1b[2J"), "pinned")
	call(t, 0, line("ls", dir), `pinned (fig. 3\x1b[2J)`)
	call(t, 0, line("pin", filepath.Join(dir, "ckpt-00000001"), "--label", "fig. 4"))
	call(t, exitFailed, line("pin", dir, "--step", "11"), "of step 11")
	call(t, exitUsage, line("pin", dir, "--step", "20", "--remove"), "neither pinned nor a milestone")
	call(t, exitUsage, line("pin", dir, "--label", "x", "--remove"))
	call(t, exitUsage, line("pin", dir, "--label", strings.Repeat("x", 2000)), "at most")
	call(t, 0, line("prune", "--keep", "2", dir))
	wantKept(t, dir, "10 pinned (fig. 4)", "30 milestone", "40 recent", "50 recent")
	resume(t, dir, ckpt.Options{Keep: 1}, 55)
	call(t, 0, line("pin", dir, "--step", "30", "--remove"), "unpinned")
	wantKept(t, dir, "10 pinned (fig. 4)", "30 expired", "55 recent")
}

func TestRollback(t *testing.T) {
	dir := saveTens(t, ckpt.Options{}, 3)
	call(t, exitUsage, line("rollback", dir), "--step")
	call(t, exitFailed, line("rollback", dir, "--step", "5"), "of step 5")
	running, err := ckpt.Open(dir, ckpt.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	call(t, exitFailed, line("rollback", dir, "--step", "10"), "another job")
	check(t, running.Close())
	wantKept(t, dir, "10 recent", "20 recent", "30 recent")

	call(t, 0, line("rollback", dir, "--step", "10"), "abandoned: 2 checkpoints")
	call(t, 0, line("ls", dir), "abandoned branch: step 20 to 30")
	call(t, 0, line("prune", "--keep", "1", dir), "removed nothing")
	if c, err := restart.Open(dir); err != nil || c.Step() != 10 {
		t.Errorf("the newest checkpoint is %+v: %v", c, err)
	}
	call(t, 0, line("rollback", filepath.Join(dir, "ckpt-00000002")), "abandoned: 1 checkpoint")
	if step := resume(t, dir, ckpt.Options{}, 30); step != 20 {
		t.Errorf("the job has resumed from step %d", step)
	}
	const back = " pinned (the run went back to it)"
	wantKept(t, dir, "10"+back, "20"+back, "30 abandoned", "30 recent")
	call(t, 0, line("show", dir, "--step", "30"), "ckpt-00000004")

	check(t, os.Truncate(filepath.Join(dir, "ckpt-00000001", "node-00000.1.dat"), 1))
	call(t, exitDamaged, line("rollback", dir, "--step", "10"))
	if step := resume(t, dir, ckpt.Options{}); step != 30 {
		t.Errorf("the job has resumed from step %d", step)
	}
}

func TestRestoreStepCanNameItsStore(t *testing.T) {
	ocean, air := saveTens(t, ckpt.Options{}, 3), saveTens(t, ckpt.Options{}, 1)
	link := filepath.Join(t.TempDir(), "a=b")
	check(t, os.Symlink(ocean, link))
	t.Setenv("CKPT_RESTORE_STEP", " "+link+"/ = 020\r")
	if a, b := resume(t, ocean, ckpt.Options{}), resume(t, air, ckpt.Options{}); a != 20 || b != 10 {
		t.Errorf("the stores have restored the steps %d and %d", a, b)
	}
	for value, want := range map[string]string{ocean + "x=20": "no such file", ocean + "=x": "the number of a step"} {
		t.Setenv("CKPT_RESTORE_STEP", value)
		if _, err := ckpt.Open(ocean, ckpt.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestRunGoesBackOnlyUntilALaunchHasSaved(t *testing.T) {
	for _, how := range []string{"--dir", "DIR=STEP", "unnamed"} {
		dir := saveTens(t, ckpt.Options{}, 3)
		t.Setenv("CKPT_RESTORE_STEP", when(how == "DIR=STEP", dir+"=")+"10")
		environ := environs(when(how == "--dir", dir))
		var restored []int
		for _, saves := range [][]int{nil, {15}, nil} {
			t.Run(how, func(t *testing.T) {
				env := environ()
				t.Setenv("CKPT_RESTORE_STEP", "")
				for _, entry := range env {
					if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "CKPT_") {
						t.Setenv(name, value)
					}
				}
				if dropped := os.Getenv("CKPT_RESTORE_STEP") == ""; dropped != (len(restored) == 2 && how != "unnamed") {
					t.Errorf("after the restores %v, the setting is dropped: %v", restored, dropped)
				}
				restored = append(restored, resume(t, dir, ckpt.Options{}, saves...))
			})
		}
		if !slices.Equal(restored, []int{10, 10, 15}) {
			t.Errorf("%s: the launches have restored the steps %v", how, restored)
		}
	}
}
