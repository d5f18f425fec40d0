//go:build linux

package main

import (
	"maps"
	"math"
	"math/cmplx"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
)

func wave(i int) float64 { return 5 * math.Sin(float64(i)/300) }

// boundsOf returns the bounds that ckpt show gives.
func boundsOf(t *testing.T, store string) map[string]float64 {
	t.Helper()
	bounds := map[string]float64{}
	for _, v := range callJSON[inspect.Description](t, 0, "show", store).Variables {
		if v.Tolerance != 0 {
			bounds[v.Name] = v.Tolerance
		}
	}
	return bounds
}

// largestError restores u, which holds a wave.
func largestError(t *testing.T, store string, shape ...int) (largest float64) {
	t.Helper()
	u := make([]float64, shape[0]*shape[1])
	restoreFrom(t, store, whole("u", u, shape...))
	for i, x := range u {
		largest = max(largest, math.Abs(x-wave(i)))
	}
	return largest
}

func TestCopyRoundsWhatCanHaveATolerance(t *testing.T) {
	rows, ids := fill(50, particleAt), fill(100, func(i int) int64 { return int64(3 * i) })
	source := save(t, whole("u", fill(60_000, wave), 200, 300), ckpt.Rows("a=b", &rows), ckpt.Keyed("keyed", ids, fill(100, wave)),
		ckpt.Blocks("blocks", map[int64][]float32{4: {-1, 0.123, 3, 1e30}}), whole("single", fill(9, wave), 9).Float32(),
		ckpt.Rows("counts", &ids), ckpt.Value("time", new(0.123456)), ckpt.Local("mine", new(0.123456)))
	for _, name := range []string{"node", "shared", "hdf5"} {
		store := copyOf(t, source, "--layout", name, "--tolerance", " 1e-3", "--tolerance", "a=b=0.75", "--relative-tolerance", "blocks=0.01", "--rename", "keyed=k")
		if got, want := boundsOf(t, store), (map[string]float64{"u": 1e-3, "a=b": 0.75, "k": 1e-3, "blocks": 0.04}); !maps.Equal(got, want) {
			t.Errorf("%s: the bounds are %v, want %v", name, got, want)
		}
		if e := largestError(t, store, 200, 300); e > 1e-3 || e < 5e-4 {
			t.Errorf("%s: the largest error is %v", name, e)
		}
		if m := newestManifest(t, store); name != "hdf5" && m.Stored > m.Bytes/4 {
			t.Errorf("%s: %d bytes are stored as %d", name, m.Bytes, m.Stored)
		}
		store = copyOf(t, store, "--rename", "k=keyed")
		call(t, 0, line("show", store), "float64, tolerance 0.001")
		call(t, exitDifferent, line("diff", source, store), "4 equal, 0 within the tolerance, 4 different")
		call(t, 0, line("diff", "--bounds", source, store), "4 equal, 4 within the tolerance, 0 different")
		call(t, 0, line("diff", "--bounds", store, source), "recorded bound of 0.04")
	}
	call(t, 0, line("cp", "--layout", "hdf5", "--tolerance", "u=0.5", source, t.TempDir()), "u: within 0.5", "--compress zstd")
	for flags, says := range map[string]string{
		"0": "positive", "-1": "positive", "NaN": "positive", "u=inf": "positive", "u=1e-400": "positive", "u": "NAME=BOUND", "u=": "NAME=BOUND",
		"absent=1": "no such variable", "time=1": "only an Array", "mine=1": "only an Array", "counts=1": "no floating-point", "single=1": "Float32",
		"1 --relative-tolerance 1": "twice", "u=1 --tolerance u=2": "twice", "u=1 --drop u": "dropped", "1 --drop u,a=b,keyed,blocks": "no variable",
	} {
		refuseCopy(t, exitUsage, source, says, strings.Fields("--tolerance "+flags)...)
	}
}

