package hdf5

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	samples = "testdata/imports"
	ranks   = 3
)

var nan = math.NaN()

// An importer is one rank of a job that imports the files of a directory.
type importer struct {
	*simteam.Rank
	store *engine.Engine
	dir   string
	log   *bytes.Buffer
}

func importFrom(t *testing.T, dir string, body func(importer)) {
	t.Helper()
	store := t.TempDir()
	simteam.Run(t, simteam.Config{Hosts: simteam.Nodes(ranks), Seed: 1}, func(r *simteam.Rank) {
		log := new(bytes.Buffer)
		p := setup.Process{Team: r.NewTeam(), FS: vfs.Default, Clock: clock.System{}, Log: slog.New(slog.NewTextHandler(log, nil)), Warnings: make(setup.SignalChannel, 1)}
		e, err := setup.Open(p, store, setup.Options{ReadOnly: true})
		r.Check(err)
		body(importer{r, e, dir, log})
		r.Check(e.Close())
	})
}

func (im importer) load(file string, list ...vars.Var) error {
	im.log.Reset()
	return im.store.Import(filepath.Join(im.dir, file), list)
}

type modifier = func(vars.Var) vars.Var

var unpacked, single modifier = vars.Var.Unpacked, vars.Var.Float32

func record(i int) modifier { return func(v vars.Var) vars.Var { return v.Record(i) } }

// wantBytes imports the rank's box of an array, and compares it with that of the whole.
func (im importer) wantBytes(file, name string, t *layout.Type, shape []int, whole []byte, modifiers ...modifier) {
	box := layout.Split(shape, ranks, im.ID)
	got, want := bytes.Repeat([]byte{0xa5}, box.Len()*t.Size), make([]byte, box.Len()*t.Size)
	grid.Copy(grid.View{Data: want, Box: box, Elem: t.Size}, grid.View{Data: whole, Box: layout.Whole(shape), Elem: t.Size}, box)
	v := vars.Array(name, elem.Native{Type: t}, vars.Host(got), shape, box)
	for _, modify := range modifiers {
		v = modify(v)
	}
	if err := im.load(file, v); err != nil || !bytes.Equal(oneNaN(got, t), oneNaN(want, t)) {
		im.Errorf("%s: %s as %v, box %v: got %x, want %x: %v", file, name, t, box, got, want, err)
	}
}

// oneNaN gives every NaN among float64 numbers the same bits.
func oneNaN(data []byte, t *layout.Type) []byte {
	for i := 0; t.Equal(elem.Float64) && i < len(data); i += 8 {
		if x := (*float64)(unsafe.Pointer(&data[i])); math.IsNaN(*x) {
			*x = nan
		}
	}
	return data
}

func (im importer) want(file, name string, shape []int, whole []float64, modifiers ...modifier) {
	im.wantBytes(file, name, elem.Float64, shape, elem.Bytes(whole), modifiers...)
}

// warned checks that rank 0 alone has logged one line with all the words, or that none has if there are none.
func (im importer) warned(words ...string) {
	text := im.log.String()
	if im.ID != 0 {
		words = nil
	}
	if strings.Count(text, "\n") != min(len(words), 1) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(text, w) }) {
		im.Errorf("logged %q, want %q", text, words)
	}
}

func (im importer) refuses(file, name string, v vars.Var, cause string) {
	err := im.load(file, v)
	if text := fmt.Sprint(err); !errors.Is(err, errs.ErrMismatch) || !strings.Contains(text, `"`+name+`"`) || !strings.Contains(text, cause) {
		im.Errorf("%s: %s: got %v, want a mismatch with %q", file, name, err, cause)
	}
}

func rowsOf[T any](name string) vars.Var { return govar.Rows(name, new([]T)) }

func TestImportAppliesConventionsOnlyOnRequest(t *testing.T) {
	const fill = 9.969209968386869e36
	importFrom(t, samples, func(im importer) {
		for _, c := range []struct {
			file, name, attribute string
			shape                 []int
			stored, meant         []float64
		}{
			{"packed.nc", "temp", "scale_factor,add_offset", []int{2, 3}, []float64{-400, -2, 0, 1, 50, 1000}, []float64{173, 272.5, 273, 273.25, 285.5, 523}},
			{"unsigned.nc", "count", "_Unsigned", []int{6}, []float64{0, 1, 32767, -32768, -25536, -536}, []float64{0, 1, 32767, 32768, 40000, 65000}},
			{"fill.nc", "sst", "_FillValue", []int{6}, []float64{11.5, -999, 12.5, 13, -999, 14}, []float64{11.5, nan, 12.5, 13, nan, 14}},
			{"fill.nc", "rain", "missing_value", []int{6}, []float64{0, 2.5, 1e20, 4, 0.5, 1e20}, []float64{0, 2.5, nan, 4, 0.5, nan}},
			{"short-record.nc", "short", "_FillValue", []int{4, 2}, []float64{1.5, 2.5, 3.5, 4.5, fill, fill, fill, fill}, []float64{1.5, 2.5, 3.5, 4.5, nan, nan, nan, nan}},
		} {
			im.want(c.file, c.name, c.shape, c.stored)
			im.warned("dataset="+c.name, c.attribute, "Unpacked")
			im.want(c.file, c.name, c.shape, c.meant, unpacked)
			im.warned()
		}
		im.wantBytes("unsigned.nc", "count", &layout.Type{Class: layout.Uint, Size: 2}, []int{6}, elem.Bytes([]uint16{0, 1, 32767, 32768, 40000, 65000}), unpacked)
		im.wantBytes("packed.nc", "temp", elem.Float32, []int{3}, elem.Bytes([]float32{273.25, 285.5, 523}), unpacked, single, record(-1))
	})
}

