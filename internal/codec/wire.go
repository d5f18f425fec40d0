package codec

import (
	"cmp"
	"encoding/binary"
	"errors"
)

var errTruncated = errors.New("data ends early")

// A writer fills a buffer of fixed size. Bytes that do not fit are counted, but not stored.
type writer struct {
	buf []byte
	n   int
}

func (w *writer) bytes(p ...byte) {
	if w.n < len(w.buf) {
		copy(w.buf[w.n:], p)
	}
	w.n += len(p)
}

func (w *writer) uvarint(v int) {
	var buf [binary.MaxVarintLen64]byte
	w.bytes(binary.AppendUvarint(buf[:0], uint64(v))...)
}

// A reader consumes untrusted bytes. It keeps its first error, after which it returns
// values that are harmless but mean nothing.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) { r.rest, r.err = nil, cmp.Or(r.err, err) }

func (r *reader) bytes(n int) []byte {
	if n > len(r.rest) {
		r.fail(errTruncated)
		return nil
	}
	p := r.rest[:n:n]
	r.rest = r.rest[n:]
	return p
}

func (r *reader) byte() byte {
	if p := r.bytes(1); p != nil {
		return p[0]
	}
	return 0
}

// uvarint reads a number from 1 to limit.
func (r *reader) uvarint(limit int) int {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || v < 1 || v > uint64(limit) {
		r.fail(errors.New("a number is missing or out of range"))
		return 1
	}
	r.rest = r.rest[n:]
	return int(v)
}
