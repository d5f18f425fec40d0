package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// openThrough opens a store whose operations pass through hook.
func openThrough(hook faultfs.Hook, dir string, opts ckpt.Options) (*ckpt.Store, error) {
	vfs.Default = faultfs.Wrap(vfs.OS{}, hook)
	defer func() { vfs.Default = vfs.OS{} }()
	return ckpt.Open(dir, opts)
}

// snapshot describes each file under root.
func snapshot(t *testing.T, root string) map[string]string {
	files := map[string]string{}
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			data, _ := os.ReadFile(path) // a directory has none
			files[path] = fmt.Sprint(info.Mode(), info.ModTime(), format.Checksum(data))
		}
		return err
	}))
	return files
}

var refused = mpitest.Define("refused", func(r *mpitest.Rank, c campaign) {
	for _, o := range c.Stores {
		_, err := ckpt.Open(o.Dir, o.Variant.Options())
		testkit.SameError(r, r.World, err, ckpt.ErrLocked, o.Dir, "pid")
		newState(r.World, campaignState).holds(r, o.Dir, 1)
	}
})

// TestTwoWriters starts a second job while the first is in mid-save, and a third
// once the first is dead.
func TestTwoWriters(t *testing.T) {
	root := t.TempDir()
	c := newCampaign(root, slices.DeleteFunc(variants(), func(v variant) bool { return !v.Background })...)
	first := slowDisk.Start(t, threeRanks, *c)
	first.WaitLine("returned")
	first.SignalAll(syscall.SIGSTOP)
	before := snapshot(t, root)
	for time.Sleep(50 * time.Millisecond); !cmp.Equal(before, snapshot(t, root)); time.Sleep(50 * time.Millisecond) {
		before = snapshot(t, root) // writes were still on their way
	}
	refused.Run(t, mpitest.Cluster{Nodes: []int{1, 1}}, *c)
	if diff := cmp.Diff(before, snapshot(t, root)); diff != "" {
		t.Errorf("the second job changed the store:\n%s", diff)
	}
	first.Kill()
	c.bury(t, first, 3)
	for i := range c.Stores {
		c.Stores[i].Promise = promise{Steps: []int{1}, Last: 2}
	}
	c.finish(t, mpitest.Cluster{Nodes: []int{1, 1}})
}

// An intrusion is something that happens just before a store's nth operation.
type intrusion struct {
	n       int64
	seen    atomic.Int64
	intrude func()
	before  string // the operation, for messages
}

// intrusions yields an intrusion for each n, until one is not reached.
func intrusions(intrude func()) iter.Seq[*intrusion] {
	return func(yield func(*intrusion) bool) {
		for in := (&intrusion{n: 1, intrude: intrude}); yield(in) && in.seen.Load() >= in.n; {
			in = &intrusion{n: in.n + 1, intrude: intrude}
		}
	}
}

func (in *intrusion) around(hook faultfs.Hook) faultfs.Hook {
	return func(op *faultfs.Op, run func() error) error {
		if in.seen.Add(1) == in.n {
			in.before = fmt.Sprint(op.Kind, " ", op.Path)
			in.intrude()
		}
		return hook(op, run)
	}
}

func withoutLocks(op *faultfs.Op, run func() error) error {
	switch op.Kind {
	case faultfs.Lock:
		return errors.ErrUnsupported
	case faultfs.Sync, faultfs.SyncDir:
		return nil // no power is cut here, and they take most of the time
	}
	return run()
}

// dyingAt returns a hook without locks, under which nothing takes effect from an
// operation on a file with the given suffix on.
func dyingAt(kind faultfs.Kind, suffix string) faultfs.Hook {
	var dead atomic.Bool
	return func(op *faultfs.Op, run func() error) error {
		if op.Kind == kind && strings.HasSuffix(op.Path, suffix) {
			dead.Store(true)
		}
		if dead.Load() && op.Kind != faultfs.Close {
			return syscall.EIO
		}
		return withoutLocks(op, run)
	}
}

