package tests

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// restoresOn checks that the first n ranks restore a step of the field "u".
func restoresOn(r *mpitest.Rank, n int, dir string, step int, shape ...int) {
	r.Helper()
	testkit.OnFirst(r, n, func(comm *mpi.Comm) {
		r.Helper()
		s := testkit.Open(r, dir, ckpt.Options{Comm: comm, ReadOnly: true})
		r.Check(testkit.SplitField("u", comm, shape...).Restores(s, step))
		r.Check(s.Close())
	})
}

// newest returns the directory of the newest checkpoint in a store.
func newest(dir string) string { return slices.Max(testkit.Glob(dir, "ckpt-????????")) }

// dataFiles returns the files of a checkpoint that hold chunks.
func dataFiles(checkpoint string) []string {
	return append(testkit.Glob(checkpoint, "*.dat"), testkit.Glob(checkpoint, "*.h5")...)
}

var emptyRanksJob = inEveryMode("empty ranks", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	s := testkit.Open(r, dir, m.Options())
	// The leader holds nothing, then a whole node, then everyone.
	for step, holders := range [][]int{{1, 2, 3}, {2, 3}, {}} {
		shape := []int{10 * len(holders), 7}
		u := testkit.NewField("u", shape, layout.Split(shape, len(holders), slices.Index(holders, r.World.Rank()))).At(step)
		rows := u.Data
		r.Check(m.Save(s, step, u.Var(), ckpt.Rows("rows", &rows)))
		restoresOn(r, 3, dir, step, shape...)
		var got []float64
		if _, err := s.Restore(ckpt.Rows("rows", &got)); err != nil || !slices.Equal(got, rows) {
			r.Fatalf("step %d: %d rows came back as %d: %v", step, len(rows), len(got), err)
		}
	}
	r.Check(m.Save(s, 9))
	if step, err := s.Restore(); step != 9 || err != nil {
		r.Fatalf("a checkpoint without variables restores as step %d: %v", step, err)
	}
	r.Check(s.Close())
})

func TestEmptyRanks(t *testing.T) {
	emptyRanksJob.Run(t, mpitest.Cluster{Nodes: []int{2, 2}}, t.TempDir())
}

var gapsJob = inEveryMode("offsets with gaps", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	shape := []int{33, 20}
	var fields []*testkit.Field
	var vars []ckpt.Var
	for part, owner := range []int{0, 3, 0, 5, 3, 0} { // 3, 0, 0, 2, 0 and 1 boxes
		if owner == r.World.Rank() {
			f := testkit.NewField("u", shape, layout.Split(shape, 6, part)).At(1)
			fields, vars = append(fields, f), append(vars, f.Var())
		}
	}
	s := testkit.Open(r, dir, m.Options())
	r.Check(m.Save(s, 1, vars...))
	for _, f := range fields {
		clear(f.Data)
	}
	_, err := s.Restore(vars...)
	r.Check(err)
	for _, f := range fields {
		r.Check(f.Check(1))
	}
	r.Check(s.Close())
})

func TestRanksWithoutBoxes(t *testing.T) {
	gapsJob.Run(t, mpitest.Cluster{Nodes: []int{3, 3}}, t.TempDir())
}

// halfFS moves half of each request, as POSIX allows.
type halfFS struct{ vfs.FS }

type halfFile struct{ vfs.File }

func (h halfFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	f, err := h.FS.Open(path, mode)
	return halfFile{f}, err
}

func (h halfFile) Pwrite(p []byte, at int64) (int, error) { return h.File.Pwrite(p[:(len(p)+1)/2], at) }
func (h halfFile) Pread(p []byte, at int64) (int, error)  { return h.File.Pread(p[:(len(p)+1)/2], at) }

var halfWritesJob = inEveryMode("half writes", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	vfs.Default = halfFS{vfs.OS{}}
	s := testkit.Open(r, dir, m.Options())
	r.Check(m.Save(s, 1, testkit.SplitField("u", r.World, 61, 63, 101).At(1).Var()))
	r.Check(s.Close())
	restoresOn(r, 2, dir, 1, 61, 63, 101)
})

func TestFileSystemThatWritesHalfOfEachRequest(t *testing.T) {
	halfWritesJob.Run(t, twoNodes, t.TempDir())
}

type hugeParams struct {
	Dir  string
	Mode testkit.Mode
	Size int
}

// A page in 64 is stamped, along with both ends, which keeps the test quick.
func stamp(data []byte, visit func(at int, want byte)) {
	for at := 0; at < len(data); at += 64<<12 + 1 {
		visit(at, byte(grid.Mix(uint64(at)))|1)
	}
	for at := len(data) - 32; at < len(data); at++ {
		visit(at, byte(grid.Mix(uint64(at)))|1)
	}
}

