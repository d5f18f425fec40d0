package codec

import (
	"math"
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
)

// The bits of a floating-point number are a smooth function of its value only between two powers
// of two. A field that crosses many of them, as a velocity does around zero, is predicted far better
// in fixed point. The low bits that a small number loses there are its rest, which is packed.
//
// Every step is exact, so neither the processor nor its rounding mode can change the result.

// A fixedPoint converts between words and their fixed-point form.
type fixedPoint struct {
	word int
	top  int // the biased exponent of the numbers that keep all their bits
}

// fractionBits returns the size of the fraction of a floating-point number.
func fractionBits(word int) uint {
	if word == 4 {
		return 23
	}
	return 52
}

// exponents returns the number of values that the exponent of a floating-point number can have.
func exponents(word int) int { return 1 << (uint(8*word-1) - fractionBits(word)) }

// offset returns what turns the floating-point form of a fixed-point magnitude into the original.
func (f fixedPoint) offset() uint64 {
	fraction, bias := fractionBits(f.word), exponents(f.word)/2-1
	return uint64(f.top-bias-int(fraction)) << fraction
}

// split stores the fixed-point form of src in dst, which may be src itself, and packs the rests.
// A number that is too large or too small, or is none at all, becomes zero and is its own rest.
func (f fixedPoint) split(l *lanes, dst, src []byte) {
	done := packRestsVector(l, f, dst, src) * groupBytes
	if done == len(src) {
		return
	}
	var buf [restBytes]byte
	for ; done < len(src); done += restBytes {
		words := src[done:min(done+restBytes, len(src))]
		if f.word == 4 {
			splitFixed(dst[done:], buf[:], words, uint32(f.top))
		} else {
			splitFixed(dst[done:], buf[:], words, uint64(f.top))
		}
		l.pack(buf[:len(words)], false)
	}
}

// restBytes is how much the portable loops convert at a time.
const restBytes = 4 << 10

func splitFixed[T wide](dst, rests, src []byte, top T) {
	fraction, last := fractionBits(sizeOf[T]()), T(8*sizeOf[T]()-1)
	words := view[T](src)
	fixed, rest := view[T](dst)[:len(words)], view[T](rests)[:len(words)]
	masks := &lowBits[1]
	for i, v := range words {
		shift := top - v<<1>>(fraction+1)
		if shift > T(fraction) {
			shift = last
		}
		rest[i] = v & T(masks[shift&last])
		fixed[i] = (v&(1<<fraction-1)|1<<fraction)>>(shift&last) ^ -(v >> last)
	}
}

// merge undoes split, in place.
func (f fixedPoint) merge(l *lanes, p []byte) {
	var buf [restBytes]byte
	for words := range slices.Chunk(p[unpackRestsVector(l, f, p)*groupBytes:], restBytes) {
		l.unpack(buf[:len(words)], false)
		if f.word == 4 {
			mergeFixed(words, buf[:], uint32(f.offset()))
		} else {
			mergeFixed(words, buf[:], f.offset())
		}
	}
}

func mergeFixed[T wide](p, rests []byte, offset T) {
	word, words := sizeOf[T](), view[T](p)
	for i, v := range view[T](rests)[:len(words)] {
		sign := words[i] >> (8*word - 1)
		switch magnitude := (words[i] ^ -sign) & (2<<fractionBits(word) - 1); {
		case magnitude == 0:
		case word == 4:
			v += T(math.Float32bits(float32(int32(magnitude)))) + offset
		default:
			v += T(math.Float64bits(float64(int64(magnitude)))) + offset
		}
		words[i] = v ^ sign<<(8*word-1)
	}
}

// findFixed returns a fixed-point form for a column, and whether it would be predicted so much
// better than under p that it is worth the time.
func (e *planesEncoder) findFixed(column []byte, word int, p *predictor) (f fixedPoint, ok bool) {
	if p.none() {
		return f, false
	}
	words, fraction := len(column)/word, fractionBits(word)
	probes, reach := sampleSize(words), p.reach()
	var largest uint64
	crossings := 0
	for i := range probes {
		at := probe(i, words-reach) * word
		v := load(column[at:], word)
		if (v^load(column[at+reach*word:], word))>>fraction != 0 {
			crossings++
		}
		v &^= 1 << (8*word - 1)
		if int(v>>fraction) < exponents(word)-2 {
			largest = max(largest, v)
		}
	}
	if crossings < probes/8 {
		return f, false
	}
	// The sample has probably missed the very largest numbers, so leave some room.
	f = fixedPoint{word: word, top: int((largest+1<<fraction/2)>>fraction) + 1}
	f.top = min(f.top, exponents(word)-1)
	groups := max(probes/4, minSample)
	sample, _ := e.sampleResiduals(column, word, p, groups, nil)
	floating := e.estimate(sample, word, p.bias()).least()
	saving := func(p *predictor) int {
		sample, rest := e.sampleResiduals(column, word, p, groups, &f)
		return floating - rest - e.packedCost(sample, word)
	}
	if saved := saving(p); saved > 0 || saved < -oneBit {
		return f, saved > 0
	}
	// In a close call, the axes that are of no use in floating point may tip the balance.
	lorenzo := *p
	for i, a := range lorenzo {
		if a.lag > 0 {
			lorenzo[i].order = max(a.order, 1)
		}
	}
	return f, saving(&lorenzo) > 0
}

// encodeFixed writes the start of a column in fixed point, and returns the words that must follow.
func (e *planesEncoder) encodeFixed(w *writer, column []byte, f fixedPoint, lags []int) []byte {
	fixed := e.work[:len(column)]
	w.bytes(columnFixed)
	w.uvarint(f.top)
	e.encodePacked(w, len(column), f.word, lags, func(from, to int) { f.split(&e.lanes, fixed[from:to], column[from:to]) })
	return fixed
}

func (d *planesDecoder) decodeFixed(column []byte, r *format.Reader, word int) {
	f := fixedPoint{word: word, top: readNumber(r, exponents(word)-1)}
	rests := d.readPacked(r, len(column), word, &d.restWidths)
	d.decodeColumn(column, r, word, columnPacked)
	if r.Err() == nil {
		f.merge(&rests, column)
	}
}
