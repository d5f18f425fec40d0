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

// A planesEncoder writes the Planes format, and the Packed format that extends it.
type planesEncoder struct {
	search  search
	streams streamEncoder
	lanes   lanes
	id      format.Codec // the format that the columns so far need

	columns                              []byte // holds work and, for structs, the column itself
	work                                 []byte // receives each new form of the column
	planes, rows, widths, bitmap, sample []byte
}

// encode encodes src into dst, and returns the encoded length. If that is not below len(dst), the
// contents of dst are useless.
func (e *planesEncoder) encode(dst, src []byte, s Shape) (int, format.Codec) {
	var lags [maxAxes]int
	g := newGrid(s, len(src), lags[:0])
	size := len(src) / g.columns
	e.streams.minGain, e.id = size/512, Planes
	e.work = resize(&e.columns, min(g.columns, 2)*size)[:size]
	w := writer{buf: dst}
	w.bytes(byte(g.word), byte(g.columns))
	w.uvarint(len(src))
	for c := range g.columns {
		column := src
		if g.columns > 1 {
			column = e.columns[size:]
			copyStrided(column, g.word, src[c*g.word:], g.columns*g.word, g.word)
		}
		e.encodeColumn(&w, column, g.word, g.lags)
	}
	return w.n, e.id
}

type planesDecoder struct {
	streams                                    streamDecoder
	column, planes, widths, restWidths, bitmap []byte
}

// decode decodes a chunk whose columns may have the allowed flags.
func (d *planesDecoder) decode(dst, src []byte, allowed byte) error {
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
	if word < 4 {
		allowed = 0
	}
	column := dst
	if columns > 1 {
		column = resize(&d.column, len(dst)/columns)
	}
	for c := range columns {
		d.decodeColumn(column, r, word, allowed)
		if r.Err() != nil {
			return fmt.Errorf("byte planes: column %d: %w", c, r.Err())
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
