package codec

import (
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

// A reader consumes untrusted bytes.
type reader struct {
	rest []byte
}

func (r *reader) bytes(n int) ([]byte, error) {
	if n > len(r.rest) {
		return nil, errTruncated
	}
	p := r.rest[:n:n]
	r.rest = r.rest[n:]
	return p, nil
}

func (r *reader) byte() (byte, error) {
	p, err := r.bytes(1)
	if err != nil {
		return 0, err
	}
	return p[0], nil
}

// uvarint reads a number from 1 to limit.
func (r *reader) uvarint(limit int) (int, error) {
	v, n := binary.Uvarint(r.rest)
	if n == 0 {
		return 0, errTruncated
	}
	if n < 0 || v < 1 || v > uint64(limit) {
		return 0, errors.New("number out of range")
	}
	r.rest = r.rest[n:]
	return int(v), nil
}
