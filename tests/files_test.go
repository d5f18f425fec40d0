package tests

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/mpi"
)

// filesOf returns what a rank writes at a step. Rank 1 writes nothing.
func filesOf(rank, step int) map[string][]byte {
	if rank == 1 {
		return nil
	}
	files := map[string][]byte{}
	for name, size := range map[string]int{"state": 70_001 + rank*(2<<20), "empty": 0, fmt.Sprint("a b/\xff/$part", rank): 13} {
		files[name] = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(rank), byte(step), name[0]}).Read(files[name])
	}
	return files
}

func writeFiles(rank, step int) func(*ckpt.Files) error {
	return func(f *ckpt.Files) error {
		for name, data := range filesOf(rank, step) {
			path, err := f.Path(name)
			if err = errors.Join(err, os.WriteFile(path, data, 0o666)); err != nil {
				return err
			}
		}
		return nil
	}
}

// restoreFiles requires the files of the wanted old ranks at a step.
func restoreFiles(r *mpitest.Rank, s *ckpt.Store, step int, want []int, named ...int) (f *ckpt.Files) {
	r.Helper()
	got, err := s.RestoreFunc(func(c *ckpt.Checkpoint) (err error) {
		f, err = c.Files(named...)
		return err
	})
	r.Check(err)
	if got != step || !slices.Equal(f.Ranks(), want) {
		r.Fatalf("got step %d of the ranks %v, want %d of %v", got, f.Ranks(), step, want)
	}
	for _, rank := range want {
		own, files := f.From(rank), filesOf(rank, step)
		if len(own.Names()) != len(files) {
			r.Fatalf("rank %d has the files %q", rank, own.Names())
		}
		for _, name := range own.Names() {
			path, err := own.Path(name)
			r.Check(err)
			if data, err := os.ReadFile(path); err != nil || files[name] == nil || !bytes.Equal(data, files[name]) {
				r.Fatalf("%q of rank %d differs: %v", name, rank, err)
			}
		}
	}
	return f
}

func scratchIn(base string) []string { return testkit.Glob(base, "ckpt-files-*") }

// ownTemp gives the rank a temporary directory that nothing else uses.
func ownTemp(r *mpitest.Rank, root string) string {
	dir := filepath.Join(root, fmt.Sprint("tmp", r.World.Rank()))
	r.Check(os.Setenv("TMPDIR", dir))
	return dir
}

func wantScratch(r *mpitest.Rank, base string, n int) {
	r.Helper()
	if found := scratchIn(base); len(found) != n {
		r.Fatalf("want %d scratch directories, found %q", n, found)
	}
}

var filesJob = inEveryMode("files", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	if m.Background {
		return
	}
	rank, temp, u := r.World.Rank(), ownTemp(r, filepath.Dir(dir)), testkit.SplitField("u", r.World, 9, 7)
	s := testkit.Open(r, dir, m.Options())
	r.Check(s.SaveFiles(1, writeFiles(rank, 1), u.At(1).Var()))
	wantScratch(r, temp, 0)
	r.Check(u.At(0).Restores(s, 1))
	restoreFiles(r, s, 1, []int{rank})
	wantScratch(r, temp, 1)
	r.Check(s.SaveFiles(2, writeFiles(rank, 2)))
	wantScratch(r, temp, 0)

	f := restoreFiles(r, s, 2, []int{0, 2}, 2, 0, 2)
	for name, want := range map[string]error{"state": ckpt.ErrMismatch, "absent": fs.ErrNotExist, "../0": fs.ErrInvalid, "./a b/\xff/$part2": nil} {
		if _, err := f.Path(name); !errors.Is(err, want) {
			r.Errorf("the path of %q gives %v, want %v", name, err, want)
		}
	}
	r.Check(s.Close())
	wantScratch(r, temp, 0)

	testkit.OnFirst(r, 2, func(comm *mpi.Comm) {
		s := testkit.Open(r, dir, ckpt.Options{Comm: comm})
		f := restoreFiles(r, s, 2, []int{rank}, rank)
		_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) (err error) {
			f, err = c.Files()
			return err
		})
		r.Check(err)
		counts := make([]int64, 3)
		for _, old := range f.Ranks() {
			counts[old]++
		}
		r.Check(mpi.Allreduce(comm, counts, mpi.Sum))
		if !slices.Equal(counts, []int64{1, 1, 1}) || len(f.Ranks()) == 0 {
			r.Errorf("the old ranks are dealt %v times, %v here", counts, f.Ranks())
		}
		restoreFiles(r, s, 2, f.Ranks())
		r.Check(s.SaveFiles(3, writeFiles(rank, 3)))
		r.Check(s.Close())
	})
	s = testkit.Open(r, dir, ckpt.Options{ReadOnly: true})
	restoreFiles(r, s, 3, [][]int{{0}, {1}, nil}[rank], [][]int{{0}, {1}, {}}[rank]...)
	r.Check(s.Close())
})

