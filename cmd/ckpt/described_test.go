//go:build linux

package main

import (
	"encoding/json"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
)

type nested struct {
	Inner [2]struct {
		Pos  [3]float32
		Live bool
	}
	Psi  complex128
	ID   int16
	None struct{} `ckpt:",optional"`
}

func nestedAt(i int) (n nested) {
	n.Inner[1].Pos[2], n.Inner[1].Live, n.Psi, n.ID = float32(i), true, complex(1, float64(i)), int16(-i)
	return n
}

func positionAt(i int) [3]float64 { return [3]float64{float64(i), float64(i) / 7, -1} }

// described has every sort of element, and axes that agree and that clash.
func described(step int) []ckpt.Var {
	ramp := func(n int) []float64 { return fill(n, func(i int) float64 { return float64(100*step + i) }) }
	origin, spacing := []float64{10, 0.1}, []float64{-2, 0.3}
	return []ckpt.Var{
		whole("a", ramp(6), 2, 3).Axes("y", "x"),
		whole("u", ramp(6), 2, 3).Axes("y", "x").Grid(origin, spacing).Attr("units", "m/s").Attr("note", "größe\x1b").Attr("blank", ""),
		whole("v", ramp(8), 2, 4).Axes("y", "x"),
		whole("w", ramp(3), 3).Axes("x").Grid([]float64{5}, []float64{1}),
		whole("z", []float32{1, 2, 4, 8}, 4).Axes("z").Attr("units", "m"),
		whole("zonal", ramp(8), 4, 2).Axes("z", "time"),
		whole("flow/cube", fill(24, positionAt), 2, 3, 4).Grid([]float64{1, 2, 3}, []float64{0.5, 0.25, 0.125}),
		whole("!mask", []bool{true, false}, 2), whole("flow/waves", []complex64{1i, 2}, 2), whole("ckpt_bool", [][2][2]bool{{{true}}}, 1),
		ckpt.Array("ocean", fill(2, positionAt), []int{1 << 30}, layout.Box{Offset: []int{7}, Size: []int{2}}).Sparse().Grid([]float64{0}, []float64{1}),
		ckpt.Rows("pos", new(fill(500, positionAt))).Axes("particle"), ckpt.Rows("mass", new(ramp(500))).Axes("particle"),
		ckpt.Rows("nested", new(fill(200, nestedAt))).Axes("item"), ckpt.Rows("none", new([]complex128)).Axes("nobody"),
		ckpt.Keyed("keyed", []int64{9, -4}, []float32{1, 2}).Axes("node"), ckpt.Local("seed", new([2]uint64{1, 2})),
		ckpt.Value("time", new(2.5)).Attr("units", "s"), ckpt.Value("title", new("eight 8s")), ckpt.Value("table", &map[string]int{"a": 1}),
		ckpt.Value("one", new([1]int32{7})), ckpt.Value("box", new(positionAt(1))), ckpt.Value("state", new(nestedAt(3))),
	}
}

