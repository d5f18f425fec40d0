package tests

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/restart"
)

// The tests in this file are of what happens to a store behind the library's back.

func TestFlushReplacesADamagedCopy(t *testing.T) {
	dir, opts, u := t.TempDir(), ckpt.Options{LocalDir: t.TempDir()}, wholeField(999)
	s := openAlone(t, dir, opts)
	must(t, errors.Join(s.Save(1, u.At(1).Var()), s.Close()))
	for _, marked := range []bool{true, false} {
		if marked {
			must(t, errors.Join(testkit.Flip(dataFiles(newest(dir))[0], 9), directory.MarkDamaged(vfs.OS{}, newest(dir), ckpt.ErrCorrupt)))
		} else {
			must(t, testkit.Flip(filepath.Join(newest(dir), directory.ManifestName), 60))
		}
		s = openAlone(t, dir, opts)
		must(t, errors.Join(u.Restores(s, 1), s.Close()))
		must(t, u.Restores(openAlone(t, dir, ckpt.Options{ReadOnly: true}), 1))
	}
}

func TestParentOfALinkIsTheOneThatTheShellMeans(t *testing.T) {
	root, u := t.TempDir(), wholeField(999)
	run, link := filepath.Join(root, "scratch", "run"), filepath.Join(root, "run")
	must(t, errors.Join(os.MkdirAll(run, 0o700), os.Symlink(run, link)))
	const name = "ckpt-20300131" // a store, though named like a checkpoint
	t.Chdir(link)
	s := openAlone(t, "../"+name, ckpt.Options{})
	must(t, errors.Join(s.Save(1, u.At(1).Var()), s.Close()))
	for _, dir := range []string{filepath.Join(root, "scratch", name), link + "/../" + name} {
		must(t, u.Restores(openAlone(t, dir, ckpt.Options{ReadOnly: true}), 1))
		_, err := restart.Open(dir)
		must(t, err)
	}
}

func TestMainDirectoryThatVanishesForAWhileLosesNothing(t *testing.T) {
	dir, u := filepath.Join(t.TempDir(), "store"), wholeField(999)
	s := openAlone(t, dir, ckpt.Options{LocalDir: t.TempDir(), FlushEvery: ckpt.Never})
	saveSteps(t, s, u, 1)
	must(t, os.Rename(dir, dir+".away"))
	wantError(t, s.Save(2, u.At(2).Var()), os.ErrNotExist)
	_, err := s.Restore(u.Var())
	wantError(t, err, os.ErrNotExist)
	must(t, os.Mkdir(dir, 0o700)) // a bare mount point
	_, err = s.Restore(u.Var())
	wantError(t, err, nil, "no longer mounted")
	must(t, errors.Join(os.Remove(dir), os.Rename(dir+".away", dir), u.Restores(s, 1)))
}

func TestMarkOfADeletedCheckpointDoesNotCondemnTheNext(t *testing.T) {
	dir, opts, u := t.TempDir(), ckpt.Options{MaxCrashes: 1}, wholeField(9)
	s := openAlone(t, dir, opts)
	saveSteps(t, s, u, 1, 2)
	must(t, errors.Join(s.Close(), os.WriteFile(newest(dir)+".suspect", nil, 0o600), os.RemoveAll(newest(dir))))
	s = openAlone(t, dir, opts)
	must(t, u.Restores(s, 1))
	saveSteps(t, s, u, 50)
	must(t, u.Restores(s, 50))
}

// starvedFS has no descriptor to spare for the files under a directory.
type starvedFS struct {
	vfs.FS
	under string
}

func (s starvedFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if rest, _ := filepath.Rel(s.under, path); filepath.IsLocal(rest) {
		return nil, syscall.EMFILE
	}
	return s.FS.Open(path, mode)
}

func TestLocalCheckpointOutOfReachIsNotTakenForLost(t *testing.T) {
	dir, opts, u := t.TempDir(), ckpt.Options{LocalDir: t.TempDir()}, wholeField(9)
	s := openAlone(t, dir, opts)
	must(t, errors.Join(s.Save(1, u.At(1).Var()), s.Flush(), s.Save(2, u.At(2).Var()), s.Close()))
	vfs.Default, opts.ReadOnly = starvedFS{vfs.OS{}, opts.LocalDir}, true
	defer func() { vfs.Default = vfs.OS{} }()
	must(t, u.Restores(openAlone(t, dir, opts), 2)) // its flushed copy
	must(t, os.RemoveAll(newest(dir)))
	_, err := openAlone(t, dir, opts).Restore(u.Var())
	wantError(t, err, syscall.EMFILE)
}
