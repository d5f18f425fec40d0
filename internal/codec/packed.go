package codec

import (
	"errors"
	"math"
	"math/bits"

	"github.com/ckpt-go/ckpt/internal/format"
)

// Packing stores each group of 32 bytes of words with only as many bits to the word as its largest
// word needs. That width follows the field from smooth regions to rough ones, and is all that is
// worth entropy coding, so a group costs one Huffman symbol.
//
// The bits fill rows that have the size of a group. Each word of a row is a lane, which continues
// in the next row, and word k of every group goes to lane k. All lanes therefore move in step.

const groupBytes = 32

// groupsIn returns the number of groups in size bytes. The last one may be partial.
func groupsIn(size int) int { return (size + groupBytes - 1) / groupBytes }

// lanes is a position in packed words.
type lanes struct {
	word   int    // 4 or 8
	rows   []byte // from the current row on
	widths []byte // from the next group on
	filled int    // the bits of each lane in the current row that lie before the position
}

// lowBits holds masks for the low bits of both four-byte words, or of the one eight-byte word, in a
// uint64. Any byte may serve as an index.
var lowBits = func() (masks [2][256]uint64) {
	for n := range 65 {
		masks[0][n], masks[1][n] = (1<<n-1)*(1<<32+1), 1<<n-1
	}
	return masks
}()

// pack appends the words of src, which must fill whole groups unless they are the last. The current
// row must be zero beyond the position, and be followed by room for a row for each group.
//
// The bits that are dropped are copies of the sign if the words are signed, and otherwise zeros.
func (l *lanes) pack(src []byte, signed bool) {
	if signed {
		src = src[packSignedVector(l, src)*groupBytes:]
	}
	widths := l.widths[:len(src)/groupBytes]
	if l.word == 4 {
		measureGroups[uint32](widths, src, signed)
		l.pass(len(widths), packGroups[uint32](l.rows, widths, src, uint(l.filled)))
	} else {
		measureGroups[uint64](widths, src, signed)
		l.pass(len(widths), packGroups[uint64](l.rows, widths, src, uint(l.filled)))
	}
	if tail := src[len(widths)*groupBytes:]; len(tail) > 0 {
		var padded [groupBytes]byte
		copy(padded[:], tail)
		l.pack(padded[:], signed)
	}
}

// pass moves past some groups, which end at bit end of the lanes.
func (l *lanes) pass(groups int, end uint) {
	size := uint(8 * l.word)
	l.rows, l.widths, l.filled = l.rows[end/size*groupBytes:], l.widths[groups:], int(end%size)
}

// The portable loops take eight bytes at a time, whatever the size of a word.
type group = [groupBytes / 8]uint64

func measureGroups[T wide](widths, src []byte, signed bool) {
	size, groups := 8*sizeOf[T](), view[group](src)[:len(widths)]
	for i := range widths {
		g := &groups[i]
		var used uint64
		switch {
		case !signed:
			used = g[0] | g[1] | g[2] | g[3]
		case size == 64:
			// The highest bit that counts is the highest that differs from the one below it.
			used = (g[0] ^ g[0]<<1) | (g[1] ^ g[1]<<1) | (g[2] ^ g[2]<<1) | (g[3] ^ g[3]<<1)
		default:
			const own = ^uint64(1 << 32) // leaves out the bit that comes from the other word
			used = (g[0] ^ g[0]<<1&own) | (g[1] ^ g[1]<<1&own) | (g[2] ^ g[2]<<1&own) | (g[3] ^ g[3]<<1&own)
		}
		widths[i] = byte(bits.Len64(uint64(T(used | used>>(size%64)))))
	}
}

// packGroups uses a rotation, which puts the bits that fit a row in their place, and leaves those
// for the next row at the bottom.
func packGroups[T wide](p, widths, src []byte, at uint) uint {
	size := uint(8 * sizeOf[T]())
	masks, rows, groups := &lowBits[size/64], view[group](p), view[group](src)[:len(widths)]
	for i, width := range widths {
		g, next, row, shift := &groups[i], &rows[at/size+1], &rows[at/size], int(at%size)
		mask, filled := masks[width], masks[shift]
		at += uint(width)
		v := bits.RotateLeft64(g[0]&mask, shift)
		row[0] |= v ^ v&filled
		next[0] = bits.RotateLeft64(v&filled, int(size))
		v = bits.RotateLeft64(g[1]&mask, shift)
		row[1] |= v ^ v&filled
		next[1] = bits.RotateLeft64(v&filled, int(size))
		v = bits.RotateLeft64(g[2]&mask, shift)
		row[2] |= v ^ v&filled
		next[2] = bits.RotateLeft64(v&filled, int(size))
		v = bits.RotateLeft64(g[3]&mask, shift)
		row[3] |= v ^ v&filled
		next[3] = bits.RotateLeft64(v&filled, int(size))
	}
	return at
}

