package tests

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/restart"
)

// The tests in this file are of what people and purges do to a store's directory.

// wantNoFreshStart fails the test unless every reader refuses the store, and says the given parts.
func wantNoFreshStart(t *testing.T, dir string, parts ...string) {
	t.Helper()
	_, err := restart.Open(dir)
	failures := []error{err}
	for _, readOnly := range []bool{false, false, true} { // a refusal does not wear off
		s := openAlone(t, dir, ckpt.Options{ReadOnly: readOnly})
		_, err := s.Restore(wholeField(9).Var())
		must(t, s.Close())
		failures = append(failures, err)
	}
	for _, err := range failures {
		wantError(t, err, ckpt.ErrCorrupt, parts...)
		if errors.Is(err, ckpt.ErrNoCheckpoint) {
			t.Fatalf("%v looks like a fresh start", err)
		}
	}
}

func wantFreshStart(t *testing.T, dir string, opts ckpt.Options) {
	t.Helper()
	s := openAlone(t, dir, opts)
	_, err := s.Restore(wholeField(9).Var())
	wantError(t, err, ckpt.ErrNoCheckpoint)
	must(t, s.Close())
}

func TestRenamedCheckpointIsNoFreshStart(t *testing.T) {
	dir, u := t.TempDir(), wholeField(9)
	s := openAlone(t, dir, ckpt.Options{})
	saveSteps(t, s, u, 6, 7)
	must(t, os.Rename(filepath.Join(dir, "ckpt-00000001"), filepath.Join(dir, "a-while-ago")))
	own, renamed := newest(dir), filepath.Join(dir, "before-the-change")
	must(t, errors.Join(s.Close(), os.Rename(own, renamed), os.Remove(filepath.Join(dir, "history.jsonl"))))
	wantNoFreshStart(t, dir, renamed, "step 7", "rename it to "+filepath.Base(own))
	wantFreshStart(t, dir, ckpt.Options{Fresh: true})
	for _, name := range []string{own, filepath.Join(dir, "ckpt-00000000")} {
		must(t, os.Rename(renamed, name))
		s = openAlone(t, dir, ckpt.Options{})
		must(t, errors.Join(u.Restores(s, 7), s.Close(), os.Rename(name, renamed)))
	}
}

func TestPurgedStoreIsNoFreshStart(t *testing.T) {
	for _, opts := range []ckpt.Options{{}, {LocalDir: t.TempDir(), FlushEvery: ckpt.Never}} {
		dir := t.TempDir()
		s := openAlone(t, dir, opts)
		saveSteps(t, s, wholeField(9), 6, 7)
		must(t, s.Close())
		for _, path := range testkit.Glob(dir, "ckpt-*") {
			must(t, os.RemoveAll(path))
		}
		wantNoFreshStart(t, dir, "step 7", "delete "+filepath.Join(dir, "history*.jsonl"))
		wantFreshStart(t, dir, ckpt.Options{Fresh: true})
		must(t, os.Remove(filepath.Join(dir, "history.jsonl")))
		wantFreshStart(t, dir, opts)
	}
}

func TestOtherFilesAndFailedSavesLeaveAFreshStart(t *testing.T) {
	dir, u := t.TempDir(), wholeField(9)
	must(t, os.Mkdir(filepath.Join(dir, "web"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "web", directory.ManifestName), []byte(`{"name": "plots"}`), 0o600))
	saveSteps(t, openAlone(t, filepath.Join(dir, "nested"), ckpt.Options{}), u, 1)
	s := openAlone(t, dir, ckpt.Options{CheckFinite: ckpt.On})
	u.Data[0] /= u.Data[0] - u.Data[0]
	wantError(t, s.Save(1, u.Var()), nil)
	must(t, s.Close())
	wantFreshStart(t, dir, ckpt.Options{})
}

func TestMistypedPathIsNamedAndLogged(t *testing.T) {
	var log testkit.Log
	dir := filepath.Join(t.TempDir(), "chekpoints")
	_, err := openAlone(t, dir, ckpt.Options{ReadOnly: true, Logger: log.Logger()}).Restore(wholeField(9).Var())
	wantError(t, err, ckpt.ErrNoCheckpoint)
	wantError(t, err, fs.ErrNotExist, dir)
	if !strings.Contains(log.String(), "level=WARN") || !strings.Contains(log.String(), dir) {
		t.Errorf("the log does not warn of the path: %s", log.String())
	}
}

func copyAll(t *testing.T, from, to string) {
	t.Helper()
	if out, err := exec.Command("cp", "-a", from, to).CombinedOutput(); err != nil {
		t.Fatalf("cp: %v: %s", err, out)
	}
}

// dropFlushed leaves a closed store with nothing but its local checkpoints.
func dropFlushed(t *testing.T, dir string) {
	t.Helper()
	for _, path := range testkit.Glob(dir, "ckpt-????????") {
		must(t, os.RemoveAll(path))
	}
}

