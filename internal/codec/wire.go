package codec

import (
	"encoding/binary"
	"errors"

	"github.com/ckpt-go/ckpt/internal/format"
)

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

// readNumber reads a number from 1 to limit. After a failure it returns 1, which is harmless.
func readNumber(r *format.Reader, limit int) int {
	if n := r.Int(); n >= 1 && n <= limit {
		return n
	}
	r.Fail(errors.New("a number is missing or out of range"))
	return 1
}

func (w *writer) varint(v int32) {
	var buf [binary.MaxVarintLen32]byte
	w.bytes(binary.AppendVarint(buf[:0], int64(v))...)
}

// readVarint reads a signed number. It keeps the low 32 bits of a longer one.
func readVarint(r *format.Reader) int32 { return unzigzag(uint32(r.Int())) }
