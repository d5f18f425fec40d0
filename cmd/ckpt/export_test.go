//go:build linux

package main

import (
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
)

type oddNames struct {
	A int8      `ckpt:"=1+1"`
	B [2]uint32 `ckpt:"é'\\"`
}

func exported(int) []ckpt.Var {
	return []ckpt.Var{
		whole("u", fill(24, func(i int) float32 { return float32(i) / 10 }), 2, 3, 4),
		whole("vectors", fill(2, func(i int) [2][3]uint16 { return [2][3]uint16{1: {2: uint16(i + 1)}} }), 2),
		whole("odd", []oddNames{{-1, [2]uint32{2, 3}}}, 1),
		ckpt.Array("sparse", []int{7}, []int{3}, layout.Box{Offset: []int{1}, Size: []int{1}}).Sparse(),
		ckpt.Rows("rows", new(fill(3, particleAt))), ckpt.Rows("none", new([]complex128)),
		ckpt.Keyed("keyed", []int64{9, -4}, []bool{true, false}),
		ckpt.Blocks("blocks", map[int64][]int8{2: {-5, 6}, 3: nil, 7: {8}}),
		ckpt.Value("time", new(2.5)), ckpt.Value("title", new("a,b\n")),
	}
}

func TestExportNPY(t *testing.T) {
	store, dir := saveSteps(t, ckpt.Options{Compress: ckpt.CompressZstd}, 1, exported), t.TempDir()
	t.Chdir(dir)
	for _, name := range line("u", "vectors", "odd", "sparse", "rows", "none", "keyed", "time") {
		call(t, 0, line("export", store, name, "-o", name+".npy"))
	}
	call(t, 0, line("export", store, "u", "--slice", " [:, -1, 1:3] ", "-o", "slice.NPY"))
	call(t, 0, line("export", store, "keyed", "--part", "keys", "-o", "ids.npy"))
	python(t, dir, `u = np.arange(24, dtype="f4").reshape(2, 3, 4) / np.float32(10)
assert np.load("u.npy").dtype == "f4" and np.array_equal(np.load("u.npy"), u)
assert np.array_equal(np.load("slice.NPY"), u[:, -1, 1:3])
assert np.load("vectors.npy").shape == (2, 2, 3) and np.load("vectors.npy")[1, 1, 2] == 2
assert np.load("odd.npy")["\xe9'\\"].tolist() == [[2, 3]]
assert np.load("sparse.npy").tolist() == [0, 7, 0]
r = np.load("rows.npy")
assert r.dtype.names == ("Alive", "Pos", "Psi", "ID") and r["Alive"].tolist() == [True, False, True]
assert r["Pos"][2].tolist() == [2, .5, -1] and r["Psi"][2] == 1+2j and r["ID"][2] == -2
assert np.load("none.npy").shape == (0,) and np.load("time.npy").shape == () and np.load("time.npy") == 2.5
assert dict(zip(np.load("ids.npy"), np.load("keyed.npy"))) == {9: True, -4: False}`)
}

func TestExportText(t *testing.T) {
	store := saveSteps(t, ckpt.Options{}, 1, exported)
	for want, args := range map[string][]string{
		"value\n2.3\n":              {"u", "--slice", "1,2,3"},
		"i0,i1,value\n":             {"u", "--slice", "1:1,:,0"},
		"i0,value\n0,0\n1,7\n2,0\n": {"sparse"},
		"i0,Alive,Pos[0],Pos[1],Pos[2],Psi.real,Psi.imag,ID\n2,true,2,0.5,-1,1,2,-2\n": {"rows", "--slice", "-1:"},
		"i0,'=1+1,é'\\[0],é'\\[1]\n0,-1,2,3\n":                                         {"odd"},
		"id,value\n9,true\n-4,false\n":                                                 {"keyed"},
		"key,i,value\n2,0,-5\n2,1,6\n7,0,8\n":                                          {"blocks"},
		"i0,lengths\n0,2\n1,0\n2,1\n":                                                  {"blocks", "--part", "lengths"},
		"value\n2.5\n":                                                                 {"time"},
		"value\n\"\"\"a,b\\n\"\"\"\n":                                                  {"title"},
	} {
		if got := call(t, 0, append(line("export", store), args...)); got != want {
			t.Errorf("export %q gave %q, want %q", args, got, want)
		}
	}
}

func TestExportHDF5(t *testing.T) {
	store, dir := saveSteps(t, ckpt.Options{}, 2, fields), t.TempDir()
	args := line("export", store, "--step", "1", "-o", filepath.Join(dir, "state.h5"))
	call(t, 0, args)
	call(t, exitFailed, args, "exists")
	python(t, dir, `import h5py
f = h5py.File("state.h5")
assert f["time"][()] == 0.5 and np.allclose(f["u"][:].ravel(), np.sin(np.arange(2000) / 300))`)
}

func TestOutputSparesCheckpoints(t *testing.T) {
	store := saveSteps(t, ckpt.Options{}, 1, fields)
	call(t, exitUsage, line("plot", store, "u", "-o", filepath.Join(nth(store, 1), "manifest.json")), "will not replace")
	call(t, exitUsage, line("plot", store, "u", "-o", store), "not a regular file")
	call(t, 0, line("verify", store))
}

func TestPlot(t *testing.T) {
	nan := math.NaN()
	store := save(t, whole("u", []float64{9, 9, 9, 9, 0, 1, nan, 0.5, 9, 9, 9, 9}, 3, 2, 2), whole("cells", fill(4, particleAt), 2, 2),
		whole("flat", []int{3, 3}, 1, 2), whole("nothing", []float64{nan}, 1, 1), whole("wide", []float64{-math.MaxFloat64, math.MaxFloat64}, 2, 1),
		whole("tiny", []float64{0, 1e-323}, 2, 1), whole("long", fill(1<<16, func(i int) uint8 { return uint8(i) }), 2, 1<<15))
	t.Chdir(t.TempDir())
	for _, name := range line("flat", "nothing", "wide", "tiny", "long") {
		call(t, 0, line("plot", store, name))
	}
	call(t, exitUsage, line("plot", store, "cells"), "Pos[1], Pos[2], Psi.real")
	call(t, 0, line("plot", store, "cells", "--field", "Psi.imag", "--max", "-1"))
	call(t, exitUsage, line("plot", store, "u", "--min", "1", "--max", "1"))

	call(t, 0, line("plot", store, "u"))
	f, err := os.Open("plot.png")
	check(t, err)
	img, err := png.Decode(f)
	check(t, err)
	check(t, f.Close())
	// The first row is at the bottom, and the colours run from black to white.
	for at, want := range map[[2]int]uint8{{300, 700}: 0, {700, 700}: 255, {300, 200}: 160} {
		if got := color.GrayModel.Convert(img.At(at[0], at[1])).(color.Gray).Y; max(got, want)-min(got, want) > 1 {
			t.Errorf("the pixel at %v has brightness %d, want %d", at, got, want)
		}
	}
}