// TestStaleReservation takes a job's attempt for debris before each of its operations,
// and lets a writer from before that attempt create a directory of the same name.
// The job must not commit that directory as its own.
func TestStaleReservation(t *testing.T) {
	opts := ckpt.Options{Keep: 1, Fresh: true, Logger: silent}
	var dir string
	mustOpen := func(hook faultfs.Hook) *ckpt.Store {
		store, err := openThrough(hook, dir, opts)
		check(t, err)
		return store
	}
	var stale *ckpt.Store
	var reserved atomic.Bool
	dyingAfterMkdir := func(op *faultfs.Op, run func() error) error {
		if reserved.Load() && op.Kind != faultfs.Close {
			return syscall.EIO
		}
		reserved.Store(op.Kind == faultfs.Mkdir && strings.HasSuffix(op.Path, ".partial"))
		return withoutLocks(op, run)
	}
	for in := range intrusions(func() {
		for range 2 { // the second finds the store cleanly closed
			if store, err := openThrough(withoutLocks, dir, opts); err == nil {
				_ = store.Close()
			}
		}
		if stale.Save(3, newState(nil, tinyState).at(3)...) == nil {
			t.Error("a dead job has saved")
		}
	}) {
		dir = filepath.Join(t.TempDir(), "store")
		reserved.Store(false)
		first := mustOpen(withoutLocks)
		check(t, errors.Join(first.Save(1, newState(nil, tinyState).at(1)...), first.Close()))
		stale = mustOpen(dyingAfterMkdir)
		want := []int{1}
		if store, err := openThrough(in.around(withoutLocks), dir, opts); err == nil {
			if store.Save(2, newState(nil, tinyState).at(2)...) == nil {
				want = []int{2}
			}
			_ = store.Close()
		}
		_ = stale.Close()
		step, err := newState(nil, tinyState).peek(dir, opts)
		if err := errors.Join(err, whole(dir, 0), promise{Steps: want}.check(step)); err != nil {
			t.Fatalf("before %s: %v", in.before, err)
		}
	}
}

// TestTwoFlushes lets a second job, such as a scavenger that no lock keeps out,
// flush the same checkpoint before each operation of the first.
func TestTwoFlushes(t *testing.T) {
	source := t.TempDir()
	store, err := ckpt.Open(source, ckpt.Options{Keep: 2, Logger: silent})
	check(t, err)
	s := newState(nil, tinyState)
	check(t, errors.Join(store.Save(1, s.at(1)...), store.Save(2, s.at(2)...), store.Close()))
	second := directory.Store{Dir: source}.Path(2)
	m, _, err := directory.ReadManifest(vfs.OS{}, second)
	check(t, err)
	data, err := os.ReadFile(filepath.Join(second, m.Files[0].Name))
	check(t, err)

	group, err := stage.NewGroup(team.Solo, 0)
	check(t, err)
	var dir string
	var flushed atomic.Bool
	flush := func(hook faultfs.Hook) {
		w, err := directory.Open(directory.Config{Team: team.Solo, FS: faultfs.Wrap(vfs.OS{}, hook), Clock: clock.System{}, Log: silent, Dir: dir})
		if err != nil {
			return
		}
		attempt, _ := w.Begin(0, 0)
		a := stage.Attempt{Group: group, Manifest: m}
		if attempt.Reserve(&a) == nil && vfs.WriteFile(a.FS, filepath.Join(a.Dir, m.Files[0].Name), data) == nil && attempt.Commit() == nil {
			flushed.Store(true)
			sequences, _ := w.Store.List()
			check(t, w.Remove(new(tier.Marks).Prunable(sequences, 1, w.Inspect), nil))
		} else {
			attempt.Abort()
		}
		_ = w.Close()
	}
	for name, other := range map[string]func(){
		"finishes": func() { flush(withoutLocks) },
		"dies":     func() { flush(dyingAt(faultfs.Create, ".dat")) },
	} {
		// One of the first job's next few operations fails as well, or none.
		for delay := range int64(6 / oneIn(3)) {
			for in := range intrusions(other) {
				dir = t.TempDir()
				check(t, os.CopyFS(directory.Store{Dir: dir}.Path(1), os.DirFS(directory.Store{Dir: source}.Path(1))))
				flushed.Store(false)
				flush(in.around(func(op *faultfs.Op, run func() error) error {
					if delay > 0 && in.seen.Load() == in.n+delay-1 && op.Kind != faultfs.Close {
						return syscall.ESTALE
					}
					return withoutLocks(op, run)
				}))
				want := promise{Steps: []int{2}}
				if !flushed.Load() && in.seen.Load() >= in.n {
					want.Steps = []int{1, 2}
				}
				step, err := s.peek(dir, ckpt.Options{})
				if err := errors.Join(err, want.check(step)); err != nil {
					t.Fatalf("another that %s before %s, with failure %d: %v", name, in.before, delay, err)
				}
			}
		}
	}
}

