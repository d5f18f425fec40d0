package memfs_test

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// holds returns what a host sees in a file, or "-" if there is no such file.
func holds(d *memfs.Disk, host, name string) string {
	data, err := d.Shell(host).ReadFile(name)
	if err != nil {
		return "-"
	}
	return string(data)
}

// afterCuts returns all that a file can hold after a power cut.
func afterCuts(d *memfs.Disk, name string) []string {
	found := map[string]bool{}
	for _, cut := range d.Cuts(rand.New(rand.NewPCG(1, 1)), 100) {
		found[holds(cut, "n1", name)] = true
	}
	return slices.Sorted(maps.Keys(found))
}

func writeUnsynced(fsys vfs.FS, name, data string) error {
	f, err := fsys.Open(name, vfs.Create)
	if err != nil {
		return err
	}
	return errors.Join(vfs.WriteFull(f, []byte(data), 0), f.Close())
}

func syncFile(fsys vfs.FS, name string) error {
	f, err := fsys.Open(name, vfs.Write)
	if err != nil {
		return err
	}
	return vfs.Seal(f, nil)
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestWhoseSyncCounts(t *testing.T) {
	torn, whole := []string{"", "\x00", "x", "\xa5"}, []string{"x"}
	for _, c := range []struct {
		name, writerHost, syncerHost string
		killed                       bool
		want                         []string
	}{
		{"another host", "n1", "n2", false, torn},
		{"the same host", "n1", "n1", false, torn},
		{"another host after a kill", "n1", "n2", true, torn},
		{"the same host after a kill", "n1", "n1", true, whole},
		{"any host", memfs.AnyHost, "n2", false, whole},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := memfs.New(nil)
			writer := d.Process(c.writerHost)
			check(t, writeUnsynced(writer, "/f", "x"), writer.SyncDir("/"))
			if c.killed {
				d = d.Clone()
			}
			check(t, syncFile(d.Process(c.syncerHost), "/f"))
			equal(t, afterCuts(d, "/f"), c.want...)
		})
	}
}

func TestNamesNeedTheirDirectorySynced(t *testing.T) {
	d := memfs.New(nil)
	p := d.Process("n1")
	check(t, p.Mkdir("/d"), vfs.WriteFile(p, "/d/f", []byte("x")), p.SyncDir("/d"))
	equal(t, afterCuts(d, "/d/f"), "-", "x")
	check(t, d.Process("n2").SyncDir("/"))
	equal(t, afterCuts(d, "/d/f"), "x")
	check(t, vfs.WriteFile(p, "/d/g", []byte("y")), p.Rename("/d/g", "/d/f"))
	equal(t, afterCuts(d, "/d/f"), "x", "y")
	check(t, p.SyncDir("/d"), p.Remove("/d/f"))
	equal(t, afterCuts(d, "/d/f"), "-", "y")
}

func TestACutLeavesEachDirectoryOneName(t *testing.T) {
	d := memfs.New(nil)
	p := d.Process("n1")
	check(t, d.Shell("n1").MkdirAll("/a/b"), p.Rename("/a/b", "/b"), p.Rename("/a", "/b/a"))
	for what, cut := range d.Cuts(rand.New(rand.NewPCG(1, 1)), 20) {
		dirs := 0
		check(t, cut.Shell("n1").Walk("/", func(name string, _ fs.FileInfo) error {
			dirs++
			if dirs > 3 {
				t.Fatalf("if %s, %s is a second name", what, name)
			}
			return nil
		}))
	}
}

func TestWatchSeesEveryState(t *testing.T) {
	d := memfs.New(nil)
	var states []*memfs.Disk
	d.Watch(func(_ string, after *memfs.Disk) { states = append(states, after) })
	p := d.Process("n1")
	check(t, vfs.WriteFile(p, "/f", []byte("x")), p.SyncDir("/"), p.Remove("/f"))
	var killed, cut []string
	for _, s := range states {
		killed, cut = append(killed, holds(s, "n1", "/f")), append(cut, holds(s.Synced(), "n1", "/f"))
	}
	equal(t, killed, "", "x", "x", "x", "-")
	equal(t, cut, "-", "-", "-", "x", "x")
	equal(t, []bool{states[0].Key() == states[1].Key(), states[1].Key() == states[2].Key(), states[0].Key("f") == states[4].Key()}, false, true, true)

	check(t, states[1].Shell("n1").WriteFile("/f", []byte("y")))
	equal(t, []string{holds(states[1], "n1", "/f"), holds(states[2], "n1", "/f")}, "y", "x")
}