func TestImportReadsSamples(t *testing.T) {
	importFrom(t, samples, func(im importer) {
		im.want("short-record.nc", "full", []int{4, 2}, []float64{1, 2, 3, 4, 5, 6, 7, 8})
		im.want("short-record.nc", "short", []int{2, 2}, []float64{1.5, 2.5, 3.5, 4.5})
		im.warned()
		im.want("short-record.nc", "short", []int{2}, []float64{nan, nan}, record(3), unpacked)
		im.want("classic-cdf2.nc", "height", []int{2, 3}, []float64{0.5, 1.5, 2.5, 3.5, 4.5, 5.5})
		im.want("virtual.h5", "u", []int{2, 3}, []float64{1, 2, 3, 4, 5, 6})
		im.wantBytes("dimension-only.nc", "depth", elem.Float32, []int{6}, elem.Bytes([]float32{10, 20, 30, 40, 50, 60}), single)

		var rows [][2]float64
		var written [2][2]float64
		var depth float64
		im.Check(im.load("short-record.nc", govar.Rows("short", &rows).Unpacked().By(func(unsafe.Pointer) int { return 0 })))
		im.Check(im.load("short-record.nc", govar.Value("short", &written)))
		im.Check(im.load("dimension-only.nc", govar.Value("depth", &depth).Record(2), rowsOf[float64]("x").Optional()))
		if im.ID == 0 && fmt.Sprint(rows, written, depth) != "[[1.5 2.5] [3.5 4.5] [NaN NaN] [NaN NaN]] [[1.5 2.5] [3.5 4.5]] 30" {
			im.Errorf("got %v, %v and %v", rows, written, depth)
		}

		im.refuses("dimension-only.nc", "x", rowsOf[float64]("x"), "only a dimension")
		im.refuses("dimension-only.nc", "depth", rowsOf[float32]("depth"), "without loss")
		im.refuses("classic-cdf2.nc", "width", rowsOf[float64]("width"), "no dataset")
		im.refuses("packed.nc", "temp", rowsOf[[3]int32]("temp").Unpacked(), "without loss")
		im.refuses("packed.nc", "temp", rowsOf[int16]("temp").Record(2), "2 records")
		im.refuses("packed.nc", "temp", rowsOf[int16]("temp").Record(-3), "2 records")
		im.refuses("packed.nc", "temp", rowsOf[int16]("temp").Record(im.ID%2), "separate calls")
	})
}

func TestImportRefusesAVirtualDatasetWithoutItsSource(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(samples)); err != nil {
		t.Fatal(err)
	}
	f, err := h5.Open(filepath.Join(dir, "virtual.h5"))
	if err != nil {
		t.Fatal(err)
	}
	d, err := f.Inspect("u")
	if err := errors.Join(err, d.Refusal, os.Remove(filepath.Join(dir, "virtual-source.h5"))); err != nil {
		t.Fatal(err)
	}
	// This is a rank whose node does not see what rank 0 saw.
	err = f.Read(d, layout.Whole(d.Shape), false, func(grid.View) { t.Error("cells were read") })
	if err := errors.Join(err, f.Close()); !strings.Contains(fmt.Sprint(err), "virtual-source.h5") {
		t.Errorf("got %v", err)
	}
	importFrom(t, dir, func(im importer) { im.refuses("virtual.h5", "u", rowsOf[[3]float64]("u"), "virtual-source.h5") })
}

// IMPORT_SEED chooses other files.
func TestImportOfGeneratedFiles(t *testing.T) {
	dir, seed := t.TempDir(), cmp.Or(os.Getenv("IMPORT_SEED"), "1")
	if out, err := exec.CommandContext(t.Context(), "/usr/bin/python3", "-B", "testdata/generate.py", dir, seed).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Run("agrees with netCDF4-python", func(t *testing.T) {
		var cases map[string][]pythonVariable
		text, err := os.ReadFile(filepath.Join(dir, "cases.json"))
		if err := errors.Join(err, json.Unmarshal(text, &cases)); err != nil || len(cases) == 0 {
			t.Fatal(err)
		}
		importFrom(t, dir, func(im importer) {
			for _, file := range slices.Sorted(maps.Keys(cases)) {
				im.compare(file, cases[file])
			}
		})
	})
	t.Run("odd netCDF", func(t *testing.T) { importFrom(t, dir, importer.oddNetCDF) })
	t.Run("virtual", func(t *testing.T) { importFrom(t, dir, importer.virtual) })
}

