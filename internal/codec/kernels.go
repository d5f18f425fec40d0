package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// The kernels of this package work on little-endian words of 1, 2, 4 or 8 bytes, at any alignment.
// Each kernel first lets its vector version do as much as it can. It then finishes with a portable
// loop, which also defines what the kernel does.

var le = binary.LittleEndian

const everyByte = 0x0101010101010101

func load(p []byte, word int) uint64 {
	switch word {
	case 8:
		return le.Uint64(p)
	case 4:
		return uint64(le.Uint32(p))
	case 2:
		return uint64(le.Uint16(p))
	}
	return uint64(p[0])
}

func store(p []byte, word int, v uint64) {
	switch word {
	case 8:
		le.PutUint64(p, v)
	case 4:
		le.PutUint32(p, uint32(v))
	case 2:
		le.PutUint16(p, uint16(v))
	default:
		p[0] = byte(v)
	}
}

type (
	unsigned interface{ uint8 | uint16 | wide }
	wide     interface{ uint32 | uint64 }
)

// sizeOf returns the bytes in a T. It is a constant in each instance of a generic function.
func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

// view returns the memory of p as words or arrays of words, which takes a third of the instructions
// that loading them from bytes does. Like the rest of the library, it assumes a little-endian
// processor.
func view[T any](p []byte) []T {
	n := len(p) / sizeOf[T]()
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&p[0])), n)
}

// signedBits returns the number of bits in a signed word, including the sign. It returns 0 for 0.
func signedBits(v uint64, word int) int {
	return bits.Len64((v ^ v<<1) & lowBits[1][byte(8*word)])
}

// copyStrided copies words from src, where they are srcStep bytes apart, to dst, where they are
// dstStep bytes apart. It stops when either slice ends.
func copyStrided(dst []byte, dstStep int, src []byte, srcStep, word int) {
	n := min((len(dst)-word)/dstStep, (len(src)-word)/srcStep) + 1
	for i := copyStridedVector(dst, dstStep, src, srcStep, word, n); i < n; i++ {
		store(dst[i*dstStep:], word, load(src[i*srcStep:], word))
	}
}

// difference subtracts from each word of p the one that was lag bytes before it.
func difference(p []byte, lag, word int) {
	p = p[:len(p)-differenceVector(p, lag, word)]
	if len(p) <= lag {
		return
	}
	switch word {
	case 8:
		subtract[uint64](p[lag:], p)
	case 4:
		subtract[uint32](p[lag:], p)
	case 2:
		subtract[uint16](p[lag:], p)
	default:
		subtract[uint8](p[lag:], p)
	}
}

// subtract subtracts the words of earlier from those of p, last to first.
func subtract[T unsigned](p, earlier []byte) {
	a := view[T](p)
	b := view[T](earlier)[:len(a)]
	i := len(a) - 1
	for ; i >= 7; i -= 8 {
		a[i] -= b[i]
		a[i-1] -= b[i-1]
		a[i-2] -= b[i-2]
		a[i-3] -= b[i-3]
		a[i-4] -= b[i-4]
		a[i-5] -= b[i-5]
		a[i-6] -= b[i-6]
		a[i-7] -= b[i-7]
	}
	for ; i >= 0; i-- {
		a[i] -= b[i]
	}
}

// accumulate undoes difference.
func accumulate(p []byte, lag, word int) {
	p = p[accumulateVector(p, lag, word):]
	if len(p) <= lag {
		return
	}
	switch word {
	case 8:
		add[uint64](p[lag:], p)
	case 4:
		add[uint32](p[lag:], p)
	case 2:
		add[uint16](p[lag:], p)
	default:
		add[uint8](p[lag:], p)
	}
}

// add adds the words of earlier to those of p, first to last.
func add[T unsigned](p, earlier []byte) {
	a, b := view[T](p), view[T](earlier)
	if len(b) == len(a)+1 { // Each sum is the next term, so keep it in a register.
		sum := b[0]
		for i, v := range a {
			sum += v
			a[i] = sum
		}
		return
	}
	blocks := view[[8]T](p)
	for i, from := 0, view[[8]T](earlier)[:len(blocks)]; i < len(blocks); i++ {
		a, b := &blocks[i], &from[i]
		a[0] += b[0]
		a[1] += b[1]
		a[2] += b[2]
		a[3] += b[3]
		a[4] += b[4]
		a[5] += b[5]
		a[6] += b[6]
		a[7] += b[7]
	}
	for i := 8 * len(blocks); i < len(a); i++ {
		a[i] += b[i]
	}
}

