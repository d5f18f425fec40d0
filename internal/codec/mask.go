package codec

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
)

// A mask takes one value out of a column, such as the mark for land or the state of gas at rest.
// That value then costs next to nothing, and does not spoil the prediction of its neighbours.

// findUsual returns the value that most often fills neighbouring words of a column, and whether it
// deserves a mask, which a rare value does not, nor one that seems to fill the whole column.
func findUsual(column []byte, word int) (usual uint64, ok bool) {
	var buf [maxProbes]uint64
	words := len(column) / word
	probes, repeated := min(max(words/64, minProbes), len(buf)), buf[:0]
	for i := range probes {
		at := probe(i, words-1) * word
		if v := load(column[at:], word); v == load(column[at+word:], word) {
			repeated = append(repeated, v)
		}
	}
	slices.Sort(repeated)
	most := 0
	for i, v := range repeated {
		if v == repeated[i-most] {
			usual, most = v, most+1
		}
	}
	return usual, most > probes/24 && most < probes
}

// A mask is a column without its usual value.
type mask struct {
	usual          uint64
	bitmap, others []byte
	lags           [maxAxes]int // among the others
	predictor      predictor    // for the others
}

// findMask returns a mask for a column, and whether the column costs less with it than under the
// predictor whole. A mask brings neighbours along the outer axes out of line, which can cost a
// smooth field more than the mask saves.
func (e *planesEncoder) findMask(column []byte, word int, lags []int, whole *predictor) (m mask, ok bool) {
	if m.usual, ok = findUsual(column, word); !ok {
		return m, false
	}
	m.bitmap = newBitmap(&e.bitmap, len(column)/word)
	m.others = e.work[:packWords(m.bitmap, e.work, column, m.usual, word)]
	if len(m.others) < groupBytes {
		return m, len(m.others) > 0
	}
	for i, lag := range lags {
		m.lags[i] = lagAmongOthers(m.bitmap, lag)
	}
	m.predictor = e.search.choose(m.others, word, m.lags[:len(lags)])

	// Both costs are those of the same number of other words. A mask leaves less work, and a close
	// call goes to it.
	words := len(column) / word
	probes, live := sampleSize(words), 0
	for i := range probes {
		first := sampledGroup(i, words, word, whole.reach())
		live += bits.OnesCount8(m.bitmap[first/8] >> (first % 8) << (8 - groupBytes/word))
	}
	sample, _ := e.sampleResiduals(column, word, whole, probes, nil)
	without := e.estimate(sample, word, whole.bias()).least() * len(sample) / word
	sample, _ = e.sampleResiduals(m.others, word, &m.predictor, probes, nil)
	return m, e.estimate(sample, word, m.predictor.bias()).least()*live <= without+without/16
}

// encodeMask writes the start of a column with a mask. The others must follow.
func (e *planesEncoder) encodeMask(w *writer, m *mask, word int, lags []int) {
	var usual [8]byte
	le.PutUint64(usual[:], m.usual)
	w.bytes(columnMasked)
	w.bytes(usual[:word]...)
	e.encodeBitmap(w, m.bitmap, lags)
}

// encodeBitmap writes a bitmap from newBitmap. Its bits stand for a column with the given lags.
func (e *planesEncoder) encodeBitmap(w *writer, bitmap []byte, lags []int) {
	lag, changes := bitmapLag(bitmap, lags), newBitmap(&e.planes, 8*len(bitmap))
	copy(changes, bitmap)
	xorEarlier(changes, bitmap, lag)
	w.uvarint(lag)
	e.encodeBytes(w, changes, []int{1}, 1)
}

// bitmapSlack is the capacity that a bitmap has beyond its length, so that eight bytes can be read
// at any bit. The first spanBits bits that follow that bit are among them.
const bitmapSlack, spanBits = 8, 56

func bitsAt(bitmap []byte, at int) uint64 { return le.Uint64(bitmap[at>>3:][:8]) >> (at & 7) }

// bitmapLag returns the lag at which the bits of a bitmap repeat best, or 0.
func bitmapLag(bitmap []byte, lags []int) (best int) {
	if 8*len(bitmap) <= spanBits {
		return 0
	}
	changes := func(lag int) (n int) {
		for i := range maxProbes {
			at := probe(i, 8*len(bitmap)-spanBits)
			v := bitsAt(bitmap, at)
			if lag > 0 && lag <= at {
				v ^= bitsAt(bitmap, at-lag)
			}
			n += bits.OnesCount64((v ^ v>>1) << (65 - spanBits))
		}
		return n
	}
	least := changes(0)
	for _, lag := range lags {
		if n := changes(lag); lag >= 8 && n < least {
			best, least = lag, n
		}
	}
	return best
}

// xorEarlier flips each bit of dst for which the bit of src that is lag earlier is set. That undoes
// itself if it is then called on dst alone. A lag of 0 changes nothing.
func xorEarlier(dst, src []byte, lag int) {
	for at, end := lag, 8*len(dst); lag > 0 && at < end; at += min(lag, spanBits) {
		here := dst[at>>3:][:8]
		flips := bitsAt(src, at-lag) & lowBits[1][min(lag, spanBits, end-at)]
		le.PutUint64(here, le.Uint64(here)^flips<<(at&7))
	}
}

