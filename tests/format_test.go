package tests

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

// Stores that a release has written must open in all later ones. The fixtures of
// a version are made once, by -write-fixtures, and neither they nor the state
// below ever change.
var writeFixtures = flag.Bool("write-fixtures", false, "write the fixtures of the newest format version, which must not exist")

const fixtureRanks = 3

var fixtureOptions = map[string]ckpt.Options{
	"node":        {},
	"node-zstd":   {Compress: ckpt.CompressZstd},
	"shared-zstd": {Layout: ckpt.LayoutShared, Compress: ckpt.CompressZstd},
	"hdf5":        {Layout: ckpt.LayoutHDF5},
	"hdf5-zstd":   {Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressZstd},
	"incremental": {Incremental: ckpt.On, Compress: ckpt.CompressZstd},
	"local-xor":   {LocalDir: ownDisk, Redundancy: "xor", FlushEvery: ckpt.Never},
	"local-rs2":   {LocalDir: ownDisk, Redundancy: "rs:2", FlushEvery: ckpt.Never},
}

// fixtureNames lists the fixtures of each format version. Versions 2 and 3 each add only a codec, and 4 a graph.
var fixtureNames = map[int][]string{
	1: {"node", "shared-zstd", "hdf5", "hdf5-zstd", "incremental", "local-xor", "local-rs2"},
	2: {"node-zstd"},
	3: {"node-zstd"},
	4: {"node-zstd"},
}

// A fixtureState has one variable of every kind.
type fixtureState struct {
	Field, Patch []float64
	Rows         []particle
	Single       []float64
	IDs          []int64
	Keyed        []complex128
	Blocks       map[int64][]int16
	Step         int
	Title        string
	Config       map[string]time.Time
	RNG          rand.PCG
}

var fixtureShape = []int{6, 16, 16}

// fixtureOf returns the state of some ranks, end to end.
func fixtureOf(step int, ranks ...int) *fixtureState {
	s := &fixtureState{Blocks: map[int64][]int16{}, Step: step, Title: "fixture", Config: map[string]time.Time{"began": time.Unix(1_700_000_000, 1).UTC()}}
	for _, rank := range ranks {
		for i := range 512 {
			s.Field = append(s.Field, float64((512*rank+i)*(512*rank+i))/7)
		}
		for i := range 3 * rank {
			s.Rows = append(s.Rows, particle{X: [3]float32{1, 2, float32(i)}, ID: int32(rank), Age: 1 << 40})
		}
		s.Patch, s.Single = append(s.Patch, float64(-rank-1)), append(s.Single, float64(rank)+0.5)
		s.IDs, s.Keyed = append(s.IDs, int64(-rank)<<40), append(s.Keyed, complex(float64(rank), -1))
		s.Blocks[int64(10-rank)] = slices.Repeat([]int16{int16(rank)}, rank)
		s.RNG = *rand.NewPCG(uint64(rank), 9)
	}
	return s
}

func (s *fixtureState) vars(first, ranks int) []ckpt.Var {
	return list(
		ckpt.Array("flow/u", s.Field, fixtureShape, layout.Box{Offset: []int{2 * first, 0, 0}, Size: []int{2 * ranks, 16, 16}}),
		ckpt.Array("patch", s.Patch, []int{9}, layout.Box{Offset: []int{4 + first}, Size: []int{ranks}}).Sparse(),
		ckpt.Rows("rows", &s.Rows), ckpt.Rows("single", &s.Single).Float32(),
		ckpt.Keyed("keyed", s.IDs, s.Keyed), ckpt.Blocks("blocks", s.Blocks),
		ckpt.Value("step", &s.Step), ckpt.Value("title", &s.Title), ckpt.Value("config", &s.Config),
	)
}

