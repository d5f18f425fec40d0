package tests

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// The tests in this file run in the test's own process, which has not started MPI.

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error, parts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(err.Error(), p) }) {
		t.Fatalf("got error %v, want %v with %q", err, target, parts)
	}
}

func openAlone(t testing.TB, dir string, opts ckpt.Options) *ckpt.Store {
	t.Helper()
	if opts.Logger == nil {
		opts.Logger = new(testkit.Log).Logger()
	}
	s, err := ckpt.Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func wholeField(shape ...int) *testkit.Field {
	return testkit.NewField("u", shape, layout.Whole(shape))
}

func manifestOf(checkpoint string) (*format.Manifest, error) {
	m, _, err := directory.ReadManifest(vfs.OS{}, checkpoint)
	return m, err
}

// stepsIn returns the steps of a store's checkpoints, oldest first.
func stepsIn(dir string) (steps []int) {
	for _, checkpoint := range testkit.Glob(dir, "ckpt-????????") {
		if m, err := manifestOf(checkpoint); err == nil {
			steps = append(steps, m.Step)
		}
	}
	return steps
}

func wantSteps(t *testing.T, dir string, want ...int) {
	t.Helper()
	if got := stepsIn(dir); !slices.Equal(got, want) {
		t.Fatalf("the store holds the steps %v, want %v", got, want)
	}
}

func saveSteps(t *testing.T, s *ckpt.Store, u *testkit.Field, steps ...int) {
	t.Helper()
	for _, step := range steps {
		must(t, s.Save(step, u.At(step).Var()))
	}
	must(t, s.Wait())
}

func TestOneProcessWithoutMPI(t *testing.T) {
	for _, m := range testkit.AllModes() {
		s, u := openAlone(t, m.Dir(t.TempDir()), m.Options()), wholeField(50, 60, 70)
		must(t, m.Save(s, 3, u.At(3).Var()))
		must(t, u.Restores(s, 3))
	}
}

func TestRetention(t *testing.T) {
	for keep, want := range map[int][]int{0: {3, 4}, 1: {4}, 3: {2, 3, 4}, ckpt.KeepAll: {1, 2, 3, 4}} {
		dir := t.TempDir()
		saveSteps(t, openAlone(t, dir, ckpt.Options{Keep: keep}), wholeField(9), 1, 2, 3, 4)
		wantSteps(t, dir, want...)
		if len(testkit.Glob(dir, "ckpt-*")) != len(want) {
			t.Errorf("keep %d leaves %v", keep, testkit.Glob(dir, "ckpt-*"))
		}
	}
}

func TestPruningRemovesOnlyWhatTheLibraryWrote(t *testing.T) {
	dir, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "archive")
	s, u := openAlone(t, dir, ckpt.Options{}), wholeField(9)
	saveSteps(t, s, u, 1, 2)
	first, second := testkit.Glob(dir, "ckpt-*")[0], newest(dir)
	must(t, os.WriteFile(filepath.Join(first, "notes.dat"), nil, 0o600))
	must(t, os.Mkdir(filepath.Join(dir, "ckpt-best"), 0o700))
	must(t, errors.Join(os.Rename(second, elsewhere), os.Symlink(elsewhere, second)))
	saveSteps(t, s, u, 3, 4, 5)
	wantSteps(t, dir, 4, 5)
	if len(testkit.Glob(dir, "*", "notes.dat")) != 1 || len(testkit.Glob(dir, "ckpt-best")) != 1 || len(testkit.Glob(elsewhere, "*")) != 2 {
		t.Errorf("the store holds %v, and the archive %v", testkit.Glob(dir, "*", "*"), testkit.Glob(elsewhere, "*"))
	}
}

func TestDamagedCheckpointDoesNotCountAsKept(t *testing.T) {
	dir := t.TempDir()
	s, u := openAlone(t, dir, ckpt.Options{}), wholeField(9)
	saveSteps(t, s, u, 1, 2)
	must(t, testkit.Flip(dataFiles(newest(dir))[0], 3))
	must(t, errors.Join(u.Restores(s, 1), s.Close()))
	s = openAlone(t, dir, ckpt.Options{Fresh: true}) // which knows of the damage only by its mark
	saveSteps(t, s, u, 3)
	wantSteps(t, dir, 1, 2, 3)
	saveSteps(t, s, u, 4)
	wantSteps(t, dir, 3, 4)
}