func TestNetCDFReadsEveryVariable(t *testing.T) {
	plain := saveSteps(t, ckpt.Options{Layout: ckpt.LayoutHDF5}, 1, described)
	packed := saveSteps(t, ckpt.Options{Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressZstd}, 1, described)
	dir := t.TempDir()
	files := line(filepath.Join(nth(plain, 1), "checkpoint.h5"), filepath.Join(dir, "state.h5"), filepath.Join(nth(packed, 1), "checkpoint.h5"))
	call(t, 0, line("export", packed, "-o", files[1]))
	for i, file := range files {
		checkImport(t, file)
		args := line("-v", "nested,u,x", file)
		if i == 2 { // whose data needs the plugin for zstd
			args = line("-h", file)
		}
		dump, err := exec.Command("ncdump", args...).CombinedOutput()
		if err != nil {
			t.Fatalf("ncdump %q: %v\n%s", args, err, dump)
		}
		for _, want := range line("double a(y, x)", "double u(y, x)", `u:units = "m/s"`, "double v(y, x_2)", "double w(x_3)", "float z(z)",
			"zonal(z, time_2)", "cube(axis0, axis1, axis2, dim3_3)", `ckpt_bool_2 \!mask(`, "ckpt_complex64 waves(", "ckpt_bool_2 ckpt_bool(",
			"double ocean(", "double pos(particle, dim1_3)", " nested(item)", "ckpt_complex128 none(nobody)", "keyed(node)", "uint64 seed(",
			"double time ;", " title ;", "ubyte table(", "int one(", "double box(dim0_3)", " state ;") {
			if !strings.Contains(string(dump), want) {
				t.Fatalf("ncdump %q lacks %q:\n%s", args, want, dump)
			}
		}
	}
	python(t, dir, `import h5py, xarray
f = h5py.File("state.h5")
assert f["pos"][:].shape == (500, 3) and f["pos"][3].tolist() == [3, 3 / 7, -1] and f["ocean"][8].tolist() == [1, 1 / 7, -1]
assert f["nested"][5]["Inner"]["Pos"][1, 2] == 5 and f["!mask"][:].tolist() == [True, False] and f["flow/waves"][0] == 1j
assert f["u"].attrs["note"] == "größe\x1b" and f["u"].dims[1][0] == f["x"] and h5py.h5ds.is_attached(f["u"].id, f["x"].id, 1)
ds = xarray.open_dataset("state.h5", engine="netcdf4")
assert ds.title.item() == "eight 8s"
assert ds.u.dims == ds.a.dims == ("y", "x") and ds.u.units == "m/s" and ds.u.sel(y=8)[2] == 105
assert ds.x.values.tolist() == (0.1 + np.arange(3) * 0.3).tolist() and ds.x_3.values.tolist() == [5, 6, 7] and "x_2" not in ds.coords
assert ds.zonal.sel(z=8)[1] == 107 and ds.z.units == "m" and ds.pos.dims[0] == ds.mass.dims[0] == "particle"`)
}