// waveOf returns some ranks' part of a field with land and with both signs. It needs format
// version 2, whose fixtures hold it beside the state.
func waveOf(first, ranks int) ([]float32, ckpt.Var) {
	wave := make([]float32, 1024*ranks)
	for i := range wave {
		x, y := i%32, 32*first+i/32
		wave[i] = float32((2*x-19)*(2*(y%32)-27)*(y+50)) / math.Pi
		if x+y%32 > 44 {
			wave[i] = -1e34
		}
	}
	return wave, ckpt.Array("wave", wave, []int{32 * fixtureRanks, 32}, layout.Box{Offset: []int{32 * first, 0}, Size: []int{32 * ranks, 32}})
}

// roughOf returns a wave with a tolerance, which needs format version 3. Its quantum is 2^-3.
func roughOf(first, ranks int) ([]float32, ckpt.Var) {
	wave, _ := waveOf(first, ranks)
	box := layout.Box{Offset: []int{32 * first, 0}, Size: []int{32 * ranks, 32}}
	return wave, ckpt.Array("rough", wave, []int{32 * fixtureRanks, 32}, box).Tolerance(0.0625)
}

var fixtureJob = mpitest.Define("write fixtures", func(r *mpitest.Rank, root string) {
	rank := r.World.Rank()
	for _, name := range fixtureNames[format.NewestVersion] {
		dir, opts := filepath.Join(root, name), fixtureOptions[name]
		opts.Keep, opts.Version, opts.Attrs = 1, 3, map[string]string{"mesh": "coarse"}
		s := testkit.Open(r, dir, opts)
		for step := 6; step <= 7; step++ {
			state := fixtureOf(step, rank)
			_, wave := waveOf(rank, 1)
			_, rough := roughOf(rank, 1)
			r.Check(s.SaveFiles(step, func(f *ckpt.Files) error {
				path, err := f.Path(fmt.Sprint("own/", rank))
				return errors.Join(err, os.WriteFile(path, []byte(fmt.Sprint("of rank ", rank)), 0o600))
			}, append(state.vars(rank, 1), ckpt.Local("rng", &state.RNG), wave, rough, ckpt.Graph("web", webOf(rank, step, 600)))...))
		}
		if opts.LocalDir == "" {
			r.Check(s.Close())
		} else {
			closeUnflushed(r, s, dir)
			// All pieces go to one folder, but for those of the nodes that are lost.
			for _, piece := range piecesIn(ownDisk) {
				kept := filepath.Join(dir, "pieces", filepath.Base(filepath.Dir(piece)), filepath.Base(piece))
				if data, err := os.ReadFile(piece); rank == 2 || rank == 0 && name == "local-xor" {
					r.Check(errors.Join(err, os.MkdirAll(filepath.Dir(kept), 0o777), os.WriteFile(kept, data, 0o666)))
				}
			}
			wipe(r, -1)
		}
		testkit.Once(r, func() {
			r.Check(errors.Join(os.Remove(filepath.Join(dir, "ckpt.lock")), os.Remove(filepath.Join(dir, "history.jsonl"))))
			for _, path := range testkit.Glob(dir, "launch*") {
				r.Check(os.Remove(path))
			}
		})
	}
})

func TestStoresOfEveryFormatVersionRestore(t *testing.T) {
	root, err := filepath.Abs(filepath.Join("testdata", "format"))
	must(t, err)
	if *writeFixtures {
		current := filepath.Join(root, fmt.Sprint("v", format.NewestVersion))
		must(t, errors.Join(os.MkdirAll(root, 0o777), os.Mkdir(current, 0o777)))
		fixtureJob.Run(t, mpitest.Cluster{Nodes: slices.Repeat([]int{1}, fixtureRanks), Disks: t.TempDir()}, current)
	}
	for version := 1; version <= format.NewestVersion; version++ {
		for _, name := range fixtureNames[version] {
			t.Run(fmt.Sprint("v", version, "/", name), func(t *testing.T) {
				dir, opts := t.TempDir(), ckpt.Options{}
				must(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, fmt.Sprint("v", version), name))))
				if id, err := os.ReadFile(filepath.Join(dir, "ckpt.id")); err == nil {
					opts.LocalDir = t.TempDir()
					must(t, os.Rename(filepath.Join(dir, "pieces"), filepath.Join(opts.LocalDir, fmt.Sprintf("ckpt-%d-%s", os.Getuid(), strings.TrimSpace(string(id))))))
				} else if m, err := manifestOf(newest(dir)); err != nil || m.Version != version {
					t.Fatalf("the fixture has the manifest %+v (error: %v)", m, err)
				}
				checkFixture(t, openAlone(t, dir, opts), version)
			})
		}
	}
}