func TestFiles(t *testing.T) { filesJob.Run(t, twoNodes, t.TempDir()) }

var filesFailJob = mpitest.Define("files that fail", func(r *mpitest.Rank, root string) {
	rank, temp, dir := r.World.Rank(), ownTemp(r, root), filepath.Join(root, "store")
	s := testkit.Open(r, dir, ckpt.Options{})
	r.Check(s.Save(0))
	_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error { _, err := c.Files(); return err })
	testkit.SameError(r, r.World, err, ckpt.ErrMismatch, "SaveFiles")
	r.Check(s.SaveFiles(1, writeFiles(rank, 1)))

	ask := func(name string) func(*ckpt.Files) error {
		return func(f *ckpt.Files) error { _, err := f.Path(name); return err }
	}
	for _, c := range []struct {
		write func(*ckpt.Files) error
		want  error
		says  string
	}{
		{func(*ckpt.Files) error { return syscall.ENOSPC }, syscall.ENOSPC, "rank 2"},
		{nil, nil, "nil"},
		{ask("forgotten"), nil, "not written"},
		{ask("a/../../x"), nil, "outside"},
		{ask("/x"), nil, "absolute"},
		{func(f *ckpt.Files) error {
			path, err := f.Path("link")
			return errors.Join(err, os.Symlink(dir, path))
		}, nil, "links are not followed"},
	} {
		if rank != 2 {
			c.write = writeFiles(rank, 2)
		}
		testkit.SameError(r, r.World, s.SaveFiles(2, c.write), c.want, c.says)
		wantScratch(r, temp, 0)
	}
	testkit.SameError(r, r.World, s.Save(2, ckpt.Rows("ckpt.files", new([]byte))), ckpt.ErrMismatch, "reserved")
	_, err = s.RestoreFunc(func(c *ckpt.Checkpoint) error { _, err := c.Files(rank + 1); return err })
	testkit.SameError(r, r.World, err, ckpt.ErrMismatch, "no rank 3")
	restoreFiles(r, s, 1, []int{rank})

	r.Check(s.SaveFiles(3, writeFiles(rank, 3)))
	step, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		wantScratch(r, temp, 0)
		if c.Step() == 1 {
			return nil
		}
		_, err := c.Files()
		return errors.Join(err, ckpt.ErrSkip)
	})
	r.Check(err)
	if step != 1 {
		r.Errorf("skipping gives step %d", step)
	}
	testkit.Once(r, func() { r.Check(testkit.Flip(testkit.Glob(newest(dir), "node-*")[1], 1<<20)) })
	restoreFiles(r, s, 1, []int{rank})
	wantScratch(r, temp, 1)
	r.Check(s.Close())
})

func TestFilesCancelAndFallBack(t *testing.T) { filesFailJob.Run(t, twoNodes, t.TempDir()) }

var filesKilledJob = mpitest.Define("files of a killed job", func(r *mpitest.Rank, dir string) {
	var log testkit.Log
	rank, disk := r.World.Rank(), os.ExpandEnv(ownDisk)
	s := testkit.Open(r, dir, tiered(&log, "xor"))
	if len(scratchIn(disk)) == 0 {
		r.Check(s.SaveFiles(1, writeFiles(rank, 1)))
		r.Check(s.SaveFiles(2, func(f *ckpt.Files) error {
			r.Check(errors.Join(writeFiles(rank, 2)(f), r.World.Barrier()))
			r.Logf("half written")
			time.Sleep(time.Hour)
			return nil
		}))
	}
	wipe(r, 1<<2)
	restoreFiles(r, s, 1, []int{rank})
	wantScratch(r, disk, 1)
	r.Check(s.Close())
	wantScratch(r, disk, 0)
})

func TestFilesSurviveAKillAndALostNode(t *testing.T) {
	c, dir := mpitest.Cluster{Nodes: []int{1, 1, 1}, Disks: t.TempDir()}, t.TempDir()
	job := filesKilledJob.Start(t, c, dir)
	job.WaitLine("half written")
	job.Kill()
	filesKilledJob.Run(t, c, dir)
}

