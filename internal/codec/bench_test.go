package codec

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/format"
	tiles "github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/layout"
)

var fields = flag.String("fields", "", "benchmark these raw row-major `files`, such as 'u.f64:16x128x128 atoms:32000:4'; "+
	"each has its shape and, for structs, the bytes in their numbers")

// A workload is a set of chunks that are measured together.
type workload struct {
	name   string
	chunks []sample
}

func workloads(b *testing.B) (all []workload) {
	b.Helper()
	for _, field := range strings.Fields(*fields) {
		name, cells, word := readField(b, field)
		all = append(all, workload{name, bricksOf(cells, word)})
	}
	if *fields == "" {
		for _, s := range samples() {
			all = append(all, workload{s.name, []sample{s}})
		}
	}
	return all
}

// readField returns the name of a file from -fields, its cells, and the size of their numbers.
func readField(b *testing.B, field string) (name string, _ tiles.View, word int) {
	b.Helper()
	path, rest, _ := strings.Cut(field, ":")
	shape, wordText, _ := strings.Cut(rest, ":")
	data, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	var whole layout.Box
	for size := range strings.SplitSeq(shape, "x") {
		n, _ := strconv.Atoi(size)
		whole.Offset, whole.Size = append(whole.Offset, 0), append(whole.Size, n)
	}
	if whole.Len() < 1 || len(data) == 0 || len(data)%whole.Len() != 0 {
		b.Fatalf("%s has %d bytes, which do not fit the shape %q", path, len(data), shape)
	}
	elem := len(data) / whole.Len()
	word, err = strconv.Atoi(wordText)
	if err != nil {
		word = min(elem&-elem, 8)
	}
	return filepath.Base(path), tiles.View{Box: whole, Elem: elem, Data: data}, word
}

// bricksOf cuts a field as a save would.
func bricksOf(field tiles.View, word int) (bricks []sample) {
	for box := range tiles.Tiles(field.Box, tiles.Brick(field.Box.Size, max(1<<20/field.Elem, 1), 4)) {
		brick := tiles.View{Box: box, Elem: field.Elem, Data: make([]byte, box.Len()*field.Elem)}
		tiles.Copy(brick, field, box)
		bricks = append(bricks, sample{shape: Shape{Dims: box.Size, Elem: field.Elem, Word: word}, data: brick.Data})
	}
	return bricks
}

// prepare returns the encoded chunks with their codecs, and a buffer that holds any raw chunk.
func (w workload) prepare(b *testing.B) (encoded [][]byte, ids []format.Codec, buf []byte) {
	b.Helper()
	raw := 0
	for _, c := range w.chunks {
		stored, id := roundTrip(b, new(Encoder), new(Decoder), c.data, c.shape)
		encoded, ids, raw = append(encoded, stored), append(ids, id), raw+len(c.data)
		resize(&buf, max(len(buf), len(c.data)))
	}
	b.SetBytes(int64(raw))
	return encoded, ids, buf
}

func BenchmarkEncode(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			var e Encoder
			encoded, _, dst := w.prepare(b)
			for b.Loop() {
				for _, c := range w.chunks {
					e.Encode(dst[:len(c.data)], c.data, c.shape)
				}
			}
			var raw, stored int
			for i, c := range w.chunks {
				raw, stored = raw+len(c.data), stored+len(encoded[i])
			}
			b.ReportMetric(float64(raw)/float64(stored), "ratio")
		})
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			var d Decoder
			encoded, ids, dst := w.prepare(b)
			for b.Loop() {
				for i, c := range w.chunks {
					if err := d.Decode(dst[:len(c.data)], encoded[i], ids[i], c.shape); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

// BenchmarkTolerance measures fields of floating-point numbers, with bounds of two shares of their
// range. Encoding includes the rounding. The speeds are those on copies of a field that add up to
// 32 MiB, which the caches of a core do not hold.
func BenchmarkTolerance(b *testing.B) {
	if *fields == "" {
		b.Skip("it needs -fields")
	}
	for _, share := range []float64{1e-3, 1e-6} {
		for field := range strings.FieldsSeq(*fields) {
			name, cells, word := readField(b, field)
			b.Run(fmt.Sprint(share, "/", name), func(b *testing.B) { benchmarkTolerance(b, cells, word, share) })
		}
	}
}

func benchmarkTolerance(b *testing.B, field tiles.View, word int, share float64) {
	t := &layout.Type{Class: layout.Vector, Size: field.Elem, Len: field.Elem / word, Elem: &layout.Type{Class: layout.Float, Size: word}}
	rounder, quantum := rounderFor(t, field.Data, quantize.Tolerance{Bound: share, Relative: true})
	var chunks []sample
	var raw, stored int
	for ; raw < 32<<20; raw += len(field.Data) {
		chunks = append(chunks, bricksOf(field, word)...)
	}
	encoded, ids := make([][]byte, len(chunks)), make([]format.Codec, len(chunks))
	rounded, dst, restored := make([]byte, 1<<20), make([]byte, 1<<20), make([]byte, raw)
	var e Encoder
	var d Decoder
	for i := range chunks {
		c := &chunks[i]
		c.shape.Type, c.shape.Quantum = t, quantum
		rounder.Round(rounded, c.data)
		encoded[i], ids[i] = roundTrip(b, &e, &d, rounded[:len(c.data)], c.shape)
		encoded[i], stored = slices.Clone(encoded[i]), stored+len(encoded[i])
	}
	b.Run("encode", func(b *testing.B) {
		b.SetBytes(int64(raw))
		for b.Loop() {
			for _, c := range chunks {
				rounder.Round(rounded, c.data)
				e.Encode(dst[:len(c.data)], rounded[:len(c.data)], c.shape)
			}
		}
		b.ReportMetric(float64(raw)/float64(stored), "ratio")
	})
	b.Run("decode", func(b *testing.B) {
		b.SetBytes(int64(raw))
		for b.Loop() {
			rest := restored
			for i, c := range chunks {
				if err := d.Decode(rest[:len(c.data)], encoded[i], ids[i], c.shape); err != nil {
					b.Fatal(err)
				}
				rest = rest[len(c.data):]
			}
		}
	})
}

// rounderFor returns what a save would round some elements with. They must have a range.
func rounderFor(t *layout.Type, data []byte, tol quantize.Tolerance) (_ *quantize.Rounder, quantum float64) {
	survey := quantize.NewSurvey(t, tol)
	survey.Add(data)
	bound, quantum := tol.Resolve(t, survey.Extent)
	return quantize.NewRounder(t, bound, quantum), quantum
}
