package codec

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/huff0"
	"pgregory.net/rapid"
)

func TestHuff0ReadsOurHuffman(t *testing.T) {
	var h huffmanEncoder
	coded := 0
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.OneOf(rapid.IntRange(minHuffman, blockWords), rapid.IntRange(blockWords-8, blockWords)).Draw(t, "length")
		rng := seeded(rapid.Uint64().Draw(t, "seed"))
		scale, first := rapid.Float64Range(0.2, 100).Draw(t, "scale"), rapid.Byte().Draw(t, "first")
		p := generate(n, func(int) byte { return first + byte(int(scale*rng.ExpFloat64())) })
		if rapid.Bool().Draw(t, "hide noise from the sample") {
			for i := 1; i < n; i += 5 {
				p[i] = byte(rng.Uint32())
			}
		}
		out, err := h.encode(p, rapid.SampledFrom([]int{0, blockWords}).Draw(t, "spare"))
		if err != nil {
			return // stored raw
		}
		coded++
		table, out, err := huff0.ReadTable(out, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := table.Decoder().Decompress4X(make([]byte, 0, n), out); err != nil || !bytes.Equal(got, p) {
			t.Fatalf("not restored (error: %v)", err)
		}
	})
	if coded == 0 {
		t.Error("nothing was coded")
	}
}