var hugeJob = mpitest.Define("2 GiB on one rank", func(r *mpitest.Rank, p hugeParams) {
	box := layout.Split([]int{p.Size}, 1, r.World.Rank()-1)
	data := make([]byte, box.Len())
	if len(data) > 0 {
		stamp(data, func(at int, want byte) { data[at] = want })
	}
	saved := format.Checksum(data)
	opts := p.Mode.Options()
	opts.Buffer = 32 << 20
	s := testkit.Open(r, p.Dir, opts)
	r.Check(p.Mode.Save(s, 1, ckpt.Array("bytes", data, []int{p.Size}, box)))
	for at := range data[:len(data)/8] {
		data[at*8] = 0xee
	}
	if len(data) > 0 {
		stamp(data, func(at int, _ byte) { data[at] = 0 })
	}
	_, err := s.Restore(ckpt.Array("bytes", data, []int{p.Size}, box))
	r.Check(err)
	if format.Checksum(data) != saved {
		r.Fatalf("the %d bytes differ", len(data))
	}
	r.Check(s.Close())
})

func TestSizesAroundTheLimitOfAnInt32(t *testing.T) {
	mpitest.Large(t)
	if raced() {
		t.Skip("the race detector needs many times the 2 GiB")
	}
	// Each layout takes one side of the limit, since a run moves 4 GiB.
	for i, l := range testkit.Layouts {
		mode := testkit.Mode{Layout: l, Compress: ckpt.CompressNone, Background: l == ckpt.LayoutHDF5}
		t.Run(mode.String(), func(t *testing.T) {
			hugeJob.Run(t, mpitest.Cluster{Ranks: 2}, hugeParams{t.TempDir(), mode, 1<<31 - 8 + 16*min(i, 1)})
		})
	}
}

func raced() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var neighboursJob = inEveryMode("neighbouring writes", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	opts := m.Options()
	opts.GroupSize, opts.Buffer = 1, 64<<10 // many small rounds from many leaders
	s := testkit.Open(r, dir, opts)
	r.Check(m.Save(s, 1, testkit.SplitField("u", r.World, 37, 41, 43).At(1).Var()))
	r.Check(s.Close())
	restoresOn(r, 3, dir, 1, 37, 41, 43)
})

func TestNeighbouringWrites(t *testing.T) {
	for _, component := range []string{"ompio", "^ompio"} { // the other one is ROMIO
		neighboursJob.Run(t, mpitest.Cluster{Nodes: []int{3, 2}, Env: []string{"OMPI_MCA_io=" + component}}, t.TempDir())
	}
}

var damageJob = inEveryMode("silent damage", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	u := testkit.SplitField("u", r.World, 64, 64, 48)
	s := testkit.Open(r, dir, m.Options())
	r.Check(m.Save(s, 1, u.At(1).Var()))
	r.Check(m.Save(s, 2, u.At(2).Var()))
	r.Check(s.Close())
	data, manifest := dataFiles(newest(dir))[0], filepath.Join(newest(dir), "manifest.json")
	for _, at := range []struct {
		path   string
		offset int64
	}{{data, 100_000}, {data, -20}, {manifest, 60}} { // data, index and manifest
		testkit.Once(r, func() { r.Check(testkit.Flip(at.path, at.offset)) })
		var log testkit.Log
		s := testkit.Open(r, dir, ckpt.Options{Logger: log.Logger()})
		r.Check(u.Restores(s, 1))
		if text := log.String(); r.World.Rank() == 0 && (!strings.Contains(text, at.path) || !strings.Contains(text, "checksum mismatch")) {
			r.Fatalf("the log does not blame %s: %s", at.path, text)
		}
		testkit.Once(r, func() { r.Check(testkit.Flip(at.path, at.offset)) })
		r.Check(u.Restores(s, 2))
		r.Check(s.Close())
	}
})

func TestSilentDamageFallsBackAndSaysWhy(t *testing.T) { damageJob.Run(t, twoNodes, t.TempDir()) }

var falseStartJob = inEveryMode("false fresh start", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	u := testkit.SplitField("u", r.World, 30, 30)
	s := testkit.Open(r, dir, m.Options())
	r.Check(m.Save(s, 1, u.At(1).Var()))
	r.Check(m.Save(s, 2, u.At(2).Var()))
	r.Check(s.Close())
	files := testkit.Glob(dir, "ckpt-*", "*")
	hide := func(from, to string) {
		testkit.Once(r, func() {
			for _, f := range files {
				r.Check(os.Rename(f+from, f+to))
			}
		})
	}
	hide("", ".hidden")
	s = testkit.Open(r, dir, ckpt.Options{Logger: new(testkit.Log).Logger()})
	_, err := s.Restore(u.Var())
	testkit.SameError(r, r.World, err, ckpt.ErrCorrupt, "manifest.json")
	testkit.SameError(r, r.World, s.Save(0, u.Var()), ckpt.ErrExists)
	hide(".hidden", "")
	r.Check(u.Restores(s, 2))
	r.Check(s.Close())
})

func TestUnreadableCheckpointsAreNoFreshStart(t *testing.T) {
	falseStartJob.Run(t, twoNodes, t.TempDir())
}

