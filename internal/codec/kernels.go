package codec

import "encoding/binary"

// The kernels work on little-endian words of 1, 2, 4 or 8 bytes at any
// alignment. Each lets a vector version do as much as it can, and finishes
// with the portable loop that defines it.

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

// copyStrided copies words that start every srcStep bytes to every dstStep
// bytes, until either slice ends.
func copyStrided(dst []byte, dstStep int, src []byte, srcStep, word int) {
	n := min((len(dst)-word)/dstStep, (len(src)-word)/srcStep) + 1
	for i := copyStridedVector(dst, dstStep, src, srcStep, word, n); i < n; i++ {
		store(dst[i*dstStep:], word, load(src[i*srcStep:], word))
	}
}

// difference subtracts from each word of p the one that was lag bytes before it.
func difference(p []byte, lag, word int) {
	for i := len(p) - differenceVector(p, lag, word) - word; i >= lag; i -= word {
		store(p[i:], word, load(p[i:], word)-load(p[i-lag:], word))
	}
}

// accumulate undoes difference.
func accumulate(p []byte, lag, word int) {
	for i := lag + accumulateVector(p, lag, word); i < len(p); i += word {
		store(p[i:], word, load(p[i:], word)+load(p[i-lag:], word))
	}
}

// split stores byte k of word i of src at planes[k*stride+i].
//
// A bias of 0x80 first folds the sign, by rewriting the word in base 256 with
// digits from -128 to 127. Small numbers of either sign then have zero high
// bytes, and zero low bytes stay zero. A bias of 0 changes nothing.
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

// pack marks in bitmap the bytes of src that are not the usual one, collects
// them in others, which is as long as src, and returns their number.
func pack(bitmap, others, src []byte, usual byte) int {
	done, n := packVector(bitmap, others, src, usual)
	clear(bitmap[done/8:])
	for i := done; i < len(src); i++ {
		if src[i] != usual {
			bitmap[i/8] |= 1 << (i % 8)
			others[n] = src[i]
			n++
		}
	}
	return n
}

// unpack undoes pack. Here too, others is as long as dst.
func unpack(dst, bitmap, others []byte, usual byte) {
	done, n := unpackVector(dst, bitmap, others, usual)
	for i := done; i < len(dst); i++ {
		dst[i] = usual
		if bitmap[i/8]>>(i%8)&1 != 0 {
			dst[i] = others[n]
			n++
		}
	}
}
