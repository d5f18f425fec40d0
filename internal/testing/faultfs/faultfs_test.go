package faultfs

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// outcomes returns what the named file can hold after a power cut, with "-" for
// no file, once two processes have run body in the same directory.
func outcomes(t *testing.T, name string, body func(a, b vfs.FS, dir string)) []string {
	dir, path := t.TempDir(), filepath.Join(t.TempDir(), "journal")
	a, errA := OpenJournal(path, 0, map[string]string{dir: "v"})
	b, errB := OpenJournal(path, 1, map[string]string{dir: "v"})
	check(t, errA, errB)
	body(Wrap(vfs.OS{}, a.Hook), Wrap(vfs.OS{}, b.Hook), dir)
	records, err := a.Take()
	check(t, err, a.Close(), b.Close())
	var disk Disk
	for _, r := range records {
		disk.Apply(r)
	}
	found := map[string]bool{}
	for _, cut := range disk.Cuts(rand.New(rand.NewPCG(1, 1)), 40) {
		root := t.TempDir()
		check(t, cut.Extract(root, time.Now()))
		data, err := os.ReadFile(filepath.Join(root, "v", name))
		if err != nil {
			data = []byte("-")
		}
		found[string(data)] = true
	}
	return slices.Sorted(maps.Keys(found))
}

func TestPowerCuts(t *testing.T) {
	torn := []string{"", "\x00", "x", "\xa5"}
	syncFile := func(fsys vfs.FS, path string) error {
		f, err := fsys.Open(path, vfs.Write)
		check(t, err)
		return vfs.Seal(f, nil)
	}
	for name, c := range map[string]struct {
		body func(a, b vfs.FS, dir string)
		want []string
	}{
		"all synced": {func(a, b vfs.FS, dir string) {
			check(t, vfs.WriteFile(a, dir+"/f", []byte("x")), b.SyncDir(dir))
		}, []string{"x"}},
		"name not synced": {func(a, _ vfs.FS, dir string) {
			check(t, vfs.WriteFile(a, dir+"/f", []byte("x")))
		}, []string{"-", "x"}},
		"synced by another node": {func(a, b vfs.FS, dir string) {
			f, err := a.Open(dir+"/f", vfs.Create)
			check(t, err, vfs.WriteFull(f, []byte("x"), 0), f.Close(), syncFile(b, dir+"/f"), a.SyncDir(dir))
		}, torn},
		"past the seam": {func(a, _ vfs.FS, dir string) {
			check(t, os.WriteFile(dir+"/f", []byte("x"), 0o600), a.SyncDir(dir))
		}, []string{""}},
		"past the seam and synced": {func(a, b vfs.FS, dir string) {
			check(t, os.WriteFile(dir+"/f", []byte("x"), 0o600), syncFile(b, dir+"/f"), a.SyncDir(dir))
		}, []string{"x"}},
		"replaced by a rename": {func(a, _ vfs.FS, dir string) {
			check(t, vfs.WriteFile(a, dir+"/f", []byte("x")), a.SyncDir(dir), vfs.WriteFile(a, dir+"/g", []byte("y")), a.Rename(dir+"/g", dir+"/f"))
		}, []string{"x", "y"}},
		"linked, and the old name removed": {func(a, _ vfs.FS, dir string) {
			check(t, vfs.WriteFile(a, dir+"/g", []byte("x")), a.Link(dir+"/g", dir+"/f"), a.SyncDir(dir), a.Remove(dir+"/g"))
		}, []string{"x"}},
	} {
		if got := outcomes(t, "f", c.body); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestInjector(t *testing.T) {
	for _, c := range []struct {
		fault Fault
		err   error
		holds string
	}{
		{Fault{Full, 1, false}, syscall.ENOSPC, "da"},
		{Fault{Broken, 2, false}, syscall.EIO, "\x00\x00\x00\x00"},
		{Fault{Broken, 3, false}, syscall.EIO, "data"},
		{Fault{Short, 0, true}, nil, "data"},
		{Fault{Unanswered, 0, false}, syscall.EIO, ""},
	} {
		path, in := filepath.Join(t.TempDir(), "f"), NewInjector(c.fault)
		err := vfs.WriteFile(Wrap(vfs.OS{}, in.Hook), path, []byte("data"))
		data, readErr := os.ReadFile(path)
		if !errors.Is(err, c.err) || readErr != nil || string(data) != c.holds || in.Fired() == "" || len(in.OpenFiles()) > 0 {
			t.Errorf("%+v: got %v, %q, %v; fired at %q", c.fault, err, data, readErr, in.Fired())
		}
	}
}
