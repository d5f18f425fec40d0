package codec

import (
	"bytes"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/quantize"
)

// A column of multiples goes through these steps, each of which is exact:
//
//	numbers -> multiples of the quantum, and exceptions     multiples.go
//	        -> differences along each row, and heads        volume.go
//	        -> residuals under a stencil of earlier rows    stencil.go, fit.go
//	        -> groups, coded by their width                 groups.go

// These flags say which optional parts a column of multiples has.
const (
	hasExceptions = 1 // numbers that are no multiples, such as NaN
	hasHighs      = 2 // the upper halves of multiples that exceed 32 bits
	hasPalette    = 4 // the few multiples that occur; excludes hasHighs
	hasNoGroups   = 8 // the residuals are a column of Packed, which suits a few large ones
)

type multiplesEncoder struct {
	volume
	fit     fit
	groups  groupEncoder
	palette palette

	buffer, lows, sheet, highs, heads []int32
	regular, exceptions               []byte // the bitmap of the multiples, and the other numbers
}

// encode writes a column of numbers that has the given axes. It returns about how many of the bytes
// that it has written are for exceptions or jumps, which suit this format badly.
func (e *multiplesEncoder) encode(w *writer, column []byte, word int, dims []int, g quantize.Grid, planes *planesEncoder) (irregular int) {
	e.arrange(len(column)/word, dims)
	var first []int32
	first, e.sheet, e.lows = e.buffers(&e.buffer)
	e.findMultiples(column, word, g)
	var colours []int32
	if len(e.highs) == 0 {
		colours = e.palette.apply(&e.volume, e.lows)
	}
	stepped, origin := e.isStepped(), int32(0)
	flags := byte(min(len(e.exceptions), 1)*hasExceptions | min(len(e.highs), 1)*hasHighs | min(len(colours), 1)*hasPalette)
	if stepped {
		e.order, flags = 1, flags|hasNoGroups
	} else {
		origin = e.fit.chooseOrder(&e.volume, e.lows, e.regular)
	}
	e.write(w)
	w.varint(origin)

	start, lags := w.n, []int{1, e.width, e.width * e.rows}
	w.bytes(flags)
	headLags := []int{1, e.rows}
	if len(e.exceptions) > 0 {
		planes.encodeBitmap(w, e.regular, lags)
		planes.encodeWords(w, e.exceptions, word, lags[:1])
		headLags = headLags[:1]
	}
	irregular = w.n - start
	if len(e.highs) > 0 {
		planes.encodeIntegers(w, e.highs, lags)
	}
	if len(colours) > 0 {
		w.uvarint(len(colours))
		planes.encodeIntegers(w, colours, lags[:1])
	}
	if len(e.runs) == 0 {
		return irregular
	}
	for k := range e.order {
		planes.encodeIntegers(w, e.headsOf(k), headLags)
	}

	e.takeDifferences(origin)
	s := &e.fit.result
	if stepped {
		s.setLorenzo(&e.volume)
	} else {
		e.fit.stencils(&e.volume, e.sheet)
	}
	s.write(w, &e.volume)
	residuals, n := view[uint32](elem.Bytes(first)), 0
	for row, runs := range e.eachRow() {
		taps := s.of(&e.volume, row)
		for _, r := range runs {
			_, at, size := e.body(r)
			fold(residuals[n:], e.sheet, at, size, taps, s.shift)
			n += size
		}
	}
	if n == 0 {
		return irregular
	}
	if stepped {
		planes.encodeIntegers(w, first[:n], nil)
		return w.n - start
	}
	e.groups.encode(w, residuals[:n], lags, planes)
	return irregular
}

// isStepped reports whether a sample of the column is mostly constant between large jumps. A fitted
// stencil would smear each jump over its neighbours, and the jump would widen whole groups.
func (e *multiplesEncoder) isStepped() bool {
	balance := 0
	for i := range 2 * minProbes * min(len(e.runs), 1) {
		cells := e.cellsOf(e.lows, e.runs[probe(i, len(e.runs))])
		cells = cells[scatter(i, len(cells)):]
		for x := 1; x < min(len(cells)-2, 256); x++ {
			if jump := cells[x] - cells[x-1]; jump != 0 {
				if zigzag(jump) > 6 && (cells[x] == cells[x+1] || cells[x+1] == cells[x+2]) {
					balance += 2
				}
				balance--
				break
			}
		}
	}
	return balance > 0
}

// findMultiples sets the multiples, the exceptions and the runs.
func (e *multiplesEncoder) findMultiples(column []byte, word int, g quantize.Grid) {
	e.highs, e.exceptions, e.regular = e.highs[:0], e.exceptions[:0], newBitmap(&e.regular, e.cells)
	g.Multiples(e.lows, e.regular, column, word)
	for from, to := range stretches(e.regular, 0, e.cells, false) {
		for from < to {
			rest, n := column[from*word:to*word], 1
			if k, ok := g.Multiple(load(rest, word), word); ok {
				e.setWide(from, k)
			} else {
				n = repeated(rest, word)
				e.exceptions = append(e.exceptions, rest[:n*word]...)
			}
			from += n
		}
	}
	if len(e.exceptions) == 0 {
		e.findRuns(nil)
	} else {
		e.findRuns(e.regular)
	}
}

