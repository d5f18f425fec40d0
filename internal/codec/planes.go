package codec

import (
	"fmt"
	"math"
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
)

// The Planes format reads a chunk as interleaved columns of words, one for each
// field of a struct. Each column is replaced by its residuals under a
// predictor and cut into blocks, and each byte plane of a block is one stream.
const (
	maxColumns = 64
	blockWords = 1 << 17

	// minColumnWords is the length of the shortest column that saves more than its headers cost.
	minColumnWords = 64
)

// A grid is the way in which the encoder divides a chunk into columns and axes.
type grid struct {
	word, columns int
	lags          []int // words between neighbours in a column along each axis, innermost first
}

// newGrid returns the grid for a chunk of size bytes with shape s. It appends the grid's lags to
// lags.
func newGrid(s Shape, size int, lags []int) grid {
	if !validWord(s.Word) || s.Elem < 1 || s.Elem%s.Word != 0 || size%s.Elem != 0 {
		return grid{word: 1, columns: 1, lags: append(lags, 1)}
	}
	g := grid{word: s.Word, columns: s.Elem / s.Word, lags: lags}
	lag := 1
	if g.columns > 1 && (g.columns > maxColumns || size/s.Elem < minColumnWords) {
		// The words of an element become the innermost axis.
		g.lags = append(g.lags, lag)
		lag, g.columns = g.columns, 1
	}
	for _, n := range slices.Backward(s.Dims) {
		if n > 1 && n <= size/lag && len(g.lags) < maxAxes {
			g.lags = append(g.lags, lag)
			lag *= n
		}
	}
	return g
}

func validWord(word int) bool {
	return word == 1 || word == 2 || word == 4 || word == 8
}

// planeStride returns the distance between the planes of a block in scratch memory. The padding
// keeps the planes in different cache sets.
func planeStride(columnWords int) int {
	return min(columnWords, blockWords) + 5*cacheLine
}

type planesEncoder struct {
	search         search
	streams        streamEncoder
	column, planes []byte
}

// encode encodes src into dst, and returns the encoded length. If that exceeds len(dst), the
// contents of dst are useless.
func (e *planesEncoder) encode(dst, src []byte, s Shape) int {
	var lags [maxAxes]int
	g := newGrid(s, len(src), lags[:0])
	e.streams.minGain = len(src) / g.columns / 512
	w := writer{buf: dst}
	w.bytes(byte(g.word), byte(g.columns))
	w.uvarint(len(src))
	for c := range g.columns {
		column := src
		if g.columns > 1 {
			column = resize(&e.column, len(src)/g.columns)
			copyStrided(column, g.word, src[c*g.word:], g.columns*g.word, g.word)
		}
		p := e.search.choose(column, g.word, g.lags)
		p.write(&w)
		if !p.none() {
			p.apply(resize(&e.column, len(column)), column, g.word)
			column = e.column
		}
		e.encodeResiduals(&w, column, g.word, p.bias())
	}
	return w.n
}

func (e *planesEncoder) encodeResiduals(w *writer, column []byte, word int, bias byte) {
	stride := planeStride(len(column) / word)
	planes := resize(&e.planes, word*stride)
	for block := range slices.Chunk(column, blockWords*word) {
		split(planes, block, stride, word, bias)
		for k := range word {
			e.streams.encode(w, planes[k*stride:][:len(block)/word], 0)
		}
	}
}

type planesDecoder struct {
	streams        streamDecoder
	column, planes []byte
}

func (d *planesDecoder) decode(dst, src []byte) error {
	r := format.NewReader(src)
	word, columns, size := int(r.Byte()), int(r.Byte()), readNumber(r, math.MaxInt)
	if size != len(dst) {
		r.Fail(fmt.Errorf("chunk has %d bytes, want %d", size, len(dst)))
	}
	if !validWord(word) || columns < 1 || columns > maxColumns || size%(word*columns) != 0 {
		r.Fail(fmt.Errorf("%d columns of %d-byte words do not fit %d bytes", columns, word, size))
	}
	if r.Err() != nil {
		return fmt.Errorf("byte planes: header: %w", r.Err())
	}
	column := dst
	if columns > 1 {
		column = resize(&d.column, len(dst)/columns)
	}
	for c := range columns {
		if err := d.decodeColumn(column, r, word); err != nil {
			return fmt.Errorf("byte planes: column %d: %w", c, err)
		}
		if columns > 1 {
			copyStrided(dst[c*word:], columns*word, column, word, word)
		}
	}
	if r.More() {
		return fmt.Errorf("byte planes: %d bytes left over", r.Len())
	}
	return nil
}

func (d *planesDecoder) decodeColumn(column []byte, r *format.Reader, word int) error {
	p := readPredictor(r, len(column)/word)
	stride := planeStride(len(column) / word)
	planes := resize(&d.planes, word*stride)
	for block := range slices.Chunk(column, blockWords*word) {
		for k := range word {
			d.streams.decode(planes[k*stride:][:len(block)/word], r, 0)
		}
		if r.Err() != nil {
			return r.Err()
		}
		merge(block, planes, stride, word, p.bias())
	}
	if !p.none() {
		p.invert(column, word)
	}
	return nil
}
