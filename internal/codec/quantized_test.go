package codec

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/layout"
)

// quantizedShape returns the shape of a chunk of T.
func quantizedShape[T any](quantum float64, dims ...int) Shape {
	a := layout.Array{Type: elem.Of(reflect.TypeFor[T]()).Type, Quantum: quantum}
	return ShapeOf(&a, layout.Box{Size: dims})
}

type atom struct {
	ID   int64
	X    [3]float64
	Kind int32
	Mass float32
}

type spectrum struct {
	Counts [40]int32
	Power  [35]float32
	Flag   [3]bool
}

// drawQuantized draws a chunk whose floating-point numbers are mostly multiples of its quantum. They
// follow a random walk, so that every order, stencil and width turns up, and may have exceptions, exceed
// 32 bits, take few values or move in steps.
func drawQuantized(t *rapid.T) ([]byte, Shape) {
	s := rapid.SampledFrom([]Shape{
		quantizedShape[float64](0), quantizedShape[float32](0), quantizedShape[float64](0), quantizedShape[float32](0),
		quantizedShape[complex64](0), quantizedShape[[7]float64](0), quantizedShape[atom](0), quantizedShape[spectrum](0),
	}).Draw(t, "type")
	s.Quantum = rapid.SampledFrom([]float64{1, 0x1.d8p-13, 0x1.18p20, 0x1p-140, 0.1}).Draw(t, "quantum")
	cells, strides := 1, []int{1}
	for range rapid.IntRange(0, 5).Draw(t, "axes") {
		n := min(rapid.SampledFrom([]int{17, 9, 1, 2, 3, 4, 5, 33, 64, 300, 300_000}).Draw(t, "dim"), (1<<20+2000)/s.Elem/cells)
		s.Dims, cells = slices.Insert(s.Dims, 0, n), cells*n
		strides = append(strides, cells)
	}
	rng := seeded(rapid.Uint64().Draw(t, "seed"))
	spread := math.Ldexp(1, rapid.SampledFrom([]int{0, -2, 2, 5, 12, 24, 33}).Draw(t, "log spread"))
	smoothing := rapid.SliceOfN(rapid.SampledFrom(strides), 0, 6).Draw(t, "smoothing")
	offset := rapid.SampledFrom([]int64{0, 0, 12345, -1 << 31, 1 << 40}).Draw(t, "offset")
	colours := rapid.SampledFrom([]int64{0, 0, 0, 3, 100, 5000}).Draw(t, "colours")
	step := rapid.SampledFrom([]int{1, 1, 1, 7}).Draw(t, "step")
	gaps := rapid.SampledFrom([]int{0, 0, 2, 30, 1000, cells}).Draw(t, "length of gaps")
	data, walk, g := make([]byte, cells*s.Elem), make([]int64, cells), quantize.NewGrid(s.Quantum)
	if s.Type.Class == layout.Struct {
		for i := 0; i < len(data); i += 1 + rng.IntN(20) {
			data[i] = byte(rng.Uint32())
		}
	}
	for _, r := range quantize.Runs(s.Type) {
		for at := r.Offset; at < r.End(); at += r.Width {
			for i := range walk {
				walk[i] = int64(math.Round(rng.NormFloat64() * spread))
			}
			for _, stride := range smoothing {
				for i := stride; i < cells; i++ {
					walk[i] += walk[i-stride]
				}
			}
			for i := range walk {
				k := walk[i/step*step]
				if colours > 0 {
					k = max(k, -k) % colours * 1001
				}
				store(data[i*s.Elem+at:], r.Width, g.Number(k+offset, r.Width))
			}
			for i := rng.IntN(3) * gaps / 2; gaps > 0 && i < cells; i += rng.IntN(4*gaps) + 1 {
				fills := []uint64{1 << (8*r.Width - 1), math.MaxUint64, 0x7ff000017f800001, rng.Uint64()}
				for end, fill := min(i+rng.IntN(gaps)+1, cells), fills[rng.IntN(len(fills))]; i < end; i++ {
					store(data[i*s.Elem+at:], r.Width, fill)
				}
			}
		}
	}
	return data, s
}

