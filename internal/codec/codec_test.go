package codec

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/internal/format"
)

// failer is what testing.TB and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// fenced returns an unaligned buffer, and a check that nothing was written around it.
func fenced(t failer, n int) (buf []byte, check func()) {
	const margin = 67
	fence := bytes.Repeat([]byte{0xa5}, margin)
	all := bytes.Repeat(fence[:1], n+2*margin)
	return all[margin : margin+n], func() {
		t.Helper()
		if !bytes.HasPrefix(all, fence) || !bytes.HasSuffix(all, fence) {
			t.Fatalf("wrote outside a buffer of %d bytes", n)
		}
	}
}

// roundTrip checks that data survives, and returns what would be stored.
func roundTrip(t failer, e *Encoder, d *Decoder, data []byte, s Shape) (stored []byte, id format.Codec) {
	t.Helper()
	src, _ := fenced(t, len(data))
	copy(src, data)
	stored, checkStored := fenced(t, len(data))
	n, id := e.Encode(stored, src, s)
	checkStored()
	switch {
	case !bytes.Equal(src, data):
		t.Fatalf("Encode changed its input")
	case id == format.Raw && n == 0:
		stored = src
	case id == format.Raw || n >= len(data):
		t.Fatalf("Encode of %d bytes returned (%d, %d)", len(data), n, id)
	default:
		stored = stored[:n]
	}
	got, checkGot := fenced(t, len(data))
	if err := d.Decode(got, stored, id, s); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("format %d did not restore a chunk of shape %v (error: %v)", id, s, err)
	}
	checkGot()
	return stored, id
}

func TestSamples(t *testing.T) {
	var e Encoder
	var d Decoder
	for _, s := range samples() {
		t.Run(s.name, func(t *testing.T) {
			stored, id := roundTrip(t, &e, &d, s.data, s.shape)
			if ratio := float64(len(s.data)) / float64(len(stored)); id != s.id || ratio < s.minRatio {
				t.Errorf("format %d with ratio %.2f, want format %d with at least %.2f", id, ratio, s.id, s.minRatio)
			}
			if again, _ := roundTrip(t, new(Encoder), new(Decoder), s.data, s.shape); !bytes.Equal(again, stored) {
				t.Error("the encoding depends on earlier chunks")
			}
		})
	}
}

func TestNumbersAreNotOfferedToZstd(t *testing.T) {
	for _, s := range samples() {
		var e Encoder
		roundTrip(t, &e, new(Decoder), s.data, s.shape)
		if s.shape.Word >= 4 && s.id != Zstd && e.zstd.enc != nil {
			t.Errorf("%s: zstd was tried in vain", s.name)
		}
	}
}

// drawChunk draws a shape and fills it with a random walk, smoothed along some
// axes and sprinkled with outliers, so that every kind of stream turns up. The walk may
// consist of floating-point numbers and have masked regions, so that every kind of column does too.
func drawChunk(t *rapid.T) ([]byte, Shape) {
	s := Shape{Word: 1 << rapid.IntRange(0, 3).Draw(t, "log word")}
	words := rapid.SampledFrom([]int{1, 1, 1, 2, 3, maxColumns, maxColumns + 1}).Draw(t, "words")
	s.Elem = words * s.Word
	strides := []int{words}
	for range rapid.IntRange(0, 6).Draw(t, "axes") {
		n := min(rapid.SampledFrom([]int{1, 2, 3, 16, 37, 1000, blockWords + 1}).Draw(t, "dim"), (blockWords+1000)/words)
		s.Dims = slices.Insert(s.Dims, 0, n)
		words *= n
		strides = append(strides, words)
	}
	rng := seeded(rapid.Uint64().Draw(t, "seed"))
	width := rapid.IntRange(0, 64).Draw(t, "noise bits")
	values := make([]uint64, words)
	for i := range values {
		values[i] = rng.Uint64()>>(64-width) - 1<<width>>1
	}
	for _, stride := range rapid.SliceOfN(rapid.SampledFrom(strides), 0, 8).Draw(t, "smoothing") {
		for i := stride; i < words; i++ {
			values[i] += values[i-stride]
		}
	}
	if s.Word >= 4 && rapid.Bool().Draw(t, "floating") {
		scale := math.Ldexp(1.1, rapid.SampledFrom([]int{0, 0, -20, 100, -140, 990, -1060}).Draw(t, "scale"))
		for i, v := range values {
			values[i] = math.Float64bits(scale * float64(int64(v)))
			if s.Word == 4 {
				values[i] = uint64(math.Float32bits(float32(scale * float64(int64(v)))))
			}
		}
	}
	outliers := []uint64{0, 1 << 63, math.MaxUint64, 0x7ff0000000000001, 0x7f800001, 0x8080808080808080, 0x7f7f7f7f7f7f7f80}
	for range rapid.IntRange(0, words/8).Draw(t, "outliers") {
		values[rng.IntN(words)] = outliers[rng.IntN(len(outliers))]
	}
	if run := rapid.SampledFrom([]int{0, 0, 3, 100, words}).Draw(t, "masked run"); run > 0 {
		usual := rapid.SampledFrom(outliers).Draw(t, "usual")
		for i := 0; i < words; i += 1 + rng.IntN(run) {
			for end := min(words, i+rng.IntN(2*run)); i < end; i++ {
				values[i] = usual
			}
		}
	}
	data := make([]byte, words*s.Word)
	for i, v := range values {
		store(data[i*s.Word:], s.Word, v)
	}
	return data, s
}