func TestCopyKeepsARecordedBoundTrue(t *testing.T) {
	shape := []int{1100, 1000} // more than a slab
	u := whole("u", fill(shape[0]*shape[1], wave), shape...)
	exact, rounded := save(t, u), save(t, u.Tolerance(1e-3))
	store := rounded
	for _, flags := range []string{"--layout hdf5 --tolerance 1e-3", "--compress zstd", "--layout shared --tolerance 1e-6", "--layout node --compress none"} {
		store = copyOf(t, store, strings.Fields(flags)...)
		if bound := boundsOf(t, store)["u"]; bound != 1e-3 {
			t.Errorf("%s: the bound is %v", flags, bound)
		}
	}
	call(t, 0, line("diff", rounded, store))
	for _, name := range []string{"node", "hdf5"} {
		store = copyOf(t, rounded, "--tolerance", "0.25", "--layout", name)
		if bound, e := boundsOf(t, store)["u"], largestError(t, store, shape...); bound != 0.251 || e > bound || e < 0.2 {
			t.Errorf("%s: rounded twice, the bound is %v and the error %v", name, bound, e)
		}
	}
	call(t, 0, line("diff", "--bounds", rounded, store))

	file := filepath.Join(t.TempDir(), "u.npy")
	call(t, 0, line("export", exact, "u", "-o", file))
	store = copyOf(t, rounded, "--replace", "u="+file)
	if bounds, e := boundsOf(t, store), largestError(t, store, shape...); len(bounds) > 0 || e > 0 {
		t.Errorf("replaced, the bounds are %v and the error %v", bounds, e)
	}
	store = copyOf(t, rounded, "--replace", "u="+file, "--tolerance", "1e-6")
	if bound, e := boundsOf(t, store)["u"], largestError(t, store, shape...); bound != 1e-6 || e > bound || e == 0 {
		t.Errorf("replaced and rounded, the bound is %v and the error %v", bound, e)
	}
}

func TestDiffHoldsACopyToTheGuarantee(t *testing.T) {
	type cell struct {
		X float64
		Z complex128
		N int32
	}
	// A tolerance of 1 leaves these as they are, since they are multiples of 4.
	copied := []cell{{0, 4 + 4i, 1}, {4, cmplx.NaN(), 1}, {math.NaN(), 8, 1}, {1e30, 8, 1}}
	store := save(t, ckpt.Rows("r", &copied).Tolerance(1), ckpt.Value("time", new(1.0)))
	for name, c := range map[string]struct {
		change func(original []cell)
		want   exitCode
	}{
		"nothing":         {func([]cell) {}, 0},
		"at the bound":    {func(o []cell) { o[1].X = 5 }, 0},
		"beyond it":       {func(o []cell) { o[1].X = math.Nextafter(5, 6) }, exitDifferent},
		"rounded to zero": {func(o []cell) { o[0].X = 0.5 }, 0},
		"sign of zero":    {func(o []cell) { o[0].X = math.Copysign(0, -1) }, exitDifferent},
		"in the circle":   {func(o []cell) { o[0].Z += 0.7 - 0.7i }, 0},
		"in the square":   {func(o []cell) { o[0].Z += 0.8 - 0.8i }, exitDifferent},
		"integer":         {func(o []cell) { o[0].N++ }, exitDifferent},
		"other NaN":       {func(o []cell) { o[2].X = math.Copysign(o[2].X, -1) }, exitDifferent},
	} {
		t.Run(name, func(t *testing.T) {
			original := slices.Clone(copied)
			c.change(original)
			source := save(t, ckpt.Rows("r", &original), ckpt.Value("time", new(1.5)))
			call(t, c.want, line("diff", "--bounds", source, store, "r"))
			call(t, c.want, line("diff", "--bounds", "--atol", "9", store, source))
			call(t, exitDifferent, line("diff", "--bounds", source, store, "time"))
		})
	}
	// Numbers that are all equal are not rounded, so these copies are wrong by less than their bound.
	for original, wrong := range map[float64]float64{0: 0.5, 1e20: 1.1e20} {
		call(t, exitDifferent, line("diff", "--bounds", save(t, whole("x", []float64{original}, 1)), save(t, whole("x", []float64{wrong}, 1).Tolerance(1e30))))
	}
}