// checkImport reads vectors and structs back through libhdf5, and so through its filters.
func checkImport(t *testing.T, file string) {
	t.Helper()
	store, err := ckpt.Open(t.TempDir(), ckpt.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	var positions [][3]float64
	var items []nested
	var one [1]int32
	var box [3]float64
	cube := make([][3]float64, 24)
	check(t, store.Import(file, ckpt.Rows("pos", &positions), ckpt.Rows("nested", &items), whole("flow/cube", cube, 2, 3, 4),
		ckpt.Value("one", &one), ckpt.Value("box", &box)))
	check(t, store.Close())
	if !slices.Equal(positions, fill(500, positionAt)) || !slices.Equal(items, fill(200, nestedAt)) ||
		!slices.Equal(cube, fill(24, positionAt)) || one[0] != 7 || box != positionAt(1) {
		t.Errorf("%s: the imported values differ", file)
	}
}

func TestShowDescriptions(t *testing.T) {
	store := saveSteps(t, ckpt.Options{}, 1, described)
	call(t, 0, line("show", store), "format 1", "  y, x\n", "origin [10 0.1], spacing [-2 0.3]", "  m/s\n", `größe\x1b`)
	type variable struct {
		Name string
		layout.Description
	}
	all := callJSON[struct{ Variables []variable }](t, 0, "show", store).Variables
	u := all[slices.IndexFunc(all, func(v variable) bool { return v.Name == "u" })]
	if !slices.Equal(u.Axes, line("y", "x")) || !slices.Equal(u.Spacing, []float64{-2, 0.3}) || u.Attrs["units"] != "m/s" {
		t.Errorf("got %+v", u)
	}
}

func TestShowStats(t *testing.T) {
	nan := math.NaN()
	store := save(t,
		whole("u", []float32{0.1, float32(nan), -0.1, 3}, 2, 2), whole("nan", []float64{nan}, 1), whole("inf", []float64{1, math.Inf(1)}, 2),
		whole("huge", []float64{math.MaxFloat64, math.MaxFloat64}, 2), whole("cancel", []float64{1e100, 3, -1e100}, 3),
		whole("ids", []int64{math.MinInt64, math.MaxInt64 - 1}, 2), whole("wide", [][100]uint8{{99: 200}}, 1),
		ckpt.Array("sparse", []int{7}, []int{1 << 40}, layout.Box{Offset: []int{1 << 39}, Size: []int{1}}).Sparse(),
		ckpt.Rows("rows", new(fill(3, particleAt))), ckpt.Rows("none", new([]bool)), ckpt.Value("time", new(2.5)), ckpt.Value("title", new("text")))
	var got []string
	for row := range strings.Lines(call(t, 0, line("show", "--stats", store))) {
		got = append(got, strings.Join(strings.Fields(row), " "))
	}
	for _, want := range line("u - 4 1 -0.1 3 1", "nan - 1 1 - - -", "inf - 2 0 1 +Inf +Inf", "cancel - 3 0 -1e+100 1e+100 1",
		"huge - 2 0"+strings.Repeat(" 1.7976931348623157e+308", 3), "ids - 2 0 -9223372036854775808 9223372036854775806 0",
		"wide [:] 100 0 0 200 2", "sparse - 1 0 7 7 7", "rows Pos[0] 3 0 0 2 1", "rows ID 3 0 -2 0 -1", "none - 0 0 - - -", "time - 1 0 2.5 2.5 2.5") {
		if !slices.Contains(got, want) {
			t.Errorf("no row %q in\n%s", want, strings.Join(got, "\n"))
		}
	}
	if text := call(t, 0, line("show", "--stats", "--json", store), `"max": "+Inf"`, `"max": 9223372036854775806`); !json.Valid([]byte(text)) {
		t.Errorf("not JSON:\n%s", text)
	}
}

func TestExportSeries(t *testing.T) {
	store := saveSteps(t, ckpt.Options{Layout: ckpt.LayoutHDF5}, 3, described)
	t.Chdir(t.TempDir())
	check(t, os.Truncate(filepath.Join(nth(store, 2), "checkpoint.h5"), 5))
	call(t, 0, line("export", store, "-o", "series.xdmf"), "left out", nth(store, 2))
	python(t, ".", `import h5py, xml.etree.ElementTree as tree
steps = tree.parse("series.xdmf").findall("Domain/Grid/Grid")
assert [s.find("Time").get("Value") for s in steps] == ["1", "3"]
def read(item):
    file, name = item.text.split(":")
    data = h5py.File(file)[name][...]
    assert item.get("Dimensions") == " ".join(map(str, data.shape)) and item.get("Precision") == str(data.itemsize)
    return data
for step, s in zip((1, 3), steps):
    mesh, points = s.find("Grid[@Name='2x3']"), s.find("Grid[@Name='pos']")
    assert [i.text for i in mesh.find("Geometry")] == ["10 0.1", "-2 0.3"]
    assert {a.get("Name"): read(a[0])[1, 2] for a in mesh.iter("Attribute")} == {"a": 100 * step + 5, "u": 100 * step + 5}
    assert read(points.find("Geometry")[0])[7].tolist() == [7, 1, -1] and read(points.find("Attribute[@Name='mass']")[0])[7] == 100 * step + 7
    assert read(s.find("Grid/Attribute[@AttributeType='Vector']")[0]).shape == (2, 3, 4, 3)`)
	call(t, 0, line("rollback", store, "--step", "1"))
	call(t, 0, line("export", store, "-o", "series.xdmf"))
	if text, err := os.ReadFile("series.xdmf"); err != nil || strings.Count(string(text), "<Time ") != 1 {
		t.Errorf("after going back to step 1: %v\n%s", err, text)
	}
	call(t, exitUsage, line("export", saveSteps(t, ckpt.Options{}, 1, described), "-o", "other.xdmf"), "CKPT_LAYOUT=hdf5")
	call(t, exitUsage, line("export", store, "u", "-o", "other.xdmf"), "name no variable")
	if exists("other.xdmf") {
		t.Error("a refused export left a file")
	}
}
