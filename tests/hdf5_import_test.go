package tests

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// An importer is one rank of a job that reads what foreign.py and ocean.py wrote.
type importer struct {
	*mpitest.Rank
	comm  *mpi.Comm
	store *ckpt.Store
	importFiles
}

type importFiles struct{ Store, Foreign, Truncated, NetCDF string }

var importJob = mpitest.Define("hdf5-import", func(r *mpitest.Rank, files importFiles) {
	for _, ranks := range []int{1, 3, 4} {
		testkit.OnFirst(r, ranks, func(comm *mpi.Comm) {
			im := importer{r, comm, testkit.Open(r, files.Store, ckpt.Options{Comm: comm}), files}
			im.refusals() // first, to show that they leave the store usable
			im.arrays()
			im.rows()
			im.values()
			im.netCDF()
			r.Check(im.store.Close())
		})
	}
})

func TestImportReadsForeignFilesOnAnyRankCount(t *testing.T) {
	dir := t.TempDir()
	files := importFiles{filepath.Join(dir, "store"), filepath.Join(dir, "foreign.h5"), filepath.Join(dir, "cut.h5"), "testdata/hdf5/ocean.nc"}
	h5py(t, "foreign.py", files.Foreign)
	whole, err := os.ReadFile(files.Foreign)
	if err == nil {
		err = os.WriteFile(files.Truncated, whole[:len(whole)/2], 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	importJob.Run(t, mpitest.Cluster{Nodes: []int{2, 2}}, files)
}

func (im importer) ramp(path, name string, modulus int, shape ...int) {
	im.Helper()
	f := testkit.SplitField(name, im.comm, shape...)
	im.Check(im.store.Import(path, f.Var()))
	if !slices.Equal(f.Data, h5Ramp(shape, f.Box, func(i int) float64 { return float64(i % modulus) })) {
		im.Fatalf("%s: box %v differs", name, f.Box)
	}
}

func (im importer) arrays() {
	for _, name := range []string{"deflated", "zstd", "/deep/down/short", "link"} {
		im.ramp(im.Foreign, name, 6000, 30, 20, 10)
	}
	im.ramp(im.Foreign, "half", 2048, 30, 20, 10)
	im.ramp(im.Foreign, "large", 1200*1000, 1200, 1000)

	// Only the last rank asks, for a part, into a halo.
	var vars []ckpt.Var
	got := slices.Repeat([]int32{-1}, 4)
	if im.comm.Rank() == im.comm.Size()-1 {
		box := layout.Box{Offset: []int{2, 3, 4}, Size: []int{1, 1, 2}}
		vars = append(vars, ckpt.Array("deep/down/short", got, []int{30, 20, 10}, box).Halo([]int{0, 0, 1}, []int{0, 0, 1}).Partial())
	}
	im.Check(im.store.Import(im.Foreign, vars...))
	if vars != nil && !slices.Equal(got, []int32{-1, 434, 435, -1}) {
		im.Fatalf("got %v", got)
	}
}

func (im importer) rows() {
	var rows, owned []h5Tracer
	var positions [][3]float64
	im.Check(im.store.Import(im.Foreign, ckpt.Rows("tracers", &rows)))
	if want := h5Tracers(team.Part(100, im.comm.Size(), im.comm.Rank())); !slices.Equal(rows, want) {
		im.Fatalf("got rows %v, want %v", rows, want)
	}
	owner := func(t *h5Tracer) int { return int(t.ID) % im.comm.Size() }
	im.Check(im.store.Import(im.Foreign, ckpt.RowsBy("tracers", &owned, owner), ckpt.Rows("positions", &positions).Follow("tracers")))
	want := slices.DeleteFunc(h5Tracers(0, 100), func(t h5Tracer) bool { return owner(&t) != im.comm.Rank() })
	if !slices.Equal(owned, want) || !slices.EqualFunc(positions, want, func(x [3]float64, t h5Tracer) bool { return x == t.X }) {
		im.Fatalf("got rows %v at %v, want %v", owned, positions, want)
	}
}

func (im importer) values() {
	type values struct {
		Time   float64    `ckpt:"time"`
		Count  int        `ckpt:"count"`
		Wave   complex128 `ckpt:"wave"`
		Done   bool       `ckpt:"done"`
		Title  string     `ckpt:"title"`
		Fixed  string     `ckpt:"fixed"`
		Origin [3]float64 `ckpt:"origin"`
		Absent int        `ckpt:"time/absent,optional"`
	}
	got := values{Absent: 9}
	im.Check(im.store.Import(im.Foreign, ckpt.Struct(&got)...))
	if want := (values{0.125, -3, 1 - 2i, true, "größe", "abc", [3]float64{1, 2, 3}, 9}); got != want {
		im.Fatalf("got %v, want %v", got, want)
	}
}

func (im importer) netCDF() {
	im.ramp(im.NetCDF, "sea/temp", 48, 1, 6, 8)
	var time float64
	var model, title string
	im.Check(im.store.Import(im.NetCDF, ckpt.Value("time", &time), ckpt.Value("model", &model), ckpt.Value("title", &title)))
	if time != 2.5 || model != "nemo" || title != "spin-up" {
		im.Fatalf("got %v, %q and %q", time, model, title)
	}

	list, _, err := im.store.Inspect(im.NetCDF)
	im.Check(err)
	temp := list[slices.IndexFunc(list, func(a layout.Array) bool { return a.Name == "sea/temp" })]
	f := testkit.SplitField(temp.Name, im.comm, temp.Shape[1:]...)
	im.Check(im.store.Import(im.NetCDF, f.Var().Record(-1).Unpacked()))
	if !slices.Equal(f.Data, h5Ramp([]int{6, 8}, f.Box, func(i int) float64 { return float64(i) })) || fmt.Sprint(temp.Axes) != "[time lat lon]" {
		im.Fatalf("got %v along %v", f.Data, temp.Axes)
	}
}

func (im importer) refusals() {
	four := func(name string) ckpt.Var { return testkit.SplitField(name, im.comm, 4).Var() }
	var named []struct {
		Name [5]byte `ckpt:"name,optional"`
	}
	for _, c := range []struct {
		name  string
		v     ckpt.Var
		cause string
	}{
		{"long", four("long"), "without loss"},
		{"int64", four("int64"), "without loss"},
		{"time", ckpt.Value("time", new(float32)), "without loss"},
		{"tracers", ckpt.Rows("tracers", &named), "field name"},
		{"words", four("words"), "strings"},
		{"lzf", four("lzf"), "filter 32000"},
		{"virtual", four("virtual"), "gone.h5"},
		{"deep", four("deep"), "group"},
		{"absent", four("absent"), "no dataset"},
		{"origin", four("origin"), "shape"},
		{"time", four("time"), "only a Value"},
		{"time", ckpt.Local("time", new(0.0)), "can be imported"},
		{"origin", ckpt.Array("origin", make([]float64, 2), []int{3}, layout.Whole([]int{2})), "Partial"},
	} {
		testkit.SameError(im.Rank, im.comm, im.store.Import(im.Foreign, c.v), ckpt.ErrMismatch, im.Foreign, fmt.Sprintf("%q", c.name), c.cause)
	}
	testkit.SameError(im.Rank, im.comm, im.store.Import(im.Foreign, four("broken")), nil, `"broken"`, "libhdf5")
	testkit.SameError(im.Rank, im.comm, im.store.Import(im.Truncated, four("u")), nil, "truncated")
	testkit.SameError(im.Rank, im.comm, im.store.Import("testdata/hdf5/ocean.py", four("u")), nil, "not a readable HDF5")
	testkit.SameError(im.Rank, im.comm, im.store.Import(im.Foreign+".gone", four("u")), fs.ErrNotExist)
}