var largeFileJob = mpitest.Define("a large file", func(r *mpitest.Rank, root string) {
	const block, blocks = 1<<20 + 1, 150
	ownTemp(r, root)
	s, data := testkit.Open(r, filepath.Join(root, "store"), ckpt.Options{Buffer: 8 << 20}), make([]byte, block)
	// Rank 0 has a single block, so it sits out most rounds of the restore.
	eachBlock := func(f *ckpt.Files, flags int, do func(*os.File, []byte) error) error {
		path, err := f.Path("large")
		r.Check(err)
		file, err := os.OpenFile(path, flags, 0o666)
		r.Check(err)
		random := rand.NewChaCha8([32]byte{})
		for range max(1, blocks*r.World.Rank()) {
			_, _ = random.Read(data)
			r.Check(do(file, data))
		}
		return file.Close()
	}
	r.Check(s.SaveFiles(1, func(f *ckpt.Files) error {
		return eachBlock(f, os.O_WRONLY|os.O_CREATE, func(file *os.File, data []byte) error { _, err := file.Write(data); return err })
	}))
	got := make([]byte, block)
	_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		f, err := c.Files()
		r.Check(err)
		return eachBlock(f, os.O_RDONLY, func(file *os.File, want []byte) error {
			if _, err := file.Read(got); err != nil || !bytes.Equal(got, want) {
				return fmt.Errorf("a block differs: %w", err)
			}
			return nil
		})
	})
	r.Check(errors.Join(err, s.Close()))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	if memory.HeapSys > block*blocks*2/3 {
		r.Errorf("the heap grew to %d bytes", memory.HeapSys)
	}
})

func TestFilesNeedLittleMemory(t *testing.T) {
	mpitest.Large(t)
	largeFileJob.Run(t, mpitest.Cluster{Ranks: 2}, t.TempDir())
}

func TestFilesDirectoryCannotBeReplaced(t *testing.T) {
	s := openAlone(t, t.TempDir(), ckpt.Options{})
	for name, replace := range map[string]func(path string) error{
		"link": func(path string) error { return os.Symlink(t.TempDir(), path) },
		"file": func(path string) error { return os.WriteFile(path, []byte("state"), 0o666) },
	} {
		err := s.SaveFiles(1, func(f *ckpt.Files) error {
			path, err := f.Path(".")
			return errors.Join(err, os.Remove(path), replace(path))
		})
		if err == nil || !strings.Contains(err.Error(), "no longer a directory") {
			t.Errorf("a %s in its place gives %v", name, err)
		}
	}
}

func TestTemporaryDirectoryIsTakenAsItIsWritten(t *testing.T) {
	s, temp := openAlone(t, t.TempDir(), ckpt.Options{}), filepath.Join(t.TempDir(), "a$b")
	t.Setenv("TMPDIR", temp)
	must(t, s.SaveFiles(1, func(f *ckpt.Files) error {
		path, err := f.Path(".")
		if filepath.Dir(path) != temp {
			t.Errorf("%s is not in %s", path, temp)
		}
		return err
	}))
}

func TestFilesDoNotAllocateByTheManifestsRanks(t *testing.T) {
	dir := t.TempDir()
	s := openAlone(t, dir, ckpt.Options{})
	must(t, s.Save(1))
	path := filepath.Join(newest(dir), "manifest.json")
	data, err := os.ReadFile(path)
	must(t, err)
	m, err := format.DecodeManifest(data, path)
	must(t, err)
	m.Ranks = 1 << 24
	data, err = format.EncodeManifest(m)
	must(t, errors.Join(err, os.WriteFile(path, data, 0o666)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = s.RestoreFunc(func(c *ckpt.Checkpoint) error { _, err := c.Files(); return err })
	runtime.ReadMemStats(&after)
	if !errors.Is(err, ckpt.ErrMismatch) || after.TotalAlloc-before.TotalAlloc > 16<<20 {
		t.Errorf("allocated %d bytes, and got %v", after.TotalAlloc-before.TotalAlloc, err)
	}
}

func TestZeroFilesAreAnEmptySet(t *testing.T) {
	var f ckpt.Files
	if _, err := f.From(0).Path("state"); err == nil || len(f.Names())+len(f.Ranks()) > 0 {
		t.Errorf("got %v, %v and %v", f.Names(), f.Ranks(), err)
	}
}