// quantizedRoundTrip is roundTrip for the Quantized format alone, however large that makes a chunk.
func quantizedRoundTrip(t failer, e *Encoder, d *Decoder, data []byte, s Shape) []byte {
	t.Helper()
	stored := make([]byte, 4*len(data)+64<<10)
	stored = stored[:e.quantized.encode(stored, data, s, &e.planes)]
	got, check := fenced(t, len(data))
	if err := d.Decode(got, stored, Quantized, s); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("a chunk of %v x %v was not restored (error: %v)", s.Dims, s.Type, err)
	}
	check()
	return stored
}

func TestQuantizedRoundTrip(t *testing.T) {
	var e Encoder
	var d Decoder
	rapid.Check(t, func(t *rapid.T) {
		data, s := drawQuantized(t)
		quantizedRoundTrip(t, &e, &d, data, s)
		stored, _ := roundTrip(t, &e, &d, data, s)
		if fresh, _ := roundTrip(t, new(Encoder), new(Decoder), data, s); !bytes.Equal(fresh, stored) {
			t.Fatal("the encoding depends on earlier chunks")
		}
	})
}

func TestWrongQuantumLosesNothing(t *testing.T) {
	var e Encoder
	var d Decoder
	for _, s := range samples()[:8] {
		data := make([]byte, 64<<10)
		copy(data, s.data)
		for _, quantum := range []float64{5e-324, 1e-9, 1, math.MaxFloat64} {
			roundTrip(t, &e, &d, data, quantizedShape[float32](quantum, 16, 32, 32))
		}
	}
}

// The ratios are a little below those of the encoder, so that a step back shows.
func TestRoundedFields(t *testing.T) {
	dims, n := []int{32, 32, 64}, 32*32*64
	heat := diffuse(32, 32, 64, 60)
	var rng *rand.Rand
	wave := func(i int) float64 {
		return math.Sin(float64(i%64)/9+1) * math.Cos(float64(i/64%32)/11) * math.Sin(float64(i/2048)/7+2)
	}
	levels := []float64{0.1, 2.7, 7.87, 11.34, 19.3}
	for name, c := range map[string]struct {
		at     func(i int) float64
		ratios [2]float64 // at 1e-3 and 1e-6 of the range
	}{
		"heat":          {func(i int) float64 { return heat[i] }, [2]float64{66, 15}},
		"wave":          {wave, [2]float64{65, 25}},
		"noise":         {func(int) float64 { return rng.NormFloat64() }, [2]float64{7.8, 3.5}},
		"coast":         {func(i int) float64 { return [...]float64{wave(i), -1e34}[min(int(wave(n-1-i)+0.9), 1)] }, [2]float64{45, 9.3}},
		"far from zero": {func(i int) float64 { return 1e6 + wave(i) }, [2]float64{65, 24}},
		"whole numbers": {func(i int) float64 { return math.Round(40 * wave(i)) }, [2]float64{55, 55}},
		"decimals":      {func(i int) float64 { return math.Round(300*wave(i))/100 + 20 }, [2]float64{47, 47}},
		"materials":     {func(i int) float64 { return levels[int(2*wave(i)+2.5)] }, [2]float64{190, 190}},
		"tiles":         {func(i int) float64 { return math.Sin(float64(i % 100 * (i % 100))) }, [2]float64{300, 300}},
		"patches":       {func(i int) float64 { return math.Sin(float64(i%64/9*1000 + i/64%32/5*10 + i/2048/6)) }, [2]float64{140, 140}},
		"table":         {func(int) float64 { return levels[rng.IntN(len(levels))] }, [2]float64{22, 22}},
		"sparks":        {func(int) float64 { return rng.NormFloat64() * float64(rng.IntN(50)/49) }, [2]float64{0, 0}},
	} {
		rng = seeded(7)
		data := generate(n, c.at)
		lossless, _ := roundTrip(t, new(Encoder), new(Decoder), data, quantizedShape[float64](0, dims...))
		for i, share := range []float64{1e-3, 1e-6} {
			rounder, quantum := rounderFor(elem.Float64, data, quantize.Tolerance{Bound: share, Relative: true})
			rounded := make([]byte, len(data))
			rounder.Round(rounded, data)
			stored, _ := roundTrip(t, new(Encoder), new(Decoder), rounded, quantizedShape[float64](quantum, dims...))
			if ratio := float64(len(data)) / float64(len(stored)); ratio < c.ratios[i] || len(stored) > len(lossless) {
				t.Errorf("%s at %v: %d bytes, a ratio of %.1f; want %v, and at most %d bytes", name, share, len(stored), ratio, c.ratios[i], len(lossless))
			}
		}
	}
}