func TestCopyAndOriginalBothLive(t *testing.T) {
	root, opts, u := t.TempDir(), ckpt.Options{LocalDir: t.TempDir(), FlushEvery: ckpt.Never}, wholeField(999)
	run := func(name string, restores int, saves ...int) {
		t.Helper()
		dir := filepath.Join(root, name)
		s := openAlone(t, dir, opts)
		if restores > 0 {
			must(t, u.Restores(s, restores))
		}
		saveSteps(t, s, u, saves...)
		must(t, s.Close())
		dropFlushed(t, dir)
	}
	run("a", 0, 1)
	copyAll(t, filepath.Join(root, "a"), filepath.Join(root, "b"))
	run("b", 1)
	copyAll(t, filepath.Join(root, "b"), filepath.Join(root, "c"))
	run("b", 1, 20, 21)
	run("c", 1)
	run("a", 1, 10, 11)
	run("c", 1, 30) // it no longer rests on the others
	// A copy that takes the original's path does not take its identity.
	must(t, os.Rename(filepath.Join(root, "a"), filepath.Join(root, "moved")))
	copyAll(t, filepath.Join(root, "moved"), filepath.Join(root, "a"))
	run("a", 11, 40, 41)
	for name, step := range map[string]int{"a": 41, "b": 21, "c": 30, "moved": 11} {
		run(name, step)
	}
	if pieces := piecesIn(opts.LocalDir); len(pieces) != 5 {
		t.Errorf("four stores, of which one has moved, hold the pieces %v", pieces)
	}
}

// contents returns the files under dir.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path) // a directory has none
		files[path] = string(data)
		return err
	}))
	return files
}

func TestJobWhoseStoreWasReplacedTouchesNothing(t *testing.T) {
	for name, replace := range map[string]func(dir string){
		"deleted": func(dir string) { must(t, os.RemoveAll(dir)) },
		"renamed": func(dir string) { must(t, os.Rename(dir, dir+".old")) },
		"emptied": func(dir string) {
			for _, path := range testkit.Glob(dir, "*") {
				must(t, os.RemoveAll(path))
			}
		},
		"copied back": func(dir string) {
			must(t, os.Rename(dir, dir+".old"))
			copyAll(t, dir+".old", dir)
		},
	} {
		for _, tier := range []string{"", t.TempDir()} {
			t.Log(name, tier)
			dir, opts, u := filepath.Join(t.TempDir(), "store"), ckpt.Options{LocalDir: tier, Keep: 1, Fresh: true, MaxCrashes: 3}, wholeField(9)
			opts.Logger = new(testkit.Log).Logger()
			old, err := ckpt.Open(dir, opts)
			must(t, err)
			saveSteps(t, old, u, 1, 2, 3)
			must(t, errors.Join(old.Flush(), old.Wait()))
			replace(dir)
			s := openAlone(t, dir, opts)
			saveSteps(t, s, u, 50)
			must(t, errors.Join(s.Flush(), s.Wait()))
			before := contents(t, dir)

			wantError(t, old.Save(4, u.At(4).Var()), ckpt.ErrLocked, dir, "replaced")
			wantError(t, errors.Join(old.SaveAsync(5, u.Var()), old.Wait()), ckpt.ErrLocked)
			_, err = old.Restore(u.Var())
			wantError(t, err, ckpt.ErrLocked)
			_ = old.Close() // with a tier, it fails too
			if !maps.Equal(before, contents(t, dir)) {
				t.Fatalf("the old job has changed the new store, which holds %v", testkit.Glob(dir, "*"))
			}
			must(t, errors.Join(u.Restores(s, 50), s.Save(51, u.At(51).Var())))
		}
	}
}

func TestJobSurvivesTheLossOfItsLockFile(t *testing.T) {
	dir, u := t.TempDir(), wholeField(9)
	s := openAlone(t, dir, ckpt.Options{})
	saveSteps(t, s, u, 1)
	must(t, os.Remove(filepath.Join(dir, directory.LockName)))
	saveSteps(t, s, u, 2)
	must(t, u.Restores(s, 2))
}

func TestCheckpointThatIsPutBackIsNotTakenForAFlush(t *testing.T) {
	dir, u := t.TempDir(), wholeField(9)
	s := openAlone(t, dir, ckpt.Options{})
	saveSteps(t, s, u, 1)
	own, aside := newest(dir), filepath.Join(t.TempDir(), "aside")
	must(t, errors.Join(s.Close(), os.Rename(own, aside)))
	s, err := ckpt.Open(dir, ckpt.Options{LocalDir: t.TempDir(), FlushEvery: ckpt.Never, Logger: new(testkit.Log).Logger()})
	must(t, err)
	saveSteps(t, s, u, 2) // under the same number
	must(t, os.Rename(aside, own))
	wantError(t, s.Flush(), nil, own, "another save")
	must(t, errors.Join(os.Rename(own, aside), s.Close()))
	wantSteps(t, dir, 2)
}
