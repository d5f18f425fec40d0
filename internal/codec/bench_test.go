package codec

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/format"
	tiles "github.com/ckpt-go/ckpt/internal/grid"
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
		all = append(all, readField(b, field))
	}
	if *fields == "" {
		for _, s := range samples() {
			all = append(all, workload{s.name, []sample{s}})
		}
	}
	return all
}

// readField cuts a field into the bricks that a save would cut.
func readField(b *testing.B, field string) workload {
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
	word, err := strconv.Atoi(wordText)
	if err != nil {
		word = min(elem&-elem, 8)
	}
	w := workload{name: filepath.Base(path)}
	for box := range tiles.Tiles(whole, tiles.Brick(whole.Size, max(1<<20/elem, 1), 4)) {
		brick := tiles.View{Box: box, Elem: elem, Data: make([]byte, box.Len()*elem)}
		tiles.Copy(brick, tiles.View{Box: whole, Elem: elem, Data: data}, box)
		w.chunks = append(w.chunks, sample{shape: Shape{Dims: box.Size, Elem: elem, Word: word}, data: brick.Data})
	}
	return w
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