// TestReaderBesideWriter has a writer replace the only checkpoint before each
// operation of a reader, which may change nothing.
func TestReaderBesideWriter(t *testing.T) {
	dir, mine, theirs := t.TempDir(), newState(nil, tinyState), newState(nil, tinyState)
	writer, err := ckpt.Open(dir, ckpt.Options{Keep: 1, Logger: silent})
	check(t, err)
	replace := func() {
		step := theirs.step + 1
		if err := errors.Join(writer.Save(step, theirs.at(step)...), writer.Wait()); err != nil {
			t.Error(err)
		}
	}
	replace()
	reads := []faultfs.Kind{faultfs.Open, faultfs.Read, faultfs.ReadDir, faultfs.Stat, faultfs.Close}
	onlyReads := func(op *faultfs.Op, run func() error) error {
		if !slices.Contains(reads, op.Kind) {
			t.Errorf("a reader did %s %s", op.Kind, op.Path)
		}
		return run()
	}
	for in := range intrusions(replace) {
		old := theirs.step
		reader, err := openThrough(in.around(onlyReads), dir, ckpt.Options{ReadOnly: true, Logger: silent})
		check(t, err)
		step, err := mine.restore(reader)
		check(t, errors.Join(err, promise{Steps: []int{old, old + 1}}.check(step), reader.Close()))
	}
	check(t, writer.Close())
	if theirs.step < 10 {
		t.Errorf("a restore had only %d operations", theirs.step)
	}
}

// TestReaderBesideFirstSave has the first checkpoint appear before each operation of a reader.
func TestReaderBesideFirstSave(t *testing.T) {
	var dir string
	for in := range intrusions(func() {
		writer, err := ckpt.Open(dir, ckpt.Options{Logger: silent})
		check(t, err)
		check(t, errors.Join(writer.Save(1, newState(nil, tinyState).at(1)...), writer.Close()))
	}) {
		dir = t.TempDir()
		reader, err := openThrough(in.around(withoutLocks), dir, ckpt.Options{ReadOnly: true, Logger: silent})
		check(t, err)
		step, err := newState(nil, tinyState).restore(reader)
		check(t, errors.Join(err, promise{Steps: []int{0, 1}}.check(step), reader.Close()))
	}
}

var readAndWrite = mpitest.Define("read and write", func(r *mpitest.Rank, root string) {
	const steps = 10
	half, err := r.World.Split(r.World.Rank()%2, 0)
	r.Check(err)
	s := newState(half, smallState)
	for _, v := range variants() {
		dir, opts := filepath.Join(root, v.String()), v.Options()
		opts.Comm, opts.ReadOnly, opts.GroupSize = half, r.World.Rank()%2 == 1, 1
		store := testkit.Open(r, dir, opts)
		for step := 0; step < steps; {
			if !opts.ReadOnly {
				step++
				r.Check(v.Save(store, step, s.at(step)...))
			} else if next, err := s.restore(store); err != nil || next < step {
				r.Fatalf("%v: got step %d after %d: %v", v, next, step, err)
			} else {
				step = next
			}
		}
		r.Check(store.Close())
	}
	r.Check(half.Free())
})

// TestReadersBesideWriters races two ranks that restore against two that save and prune.
func TestReadersBesideWriters(t *testing.T) {
	readAndWrite.Run(t, mpitest.Cluster{Ranks: 4}, t.TempDir())
}

var readAll = mpitest.Define("read all", func(r *mpitest.Rank, root string) {
	for _, v := range variants() {
		newState(r.World, tinyState).holds(r, filepath.Join(root, v.String()), 2)
	}
})

