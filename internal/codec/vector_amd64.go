//go:build !purego

package codec

import "golang.org/x/sys/cpu"

// The assembly checks no bounds and needs a positive count, so the functions in this file check
// both for it. Each returns how much of its kernel's work it has done.

var useAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

const vectorBytes = 32

// copyStridedVector returns the number of words that it has copied.
func copyStridedVector(dst []byte, dstStep int, src []byte, srcStep, word, n int) int {
	if !useAVX2 || n < 1 {
		return 0
	}
	_, _ = dst[(n-1)*dstStep+word-1], src[(n-1)*srcStep+word-1]
	copyStridedAsm(&dst[0], &src[0], dstStep, srcStep, n, word)
	return n
}

// differenceVector returns the number of bytes that it has processed at the end of p.
func differenceVector(p []byte, lag, word int) int {
	n := (len(p) - lag) &^ (4*vectorBytes - 1)
	if !useAVX2 || n < 1 {
		return 0
	}
	differenceAVX2(&p[len(p)-n], &p[len(p)-n-lag], n, word)
	return n
}

// accumulateVector returns the number of bytes that it has processed after the first lag bytes.
func accumulateVector(p []byte, lag, word int) int {
	if !useAVX2 || len(p)-lag < 4*vectorBytes {
		return 0
	}
	if lag >= vectorBytes {
		n := (len(p) - lag) &^ (vectorBytes - 1)
		accumulateAVX2(&p[lag], &p[0], n, word)
		return n
	}
	// With so short a lag, the words of a vector would depend on each other. So sum each of the
	// interleaved sequences separately.
	quads := (len(p) - lag) / (4 * lag)
	for first := 0; first < lag; first += word {
		runningSumAsm(&p[first], lag, quads, word)
	}
	return quads * 4 * lag
}

// vectorWords returns how many words the transposing kernels can take.
func vectorWords(words, planes []byte, stride, word int) int {
	n := (len(words) / word) &^ (vectorBytes - 1)
	if !useAVX2 || n < 1 || word != 2 && word != 4 && word != 8 {
		return 0
	}
	_ = planes[(word-1)*stride+n-1]
	return n
}

// splitVector returns the number of words that it has processed.
func splitVector(planes, src []byte, stride, word int, bias byte) int {
	n := vectorWords(src, planes, stride, word)
	if n > 0 {
		splitAVX2(&planes[0], &src[0], stride, n, word, bias)
	}
	return n
}

// mergeVector returns the number of words that it has processed.
func mergeVector(dst, planes []byte, stride, word int, bias byte) int {
	n := vectorWords(dst, planes, stride, word)
	if n > 0 {
		mergeAVX2(&planes[0], &dst[0], stride, n, word, bias)
	}
	return n
}

// sparseBytes returns how much of a plane the sparse kernels can take.
func sparseBytes(plane, bitmap, others []byte) int {
	n := len(plane) &^ (vectorBytes - 1)
	if !useAVX2 || n < 1 {
		return 0
	}
	_, _ = bitmap[n/8-1], others[n-1]
	return n
}

// packVector returns the number of bytes that it has processed, and how many of them differ from
// usual.
func packVector(bitmap, others, src []byte, usual byte) (done, n int) {
	done = sparseBytes(src, bitmap, others)
	if done > 0 {
		n = packAVX2(&bitmap[0], &others[0], &src[0], done, &packOrders, usual)
	}
	return done, n
}

// unpackVector returns the number of bytes that it has processed, and how many of them differ from
// usual.
func unpackVector(dst, bitmap, others []byte, usual byte) (done, n int) {
	done = sparseBytes(dst, bitmap, others)
	if done > 0 {
		n = unpackAVX2(&bitmap[0], &others[0], &dst[0], done, &unpackOrders, usual)
	}
	return done, n
}

// emitVector starts a bitstream with the last done bytes of src.
func emitVector(dst, src []byte, codes *codeTable) (b bitstream, done int) {
	done = len(src) &^ 3
	if !useAVX2 || done < 1 {
		return b, 0
	}
	_ = dst[done*maxCodeBits/8+7]
	b.n, b.pending, b.count = emitBMI2(&dst[0], &src[len(src)-done], done, codes)
	return b, done
}

// packWordsVector returns the number of bytes that it has processed, and the number that it has
// stored in others.
func packWordsVector(bitmap, others, src []byte, usual uint64, word int) (done, n int) {
	groups := len(src) / (8 * word)
	if !useAVX2 || groups < 1 {
		return 0, 0
	}
	done = groups * 8 * word
	_, _ = bitmap[groups-1], others[done-1]
	return done, packWordsAVX2(&bitmap[0], &others[0], &src[0], groups, word, usual, &packOrders)
}

// unpackWordsVector fills all of p, which consists of groups of eight words, or returns false.
func unpackWordsVector(p, bitmap []byte, n int, usual uint64, word int) bool {
	groups := len(p) / (8 * word)
	if !useAVX2 || groups < 1 || countBits(bitmap[:groups])*word != n {
		return false
	}
	unpackWordsAVX2(&bitmap[0], &p[0], n, groups, word, usual, &unpackOrders)
	return true
}

var unpackOrders = func() (orders byteOrders) {
	const usual = 8 // where the kernels keep that value
	for marks := range orders {
		var n byte
		for i := range 8 {
			orders[marks][i] = usual
			if marks>>i&1 != 0 {
				orders[marks][i] = n
				n++
			}
		}
	}
	return orders
}()

//go:noescape
func copyStridedAsm(dst, src *byte, dstStep, srcStep, words, word int)

//go:noescape
func differenceAVX2(p, earlier *byte, size, word int)

//go:noescape
func accumulateAVX2(p, earlier *byte, size, word int)

//go:noescape
func runningSumAsm(p *byte, lag, quads, word int)

//go:noescape
func splitAVX2(planes, p *byte, stride, words, word int, bias byte)

//go:noescape
func mergeAVX2(planes, p *byte, stride, words, word int, bias byte)

//go:noescape
func packAVX2(bitmap, others, p *byte, size int, orders *byteOrders, usual byte) int

//go:noescape
func unpackAVX2(bitmap, others, p *byte, size int, orders *byteOrders, usual byte) int

//go:noescape
func emitBMI2(dst, src *byte, size int, codes *codeTable) (n int, pending, count uint64)

//go:noescape
func packWordsAVX2(bitmap, others, src *byte, groups, word int, usual uint64, orders *byteOrders) int

//go:noescape
func unpackWordsAVX2(bitmap, p *byte, n, groups, word int, usual uint64, orders *byteOrders)
