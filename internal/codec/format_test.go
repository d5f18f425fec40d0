package codec

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/internal/format"
)

var addGolden = flag.Bool("add-golden", false, "write the golden files that are missing")

// A golden chunk was encoded once into testdata, and must decode for ever.
// Its values come from arithmetic that is the same on all processors.
type golden struct {
	name  string
	id    format.Codec
	shape Shape
	data  []byte
}

func goldens() []golden {
	hash := func(i int) uint64 {
		v := uint64(i+1) * 0x9e3779b97f4a7c15
		return (v ^ v>>29) * 0xbf58476d1ce4e5b9
	}
	bell := func(i int) int { return int(hash(i)>>60 + hash(i)>>56&15) }
	walk := make([]int64, 8*12*20)
	for i := range walk {
		walk[i] = int64(bell(i)-15)<<8 + int64(hash(i)>>32&255)
	}
	for _, lag := range []int{1, 1, 20, 240} {
		for i := lag; i < len(walk); i++ {
			walk[i] += walk[i-lag]
		}
	}
	field := bytesOf(walk)
	wave := func(i int) int64 { return int64((2*(i%20)-19)*(2*(i/20%12)-11)*(i/240+3))<<30 + int64(hash(i)>>56) }
	coast := func(i int) bool { return i%20+i/20%12*(i/240+1)/3 > 16 }
	grid := []int{8, 12, 20}
	const quantum = 0x1.d8p-7
	return []golden{
		{"quantized", Quantized, quantizedShape[float32](quantum, grid...), generate(len(walk), func(i int) float32 {
			if coast(i) {
				return -1e34
			}
			return float32(float64(wave(i)>>30+int64(bell(i)/8)) * quantum)
		})},
		{"quantized-wide", Quantized, quantizedShape[float64](quantum, 2, 4, 12, 20), generate(len(walk), func(i int) float64 {
			return float64(walk[i]>>4+1<<31) * quantum
		})},
		{"quantized-steps", Quantized, quantizedShape[float64](quantum, grid...), generate(len(walk), func(i int) float64 {
			return float64(hash(i%20/4+i/20%12/2*5+i/720*30)>>50) * quantum
		})},
		{"quantized-structs", Quantized, quantizedShape[atom](quantum, 500), generate(500, func(i int) (a atom) {
			a.ID, a.Kind, a.Mass = int64(3*i), int32(i/100), float32(1000*(hash(i)%3))*quantum
			a.X = [3]float64{float64(i*i+bell(i)) * quantum, float64(hash(i)>>54) * quantum, math.Inf(1)}
			return a
		})},
		{"packed", Packed, Shape{Dims: []int{1001}, Elem: 8, Word: 8}, generate(1001, func(i int) int64 { return int64(i*i)<<20 + int64(hash(i)>>(24+i/30)) })},
		{"fixed", Packed, Shape{Dims: grid, Elem: 8, Word: 8}, generate(len(walk), func(i int) float64 { return float64(wave(i)) / math.Pi })},
		{"masked-fixed", Packed, Shape{Dims: grid, Elem: 4, Word: 4}, generate(len(walk), func(i int) float32 {
			if i%20 > 16 {
				return 0
			}
			return float32(wave(i)) / math.Pi
		})},
		{"masked", Packed, Shape{Dims: grid, Elem: 4, Word: 4}, generate(len(walk), func(i int) float32 {
			if coast(i) {
				return -1e34
			}
			return float32(wave(i)) / math.Pi
		})},
		{"field", Planes, Shape{Dims: grid, Elem: 8, Word: 8}, field},
		{"structs", Planes, Shape{Dims: []int{601}, Elem: 12, Word: 4}, generate(601, func(i int) [3]int32 {
			return [3]int32{int32(hash(i) >> 32), int32(-i * i), int32(bell(i))}
		})},
		{"two-blocks", Planes, Shape{Dims: []int{blockWords + 99}, Elem: 2, Word: 2}, generate(blockWords+99, func(i int) int16 {
			return int16(3*i + i/5003*777)
		})},
		{"bytes", Planes, Shape{Dims: []int{2001}, Elem: 1, Word: 1}, generate(2001, func(i int) byte { return byte(bell(i)) })},
		{"text", Zstd, Shape{Dims: []int{900}, Elem: 1, Word: 1}, bytes.Repeat([]byte("checkpoint and restart, again\n"), 30)},
		{"shuffle", Shuffle, Shape{Dims: []int{100}, Elem: 8, Word: 8}, field[:800]},
	}
}

func (g golden) path() string { return filepath.Join("testdata", g.name+".bin") }

