package codec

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
	i, n := splitVector(planes, src, stride, word, bias), len(src)/word
	for ; word >= 4 && i+8 <= n; i += 8 {
		splitEight(planes[i:], src[i*word:], stride, word, biases)
	}
	for ; i < n; i++ {
		v := (load(src[i*word:], word) + biases) ^ biases
		for k := range word {
			planes[k*stride+i] = byte(v)
			v >>= 8
		}
	}
}

// Eight wide words are transposed by swapping ever smaller squares of bytes. These masks select the
// squares that stay.
const halves, pairs, singles = 0x00000000ffffffff, 0x0000ffff0000ffff, 0x00ff00ff00ff00ff

// swap exchanges the masked bits of b with those that lie shift bits higher in a.
func swap(a, b, mask uint64, shift int) (uint64, uint64) {
	t := (a>>shift ^ b) & mask
	return a ^ t<<shift, b ^ t
}

func splitEight(planes, src []byte, stride, word int, biases uint64) {
	four := func(planes []byte, a, b, c, d uint64) {
		a, c = swap(a, c, pairs, 16)
		b, d = swap(b, d, pairs, 16)
		a, b = swap(a, b, singles, 8)
		c, d = swap(c, d, singles, 8)
		le.PutUint64(planes, a^biases)
		le.PutUint64(planes[stride:stride+8:stride+8], b^biases)
		le.PutUint64(planes[2*stride:2*stride+8:2*stride+8], c^biases)
		le.PutUint64(planes[3*stride:3*stride+8:3*stride+8], d^biases)
	}
	if word == 4 {
		words := (*[32]byte)(src)
		join := func(at int) uint64 {
			return uint64(le.Uint32(words[at:])+uint32(biases)) | uint64(le.Uint32(words[at+16:])+uint32(biases))<<32
		}
		four(planes, join(0), join(4), join(8), join(12))
		return
	}
	words := (*[64]byte)(src)
	join := func(at int) (low, high uint64) {
		return swap(le.Uint64(words[at:])+biases, le.Uint64(words[at+32:])+biases, halves, 32)
	}
	a, e := join(0)
	b, f := join(8)
	c, g := join(16)
	d, h := join(24)
	four(planes, a, b, c, d)
	four(planes[4*stride:], e, f, g, h)
}

// merge undoes split. Without a bias, words may have any size.
func merge(dst, planes []byte, stride, word int, bias byte) {
	if word == 1 {
		copy(dst, planes)
		return
	}
	done := mergeVector(dst, planes, stride, word, bias)
	for ; (word == 4 || word == 8) && (done+8)*word <= len(dst); done += 8 {
		mergeEight(dst[done*word:], planes[done:], stride, word, uint64(bias)*everyByte)
	}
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

func mergeEight(dst, planes []byte, stride, word int, biases uint64) {
	four := func(planes []byte) (a, b, c, d uint64) {
		a, b = swap(le.Uint64(planes)^biases, le.Uint64(planes[stride:])^biases, singles, 8)
		c, d = swap(le.Uint64(planes[2*stride:])^biases, le.Uint64(planes[3*stride:])^biases, singles, 8)
		a, c = swap(a, c, pairs, 16)
		b, d = swap(b, d, pairs, 16)
		return a, b, c, d
	}
	a, b, c, d := four(planes)
	if word == 4 {
		words := (*[32]byte)(dst)
		for i, v := range [...]uint64{a, b, c, d} {
			le.PutUint32(words[4*i:], uint32(v-biases))
			le.PutUint32(words[4*i+16:], uint32(v>>32-biases))
		}
		return
	}
	e, f, g, h := four(planes[4*stride:])
	words := (*[64]byte)(dst)
	part := func(at int, low, high uint64) {
		low, high = swap(low, high, halves, 32)
		le.PutUint64(words[at:], low-biases)
		le.PutUint64(words[at+32:], high-biases)
	}
	part(0, a, e)
	part(8, b, f)
	part(16, c, g)
	part(24, d, h)
}