var smallShmJob = mpitest.Define("small shm", func(r *mpitest.Rank, root string) {
	const cells = 256 << 20 / 8
	shape := []int{r.World.Size(), cells}
	box := layout.Box{Offset: []int{r.World.Rank(), 0}, Size: []int{1, cells}}
	u := make([]int64, cells)
	for _, m := range []testkit.Mode{
		{Layout: ckpt.LayoutNode, Compress: ckpt.CompressNone, Background: true},
		{Layout: ckpt.LayoutShared, Compress: ckpt.CompressZstd},
		{Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressNone, Background: true},
	} {
		for i := range u {
			u[i] = int64(r.World.Rank()*cells + i)
		}
		s := testkit.Open(r, m.Dir(root), m.Options())
		r.Check(m.Save(s, 1, ckpt.Array("u", u, shape, box)))
		clear(u)
		_, err := s.Restore(ckpt.Array("u", u, shape, box))
		r.Check(err)
		for i, got := range u {
			if got != int64(r.World.Rank()*cells+i) {
				r.Fatalf("%v: cell %d is %d", m, i, got)
			}
		}
		r.Check(s.Close())
	}
})

func TestStateLargerThanSharedMemory(t *testing.T) {
	mpitest.Large(t)
	smallShmJob.Run(t, mpitest.Cluster{Ranks: 2, Shm: "64m"}, t.TempDir())
}

var placementSaveJob = inEveryMode("placement: save", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	s := testkit.Open(r, dir, m.Options())
	vars := []ckpt.Var{testkit.SplitField("u", r.World, 20, 30, 10).At(4).Var()}
	for _, name := range []string{"v", "w", "x"} {
		vars = append(vars, testkit.SplitField(name, r.World, 50).Var())
	}
	r.Check(m.Save(s, 4, vars...))
	r.Check(s.Close())
})

var placementRestoreJob = inEveryMode("placement: restore", func(r *mpitest.Rank, _ testkit.Mode, dir string) {
	restoresOn(r, r.World.Size(), dir, 4, 20, 30, 10)
})

func TestRoundRobinPlacementMakesOneFilePerNode(t *testing.T) {
	mpitest.Large(t)
	mpitest.NeedNodes(t)
	root := t.TempDir()
	placementSaveJob.Run(t, mpitest.Cluster{Nodes: []int{3, 1, 2}, RoundRobin: true}, root)
	for _, m := range testkit.Modes() {
		want := 1
		if m.Layout == ckpt.LayoutNode {
			want = 3
		}
		checkpoint := newest(m.Dir(root))
		if data, all := dataFiles(checkpoint), testkit.Glob(checkpoint, "*"); len(data) != want || len(all) > want+2 {
			t.Errorf("%v wrote %v, want %d data files", m, all, want)
		}
	}
	placementRestoreJob.Run(t, mpitest.Cluster{Nodes: []int{3, 1, 2}}, root)
}

var oddPathJob = inEveryMode("odd paths", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	for _, name := range []string{"a b;$(c)*é", "run:1", strings.Repeat("long", 60)} {
		opts := m.Options()
		opts.Logger = new(testkit.Log).Logger()
		s := testkit.Open(r, filepath.Join(dir, name), opts)
		u := testkit.SplitField("u", r.World, 9, 9).At(1)
		r.Check(m.Save(s, 1, u.Var()))
		r.Check(u.Restores(s, 1))
		r.Check(s.Close())
	}
})

func TestPathsThatMPIIOCannotTake(t *testing.T) { oddPathJob.Run(t, twoNodes, t.TempDir()) }

// bytesRead returns what this process has read through system calls.
func bytesRead(r *mpitest.Rank) (n int64) {
	text, err := os.ReadFile("/proc/self/io")
	r.Check(err)
	for _, digit := range bytes.Fields(text)[1] {
		n = 10*n + int64(digit-'0')
	}
	return n
}

var readOnceJob = mpitest.Define("read once", func(r *mpitest.Rank, dir string) {
	shape := []int{96, 128, 128}
	s := testkit.Open(r, dir, ckpt.Options{})
	r.Check(s.Save(1, testkit.SplitField("u", r.World, shape...).At(1).Var()))
	// Every rank wants every chunk.
	u := testkit.NewField("u", shape, layout.Whole(shape))
	read := []int64{-bytesRead(r)}
	r.Check(u.Restores(s, 1))
	read[0] += bytesRead(r)
	r.Check(mpi.Allreduce(r.World, read, mpi.Sum))
	if stored := s.Stats().Stored; read[0] < stored || read[0] > stored+stored/20 {
		r.Fatalf("read %d bytes of %d stored", read[0], stored)
	}
	r.Check(s.Close())
})

func TestEachChunkIsReadOnce(t *testing.T) {
	readOnceJob.Run(t, mpitest.Cluster{Ranks: 3}, t.TempDir())
}
