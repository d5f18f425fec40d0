package codec

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/layout"
)

// The Quantized format is for floating-point numbers that are mostly multiples of one quantum. It
// cuts an element into fields, and stores each field of all elements as one column. A column of
// such numbers is stored as their multiples, and any other as in the Packed format.

// A field is some words that lie end to end in each element.
type field struct {
	word, count int
	multiples   bool
}

const (
	// fieldOfMultiples is the flag that shares a field's first byte with the size of its words.
	fieldOfMultiples = 0x80

	// The words of a field are its column's innermost axis, unless each gets a field of its own.
	// It does if there are at most fewWords, and may if there are at most maxFields.
	fewWords, maxFields = 4, 32

	// minStreamGain is the bytes that make up for the time of building a Huffman code.
	minStreamGain = 100
)

func (f field) size() int { return f.word * f.count }

type quantizedEncoder struct {
	multiples multiplesEncoder
	fields    []field
	dims      []int // of the chunk, without the axes that have become part of its elements
	column    []byte
	// doubtful says that the last chunk may be smaller in another format.
	doubtful bool
}

// encode encodes src into dst, and returns the encoded length. If that is not below len(dst), the
// contents of dst are useless.
func (e *quantizedEncoder) encode(dst, src []byte, s Shape, planes *planesEncoder) int {
	elem := e.divide(src, s)
	w := writer{buf: dst}
	planes.streams.minGain = minStreamGain
	w.bytes(le.AppendUint64(make([]byte, 0, 8), math.Float64bits(s.Quantum))...)
	w.uvarint(len(src))
	w.uvarint(elem)
	offset, irregular, tooFine := 0, 0, false
	for _, f := range e.fields {
		column := src
		if len(e.fields) > 1 {
			column = resize(&e.column, len(src)/elem*f.size())
			copyField(column, f.size(), src[offset:], elem, f)
		}
		offset += f.size()
		dims := append(e.dims, f.count) //nolint:gocritic // e.dims only lends its memory
		if f.multiples {
			w.bytes(byte(f.word) | fieldOfMultiples)
			w.uvarint(f.count)
			irregular += e.multiples.encode(&w, column, f.word, dims, quantize.NewGrid(s.Quantum), planes)
			tooFine = tooFine || f.word == 4 && lacksDigits(view[float32](column), s.Quantum)
			continue
		}
		w.bytes(byte(f.word))
		w.uvarint(f.count)
		var lags [maxAxes]int
		planes.encodeWords(&w, column, f.word, newGrid(Shape{Dims: dims, Elem: f.word, Word: f.word}, len(column), lags[:0]).lags)
	}
	// Headers count in a small result, and a large one suggests that the quantum is of little use.
	e.doubtful = tooFine || irregular > w.n/4 || w.n < 512*len(e.fields) || w.n > changingBytes(src, elem)/4*3
	return w.n
}

// lacksDigits reports whether a sample has numbers whose last digit is worth several quanta.
func lacksDigits(numbers []float32, quantum float64) bool {
	for i := range minProbes {
		if x := math.Abs(float64(numbers[probe(i, len(numbers))])); x >= 0x1p24*quantum && x < quantize.Fill {
			return true
		}
	}
	return false
}

// changingBytes estimates the size of the elements that differ from the one before. A mask makes
// the others all but free.
func changingBytes(src []byte, elem int) int {
	probes, changing := min(len(src)/elem-1, maxProbes), 0
	for i := range probes {
		if pair := src[probe(i, len(src)/elem-1)*elem:][:2*elem]; !bytes.Equal(pair[:elem], pair[elem:]) {
			changing++
		}
	}
	return len(src) / (probes + 1) * (changing + 1)
}

