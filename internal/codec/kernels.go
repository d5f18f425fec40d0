package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// The kernels in this file work on little-endian words of 1, 2, 4 or 8 bytes, at any alignment.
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

// copyStrided copies words from src, where they are srcStep bytes apart, to dst, where they are
// dstStep bytes apart. It stops when either slice ends.
func copyStrided(dst []byte, dstStep int, src []byte, srcStep, word int) {
	n := min((len(dst)-word)/dstStep, (len(src)-word)/srcStep) + 1
	for i := copyStridedVector(dst, dstStep, src, srcStep, word, n); i < n; i++ {
		store(dst[i*dstStep:], word, load(src[i*srcStep:], word))
	}
}

// signBits returns a mask of the top bit of each word within eight bytes. If those bits are
// handled separately, one 64-bit operation can work on several words without a carry from one to
// the next.
func signBits(word int) uint64 {
	return [...]uint64{1: 0x8080808080808080, 2: 0x8000800080008000, 4: 0x8000000080000000, 8: 1 << 63}[word]
}

// difference subtracts from each word of p the one that was lag bytes before it.
func difference(p []byte, lag, word int) {
	end, signs := len(p)-differenceVector(p, lag, word), signBits(word)
	for ; end-8 >= lag; end -= 8 {
		here := p[end-8 : end]
		a, b := le.Uint64(here), le.Uint64(p[end-lag-8:end-lag])
		le.PutUint64(here, ((a|signs)-(b&^signs))^((a^^b)&signs))
	}
	for i := end - word; i >= lag; i -= word {
		store(p[i:], word, load(p[i:], word)-load(p[i-lag:], word))
	}
}

// accumulate undoes difference.
func accumulate(p []byte, lag, word int) {
	i, signs := lag+accumulateVector(p, lag, word), signBits(word)
	for ; lag >= 8 && i+8 <= len(p); i += 8 {
		here := p[i : i+8]
		a, b := le.Uint64(here), le.Uint64(p[i-lag:i-lag+8])
		le.PutUint64(here, (a&^signs+b&^signs)^((a^b)&signs))
	}
	for ; i < len(p); i += word {
		store(p[i:], word, load(p[i:], word)+load(p[i-lag:], word))
	}
}

// split stores byte k of word i of src at planes[k*stride+i].
//
// With a bias of 0x80, split first rewrites the word in base 256 with digits from -128 to 127.
// Small numbers of either sign then have zero high bytes, and low bytes that are zero stay zero. A
// bias of 0 leaves the word unchanged.
func split(planes, src []byte, stride, word int, bias byte) {
	if word == 1 {
		copy(planes, src)
		return
	}
	biases := uint64(bias) * everyByte
	for i, n := splitVector(planes, src, stride, word, bias), len(src)/word; i < n; i++ {
		v := (load(src[i*word:], word) + biases) ^ biases
		for k := range word {
			planes[k*stride+i] = byte(v)
			v >>= 8
		}
	}
}

// merge undoes split. Without a bias, words may have any size.
func merge(dst, planes []byte, stride, word int, bias byte) {
	if word == 1 {
		copy(dst, planes)
		return
	}
	done := mergeVector(dst, planes, stride, word, bias)
	dst = dst[done*word:]
	for k := range word {
		for i, b := range planes[k*stride+done:][:len(dst)/word] {
			dst[i*word+k] = b ^ bias
		}
	}
	if bias != 0 {
		for i := 0; i < len(dst); i += word {
			store(dst[i:], word, load(dst[i:], word)-uint64(bias)*everyByte)
		}
	}
}

// pack sets a bit in bitmap for each byte of src that differs from usual. It copies those bytes to
// others, which must be as long as src, and returns their number.
func pack(bitmap, others, src []byte, usual byte) int {
	done, n := packVector(bitmap, others, src, usual)
	for i := done; i < len(src); i += 8 {
		group := src[i:min(i+8, len(src))]
		var marks byte
		if len(group) < 8 || le.Uint64(group) != uint64(usual)*everyByte {
			for k, b := range group {
				if b != usual {
					marks |= 1 << k
					others[n] = b
					n++
				}
			}
		}
		bitmap[i/8] = marks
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
