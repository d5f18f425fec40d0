package format

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"

	"github.com/ckpt-go/ckpt/layout"
)

// AppendInt appends n, which is not negative, as a varint.
func AppendInt[T int | int64](dst []byte, n T) []byte { return binary.AppendUvarint(dst, uint64(n)) }

// AppendBox appends the offset and the size of each axis of b.
func AppendBox(dst []byte, b layout.Box) []byte {
	for i := range b.Size {
		dst = AppendInt(AppendInt(dst, b.Offset[i]), b.Size[i])
	}
	return dst
}

var errMalformed = errors.New("truncated or malformed record")

// A Reader decodes the integers, boxes and bytes of an index, a chunk, a value or a message
// between ranks. After its first failure it returns zeros.
type Reader struct {
	data []byte
	at   int // An index is cheaper to advance than a slice, whose pointer the collector watches.
	err  error
}

// NewReader returns a Reader of data.
func NewReader(data []byte) *Reader { return &Reader{data: data} }

// More reports whether there is something left to decode.
func (r *Reader) More() bool { return r.at < len(r.data) }

// Len returns the number of bytes that are left.
func (r *Reader) Len() int { return len(r.data) - r.at }

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// Fail ends the decoding. It notes err, unless there has been a failure already.
func (r *Reader) Fail(err error) { r.at, r.err = len(r.data), cmp.Or(r.err, err) }

// Int decodes what AppendInt wrote.
func (r *Reader) Int() int {
	if r.More() && r.data[r.at] < 0x80 {
		r.at++
		return int(r.data[r.at-1])
	}
	v, n := binary.Uvarint(r.data[r.at:])
	if n <= 0 || v > math.MaxInt {
		r.Fail(errMalformed)
		return 0
	}
	r.at += n
	return int(v)
}

// Bytes returns the next n bytes without copying them.
func (r *Reader) Bytes(n int) []byte {
	if n > r.Len() {
		r.Fail(errMalformed)
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

// Byte returns the next byte.
func (r *Reader) Byte() byte {
	if b := r.Bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// Rest returns all that is left, without copying it.
func (r *Reader) Rest() []byte { return r.Bytes(r.Len()) }

// Box decodes a box with the given number of axes.
func (r *Reader) Box(axes int) layout.Box {
	ints := make([]int, 2*axes)
	b := layout.Box{Offset: ints[:axes:axes], Size: ints[axes:]}
	for i := range axes {
		b.Offset[i], b.Size[i] = r.Int(), r.Int()
	}
	return b
}