// checkNoLarger checks that a tolerance does not make some elements larger, give or take a percent.
func checkNoLarger[T any](t *testing.T, name string, share float64, at func(i int) T) {
	t.Helper()
	s, data := quantizedShape[T](0, 16, 32, 64), generate(16*32*64, at)
	lossless, _ := roundTrip(t, new(Encoder), new(Decoder), data, s)
	rounder, quantum := rounderFor(s.Type, data, quantize.Tolerance{Bound: share, Relative: true})
	rounder.Round(data, data)
	s.Quantum = quantum
	if stored, _ := roundTrip(t, new(Encoder), new(Decoder), data, s); len(stored) > len(lossless)+len(lossless)/100 {
		t.Errorf("%s: %d bytes with a tolerance, and %d without", name, len(stored), len(lossless))
	}
}

func TestAwkwardFieldsAreNoLargerWithATolerance(t *testing.T) {
	type tracer struct {
		Key  int64
		Kind int32
		Age  float32
	}
	rng := seeded(3)
	wave := func(i int) float64 {
		return math.Sin(float64(i%64)/9+1) * math.Cos(float64(i/64%32)/11) * math.Sin(float64(i/2048)/7+1)
	}
	checkNoLarger(t, "wide keys", 1e-3, func(i int) tracer { return tracer{int64(i) * 0x123456789, 1, float32(i/1000) / 10} })
	checkNoLarger(t, "near its precision", 1e-6, func(i int) float32 { return float32(280 + 40*wave(i)) })
	checkNoLarger(t, "below its precision", 1e-9, func(i int) float32 { return float32(wave(i)) })
	checkNoLarger(t, "rain", 1e-6, func(i int) float32 { return float32(max(wave(i)-0.6+rng.NormFloat64()/50, 0)) })
}

func TestShortInnerAxesBecomeFieldsIfTheyDiffer(t *testing.T) {
	for name, c := range map[string]struct {
		at     func(i int) float64
		fields int
	}{
		"quantities": {func(i int) float64 { return float64(i/6*(i%6+1) + 1e6*(i%6%2)) }, 6},
		"levels":     {func(i int) float64 { return float64(1e6 + 50*(i%6) + i/6%7) }, 1},
	} {
		var e Encoder
		roundTrip(t, &e, new(Decoder), generate(6*2000, c.at), quantizedShape[float64](1, 2000, 6))
		if got := len(e.quantized.fields); got != c.fields {
			t.Errorf("%s: got %d fields, want %d", name, got, c.fields)
		}
	}
}

// TestDocumentedQuantizedExample decodes the example in docs/codec.md.
func TestDocumentedQuantizedExample(t *testing.T) {
	src := slices.Concat(bytesOf([]float64{0.5}), []byte{
		32, 4, 0x84, 1, 4, 2, 1, 1, 0, 0,
		0, 0, 10, 12, 1, 0, 1, 0, 1, 0,
		0, 0, 1, 17, 2,
		0, 0, 3, 0, 0x42, 0x06, 0x10, 0, 0, 0, 0, 0,
	})
	got := make([]byte, 32)
	err := new(Decoder).Decode(got, src, Quantized, Shape{})
	if want := bytesOf([]float32{5, 5.5, 6.5, 8, 6, 6.5, 7.5, 8.5}); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %v (error: %v), want %v", view[float32](got), err, view[float32](want))
	}
}