func checkFixture(t *testing.T, s *ckpt.Store, version int) {
	want := fixtureOf(7, 0, 1, 2)
	got := &fixtureState{
		Field: make([]float64, len(want.Field)), Patch: make([]float64, fixtureRanks),
		IDs: want.IDs, Keyed: make([]complex128, fixtureRanks), Blocks: map[int64][]int16{8: nil, 9: nil, 10: {}},
	}
	vars := append(got.vars(0, fixtureRanks), ckpt.Local("rng", &got.RNG).From(2))
	wantWave, _ := waveOf(0, fixtureRanks)
	gotWave, wave := waveOf(0, fixtureRanks)
	if version >= 2 {
		clear(gotWave)
		vars = append(vars, wave)
	}
	gotRough, rough := roughOf(0, fixtureRanks)
	if version >= 3 {
		vars = append(vars, rough)
	}
	gotWeb := new(web)
	if version >= 4 {
		vars = append(vars, ckpt.Graph("web", gotWeb).From(1))
	}
	var own []byte
	step, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if c.Ranks() != fixtureRanks || c.Version() != 3 || c.Attrs()["mesh"] != "coarse" {
			t.Errorf("saved by %d ranks with version %d and %v", c.Ranks(), c.Version(), c.Attrs())
		}
		files, err := c.Files()
		if err != nil {
			return err
		}
		path, err := files.Path("own/1")
		own, _ = os.ReadFile(path)
		return errors.Join(err, c.Read(vars...))
	})
	must(t, err)
	if step != 7 || string(own) != "of rank 1" || !reflect.DeepEqual(got, want) {
		t.Errorf("step %d has the file %q and the state\n%+v, want\n%+v", step, own, got, want)
	}
	if version >= 4 {
		must(t, gotWeb.check(1, 7, 600))
	}
	if !slices.Equal(gotWave, wantWave) {
		t.Errorf("the wave is %v, want %v", gotWave, wantWave)
	}
	for i, x := range wantWave {
		if want := float32(math.RoundToEven(8*float64(x)) / 8); version >= 3 && gotRough[i] != want {
			t.Fatalf("cell %d of the rough wave is %v, want %v", i, gotRough[i], want)
		}
	}
}

// Only the last rank has numbers that need the newest codec, and only from the second step on.
// The third step refers to that chunk if it is incremental, and the fourth replaces it.
var lowestVersionJob = mpitest.Define("lowest version", func(r *mpitest.Rank, root string) {
	rank := r.World.Rank()
	for _, name := range []string{"none", "shared-zstd", "hdf5-zstd", "incremental"} {
		dir, opts := filepath.Join(root, name), fixtureOptions[name]
		opts.Compress = cmp.Or(opts.Compress, ckpt.CompressNone)
		s := testkit.Open(r, dir, opts)
		for step, smooth := range []bool{false, true, true, false} {
			values, wave := waveOf(rank, 1)
			if !smooth || rank < fixtureRanks-1 {
				clear(values)
			}
			r.Check(s.Save(step, wave))
			want := 1
			if smooth && name != "none" && name != "hdf5-zstd" {
				want = 2
			}
			testkit.Once(r, func() {
				m, err := manifestOf(newest(dir))
				r.Check(err)
				if m.Version != want {
					r.Check(fmt.Errorf("%s: step %d has format version %d, want %d", name, step, m.Version, want))
				}
			})
		}
		r.Check(s.Close())
	}
})

func TestSaveWritesTheLowestFormatVersion(t *testing.T) {
	lowestVersionJob.Run(t, mpitest.Cluster{Nodes: []int{1, 2}}, t.TempDir())
}