// repeated returns how many words at the start of p are the same.
func repeated(p []byte, word int) int {
	if first := load(p, word); len(p) == word || load(p[word:], word) != first {
		return 1
	}
	if bytes.Equal(p[word:], p[:len(p)-word]) {
		return len(p) / word
	}
	n := 2
	for load(p[n*word:], word) == load(p, word) {
		n++
	}
	return n
}

// setWide records a multiple that exceeds 32 bits. Differences wrap around, so those of the lower
// halves are as small as those of the whole multiples.
func (e *multiplesEncoder) setWide(cell int, k int64) {
	if len(e.highs) == 0 {
		clear(resize(&e.highs, e.cells))
	}
	e.lows[cell], e.highs[cell] = int32(k), int32((k-int64(int32(k)))>>32)
	e.regular[cell/8] |= 1 << (cell % 8)
}

// differences holds the stencil of the difference of each order along a row.
var differences = [maxRowOrder + 1][]weight{
	{{0, 1}}, {{0, 1}, {-1, -1}}, {{0, 1}, {-1, -2}, {-2, 1}}, {{0, 1}, {-1, -3}, {-2, 3}, {-3, -1}},
}

// headsOf returns the difference of order k at cell k of each run, or 0 if the run is too short.
func (e *multiplesEncoder) headsOf(k int) []int32 {
	heads := resize(&e.heads, len(e.runs))
	clear(heads)
	for i, r := range e.runs {
		if int(r.to-r.from) > k {
			heads[i] = weighOne(e.lows, int(r.row)*e.width+int(r.from)+k, differences[k])
		}
	}
	return heads
}

// takeDifferences fills the sheet.
func (e *multiplesEncoder) takeDifferences(origin int32) {
	for row, runs := range e.eachRow() {
		for _, r := range runs {
			cell, at, n := e.body(r)
			weigh(e.sheet[at:], e.lows, cell, n, differences[e.order], -origin)
		}
		e.fillGaps(e.sheet, row, runs)
	}
}

type multiplesDecoder struct {
	volume
	stencils stencils
	groups   groupDecoder

	buffer, highs       []int32
	colours             [maxColours]int32
	heads               [maxRowOrder][]int32
	regular, exceptions []byte
}

func (d *multiplesDecoder) decode(column []byte, r *format.Reader, word int, g quantize.Grid, planes *planesDecoder) {
	d.read(r, len(column)/word)
	origin, flags := readVarint(r), r.Byte()
	if flags&^hasNoGroups > hasExceptions|hasPalette {
		r.Fail(fmt.Errorf("invalid flags %#x", flags))
	}
	var regular []byte
	if flags&hasExceptions != 0 && r.Err() == nil {
		regular = newBitmap(&d.regular, d.cells)
		if n := planes.decodeBitmap(regular, r, d.cells); n < d.cells {
			planes.decodeWords(resize(&d.exceptions, (d.cells-n)*word), r, word)
		} else {
			r.Fail(fmt.Errorf("none of %d cells is an exception", n))
		}
	}
	if flags&hasHighs != 0 {
		planes.decodeWords(elem.Bytes(resize(&d.highs, d.cells)), r, 4)
	}
	colours := &d.colours
	if flags&hasPalette != 0 {
		n := readNumber(r, maxColours)
		clear(colours[n:])
		planes.decodeWords(elem.Bytes(colours[:n]), r, 4)
	}
	if r.Err() != nil {
		return
	}
	d.findRuns(regular)
	lows := d.decodeLows(r, origin, flags, planes)
	if flags&hasPalette != 0 {
		for i, index := range lows[:d.cells] {
			lows[i] = colours[uint32(index)%maxColours]
		}
	}
	if flags&hasHighs == 0 {
		g.Numbers(column, lows, word)
	} else {
		for i, high := range d.highs {
			store(column[i*word:], word, g.Number(int64(high)<<32+int64(lows[i]), word))
		}
	}
	if regular != nil {
		exceptions := d.exceptions
		for from, to := range stretches(regular, 0, d.cells, false) {
			exceptions = exceptions[copy(column[from*word:to*word], exceptions):]
		}
	}
}

func (d *multiplesDecoder) decodeLows(r *format.Reader, origin int32, flags byte, planes *planesDecoder) []int32 {
	lows, sheet, last := d.buffers(&d.buffer)
	if len(d.runs) == 0 {
		return lows
	}
	for k := range d.order {
		planes.decodeWords(elem.Bytes(resize(&d.heads[k], len(d.runs))), r, 4)
	}
	d.stencils.read(r, &d.volume)
	count := d.residuals()
	residuals, number := view[uint32](elem.Bytes(last[d.cells-count:])), 0
	switch {
	case count == 0:
	case flags&hasNoGroups != 0:
		planes.decodeWords(elem.Bytes(residuals[:count]), r, 4)
	default:
		d.groups.decode(residuals[:count], r, planes)
	}
	if r.Err() != nil {
		return lows
	}
	for row, runs := range d.eachRow() {
		taps := d.stencils.of(&d.volume, row)
		for _, r := range runs {
			cell, at, n := d.body(r)
			unfold(residuals, sheet, at, n, taps, d.stencils.shift)
			weigh(lows[cell:], sheet, at, n, differences[0], origin)
			first := row*d.width + int(r.from)
			for k := cell - first - 1; k >= 0; k-- {
				lows[first+k] = d.heads[k][number]
				addUp(lows[first+k:], cell+n-first-k)
			}
			residuals, number = residuals[n:], number+1
		}
		d.fillGaps(sheet, row, runs)
	}
	return lows
}