// pack sets a bit in bitmap for each byte of src that differs from usual. It copies those bytes to
// others, which must be as long as src, and returns their number.
func pack(bitmap, others, src []byte, usual byte) int {
	done, n := packVector(bitmap, others, src, usual)
	for ; done+8 <= len(src); done += 8 {
		const lowSeven, gather = 0x7f * everyByte, 0x0002040810204081
		v := le.Uint64(src[done:done+8:done+8]) ^ uint64(usual)*everyByte
		marks := byte((v&lowSeven + lowSeven | v) &^ lowSeven * gather >> 56)
		bitmap[done/8] = marks
		if marks != 0 {
			n += packEight((*[8]byte)(others[n:]), (*[8]byte)(src[done:]), marks)
		}
	}
	return n + packLast(bitmap[done/8:], others[n:], src[done:], usual)
}

// packEight moves the marked words of src to the start of dst, and returns their number. It fills
// all of dst, because branches on the marks would be mispredicted.
func packEight[T unsigned](dst, src *[8]T, marks byte) int {
	from := &packOrders[marks]
	dst[0], dst[1], dst[2], dst[3] = src[from[0]&7], src[from[1]&7], src[from[2]&7], src[from[3]&7]
	dst[4], dst[5], dst[6], dst[7] = src[from[4]&7], src[from[5]&7], src[from[6]&7], src[from[7]&7]
	return bits.OnesCount8(marks)
}

// packLast is pack for fewer than eight words.
func packLast[T unsigned](bitmap []byte, others, src []T, usual T) (n int) {
	clear(bitmap)
	for i, v := range src {
		if v != usual {
			bitmap[0] |= 1 << i
			others[n] = v
			n++
		}
	}
	return n
}

// unpack undoes pack. The slice others must be as long as dst, and bitmap must have no bits set
// past the end of dst.
func unpack(dst, bitmap, others []byte, usual byte) {
	done, n := unpackVector(dst, bitmap, others, usual)
	fill(dst[done:], usual)
	for i := done; i < len(dst); i += 8 {
		for marks := bitmap[i/8]; marks != 0; marks &= marks - 1 {
			dst[i+bits.TrailingZeros8(marks)] = others[n]
			n++
		}
	}
}

// byteOrders says for each value of a bitmap's byte where each of eight words comes from. The
// vector kernels use the entries as operands of VPSHUFB and VPERMD.
type byteOrders [256][8]byte

var packOrders = func() (orders byteOrders) {
	for marks := range orders {
		for n, rest := 0, byte(marks); rest != 0; n, rest = n+1, rest&(rest-1) {
			orders[marks][n] = byte(bits.TrailingZeros8(rest))
		}
	}
	return orders
}()

func countBits(p []byte) (n int) {
	for ; len(p) >= 8; p = p[8:] {
		n += bits.OnesCount64(le.Uint64(p))
	}
	for _, b := range p {
		n += bits.OnesCount8(b)
	}
	return n
}

func fill(p []byte, v byte) {
	if len(p) == 0 {
		return
	}
	p[0] = v
	for n := 1; n < len(p); n *= 2 {
		copy(p[n:], p[:n])
	}
}

// A bitstream is the state of emit.
type bitstream struct {
	n       int    // whole bytes written
	pending uint64 // the newest bits, at the top
	count   uint64 // the number of pending bits, in the low byte
}

// put appends the code in an entry of a codeTable. The entry's low bits, which hold the length,
// end up below all pending bits, where they do no harm.
func (b bitstream) put(code uint64) bitstream {
	return bitstream{b.n, b.pending>>(code&63) | code, b.count + code}
}

// flush stores eight bytes, and advances by the number of bytes that are complete.
func (b bitstream) flush(dst []byte) bitstream {
	le.PutUint64(dst[b.n:b.n+8], b.pending>>(-b.count&63))
	return bitstream{b.n + int(b.count&63)/8, b.pending, b.count & 7}
}

// emit writes one of zstd's backward Huffman bitstreams and returns its length.
// Besides room for the longest codes, dst needs nine spare bytes.
func emit(dst, src []byte, codes *codeTable) int {
	b, done := emitVector(dst, src, codes)
	for src = src[:len(src)-done]; len(src) >= 4; src = src[:len(src)-4] {
		q := src[len(src)-4:]
		b = b.put(codes[q[3]]).put(codes[q[2]]).put(codes[q[1]]).put(codes[q[0]]).flush(dst)
	}
	for _, v := range slices.Backward(src) {
		b = b.put(codes[v])
	}
	const endMark = 1<<63 | 1
	b = b.put(endMark).flush(dst)
	return b.n + int(b.count+7)/8
}