func TestRoundTrip(t *testing.T) {
	var e Encoder
	var d Decoder
	rapid.Check(t, func(t *rapid.T) {
		for range 3 {
			data, s := drawChunk(t)
			roundTrip(t, &e, &d, data, s)
		}
	})
}

func TestWrongShapeLosesNothing(t *testing.T) {
	var e Encoder
	var d Decoder
	roundTrip(t, &e, &d, nil, Shape{Dims: []int{0}, Elem: 8, Word: 8})
	rapid.Check(t, func(t *rapid.T) {
		data, _ := drawChunk(t)
		size := rapid.OneOf(rapid.IntRange(-1, 16), rapid.Int())
		s := Shape{Dims: rapid.SliceOf(size).Draw(t, "dims"), Elem: size.Draw(t, "elem"), Word: size.Draw(t, "word")}
		roundTrip(t, &e, &d, data, s)
	})
}

func TestWrongSizeIsAnError(t *testing.T) {
	var d Decoder
	for _, s := range samples() {
		stored, id := roundTrip(t, new(Encoder), &d, s.data, s.shape)
		dst := make([]byte, len(s.data))
		for name, err := range map[string]error{
			"half a destination": d.Decode(dst[:len(dst)/2], stored, id, s.shape),
			"a missing byte":     d.Decode(dst, stored[:len(stored)-1], id, s.shape),
			"an extra byte":      d.Decode(dst, append(slices.Clip(stored), 0), id, s.shape),
			"no bytes":           d.Decode(dst, nil, id, s.shape),
		} {
			if err == nil {
				t.Errorf("%s: decoded with %s", s.name, name)
			}
		}
	}
}

func TestUnknownID(t *testing.T) {
	if err := new(Decoder).Decode(nil, nil, Quantized+1, Shape{}); !errors.Is(err, ErrUnknown) {
		t.Errorf("got %v, want ErrUnknown", err)
	}
}

// shuffled imitates HDF5's shuffle and zstd filters.
func shuffled(data []byte, elem int) []byte {
	planes := make([]byte, len(data))
	for i, b := range data {
		planes[i%elem*(len(data)/elem)+i/elem] = b
	}
	return new(zstdEncoder).encode(planes)
}

func TestShuffleKeepsThePrefix(t *testing.T) {
	var d Decoder
	rapid.Check(t, func(t *rapid.T) {
		elem := rapid.IntRange(1, 17).Draw(t, "elem")
		stored := rapid.IntRange(1, 500).Draw(t, "stored")
		data := noise(seeded(3), stored*elem)
		got, check := fenced(t, elem*rapid.IntRange(1, stored).Draw(t, "kept"))
		if err := d.Decode(got, shuffled(data, elem), Shuffle, Shape{Elem: elem}); err != nil || !bytes.HasPrefix(data, got) {
			t.Fatalf("not restored (error: %v)", err)
		}
		check()
	})
}

func TestShuffleRefuses(t *testing.T) {
	for name, c := range map[string]struct{ frame, dst, elem int }{
		"a short frame":         {8, 16, 8},
		"a frame past the cap":  {maxPadded + 8, 16, 8},
		"a partial element":     {20, 16, 8},
		"a partial destination": {16, 12, 8},
		"empty elements":        {16, 16, 0},
	} {
		frame := new(zstdEncoder).encode(make([]byte, c.frame))
		if new(Decoder).Decode(make([]byte, c.dst), frame, Shuffle, Shape{Elem: c.elem}) == nil {
			t.Errorf("decoded %s", name)
		}
	}
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestHugeFramesAllocateLittle(t *testing.T) {
	const magic, run128KiB = "\x28\xb5\x2f\xfd", "\x02\x00\x10\x07"
	for name, header := range map[string]string{
		"window of 256 MiB":  "\x00\x90",
		"content of 256 MiB": "\xa0\x00\x00\x00\x10",
	} {
		frame := append([]byte(magic+header), bytes.Repeat([]byte(run128KiB), 2048)...)
		for _, id := range []format.Codec{Zstd, Shuffle} {
			var err error
			n := allocatedBy(func() { err = new(Decoder).Decode(make([]byte, 4096), frame, id, Shape{Elem: 8}) })
			if err == nil || n > 1<<20 {
				t.Errorf("format %d, %s: allocated %d bytes, error %v", id, name, n, err)
			}
		}
	}
}

func TestScratchIsSmallAndReused(t *testing.T) {
	var e Encoder
	var d Decoder
	all := samples()
	stored, restored := make([]byte, 1<<20), make([]byte, 1<<20)
	pass := func() {
		for _, s := range all {
			if n, id := e.Encode(stored[:len(s.data)], s.data, s.shape); id != format.Raw {
				if err := d.Decode(restored[:len(s.data)], stored[:n], id, s.shape); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	if first, second := allocatedBy(pass), allocatedBy(pass); first > 8<<20 || second > 64<<10 {
		t.Errorf("allocated %d bytes, then %d more", first, second)
	}
}