// unpack undoes pack. The lanes must come from readPacked.
func (l *lanes) unpack(dst []byte, signed bool) {
	var signs uint64
	if signed {
		dst, signs = dst[unpackSignedVector(l, dst)*groupBytes:], math.MaxUint64
	}
	widths := l.widths[:len(dst)/groupBytes]
	if l.word == 4 {
		l.pass(len(widths), unpackGroups[uint32](dst, l.rows, widths, uint(l.filled), signs))
	} else {
		l.pass(len(widths), unpackGroups[uint64](dst, l.rows, widths, uint(l.filled), signs))
	}
	if tail := dst[len(widths)*groupBytes:]; len(tail) > 0 {
		var padded [groupBytes]byte
		l.unpack(padded[:], signed)
		copy(tail, padded[:])
	}
}

func unpackGroups[T wide](dst, p, widths []byte, at uint, signs uint64) uint {
	size := uint(8 * sizeOf[T]())
	masks, rows, groups := &lowBits[size/64], view[group](p), view[group](dst)[:len(widths)]
	for i, width := range widths {
		g, first, shift := &groups[i], &rows[at/size], int(at%size)
		at += uint(width)
		last, mask, taken := &rows[at/size], masks[width], masks[shift]
		sign := T(mask&signs) ^ T(mask&signs)>>1
		take := func(k int) {
			v := bits.RotateLeft64(first[k]&^taken|bits.RotateLeft64(last[k]&taken, int(size)), -shift) & mask
			g[k] = uint64(T(v) ^ sign - sign)
			if size == 32 {
				g[k] |= uint64(T(v>>32)^sign-sign) << 32
			}
		}
		take(0)
		take(1)
		take(2)
		take(3)
	}
	return at
}

// startLanes prepares e.lanes for size bytes of words, and returns its buffers. The rows have room
// for one tile.
func (e *planesEncoder) startLanes(size, word int) (rows, widths []byte) {
	rows, widths = resize(&e.rows, tileBytes+groupBytes), resize(&e.widths, groupsIn(size))
	clear(rows[:groupBytes])
	e.lanes = lanes{word: word, rows: rows, widths: widths}
	return rows, widths
}

// encodePacked writes size bytes of words in packed form. It calls pack to append one tile
// after another to e.lanes. The lags are those of the column's axes.
func (e *planesEncoder) encodePacked(w *writer, size, word int, lags []int, pack func(from, to int)) {
	rows, widths := e.startLanes(size, word)
	header := *w
	w.bytes(0, 0, 0, 0)
	start := w.n
	for from := 0; from < size; from += tileBytes {
		pack(from, min(from+tileBytes, size))
		w.bytes(rows[:len(rows)-len(e.lanes.rows)]...)
		copy(rows[:groupBytes], e.lanes.rows)
		e.lanes.rows = rows
	}
	w.bytes(rows[:groupBytes]...)
	header.bytes(le.AppendUint32(rows[:0], uint32((w.n-start)/groupBytes))...)
	e.encodeBytes(w, widths, lags, groupBytes/word)
}

// readPacked reads and checks size bytes of words in packed form. It keeps the widths in *scratch.
func (d *planesDecoder) readPacked(r *format.Reader, size, word int, scratch *[]byte) lanes {
	count := r.Bytes(4)
	if r.Err() != nil {
		return lanes{}
	}
	rows := r.Bytes(int(min(le.Uint32(count), math.MaxInt32/groupBytes)) * groupBytes)
	widths := resize(scratch, groupsIn(size))
	d.decodeColumn(widths, r, 1, 0)
	if r.Err() != nil {
		return lanes{}
	}
	if sum, ok := addWidths(widths, word); !ok || (sum/(8*word)+1)*groupBytes != len(rows) {
		r.Fail(errors.New("the widths do not match the packed bits"))
	}
	return lanes{word: word, rows: rows, widths: widths}
}

// addWidths returns the sum of widths, and whether none of them exceeds the size of a word.
func addWidths(widths []byte, word int) (sum int, ok bool) {
	const evenBytes, everyPair = 0x00ff00ff00ff00ff, 0x0001000100010001
	spare := uint64(127-8*word) * everyByte
	var excess uint64 // has the top bit of a byte set if a width is too large
	for ; len(widths) >= 8; widths = widths[8:] {
		v := le.Uint64(widths)
		sum += int((v&evenBytes + v>>8&evenBytes) * everyPair >> 48)
		excess |= v | (v + spare)
	}
	for _, v := range widths {
		sum += int(v)
		excess |= uint64(v | (v + byte(spare)))
	}
	return sum, excess&(0x80*everyByte) == 0
}