func (g golden) read(t testing.TB) []byte {
	t.Helper()
	stored, err := os.ReadFile(g.path())
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func (g golden) write(t *testing.T) {
	t.Helper()
	stored, id := roundTrip(t, new(Encoder), new(Decoder), g.data, g.shape)
	if g.id != Shuffle && id != g.id {
		t.Fatalf("%s: the encoder chose format %d", g.name, id)
	}
	if g.id == Shuffle {
		stored = shuffled(slices.Concat(g.data, make([]byte, 28*g.shape.Elem)), g.shape.Elem)
	}
	if err := os.WriteFile(g.path(), stored, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestGolden(t *testing.T) {
	if ids := []format.Codec{format.Raw, Zstd, Planes, Shuffle, Packed, Quantized}; !slices.Equal(ids, []format.Codec{0, 1, 2, 3, 4, 5}) {
		t.Errorf("the stored ids changed to %v", ids)
	}
	for _, g := range goldens() {
		if _, err := os.Stat(g.path()); err != nil && *addGolden {
			g.write(t)
		}
		got := make([]byte, len(g.data))
		if err := new(Decoder).Decode(got, g.read(t), g.id, g.shape); err != nil || !bytes.Equal(got, g.data) {
			t.Errorf("%s: not restored (error: %v)", g.name, err)
		}
	}
}

func TestPlanesHasNoColumnsOfPacked(t *testing.T) {
	for _, g := range goldens() {
		if g.id == Packed && new(Decoder).Decode(make([]byte, len(g.data)), g.read(t), Planes, g.shape) == nil {
			t.Errorf("%s: decoded as Planes", g.name)
		}
		if g.id.Version() != 1+map[format.Codec]int{Packed: 1, Quantized: 2}[g.id] {
			t.Errorf("%s: needs format version %d", g.name, g.id.Version())
		}
	}
}

// TestDocumentedExample decodes the example in docs/codec.md.
func TestDocumentedExample(t *testing.T) {
	src := []byte{2, 1, 8, 1, 1, 1, 0, 0xe8, 2, 0xff, 2, 3, 0, 0, 1, 1, 4}
	got := make([]byte, 8)
	err := new(Decoder).Decode(got, src, Planes, Shape{Dims: []int{4}, Elem: 2, Word: 2})
	if want := bytesOf([]uint16{1000, 1002, 1001, 1003}); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %x (error: %v), want %x", got, err, want)
	}
}

func TestDocumentedPackedExample(t *testing.T) {
	src := slices.Concat([]byte{8, 1, 48, 0x40}, bytesOf([]int64{99}), []byte{0, 0, 0, 0x35, 0x10, 1, 0, 0, 0},
		bytesOf([]int64{5, 14, 0, 1}), []byte{0, 0, 4})
	got := make([]byte, 48)
	err := new(Decoder).Decode(got, src, Packed, Shape{Dims: []int{6}, Elem: 8, Word: 8})
	if want := bytesOf([]int64{5, 99, -2, 99, 0, 1}); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %x (error: %v), want %x", got, err, want)
	}
}

// TestTiledPassesMatchDefinition compares the sweep with the whole-column
// passes that the format defines. A round trip would miss an error that both
// directions share.
func TestTiledPassesMatchDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := 1 << rapid.IntRange(0, 3).Draw(t, "log word")
		words := rapid.IntRange(0, 4).Draw(t, "tiles")*tileBytes/word + rapid.IntRange(8, 1000).Draw(t, "tail")
		data := noise(seeded(4), words*word)
		want := bytes.Clone(data)
		var p predictor
		for i := range rapid.IntRange(1, maxAxes).Draw(t, "axes") {
			order := rapid.IntRange(1, maxOrder).Draw(t, "order")
			lag := rapid.IntRange(1, (words-1)/order).Draw(t, "lag")
			p[i] = axis{lag, order}
			for k := 1; k <= order; k++ {
				for j := words - 1; j >= k*lag; j-- {
					store(want[j*word:], word, load(want[j*word:], word)-load(want[(j-lag)*word:], word))
				}
			}
		}
		got := make([]byte, len(data))
		p.apply(got, data, word)
		if !bytes.Equal(got, want) {
			t.Fatal("wrong residuals")
		}
		p.invert(got, word)
		if !bytes.Equal(got, data) {
			t.Fatal("wrong values")
		}
	})
}

// checkUntrusted decodes bytes that may mean anything. It may fail, but must
// stay inside its buffer, and what it accepts must not depend on what the
// buffer or the decoder held before.
func checkUntrusted(t *testing.T, used *Decoder, src []byte, id format.Codec, size, elem int) {
	t.Helper()
	got, check := fenced(t, size)
	err := used.Decode(got, src, id, Shape{Elem: elem})
	check()
	if err != nil {
		return
	}
	want := make([]byte, size)
	if err := new(Decoder).Decode(want, src, id, Shape{Elem: elem}); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("a fresh decoder disagrees about %x (error: %v)", src, err)
	}
}

func TestEveryByteDamaged(t *testing.T) {
	var d Decoder
	for _, g := range goldens() {
		stored := g.read(t)
		for i := range stored {
			if d.Decode(make([]byte, len(g.data)), stored[:i], g.id, g.shape) == nil {
				t.Fatalf("%s: decoded the first %d of %d bytes", g.name, i, len(stored))
			}
			stored[i] ^= 1 << (i % 8)
			checkUntrusted(t, &d, stored, g.id, len(g.data), g.shape.Elem)
			stored[i] ^= 1 << (i % 8)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, g := range goldens() {
		f.Add(g.read(f), uint8(g.id), uint32(len(g.data)), uint8(g.shape.Elem))
	}
	var d Decoder
	f.Fuzz(func(t *testing.T, src []byte, id uint8, size uint32, elem uint8) {
		checkUntrusted(t, &d, src, format.Codec(id%7), int(size%(1<<19)), int(elem))
	})
}

// FuzzDecodeQuantized spends all its time on one format, and takes the size from the chunk.
func FuzzDecodeQuantized(f *testing.F) {
	for _, g := range goldens() {
		if g.id == Quantized {
			f.Add(g.read(f))
		}
	}
	var d Decoder
	f.Fuzz(func(t *testing.T, src []byte) {
		size, _ := binary.Uvarint(src[min(len(src), 8):])
		checkUntrusted(t, &d, src, Quantized, int(size%(1<<19)), 0)
	})
}
