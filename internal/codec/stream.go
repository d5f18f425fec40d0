package codec

import (
	"bytes"
	"fmt"
	"math"

	"github.com/klauspost/compress/huff0"

	"github.com/ckpt-go/ckpt/internal/format"
)

// A stream encodes a known number of bytes, at most blockWords. Its first byte is one of these
// kinds, each of which is followed by what its comment says.
const (
	streamRaw      = 0 // the bytes
	streamConstant = 1 // the one value
	streamHuffman  = 2 // a length, then zstd's four-stream Huffman coding
	streamSparse   = 3 // the usual value, a bitmap of the others as a stream, and those as a stream
)

const (
	// maxNesting limits how deeply sparse streams may be nested.
	maxNesting = 3

	// These are the shortest streams for which a bitmap and a Huffman table are worth their size.
	minSparse, minHuffman = 16, 256
)

// sparseScratch holds the parts of a sparse stream.
type sparseScratch struct {
	bitmap, others []byte
}

type streamEncoder struct {
	minGain int // the least expected saving, in bytes, that is worth the time of Huffman coding

	huffman huffmanEncoder
	sparse  [maxNesting]sparseScratch
}

// encode writes p as a stream. The argument nesting counts the sparse streams that enclose it.
func (e *streamEncoder) encode(w *writer, p []byte, nesting int) {
	if len(p) > 1 && bytes.Equal(p[1:], p[:len(p)-1]) {
		w.bytes(streamConstant, p[0])
		return
	}
	if len(p) >= minSparse {
		c := sampleStream(p)
		// If one byte dominates, a sparse stream is better, because a Huffman code spends at least
		// a whole bit on it.
		if c.dominated && nesting < maxNesting {
			e.encodeSparse(w, p, c.usual, nesting)
			return
		}
		if len(p) >= minHuffman && c.gain > e.minGain+len(p)/16 && e.encodeHuffman(w, p) {
			return
		}
	}
	w.bytes(streamRaw)
	w.bytes(p...)
}

func (e *streamEncoder) encodeSparse(w *writer, p []byte, usual byte, nesting int) {
	bitmap := resize(&e.sparse[nesting].bitmap, (len(p)+7)/8)
	others := resize(&e.sparse[nesting].others, len(p))
	n := pack(bitmap, others, p, usual)
	w.bytes(streamSparse, usual)
	e.encode(w, bitmap, nesting+1)
	e.encode(w, others[:n], nesting+1)
}

// encodeHuffman writes p as a Huffman stream and returns true, unless that would save too little.
func (e *streamEncoder) encodeHuffman(w *writer, p []byte) bool {
	coded, err := e.huffman.encode(p, e.minGain)
	if err != nil || len(coded) > len(p)-len(p)/64 {
		return false
	}
	w.bytes(streamHuffman)
	w.uvarint(len(coded))
	w.bytes(coded...)
	return true
}

// sampleStats describes a sample of a stream's bytes.
type sampleStats struct {
	usual     byte // the most frequent byte
	dominated bool // most bytes are the usual one
	gain      int  // bytes that entropy coding might save; none in noise
}

func sampleStream(p []byte) (c sampleStats) {
	// An odd step visits every position in a row whose length is a power of two.
	step := min(len(p)/128, len(p)/512+6) | 1
	var counts [256]uint16
	var n, most, equalPairs int
	for i := 0; i < len(p); i += step {
		seen := int(counts[p[i]])
		counts[p[i]]++
		equalPairs += seen
		most = max(most, seen<<8|int(p[i]))
		n++
	}
	// In noise, one pair of bytes in 256 is equal, give or take the square root of the number of
	// such pairs. Each doubling beyond that saves up to one bit per byte.
	noise := float64(n*(n-1)/2) / 256
	excess := max(float64(equalPairs)/(noise+2*math.Sqrt(noise)), 1)
	return sampleStats{
		usual:     byte(most),
		dominated: most>>8 > n*5/8,
		gain:      int(math.Log2(excess) * float64(len(p)) / 8),
	}
}

type streamDecoder struct {
	huffman huff0.Scratch
	sparse  [maxNesting]sparseScratch
}

// decode fills dst from a stream. The argument nesting counts the sparse streams that enclose it.
func (d *streamDecoder) decode(dst []byte, r *format.Reader, nesting int) {
	switch kind := r.Byte(); {
	case kind == streamRaw:
		copy(dst, r.Bytes(len(dst)))
	case kind == streamConstant:
		fill(dst, r.Byte())
	case kind == streamHuffman && len(dst) >= minHuffman:
		if err := d.decodeHuffman(dst, r.Bytes(readNumber(r, len(dst)))); err != nil {
			r.Fail(err)
		}
	case kind == streamSparse && nesting < maxNesting:
		d.decodeSparse(dst, r, nesting)
	default:
		r.Fail(fmt.Errorf("invalid stream of kind %d", kind))
	}
}

func (d *streamDecoder) decodeHuffman(dst, coded []byte) error {
	_, coded, err := huff0.ReadTable(coded, &d.huffman)
	if err != nil {
		return fmt.Errorf("huffman table: %w", err)
	}
	out, err := d.huffman.Decoder().Decompress4X(dst[:0:len(dst)], coded)
	if err != nil {
		return fmt.Errorf("huffman stream: %w", err)
	}
	return decodeRaw(dst, out)
}

func (d *streamDecoder) decodeSparse(dst []byte, r *format.Reader, nesting int) {
	usual := r.Byte()
	bitmap := resize(&d.sparse[nesting].bitmap, (len(dst)+7)/8)
	d.decode(bitmap, r, nesting+1)
	if marksPast(bitmap, len(dst)) {
		r.Fail(fmt.Errorf("bitmap marks bytes past %d", len(dst)))
		return
	}
	others := resize(&d.sparse[nesting].others, len(dst))
	d.decode(others[:countBits(bitmap)], r, nesting+1)
	unpack(dst, bitmap, others, usual)
}

// marksPast reports whether a bitmap for n values has a bit set beyond them.
func marksPast(bitmap []byte, n int) bool {
	return n%8 > 0 && bitmap[n/8]>>(n%8) != 0
}
