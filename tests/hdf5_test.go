package tests

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/export"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// h5Tool runs a program and returns what it prints.
func h5Tool(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// h5py runs a script with $PYTHON, or else with the system's, which has Debian's h5py.
func h5py(t *testing.T, script string, args ...string) {
	t.Helper()
	h5Tool(t, cmp.Or(os.Getenv("PYTHON"), "/usr/bin/python3"), append([]string{"-B", filepath.Join("testdata", "hdf5", script)}, args...)...)
}

type h5Tracer struct {
	X     [3]float64 `ckpt:"x"`
	ID    int32
	Alive bool
	None  struct{} `ckpt:",optional"`
}

func h5Tracers(lo, hi int) (rows []h5Tracer) {
	for i := lo; i < hi; i++ {
		x := float64(i)
		rows = append(rows, h5Tracer{X: [3]float64{x, x + 0.25, x + 0.5}, ID: int32(i), Alive: i%2 == 1})
	}
	return rows
}

// h5Ramp returns a box of an array whose cells follow from their row-major index.
func h5Ramp[T any](shape []int, box layout.Box, cell func(int) T) []T {
	data := make([]T, box.Len())
	testkit.Indexes(shape, box, func(local, global int) { data[local] = cell(global) })
	return data
}

func h5Array[T any](name string, rank, ranks int, cell func(int) T, shape ...int) ckpt.Var {
	box := layout.Split(shape, ranks, rank)
	return ckpt.Array(name, h5Ramp(shape, box, cell), shape, box)
}

var h5Ocean = []int{1 << 28, 1 << 28}

func h5Island(rank int) layout.Box {
	return layout.Box{Offset: []int{1<<27 + 37*rank, 1000*rank + 1}, Size: []int{37, 300}}
}

// h5State is a rank's part, of three, of what check.py expects.
func h5State(rank int) []ckpt.Var {
	return []ckpt.Var{
		h5Array("flow/u", rank, 3, func(i int) float64 { return float64(i) / 2 }, 61, 50, 70),
		h5Array("flow/<a&b>", rank, 3, func(i int) float64 { return float64(i) }, 9, 11).Float32(),
		h5Array("line", rank, 3, func(i int) int32 { return int32(i) }, 300_001),
		h5Array("waves", rank, 3, func(i int) complex128 { return complex(float64(i), float64(-2*i)) }, 5, 4),
		h5Array("mask", rank, 3, func(i int) bool { return i%3 == 0 }, 10),
		h5Array("nothing", rank, 3, func(int) uint16 { return 0 }, 0, 3),
		ckpt.Array("ocean", slices.Repeat([]float64{float64(1 + rank)}, 37*300), h5Ocean, h5Island(rank)).Sparse(),
		ckpt.Rows("tracers", new(h5Tracers([]int{0, 0, 1000}[rank], []int{0, 1000, 3000}[rank]))),
		ckpt.Value(".ckpt", new(1)), ckpt.Value("time", new(0.125)),
		ckpt.Value("title", new("größe")), ckpt.Value("blank", new("")),
		ckpt.Value("table", &map[string]int{"a": 1}),
	}
}

var saveEverything = inEveryMode("hdf5-everything", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	opts := m.Options()
	opts.Version, opts.Attrs = 4, map[string]string{"case": "wing é", "step": "mine"}
	s := testkit.Open(r, dir, opts)
	r.Check(m.Save(s, 7, h5State(r.World.Rank())...))

	// The cells around an island share its chunks in the file, yet stay holes.
	box := h5Island(1)
	box.Offset[1], box.Size[1] = box.Offset[1]-1, box.Size[1]+2
	sea := slices.Repeat([]float64{-1}, box.Len())
	_, err := s.Restore(ckpt.Array("ocean", sea, h5Ocean, box).Sparse().Partial())
	r.Check(err)
	if want := slices.Repeat(slices.Concat([]float64{-1}, slices.Repeat([]float64{2}, 300), []float64{-1}), 37); !slices.Equal(sea, want) {
		r.Fatalf("the island or its holes differ")
	}

	if m.Layout == ckpt.LayoutHDF5 {
		var table map[string]int
		var title, blank string
		var rows []h5Tracer
		r.Check(s.Import(testkit.Glob(dir, "*", "checkpoint.h5")[0], ckpt.Value("table", &table),
			ckpt.Value("title", &title), ckpt.Value("blank", &blank), ckpt.Rows("tracers", &rows)))
		if lo := 1000 * r.World.Rank(); table["a"] != 1 || title != "größe" || blank != "" || !slices.Equal(rows, h5Tracers(lo, lo+1000)) {
			r.Fatalf("imported %v, %q, %q and %d rows from our own file", table, title, blank, len(rows))
		}
	}
	r.Check(s.Close())
})

