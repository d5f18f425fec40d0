package codec

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
)

// In the Packed format, the first byte of a column of wide words may have one of these flags. A
// column inside another may have only a lower flag than the outer one.
const (
	columnPacked = 0x10 // the residuals are packed, instead of cut into byte planes
	columnFixed  = 0x20 // an exponent, the rests, and the words in fixed point as a column follow
	columnMasked = 0x40 // a value, a bitmap of the other words, and those as a column follow
)

// encodeColumn writes a column, whose neighbours along its axes are lags words apart.
func (e *planesEncoder) encodeColumn(w *writer, column []byte, word int, lags []int) {
	p := e.search.choose(column, word, lags)
	if isWide(column, word) {
		if m, ok := e.findMask(column, word, lags, &p); ok {
			e.encodeMask(w, &m, word, lags)
			column, lags, p, e.id = m.others, m.lags[:len(lags)], m.predictor, Packed
		}
	}
	if isWide(column, word) {
		if f, ok := e.findFixed(column, word, &p); ok {
			column, e.id = e.encodeFixed(w, column, f, lags), Packed
			p = e.search.choose(column, word, lags)
		}
	}
	e.encodePredicted(w, column, word, lags, &p)
}

// encodePredicted writes a plain or packed column.
func (e *planesEncoder) encodePredicted(w *writer, column []byte, word int, lags []int, p *predictor) {
	if !p.none() {
		p.apply(e.work[:len(column)], column, word)
		column = e.work[:len(column)]
	}
	e.encodeResiduals(w, column, word, lags, p)
}

// encodeWords writes a column of the Packed format for use in another format.
func (e *planesEncoder) encodeWords(w *writer, column []byte, word int, lags []int) {
	e.work = resize(&e.columns, len(column))
	e.encodeColumn(w, column, word, lags)
}

// encodeIntegers is a faster encodeWords for words that have no use for masks or fixed point.
func (e *planesEncoder) encodeIntegers(w *writer, column []int32, lags []int) {
	e.work = resize(&e.columns, 4*len(column))
	p := e.search.choose(elem.Bytes(column), 4, lags)
	e.encodePredicted(w, elem.Bytes(column), 4, lags, &p)
}

// decodeWords is the inverse of encodeWords and of encodeIntegers.
func (d *planesDecoder) decodeWords(column []byte, r *format.Reader, word int) {
	if word < 4 {
		d.decodeColumn(column, r, word, 0)
	} else {
		d.decodeColumn(column, r, word, columnPacked|columnFixed|columnMasked)
	}
}

// isWide reports whether a column's words are large and many enough for the Packed format.
func isWide(column []byte, word int) bool {
	return word >= 4 && len(column) >= minHuffman*word
}

func (e *planesEncoder) encodeResiduals(w *writer, residuals []byte, word int, lags []int, p *predictor) {
	if words := len(residuals) / word; words >= minHuffman {
		sample, _ := e.sampleResiduals(residuals, word, &predictor{}, sampleSize(words), nil)
		cost, raw := e.estimate(sample, word, p.bias()), 8*word*oneBit
		// Packing is faster, so it may cost a little more.
		if cost.packed < min(cost.planes+min(cost.planes/40, oneBit/2), raw-oneBit/2) {
			p.write(w, columnPacked)
			e.encodePacked(w, len(residuals), word, lags, func(from, to int) { e.lanes.pack(residuals[from:to], true) })
			e.id = Packed
			return
		}
		if cost.planes == raw && w.n+len(residuals) >= len(w.buf) {
			w.n += len(residuals) // This is noise and will not fit, so it is only counted.
			return
		}
	}
	p.write(w, 0)
	stride := planeStride(len(residuals) / word)
	planes := resize(&e.planes, word*stride)
	for block := range slices.Chunk(residuals, blockWords*word) {
		split(planes, block, stride, word, p.bias())
		for k := range word {
			e.streams.encode(w, planes[k*stride:][:len(block)/word], 0)
		}
	}
}

// encodeBytes writes widths or a bitmap as a column of bytes, and overwrites p. Each byte describes
// a number of words, which lie in a column with the given lags.
func (e *planesEncoder) encodeBytes(w *writer, p []byte, lags []int, words int) {
	var q predictor
	if lag := e.bestLag(p, lags, words); lag > 0 {
		q[0] = axis{lag: lag, order: 1}
		difference(p, lag, 1)
	}
	q.write(w, 0)
	for block := range slices.Chunk(p, blockWords) {
		e.streams.encode(w, block, 0)
	}
}

// decodeColumn decodes a column that may have one of the allowed flags.
func (d *planesDecoder) decodeColumn(column []byte, r *format.Reader, word int, allowed byte) {
	first := r.Byte()
	switch {
	case first == columnMasked && allowed&first != 0:
		d.decodeMasked(column, r, word)
	case first == columnFixed && allowed&first != 0:
		d.decodeFixed(column, r, word)
	default:
		flag := first & allowed & columnPacked
		p := readPredictor(r, first^flag, len(column)/word)
		if flag == 0 {
			d.decodePlanes(column, r, word, p.bias())
		} else if packed := d.readPacked(r, len(column), word, &d.widths); r.Err() == nil {
			packed.unpack(column, true)
		}
		if r.Err() == nil && !p.none() {
			p.invert(column, word)
		}
	}
}

func (d *planesDecoder) decodePlanes(column []byte, r *format.Reader, word int, bias byte) {
	stride := planeStride(len(column) / word)
	planes := resize(&d.planes, word*stride)
	for block := range slices.Chunk(column, blockWords*word) {
		for k := range word {
			d.streams.decode(planes[k*stride:][:len(block)/word], r, 0)
		}
		if r.Err() != nil {
			return
		}
		merge(block, planes, stride, word, bias)
	}
}
