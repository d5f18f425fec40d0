package codec

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/ckpt-go/ckpt/internal/format"
)

var fields = flag.String("fields", "", "benchmark the files that match this `pattern`: little-endian float64, row-major, 16x128x128")

// A workload is a set of chunks that are measured together.
type workload struct {
	name   string
	shape  Shape
	chunks [][]byte
}

func workloads(b *testing.B) (all []workload) {
	b.Helper()
	if *fields == "" {
		for _, s := range samples() {
			all = append(all, workload{s.name, s.shape, [][]byte{s.data}})
		}
		return all
	}
	paths, err := filepath.Glob(*fields)
	if len(paths) == 0 {
		b.Fatalf("no file matches %q (%v)", *fields, err)
	}
	for _, path := range paths {
		all = append(all, readField(b, path))
	}
	return all
}

// readField cuts a field into two tiles.
func readField(b *testing.B, path string) workload {
	b.Helper()
	const halfSlab = 64 * 128 * 8
	data, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	if len(data) != 32*halfSlab {
		b.Fatalf("%s has %d bytes, want %d", path, len(data), 32*halfSlab)
	}
	chunks := make([][]byte, 2)
	for i := range 32 {
		chunks[i%2] = append(chunks[i%2], data[i*halfSlab:][:halfSlab]...)
	}
	return workload{filepath.Base(path), Shape{[]int{16, 64, 128}, 8, 8}, chunks}
}

func BenchmarkEncode(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			var e Encoder
			dst := make([]byte, len(w.chunks[0]))
			raw, stored := len(dst)*len(w.chunks), 0
			for _, chunk := range w.chunks {
				encoded, _ := roundTrip(b, &e, new(Decoder), chunk, w.shape)
				stored += len(encoded)
			}
			b.SetBytes(int64(raw))
			for b.Loop() {
				for _, chunk := range w.chunks {
					e.Encode(dst, chunk, w.shape)
				}
			}
			b.ReportMetric(float64(raw)/float64(stored), "ratio")
		})
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			var d Decoder
			dst := make([]byte, len(w.chunks[0]))
			encoded, ids := make([][]byte, len(w.chunks)), make([]format.Codec, len(w.chunks))
			for i, chunk := range w.chunks {
				encoded[i], ids[i] = roundTrip(b, new(Encoder), &d, chunk, w.shape)
			}
			b.SetBytes(int64(len(dst) * len(w.chunks)))
			for b.Loop() {
				for i, src := range encoded {
					if err := d.Decode(dst, src, ids[i], w.shape); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
