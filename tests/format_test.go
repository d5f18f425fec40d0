package tests

import (
	"errors"
	"flag"
	"fmt"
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
var writeFixtures = flag.Bool("write-fixtures", false, "write the fixtures of the current format version, which must not exist")

const fixtureRanks = 3

var fixtureOptions = map[string]ckpt.Options{
	"node":        {},
	"shared-zstd": {Layout: ckpt.LayoutShared, Compress: ckpt.CompressZstd},
	"hdf5":        {Layout: ckpt.LayoutHDF5},
	"hdf5-zstd":   {Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressZstd},
	"incremental": {Incremental: ckpt.On, Compress: ckpt.CompressZstd},
	"local-xor":   {LocalDir: ownDisk, Redundancy: "xor", FlushEvery: ckpt.Never},
	"local-rs2":   {LocalDir: ownDisk, Redundancy: "rs:2", FlushEvery: ckpt.Never},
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

var fixtureJob = mpitest.Define("write fixtures", func(r *mpitest.Rank, root string) {
	rank := r.World.Rank()
	for _, name := range []string{"node", "shared-zstd", "hdf5", "hdf5-zstd", "incremental", "local-xor", "local-rs2"} {
		dir, opts := filepath.Join(root, name), fixtureOptions[name]
		opts.Keep, opts.Version, opts.Attrs = 1, 3, map[string]string{"mesh": "coarse"}
		s := testkit.Open(r, dir, opts)
		for step := 6; step <= 7; step++ {
			state := fixtureOf(step, rank)
			r.Check(s.SaveFiles(step, func(f *ckpt.Files) error {
				path, err := f.Path(fmt.Sprint("own/", rank))
				return errors.Join(err, os.WriteFile(path, []byte(fmt.Sprint("of rank ", rank)), 0o600))
			}, append(state.vars(rank, 1), ckpt.Local("rng", &state.RNG))...))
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
		})
	}
})

func TestStoresOfEveryFormatVersionRestore(t *testing.T) {
	root, err := filepath.Abs(filepath.Join("testdata", "format"))
	must(t, err)
	if *writeFixtures {
		current := filepath.Join(root, fmt.Sprint("v", format.Version))
		must(t, errors.Join(os.MkdirAll(root, 0o777), os.Mkdir(current, 0o777)))
		fixtureJob.Run(t, mpitest.Cluster{Nodes: slices.Repeat([]int{1}, fixtureRanks), Disks: t.TempDir()}, current)
	}
	for version := 1; version <= format.Version; version++ {
		for name := range fixtureOptions {
			t.Run(fmt.Sprint("v", version, "/", name), func(t *testing.T) {
				dir, opts := t.TempDir(), ckpt.Options{}
				must(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, fmt.Sprint("v", version), name))))
				if id, err := os.ReadFile(filepath.Join(dir, "ckpt.id")); err == nil {
					opts.LocalDir = t.TempDir()
					must(t, os.Rename(filepath.Join(dir, "pieces"), filepath.Join(opts.LocalDir, fmt.Sprintf("ckpt-%d-%s", os.Getuid(), strings.TrimSpace(string(id))))))
				}
				checkFixture(t, openAlone(t, dir, opts))
			})
		}
	}
}

func checkFixture(t *testing.T, s *ckpt.Store) {
	want := fixtureOf(7, 0, 1, 2)
	got := &fixtureState{
		Field: make([]float64, len(want.Field)), Patch: make([]float64, fixtureRanks),
		IDs: want.IDs, Keyed: make([]complex128, fixtureRanks), Blocks: map[int64][]int16{8: nil, 9: nil, 10: {}},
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
		return errors.Join(err, c.Read(append(got.vars(0, fixtureRanks), ckpt.Local("rng", &got.RNG).From(2))...))
	})
	must(t, err)
	if step != 7 || string(own) != "of rank 1" || !reflect.DeepEqual(got, want) {
		t.Errorf("step %d has the file %q and the state\n%+v, want\n%+v", step, own, got, want)
	}
}