// divide sets the fields and the axes, and returns the size of the elements that they describe.
func (e *quantizedEncoder) divide(src []byte, s Shape) (elem int) {
	e.fields, e.dims = e.fields[:0], append(slices.Grow(e.dims[:0], len(s.Dims)+2), s.Dims...)
	runs := quantize.Runs(s.Type)
	if len(runs) == 1 && runs[0].Width*runs[0].Count == s.Elem {
		return e.divideDense(src, runs[0])
	}
	add := func(f field) {
		if f.count <= maxFields && len(src)/s.Elem >= minColumnWords {
			e.fields = append(e.fields, slices.Repeat([]field{{f.word, 1, f.multiples}}, f.count)...)
		} else {
			e.fields = append(e.fields, f)
		}
	}
	longs := quantize.RunsOf(s.Type, func(t *layout.Type) bool { return t.Size == 8 && (t.Class == layout.Int || t.Class == layout.Uint) })
	for elem < s.Elem {
		gap := s.Elem - elem
		for _, next := range [...][]quantize.Run{runs, longs} {
			if len(next) > 0 {
				gap = min(gap, next[0].Offset-elem)
			}
		}
		var f field
		switch word := min(gap&-gap, 4); {
		case gap > 0:
			f = field{word: word, count: gap / word}
		case len(runs) > 0 && runs[0].Offset == elem:
			f, runs = field{runs[0].Width, runs[0].Count, true}, runs[1:]
		default:
			f, longs = field{word: 8, count: longs[0].Count}, longs[1:]
		}
		add(f)
		elem += f.size()
	}
	return elem
}

// divideDense divides a chunk that holds only numbers of one width. Short inner axes often list
// different quantities, such as the components of a vector, which then become fields.
func (e *quantizedEncoder) divideDense(src []byte, r quantize.Run) (elem int) {
	e.dims = slices.DeleteFunc(append(e.dims, r.Count), func(n int) bool { return n == 1 })
	fields := 1
	for last := len(e.dims) - 1; last > 0; last-- {
		n := e.dims[last]
		words := len(src) / (fields * n * r.Width)
		if fields*n > maxFields || words < minColumnWords || n > fewWords && (words < 16*minColumnWords ||
			roughness(src, r.Width, fields, n) < roughness(src, r.Width, fields*n, words)+2*maxProbes) {
			break
		}
		fields, e.dims = fields*n, e.dims[:last]
	}
	for range fields {
		e.fields = append(e.fields, field{r.Width, 1, true})
	}
	return fields * r.Width
}

// roughness adds up the bits in maxProbes second differences along an axis, whose n cells lie lag
// words apart.
func roughness(p []byte, word, lag, n int) (bits int) {
	lag *= word
	for i := range maxProbes {
		at := (probe(i, len(p)/lag/n)*n + scatter(i, n-2)) * lag
		bits += signedBits(load(p[at:], word)-2*load(p[at+lag:], word)+load(p[at+2*lag:], word), word)
	}
	return bits
}

// copyField is copyStrided for a field.
func copyField(dst []byte, dstStep int, src []byte, srcStep int, f field) {
	if f.count == 1 {
		copyStrided(dst, dstStep, src, srcStep, f.word)
		return
	}
	for to, from := 0, 0; to < len(dst) && from < len(src); to, from = to+dstStep, from+srcStep {
		copy(dst[to:][:f.size()], src[from:])
	}
}

type quantizedDecoder struct {
	multiples multiplesDecoder
	column    []byte
}

func (d *quantizedDecoder) decode(dst, src []byte, planes *planesDecoder) error {
	r := format.NewReader(src)
	var bits [8]byte
	copy(bits[:], r.Bytes(len(bits)))
	quantum, size, elem := math.Float64frombits(le.Uint64(bits[:])), readNumber(r, math.MaxInt), readNumber(r, len(dst))
	if size != len(dst) || size%elem != 0 || !(quantum > 0 && quantum <= math.MaxFloat64) {
		r.Fail(fmt.Errorf("%d bytes in elements of %d, with the quantum %v, are not a chunk of %d bytes", size, elem, quantum, len(dst)))
	}
	for offset := 0; offset < elem && r.Err() == nil; {
		first := r.Byte()
		f := field{word: int(first &^ fieldOfMultiples), multiples: first&fieldOfMultiples != 0}
		if !validWord(f.word) || f.multiples && f.word < 4 {
			r.Fail(fmt.Errorf("invalid field of kind %#x", first))
			break
		}
		f.count = readNumber(r, (elem-offset)/f.word)
		if r.Err() != nil {
			break
		}
		column := dst
		if f.size() < elem {
			column = resize(&d.column, size/elem*f.size())
		}
		if f.multiples {
			d.multiples.decode(column, r, f.word, quantize.NewGrid(quantum), planes)
		} else {
			planes.decodeWords(column, r, f.word)
		}
		if f.size() < elem {
			copyField(dst[offset:], elem, column, f.size(), f)
		}
		offset += f.size()
	}
	if r.More() {
		r.Fail(fmt.Errorf("%d bytes left over", r.Len()))
	}
	if r.Err() != nil {
		return fmt.Errorf("quantized: %w", r.Err())
	}
	return nil
}