// TestReadOnlyFileSystem restores where not even root can write.
func TestReadOnlyFileSystem(t *testing.T) {
	root := newTmpfs(t, "")
	saveAll.Run(t, threeRanks, root)
	check(t, syscall.Mount("", root, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	readAll.Run(t, mpitest.Cluster{Ranks: 2}, root)
}

var manyStores = mpitest.Define("many stores", func(r *mpitest.Rank, root string) {
	c := newCampaign(root, variants()...)
	s := newState(r.World, smallState)
	var stores []*ckpt.Store
	for _, o := range c.Stores {
		stores = append(stores, testkit.Open(r, o.Dir, o.Variant.Options()))
	}
	for round := range 3 {
		for i, store := range stores {
			save := store.Save
			if c.Stores[i].Variant.Background {
				save = store.SaveAsync
			}
			r.Check(save(100*i+round+1, s.at(100*i+round+1)...))
		}
	}
	for i, store := range stores {
		r.Check(store.Close())
		s.holds(r, c.Stores[i].Dir, 100*i+3)
	}
})

// TestStoresSideBySide overlaps the saves of many stores in one program.
func TestStoresSideBySide(t *testing.T) {
	for _, plain := range []bool{false, true} {
		cluster := threeRanks
		cluster.PlainInit = plain
		manyStores.Run(t, cluster, t.TempDir())
	}
}

var umasks = mpitest.Define("umasks", func(r *mpitest.Rank, root string) {
	s := newState(r.World, tinyState)
	for _, mask := range []fs.FileMode{0o002, 0o077} {
		syscall.Umask(int(mask))
		top := filepath.Join(root, fmt.Sprintf("%03o", uint32(mask)))
		for _, v := range variants() {
			saveTwo(r, top, v, s)
		}
		r.Check(filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
			want := 0o666 &^ mask
			if err == nil && info.IsDir() {
				want = 0o777 &^ mask
			}
			if err == nil && info.Mode().Perm() != want {
				r.Errorf("%s has mode %v, want %v", path, info.Mode().Perm(), want)
			}
			return err
		}))
	}
	syscall.Umask(0)
	store := testkit.Open(r, root, ckpt.Options{})
	if len(rings("self")) == 0 {
		r.Errorf("no shared memory was found")
	}
	for _, ring := range rings("self") {
		if info, err := os.Stat(ring); err != nil || info.Mode().Perm() != 0o600 {
			r.Errorf("shared memory is not private: %+v, %v", info, err)
		}
	}
	r.Check(store.Close())
})

// TestPermissions checks that files honour the umask, and shared memory does not.
func TestPermissions(t *testing.T) { umasks.Run(t, threeRanks, t.TempDir()) }

// resources counts what a process could leak, with the handle that MPI would give
// a new communicator for those in use.
func resources(r *mpitest.Rank) map[string]int {
	maps, err := os.ReadFile("/proc/self/maps")
	r.Check(err)
	var handles []int
	for range 4 { // the first few may fill gaps
		comm, err := r.World.Dup()
		r.Check(err)
		defer func() { r.Check(comm.Free()) }()
		handles = append(handles, int(comm.Fortran()&0xffff))
	}
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // pools empty on the second
	runtime.ReadMemStats(&m)
	return map[string]int{
		"descriptors": len(testkit.Glob("/proc/self/fd/*")), "mappings": strings.Count(string(maps), "ckpt"),
		"communicators": slices.Max(handles), "goroutines": runtime.NumGoroutine(), "heap pages": int(m.HeapAlloc >> 16),
	}
}

type longRun struct {
	Root   string
	Rounds int
}

var runLong = mpitest.Define("long run", func(r *mpitest.Rank, p longRun) {
	root := p.Root
	if memory := os.Getenv("CLUSTER_DIR"); memory != "" {
		root = memory
	}
	var full atomic.Bool
	vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		if full.Load() && op.Kind == faultfs.Write {
			return syscall.ENOSPC
		}
		return run()
	})
	s, c := newState(r.World, smallState), newCampaign(root, variants()...)
	lasting := testkit.Open(r, filepath.Join(root, "lasting"), ckpt.Options{Incremental: ckpt.On, Logger: silent})
	var warm map[string]int
	for step := 1; step <= p.Rounds; step++ {
		for _, o := range c.Stores {
			store := testkit.Open(r, o.Dir, o.Variant.Options())
			_, err := s.restore(store)
			r.Check(errors.Join(err, o.Variant.Save(store, step, s.at(step)...), lasting.SaveAsync(step, s.vars()...), lasting.Wait()))
			full.Store(r.World.Rank() == 2)
			testkit.SameError(r, r.World, o.Variant.Save(store, step, s.at(0)...), syscall.ENOSPC)
			full.Store(false)
			r.Check(store.Close())
		}
		if step == 2 {
			warm = resources(r)
		}
	}
	for name, n := range resources(r) {
		// Less than one for each round, so that a leak in a single variant shows.
		if n-warm[name] >= min(p.Rounds-2, 16) {
			r.Errorf("%s grew from %d to %d", name, warm[name], n)
		}
	}
	r.Check(lasting.Close())
})

// TestNothingLeaks opens, restores, saves, fails and closes, many times over.
func TestNothingLeaks(t *testing.T) {
	mpitest.Large(t)
	mpitest.Slow(t)
	runLong.Run(t, patient(threeRanks), longRun{t.TempDir(), 200 / oneIn(30)})
}