func h5Source(t *testing.T, store string) *fetch.Source {
	t.Helper()
	dir := filepath.Dir(testkit.Glob(store, "*", directory.ManifestName)[0])
	m, _, err := directory.ReadManifest(vfs.OS{}, dir)
	if err != nil {
		t.Fatal(err)
	}
	return &fetch.Source{FS: vfs.OS{}, Dir: dir, Manifest: m}
}

func TestHDF5FilesOpenInOtherTools(t *testing.T) {
	root := t.TempDir()
	saveEverything.Run(t, twoNodes, root)
	var files []string
	for _, m := range testkit.Modes() {
		src, exported := h5Source(t, m.Dir(root)), m.Dir(root)+"-export.h5"
		var done int64
		if err := export.HDF5(exported, src, func(n int64) { done += n }); err != nil || done != src.Manifest.Bytes {
			t.Fatalf("%v: exported %d of %d bytes: %v", m, done, src.Manifest.Bytes, err)
		}
		files = append(files, exported)
		if m.Layout == ckpt.LayoutHDF5 {
			files = append(files, filepath.Join(src.Dir, "checkpoint.h5"))
			checkEveryByteIsSummed(t, src)
			checkXDMF(t, src.Dir)
		}
	}
	h5py(t, "check.py", files...)

	plain := h5Source(t, testkit.Mode{Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressNone}.Dir(root))
	dump := h5Tool(t, "h5dump", "-a", "step", "-d", "time", "-d", "title", "-d", "flow/u", "-s", "60,49,69", "-c", "1,1,1", "-m", "%.3f", plain.Path(0))
	for _, want := range []string{"(0): 7", "(0): 0.125", "H5T_CSET_UTF8", "(60,49,69): 106749.500"} {
		if !strings.Contains(dump, want) {
			t.Errorf("h5dump does not show %q:\n%s", want, dump)
		}
	}
	checkExportFailsCleanly(t, plain, files[0])
}