func TestForgottenRestoreCannotPruneARun(t *testing.T) {
	dir := t.TempDir()
	s, u := openAlone(t, dir, ckpt.Options{}), wholeField(9)
	saveSteps(t, s, u, 10, 20)
	must(t, s.Close())
	s = openAlone(t, dir, ckpt.Options{})
	wantError(t, s.Save(1, u.Var()), ckpt.ErrExists, "Fresh")
	wantError(t, s.SaveAsync(1, u.Var()), ckpt.ErrExists)
	must(t, s.Close())
	saveSteps(t, openAlone(t, dir, ckpt.Options{Fresh: true}), u, 1)
	wantSteps(t, dir, 20, 1)
	_, err := ckpt.Open(newest(dir), ckpt.Options{})
	wantError(t, err, nil, "is one checkpoint")
}

func TestGoingBackToAnOlderStep(t *testing.T) {
	dir := t.TempDir()
	s, u := openAlone(t, dir, ckpt.Options{Keep: ckpt.KeepAll}), wholeField(9)
	saveSteps(t, s, u, 0, 10, 20)
	must(t, s.Close())
	must(t, u.Restores(openAlone(t, dir, ckpt.Options{ReadOnly: true, RestoreStep: new(0)}), 0))
	_, err := openAlone(t, dir, ckpt.Options{ReadOnly: true, RestoreStep: new(5)}).Restore(u.Var())
	wantError(t, err, ckpt.ErrMismatch, "[0 10 20]")

	t.Setenv("CKPT_RESTORE_STEP", "10")
	s = openAlone(t, dir, ckpt.Options{})
	must(t, u.Restores(s, 10))
	saveSteps(t, s, u, 15)
	t.Setenv("CKPT_RESTORE_STEP", "")
	must(t, u.Restores(openAlone(t, dir, ckpt.Options{ReadOnly: true}), 15))
}

func TestNewerFormatIsNeitherSkippedNorPruned(t *testing.T) {
	dir := t.TempDir()
	s, u := openAlone(t, dir, ckpt.Options{}), wholeField(9)
	saveSteps(t, s, u, 1, 2)
	must(t, s.Close())
	future, err := format.EncodeManifest(&format.Manifest{Version: format.NewestVersion + 1})
	must(t, errors.Join(err, os.WriteFile(filepath.Join(newest(dir), directory.ManifestName), future, 0o600)))
	s = openAlone(t, dir, ckpt.Options{Fresh: true, Keep: 1})
	_, err = s.Restore(u.Var())
	wantError(t, err, ckpt.ErrVersion)
	saveSteps(t, s, u, 3, 4)
	if left := testkit.Glob(dir, "ckpt-*"); len(left) != 2 || filepath.Base(left[0]) != "ckpt-00000002" {
		t.Errorf("the store holds %v", left)
	}
}

func TestReadOnlyWritesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	s, u := openAlone(t, dir, ckpt.Options{ReadOnly: true}), wholeField(9)
	_, err := s.Restore(u.Var())
	wantError(t, err, ckpt.ErrNoCheckpoint)
	wantError(t, s.Save(1, u.Var()), nil, "read-only")
	_, err = os.Stat(dir)
	wantError(t, err, os.ErrNotExist)
}

func TestIndexLargerThanItsReadBuffer(t *testing.T) {
	const boxes = 60_000
	shape, data := []int{boxes}, count(0, boxes)
	vars := make([]ckpt.Var, boxes)
	for i := range vars {
		vars[i] = ckpt.Array("u", data[i:i+1], shape, layout.Split(shape, boxes, i))
	}
	s, got := openAlone(t, t.TempDir(), ckpt.Options{}), make([]int32, boxes)
	must(t, s.Save(1, vars...))
	if _, err := s.Restore(ckpt.Array("u", got, shape, layout.Whole(shape))); err != nil || !slices.Equal(got, data) {
		t.Errorf("the cells differ: %v", err)
	}
}
