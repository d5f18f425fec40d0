// Package codec compresses chunks of typed arrays without loss.
//
// docs/codec.md specifies the formats.
package codec

import (
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// These are the codecs, beside format.Raw. Their numbers never change.
const (
	Zstd    format.Codec = 1 // one zstd frame
	Planes  format.Codec = 2 // byte planes of the differences between neighbours
	Shuffle format.Codec = 3 // HDF5's shuffle filter, then one zstd frame; only decoded here
	Packed  format.Codec = 4 // Planes, with masks, fixed point and packing; needs format version 2
	// Quantized is for numbers that have been rounded to multiples of a quantum. It needs format version 3.
	Quantized format.Codec = 5
)

// ErrUnknown reports a codec that this version cannot decode.
var ErrUnknown = errors.New("unknown codec")

// Shape describes a chunk: a dense row-major block of elements.
type Shape struct {
	Dims []int // elements along each axis; none for a single element
	Elem int   // bytes in an element
	Word int   // bytes in the numbers that an element mostly consists of: 1, 2, 4 or 8, dividing Elem

	// Quantum, unless it is 0, is the number of which most floating-point numbers in Type are multiples.
	Quantum float64
	Type    *layout.Type
}

// ShapeOf returns the shape of a chunk that holds a box of a.
func ShapeOf(a *layout.Array, box layout.Box) Shape {
	return Shape{Dims: box.Size, Elem: a.Type.Size, Word: elem.Word(a.Type), Quantum: a.Quantum, Type: a.Type}
}

// quantized reports whether s has a quantum, and all that the Quantized format needs for size bytes.
func (s Shape) quantized(size int) bool {
	return s.Quantum > 0 && s.Type != nil && s.Type.Size == s.Elem && s.Elem*layout.Box{Size: s.Dims}.Len() == size
}

// An Encoder compresses chunks, reusing its scratch memory. The zero value is ready to use. It is
// not safe for concurrent use.
type Encoder struct {
	planes    planesEncoder
	zstd      zstdEncoder
	quantized quantizedEncoder
	spare     []byte
}

// Encode compresses src into dst, which has the same length, and returns the
// encoded length and format. When nothing would be gained it returns (0, format.Raw),
// and the caller stores src itself. Any part of dst may be overwritten.
//
// The shape only guides the prediction. A wrong shape makes the result larger, but loses no data.
func (e *Encoder) Encode(dst, src []byte, s Shape) (n int, id format.Codec) {
	if len(src) == 0 {
		return 0, format.Raw
	}
	n, id = len(src), format.Raw
	other := dst
	if s.quantized(len(src)) {
		if size := e.quantized.encode(dst, src, s, &e.planes); size < n {
			n, id, other = size, Quantized, resize(&e.spare, size)
		}
	}
	wellQuantized := id == Quantized && !e.quantized.doubtful
	if !wellQuantized {
		if size, codec := e.planes.encode(other, src, s); size < n {
			n, id = copy(dst, other[:size]), codec
		}
	}
	if frame, ok := e.zstd.encodeBelow(src, s, n, wellQuantized); ok {
		n, id = copy(dst, frame), Zstd
	}
	if id == format.Raw {
		return 0, format.Raw
	}
	return n, id
}

// A Decoder decompresses chunks, reusing its scratch memory. The zero value is ready to use. It is
// not safe for concurrent use.
type Decoder struct {
	planes    planesDecoder
	zstd      zstdDecoder
	quantized quantizedDecoder
}

// Decode decompresses src into dst, which must have exactly the chunk's raw size. It is safe to
// call on damaged data. After an error, the contents of dst are undefined.
func (d *Decoder) Decode(dst, src []byte, id format.Codec, s Shape) error {
	switch id {
	case format.Raw:
		return decodeRaw(dst, src)
	case Zstd:
		return d.zstd.decode(dst, src)
	case Planes:
		return d.planes.decode(dst, src, 0)
	case Packed:
		return d.planes.decode(dst, src, columnPacked|columnFixed|columnMasked)
	case Quantized:
		return d.quantized.decode(dst, src, &d.planes)
	case Shuffle:
		return d.zstd.decodeShuffled(dst, src, s.Elem)
	}
	return fmt.Errorf("%w %d", ErrUnknown, id)
}

func decodeRaw(dst, src []byte) error {
	if len(src) != len(dst) {
		return fmt.Errorf("chunk has %d bytes, want %d", len(src), len(dst))
	}
	copy(dst, src)
	return nil
}

// resize makes *buf n entries long and returns it. The contents are undefined.
func resize[T any](buf *[]T, n int) []T {
	if cap(*buf) < n {
		*buf = make([]T, n)
	}
	*buf = (*buf)[:n]
	return *buf
}
