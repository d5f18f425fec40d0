package codec

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
)

// A volume arranges a column of multiples in rows, the rows in planes, and the planes in stacks.
// A row is predicted from earlier rows of its stack and never from itself, so that all its cells
// can be decoded at once. Along the row, plain differences are taken instead.
//
// The differences lie in a sheet, in which each row has a margin on both sides.
type volume struct {
	cells               int
	width, rows, planes int // the cells in a row, the rows in a plane, and the planes in a stack
	order               int // of the differences along a row
	runs                []run
}

// A run is cells of one row that hold multiples, between the exceptions or the ends of the row. Its
// first cells, as many as the order, are its heads. They have no difference, and the others are its body.
type run struct{ row, from, to int32 }

const (
	maxRowOrder = 3
	margin      = 3 // the farthest that a stencil reaches to either side
	// minWidth keeps the margins and the work for each row in proportion.
	minWidth = 4
	// overshoot is the room that must follow the multiples, the sheet and the residuals. The
	// vector kernels go on to the end of a block, and so overwrite up to that many entries.
	overshoot = 32
)

// arrange sets the sizes of v for a column with the given axes. It joins inner axes that are too short.
func (v *volume) arrange(cells int, dims []int) {
	v.cells, v.width, v.rows, v.planes = cells, 1, 1, 1
	for _, n := range slices.Backward(dims) {
		switch {
		case v.width < minWidth:
			v.width *= n
		case v.rows == 1:
			v.rows = n
		case v.planes == 1:
			v.planes = n
		}
	}
}

func (v *volume) write(w *writer) {
	for _, n := range [...]int{v.width, v.rows, v.planes, v.order} {
		w.uvarint(n)
	}
}

func (v *volume) read(r *format.Reader, cells int) {
	v.cells, v.width = cells, readNumber(r, cells)
	v.rows = readNumber(r, cells/v.width)
	v.planes = readNumber(r, cells/v.width/v.rows)
	v.order = r.Int()
	if cells%(v.width*v.rows*v.planes) != 0 || v.width < min(minWidth, cells) || v.order > maxRowOrder {
		r.Fail(fmt.Errorf("%d cells do not make stacks of %d x %d x %d with order %d", cells, v.planes, v.rows, v.width, v.order))
	}
}

// position returns the plane of a row within its stack, and its place within that plane.
func (v *volume) position(row int) (plane, y int) {
	plane, y = int(uint32(row)/uint32(v.rows)), int(uint32(row)%uint32(v.rows)) // 32 bits divide faster
	if plane >= v.planes {
		plane = int(uint32(plane) % uint32(v.planes))
	}
	return plane, y
}

// stride returns the distance between rows in the sheet.
func (v *volume) stride() int { return v.width + 2*margin }

// buffers returns room in *buf for the sheet, and for the column and the residuals in either order.
// The sheet is to be derived from the last, and the first from the sheet. To stay in the cache, the
// three overlap: each starts so much before its source that it overwrites only what has had its last use.
func (v *volume) buffers(buf *[]int32) (first, sheet, last []int32) {
	size := v.cells / v.width * v.stride()
	behind := max(min(reach, v.planes-1)*v.rows+min(reach, v.rows-1), 1)*v.stride() + margin + overshoot
	ahead := size - v.cells + maxRowOrder + overshoot
	first = resize(buf, behind+size+maxRowOrder+2*overshoot)
	return first, first[behind:], first[behind+ahead:]
}

// body returns the position of the body of a run in the column and in the sheet, and its length.
func (v *volume) body(r run) (cell, at, n int) {
	x := min(int(r.from)+v.order, int(r.to))
	return int(r.row)*v.width + x, int(r.row)*v.stride() + margin + x, int(r.to) - x
}

// cellsOf returns the part of a column that a run covers.
func (v *volume) cellsOf(column []int32, r run) []int32 {
	return column[int(r.row)*v.width:][r.from:r.to]
}

// residuals returns the number of cells in all bodies.
func (v *volume) residuals() (n int) {
	for _, r := range v.runs {
		n += max(int(r.to-r.from)-v.order, 0)
	}
	return n
}

// findRuns sets the runs from a bitmap of the cells that hold multiples, or from nil if all do.
func (v *volume) findRuns(bitmap []byte) {
	v.runs = v.runs[:0]
	for row := range v.cells / v.width {
		start, end := row*v.width, (row+1)*v.width
		if bitmap == nil {
			v.runs = append(v.runs, run{int32(row), 0, int32(v.width)})
			continue
		}
		for from, to := range stretches(bitmap, start, end, true) {
			v.runs = append(v.runs, run{int32(row), int32(from - start), int32(to - start)})
		}
	}
}

// stretches yields the ranges between start and end in which the bits of a bitmap have a value.
func stretches(bitmap []byte, start, end int, value bool) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from := nextBit(bitmap, start, end, value); from < end; {
			to := nextBit(bitmap, from, end, !value)
			if !yield(from, to) {
				return
			}
			from = nextBit(bitmap, to, end, value)
		}
	}
}

// nextBit returns the first bit from at on that has a value, or end if there is none before it.
func nextBit(bitmap []byte, at, end int, value bool) int {
	for ; at < end; at += spanBits {
		span := bitsAt(bitmap, at)
		if !value {
			span = ^span
		}
		if skip := bits.TrailingZeros64(span); skip < spanBits {
			return min(at+skip, end)
		}
	}
	return end
}

// eachRow yields the number and the runs of each row.
func (v *volume) eachRow() iter.Seq2[int, []run] {
	return func(yield func(int, []run) bool) {
		rest := v.runs
		for row := range v.cells / v.width {
			n := 0
			for n < len(rest) && int(rest[n].row) == row {
				n++
			}
			if !yield(row, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// fillGaps gives each place in a row of the sheet that is in no body the value of the nearest that
// is, or of the left one in a tie. So neither a coast nor the end of a row disturbs a prediction.
func (v *volume) fillGaps(sheet []int32, row int, runs []run) {
	start := row * v.stride()
	from, left := start, int32(0)
	for _, r := range runs {
		if _, at, n := v.body(r); n > 0 {
			middle := from
			if from > start {
				middle = (from + at + 1) / 2
			}
			setAll(sheet[from:middle], left)
			setAll(sheet[middle:at], sheet[at])
			from, left = at+n, sheet[at+n-1]
		}
	}
	setAll(sheet[from:start+v.stride()], left)
}

func setAll(p []int32, v int32) {
	for i := range p {
		p[i] = v
	}
}
