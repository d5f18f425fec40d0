package aggregate

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
)

// maxCompressors bounds the memory of a rank that has many cores.
const maxCompressors = 4

// A compressor is the memory of one compressing goroutine, kept between saves.
type compressor struct {
	encoder codec.Encoder
	scratch []byte
}

// compress shrinks the pending segments within the ring, and hands them to the leader.
// Since it works on the copy, a background save stalls the program only while it copies.
func (s *stream) compress(c *compressor) {
	for seg := range s.pending {
		if s.abandoned.Load() {
			seg.chunks = nil // the ring does not hold their data
		}
		data := s.data[seg.start%len(s.data):][:seg.length]
		seg.length = 0
		for i := range seg.chunks {
			chunk := &seg.chunks[i]
			t := s.a.Manifest.Arrays[chunk.Array].Type
			stored := data[chunk.Offset:][:chunk.Length]
			c.scratch = slices.Grow(c.scratch[:0], len(stored))[:len(stored)]
			if n, id := c.encoder.Encode(c.scratch, stored, codec.Shape{Dims: chunk.Box.Size, Elem: t.Size, Word: elem.Word(t)}); id != format.Raw {
				stored = c.scratch[:n]
				chunk.Codec, chunk.Length, chunk.Sum = id, n, format.Checksum(stored)
			}
			chunk.Offset = int64(seg.length)
			seg.length += copy(data[seg.length:], stored)
			yield()
		}
		s.publish(seg)
	}
}