func TestVolumes(t *testing.T) {
	d := memfs.New(nil, memfs.Volume{Path: "/mnt/ssd", Local: true, Capacity: 10, NoLinks: true}, memfs.Volume{Path: "/shm", Local: true, InMemory: true})
	a, b := d.Shell("n1"), d.Shell("n2")
	check(t, a.WriteFile("/f", []byte("all")), a.WriteFile("/shm/f", []byte("ram")), a.WriteFile("/mnt/ssd/f", []byte("one")), b.WriteFile("/mnt/ssd/f", []byte("two")))
	wantErr(t, a.Rename("/f", "/mnt/ssd/g"), syscall.EXDEV)
	wantErr(t, a.Link("/f", "/mnt/ssd/g"), syscall.EXDEV)
	wantErr(t, a.Link("/mnt/ssd/f", "/mnt/ssd/g"), syscall.EPERM)
	wantErr(t, a.WriteFile("/mnt/ssd/g", []byte("0123456789")), syscall.ENOSPC)
	freeA, errA := a.Free("/mnt/ssd")
	freeB, errB := b.Free("/mnt/ssd/f")
	check(t, errA, errB)
	equal(t, []int64{freeA, freeB}, 0, 7)
	equal(t, []bool{vfs.InMemory(a.Kind("/shm/f")), vfs.InMemory(a.Kind("/f"))}, true, false)
	equal(t, []string{holds(d, "n1", "/mnt/ssd/g"), holds(d, "n1", "/shm/f"), holds(d.Synced(), "n1", "/shm/f")}, "0123456", "ram", "-")
	d.SetCapacity("/mnt/ssd", 13)
	check(t, a.WriteFile("/mnt/ssd/g", []byte("0123456789")))
	d.Wipe("n1")
	equal(t, []string{holds(d, "n1", "/f"), holds(d, "n1", "/mnt/ssd/f"), holds(d, "n2", "/mnt/ssd/f")}, "all", "-", "two")
}

func TestKillReleasesLocksAndStopsTheProcess(t *testing.T) {
	d := memfs.New(nil, memfs.Volume{Path: "/plain", NoLocks: true})
	a, b := d.Process("n1"), d.Process("n2")
	held, errA := a.Open("/lock", vfs.Create)
	wanted, errB := b.Open("/lock", vfs.Write)
	plain, errC := b.Open("/plain/lock", vfs.Create)
	check(t, errA, errB, errC)
	check(t, held.Lock())
	wantErr(t, wanted.Lock(), syscall.EWOULDBLOCK)
	wantErr(t, plain.Lock(), errors.ErrUnsupported)
	a.Kill()
	wantErr(t, a.Remove("/lock"), syscall.EIO)
	wantErr(t, held.Truncate(1), syscall.EIO)
	check(t, wanted.Lock(), held.Close())
	wantErr(t, held.Close(), fs.ErrClosed)
	equal(t, []string{holds(d, "n1", "/lock")}, "")
}

func TestShell(t *testing.T) {
	var clock simteam.Clock
	d, written := memfs.New(&clock), clock.Now()
	sh := d.Shell("n1")
	check(t, sh.MkdirAll("/s/d"), sh.WriteFile("/s/d/f", []byte("ab")), sh.Link("/s/d/f", "/s/g"), sh.Symlink("d", "/s/l"))
	clock.Advance(time.Hour)
	check(t, sh.CopyTree("/s", "/t"), sh.Flip("/s/l/f", -1))
	equal(t, sh.Glob("/*", "[dl]", "*"), "/s/d/f", "/s/l/f", "/t/d/f", "/t/l/f")
	original, errA := sh.Stat("/s/g")
	copied, errB := sh.Stat("/t/g")
	linked, errC := sh.Stat("/t/d/f")
	resolved, errD := sh.EvalSymlinks("/s/l/f")
	check(t, errA, errB, errC, errD)
	equal(t, []time.Time{original.ModTime(), copied.ModTime()}, clock.Now(), written)
	equal(t, []bool{vfs.SameFile(original, copied), vfs.SameFile(copied, linked)}, false, true)
	equal(t, []string{resolved, holds(d.Synced(), "n2", "/s/g"), holds(d.Synced(), "n2", "/t/g")}, "/s/d/f", "af", "ab")
	check(t, sh.RemoveAll("/s/l"), sh.RemoveAll("/t"), sh.RemoveAll("/t"))
	equal(t, d.Synced().Shell("n1").Glob("/*/*"), "/s/d", "/s/g")
}

func TestInjectorWorksOnADisk(t *testing.T) {
	d, injector := memfs.New(nil), faultfs.NewInjector(faultfs.Fault{Failure: faultfs.Full, At: 1})
	wantErr(t, vfs.WriteFile(faultfs.Wrap(d.Process("n1"), injector.Hook), "/f", []byte("data")), syscall.ENOSPC)
	equal(t, append(injector.OpenFiles(), holds(d, "n1", "/f")), "da")
}