// checkEveryByteIsSummed lays the chunks and the extras end to end, up to the index.
// Only the zeros that keep several leaders to pages of their own may lie between.
func checkEveryByteIsSummed(t *testing.T, src *fetch.Source) {
	t.Helper()
	m := src.Manifest
	ranges := slices.Clone(m.Extras)
	for _, e := range m.Extras {
		if data, err := os.ReadFile(src.Path(e.File)); err != nil || format.Checksum(data[e.Offset:][:e.Length]) != e.Sum {
			t.Fatalf("%s: extent %+v does not match: %v", src.Dir, e, err)
		}
	}
	for i, section := range m.Index {
		err := src.ReadBlocks(i, 0, section.Ranks, func(chunks []format.Chunk) error {
			for _, c := range chunks {
				ranges = append(ranges, format.Extent{File: c.File, Offset: c.Offset, Length: c.End() - c.Offset})
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	slices.SortFunc(ranges, func(a, b format.Extent) int { return cmp.Compare(a.Offset, b.Offset) })
	ends := make([]int64, len(m.Files))
	data, err := os.ReadFile(src.Path(0))
	must(t, err)
	skipGap := func(next int64) {
		if len(m.Index) > 1 && next == vfs.RoundUp(ends[0], vfs.MaxPageSize) && len(bytes.Trim(data[ends[0]:next], "\x00")) == 0 {
			ends[0] = next
		}
	}
	for _, e := range ranges {
		skipGap(e.Offset)
		if e.Offset != ends[e.File] {
			t.Fatalf("%s: a range ends at %d, and the next starts at %d", src.Path(e.File), ends[e.File], e.Offset)
		}
		ends[e.File] += e.Length
	}
	skipGap(m.Index[0].Offset)
	if want := []int64{m.Index[0].Offset, m.Files[1].Size}; !slices.Equal(ends, want) {
		t.Fatalf("%s: checksums reach %v, want %v", src.Dir, ends, want)
	}
}

func checkXDMF(t *testing.T, dir string) {
	t.Helper()
	type item struct {
		Precision  int    `xml:",attr"`
		Dimensions string `xml:",attr"`
		Path       string `xml:",chardata"`
	}
	var got struct {
		Items []item `xml:"Domain>Grid>Attribute>DataItem"`
	}
	text, err := os.ReadFile(filepath.Join(dir, "checkpoint.xdmf"))
	want := []item{{4, "9 11", "checkpoint.h5:/flow/<a&b>"}, {8, "61 50 70", "checkpoint.h5:/flow/u"}}
	if err = cmp.Or(err, xml.Unmarshal(text, &got)); err != nil || !slices.Equal(got.Items, want) {
		t.Errorf("the XDMF file lists %v, want %v: %v", got.Items, want, err)
	}
}

func checkExportFailsCleanly(t *testing.T, src *fetch.Source, existing string) {
	t.Helper()
	if err := export.HDF5(existing, src, nil); !errors.Is(err, fs.ErrExist) {
		t.Errorf("export over a file: %v", err)
	}
	dir := t.TempDir()
	err := cmp.Or(testkit.Flip(src.Path(0), 100_000), export.HDF5(filepath.Join(dir, "out.h5"), src, nil))
	if left, _ := os.ReadDir(dir); !errors.Is(err, ckpt.ErrCorrupt) || len(left) > 0 {
		t.Errorf("export of a damaged checkpoint left %v: %v", left, err)
	}
}

var hdf5Refusals = inEveryMode("hdf5-refusals", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	if m.Layout != ckpt.LayoutHDF5 {
		return
	}
	s := testkit.Open(r, dir, m.Options())
	f := testkit.SplitField("u", r.World, 40, 300).At(1)
	r.Check(m.Save(s, 1, f.Var()))
	testkit.SameError(r, r.World, m.Save(s, 2, f.Var(), ckpt.Value("u/v", new(1))), nil, `"u/v"`, "both a dataset and a group")
	for _, name := range []string{".", "/a", "a/", "a//b", "a/./b"} {
		testkit.SameError(r, r.World, m.Save(s, 2, f.Var(), ckpt.Value(name, new(1))), nil, fmt.Sprintf("%q", name), "neither empty")
	}
	// One rank fails in the middle of the exchange.
	if r.World.Rank() == 1 {
		f.Data[5] = 1e300
	}
	testkit.SameError(r, r.World, m.Save(s, 2, f.Var().Float32()), nil, "rank 1", `"u"`)
	r.Check(f.Restores(s, 1))
	r.Check(s.Close())
})

func TestHDF5RefusesOnEveryRankAndLosesNothing(t *testing.T) {
	hdf5Refusals.Run(t, twoNodes, t.TempDir())
}

func TestHDF5WorksWithoutMPI(t *testing.T) {
	for _, m := range testkit.AllModes() {
		if m.Layout != ckpt.LayoutHDF5 {
			continue
		}
		dir := t.TempDir()
		opts := m.Options()
		opts.Logger = slog.New(slog.DiscardHandler)
		s, err := ckpt.Open(dir, opts)
		if err != nil {
			t.Fatal(err)
		}
		shape := []int{700, 1001}
		f := testkit.NewField("u", shape, layout.Whole(shape)).At(3)
		if err := cmp.Or(m.Save(s, 3, f.Var()), f.Restores(s, 3)); err != nil {
			t.Fatalf("%v: %v", m, err)
		}
		clear(f.Data)
		if err := cmp.Or(s.Import(h5Source(t, dir).Path(0), f.Var()), f.Check(3), s.Close()); err != nil {
			t.Fatalf("%v: %v", m, err)
		}
	}
}

func TestOpeningHDF5ForWritingDoesNotDamageIt(t *testing.T) {
	dir := t.TempDir()
	s, u := openAlone(t, dir, ckpt.Options{Layout: ckpt.LayoutHDF5}), wholeField(30, 30)
	saveSteps(t, s, u, 1)
	h5Tool(t, cmp.Or(os.Getenv("PYTHON"), "/usr/bin/python3"), "-c", "import h5py, sys; h5py.File(sys.argv[1], 'r+').close()", dataFiles(newest(dir))[0])
	checkEveryByteIsSummed(t, h5Source(t, dir))
	must(t, u.Restores(s, 1))
}