// newBitmap returns a bitmap for n words in *buf. Its contents are undefined.
func newBitmap(buf *[]byte, n int) []byte { return resize(buf, (n+7)/8+bitmapSlack)[:(n+7)/8] }

// lagAmongOthers returns how many marked words typically lie between two marked words that are lag
// apart. That is exact where the mask repeats along the axis, as it does for ghost cells or for
// land at different times.
func lagAmongOthers(bitmap []byte, lag int) int {
	var buf [5]int
	counts := buf[:0]
	for i := 0; i < maxProbes && len(counts) < len(buf) && lag/8 < len(bitmap)-1; i++ {
		window := bitmap[probe(i, len(bitmap)-1-lag/8):][:lag/8+1]
		if end := window[lag/8]; window[0]&(end>>(lag%8))&1 != 0 {
			counts = append(counts, countBits(window)-bits.OnesCount8(end>>(lag%8)))
		}
	}
	if len(counts) == 0 {
		return lag
	}
	slices.Sort(counts)
	return counts[len(counts)/2]
}

func (d *planesDecoder) decodeMasked(column []byte, r *format.Reader, word int) {
	words := len(column) / word
	usual, bitmap := r.Bytes(word), newBitmap(&d.bitmap, words)
	n := d.decodeBitmap(bitmap, r, words) * word
	if n == 0 {
		r.Fail(errors.New("bitmap marks no word"))
		return
	}
	d.decodeColumn(column[:n], r, word, columnPacked|columnFixed)
	if r.Err() == nil {
		unpackWords(column, bitmap, n, load(usual, word), word)
	}
}

// decodeBitmap fills a bitmap from newBitmap for so many words, and returns how many it marks. After
// a failure it returns 0.
func (d *planesDecoder) decodeBitmap(bitmap []byte, r *format.Reader, words int) int {
	lag := r.Int()
	d.decodeColumn(bitmap, r, 1, 0)
	xorEarlier(bitmap, bitmap, lag)
	if marksPast(bitmap, words) {
		r.Fail(fmt.Errorf("bitmap marks words past %d", words))
	}
	if r.Err() != nil {
		return 0
	}
	return countBits(bitmap)
}

// packWords is pack for wide words. It returns the number of bytes in others.
func packWords(bitmap, others, src []byte, usual uint64, word int) int {
	done, n := packWordsVector(bitmap, others, src, usual, word)
	if word == 4 {
		return n + 4*packWide(bitmap[done/32:], view[uint32](others[n:]), src[done:], uint32(usual))
	}
	return n + 8*packWide(bitmap[done/64:], view[uint64](others[n:]), src[done:], usual)
}

func packWide[T wide](bitmap []byte, others []T, src []byte, usual T) (n int) {
	eights := view[[8]T](src)
	markOthers(bitmap[:len(eights)], eights, usual)
	for i, words := 0, view[T](src); i < len(eights); {
		// Masks have long runs of words that all stay or all go.
		marks, end := bitmap[i], i+1
		for end < len(eights) && bitmap[end] == marks && (marks == 0 || marks == 0xff) {
			end++
		}
		if marks == 0xff {
			n += copy(others[n:], words[8*i:8*end])
		} else if marks != 0 {
			n += packEight((*[8]T)(others[n:]), &eights[i], marks)
		}
		i = end
	}
	return n + packLast(bitmap[len(eights):], others[n:], view[T](src)[8*len(eights):], usual)
}

func markOthers[T wide](bitmap []byte, eights [][8]T, usual T) {
	mark := func(v T) byte {
		if v != usual {
			return 1
		}
		return 0
	}
	for i := range eights[:len(bitmap)] {
		g := &eights[i]
		low := mark(g[0]) + 2*(mark(g[1])+2*(mark(g[2])+2*mark(g[3])))
		high := mark(g[4]) + 2*(mark(g[5])+2*(mark(g[6])+2*mark(g[7])))
		bitmap[i] = low + high<<4
	}
}

// unpackWords undoes packWords in place. The first n bytes of p hold the other words, one for each
// bit that is set in bitmap.
func unpackWords(p, bitmap []byte, n int, usual uint64, word int) {
	whole := len(p) &^ (8*word - 1)
	n = unpackFrom(whole, p, bitmap, n, usual, word)
	if !unpackWordsVector(p[:whole], bitmap, n, usual, word) {
		unpackFrom(0, p[:whole], bitmap, n, usual, word)
	}
}

// unpackFrom fills p from byte start on, and returns how many bytes of other words are left.
func unpackFrom(start int, p, bitmap []byte, n int, usual uint64, word int) int {
	if word == 4 {
		return 4 * unpackWide(start/4, view[uint32](p), bitmap, n/4, uint32(usual))
	}
	return 8 * unpackWide(start/8, view[uint64](p), bitmap, n/8, usual)
}

func unpackWide[T wide](start int, words []T, bitmap []byte, n int, usual T) int {
	for i := len(words) - 1; i >= start; i-- {
		v := usual
		if bitmap[i>>3]>>(i&7)&1 != 0 {
			n--
			v = words[n]
		}
		words[i] = v
	}
	return n
}