// A pythonVariable is what netCDF4-python reads.
type pythonVariable struct {
	Name          string
	Shape         []int
	Axes, Attrs   []string
	Stored, Meant []byte
}

func (im importer) compare(file string, want []pythonVariable) {
	l, err := im.store.Inspect(filepath.Join(im.dir, file))
	im.Check(err)
	if len(l.Vars) != len(want) {
		im.Fatalf("%s: got %v, want %d variables", file, l.Vars, len(want))
	}
	for i, w := range want {
		a := l.Vars[i]
		if a.Name != w.Name || !slices.Equal(a.Axes, w.Axes) || !slices.Equal(slices.Sorted(maps.Keys(a.Attrs)), w.Attrs) ||
			a.Kind == layout.KindArray && !slices.Equal(a.Shape, w.Shape) {
			im.Fatalf("%s: got %+v, want %+v", file, a, w)
		}
		if len(w.Shape) > 0 {
			im.wantBytes(file, w.Name, a.Type, w.Shape, w.Stored)
			im.wantBytes(file, w.Name, elem.Float64, w.Shape, w.Meant, unpacked)
		}
		if len(w.Meant) == 0 {
			continue
		}
		if len(w.Shape) > 1 {
			im.wantBytes(file, w.Name, elem.Float64, w.Shape[1:], w.Meant[len(w.Meant)-len(w.Meant)/w.Shape[0]:], unpacked, record(-1))
			continue
		}
		last := make([]float64, 1)
		v := govar.Value(w.Name, &last[0]).Unpacked()
		if len(w.Shape) == 1 {
			v = v.Record(w.Shape[0] - 1)
		}
		if err := im.load(file, v); err != nil || !bytes.HasSuffix(oneNaN(slices.Clone(w.Meant), elem.Float64), oneNaN(elem.Bytes(last), elem.Float64)) {
			im.Errorf("%s: %s ends in %v, want %x: %v", file, w.Name, last, w.Meant, err)
		}
	}
}

func (im importer) oddNetCDF() {
	const file = "odd.nc"
	im.want(file, "/sea/corner", []int{2, 3}, []float64{1, 2, 9, 9, 9, 9})
	im.want(file, "huge", []int{2}, []float64{1, 1e300}, single) // the memory has room for every digit
	im.want(file, "misfit", []int{2}, []float64{nan, nan}, unpacked)
	im.warned("misfit", "ignoring", "missing_value")
	im.wantBytes(file, "ticks", elem.Int64, []int{2}, elem.Bytes([]int64{1, 1<<53 + 1}), unpacked)

	var corner [][3]int16
	im.Check(im.load(file, govar.Rows("sea/corner", &corner)))
	if lo, hi := team.Part(2, ranks, im.ID); !slices.Equal(corner, [][3]int16{{1, 2, 9}, {9, 9, 9}}[lo:hi]) {
		im.Errorf("got %v", corner)
	}
	im.refuses(file, "sea/corner", rowsOf[[3]int16]("sea/corner").Unpacked(), "missing cell")
	im.refuses(file, "huge", rowsOf[float32]("huge").Float32(), "too large")
	im.refuses(file, "ticks", rowsOf[float64]("ticks").Unpacked(), "without loss")
	im.refuses(file, "worded", rowsOf[float64]("worded").Unpacked(), "scale_factor")

	l, err := im.store.Inspect(filepath.Join(im.dir, file))
	im.Check(err)
	got := fmt.Sprintln(l.Attrs)
	for _, a := range l.Vars[3:] {
		got += fmt.Sprintln(a.Name, &a, a.Axes, a.Attrs)
	}
	const want = `map[levels:1.5 2 title:größe]
sea/corner array int16 [2 3] [a b] map[_FillValue:9]
ticks array int64 [2] [two] map[]
worded array int16 [2] [two] map[scale_factor:half]
words array <nil> [2] [two] map[]
`
	if got != want {
		im.Errorf("listed\n%s", got)
	}
}

func (im importer) virtual() {
	const file = "virtuals.h5"
	for _, name := range []string{"own", "nested", "growing"} {
		im.want(file, name, []int{4}, []float64{1, 2, 3, 4})
	}
	for _, c := range [][2]string{
		{"loop", "form a loop"}, {"lost", "no such dataset"}, {"filtered", "filter 32000"},
		{"beyond", "shape [4]"}, {"shrunk", "shape [4]"}, {"pattern", "a pattern"},
	} {
		im.refuses(file, c[0], rowsOf[float64](c[0]), c[1])
	}
	if l, err := im.store.Inspect(filepath.Join(im.dir, file)); err != nil || len(l.Vars) != 12 {
		im.Errorf("listed %v: %v", l.Vars, err)
	}
}
