package codec

import (
	"fmt"
	"iter"

	"github.com/ckpt-go/ckpt/internal/format"
)

const (
	reach    = 3  // the most rows, and the most planes, that a stencil goes back
	maxTaps  = 24 // in a stencil
	maxShift = 14

	// Rows near the edges lack some neighbours, so each class of rows has its own stencil. The
	// classes of a plane are its first rows, the inner ones and the last, and those of a stack are
	// its first planes and the others.
	rowClasses = reach + 2
	classes    = (reach + 1) * rowClasses
)

// A neighbour is a cell that lies so many planes back, rows back and cells to the right. It may be
// in the next row, if that is of an earlier plane.
type neighbour struct{ planes, rows, right int }

// code returns the byte that stands for n.
func (n neighbour) code() byte {
	return byte((n.planes*rowClasses+n.rows+1)*(2*margin+1) + n.right + margin)
}

func neighbourOf(code byte) neighbour {
	row := int(code) / (2*margin + 1)
	return neighbour{row / rowClasses, row%rowClasses - 1, int(code)%(2*margin+1) - margin}
}

// classOf returns the class of a row.
func (v *volume) classOf(row int) int {
	plane, y := v.position(row)
	if y == v.rows-1 && y >= reach {
		return min(plane, reach)*rowClasses + rowClasses - 1
	}
	return min(plane, reach)*rowClasses + min(y, reach)
}

// rowsIn returns how many rows of a stack are in a class.
func (v *volume) rowsIn(class int) int {
	planes, rows := v.planes-class/rowClasses, v.rows-class%rowClasses
	if class/rowClasses < reach {
		planes = min(planes, 1)
	}
	switch y := class % rowClasses; {
	case y == reach:
		rows-- // The last row has a class of its own.
	case y > reach:
		rows = min(v.rows-reach, 1)
	default:
		rows = min(rows, 1)
	}
	return max(planes, 0) * max(rows, 0)
}

// has reports whether all rows of a class have a neighbour, and have decoded it before themselves.
func (v *volume) has(class int, n neighbour) bool {
	y := class % rowClasses
	switch {
	case n.planes > class/rowClasses || n.rows > y:
		return false
	case n.rows < 0:
		return n.planes > 0 && y <= reach && y < v.rows-1
	}
	return n.planes > 0 || n.rows > 0
}

// offset returns where a neighbour lies in the sheet.
func (v *volume) offset(n neighbour) int32 {
	return int32(n.right - (n.planes*v.rows+n.rows)*v.stride())
}

// A weight is one term of a weighted sum: the entry at an offset, multiplied by a factor.
type weight struct{ offset, factor int32 }

// Stencils predict the entries of a sheet. Their factors count in units of 2^-shift.
type stencils struct {
	shift      int
	neighbours [classes][]neighbour
	weights    [classes][]weight
}

func (s *stencils) of(v *volume, row int) []weight { return s.weights[v.classOf(row)] }

// setLorenzo sets stencils that are exact wherever a sheet is constant along one of its outer axes.
func (s *stencils) setLorenzo(v *volume) {
	s.shift = 0
	for class := range classes {
		s.neighbours[class], s.weights[class] = s.neighbours[class][:0], s.weights[class][:0]
		for _, n := range [...]neighbour{{0, 1, 0}, {1, 0, 0}, {1, 1, 0}} {
			if v.has(class, n) {
				s.add(v, class, n, int32(1-2*n.planes*n.rows))
			}
		}
	}
}

func (s *stencils) add(v *volume, class int, n neighbour, factor int32) {
	s.neighbours[class], s.weights[class] = append(s.neighbours[class], n), append(s.weights[class], weight{v.offset(n), factor})
}

func (s *stencils) write(w *writer, v *volume) {
	w.uvarint(s.shift)
	for class, weights := range s.weights {
		if v.rowsIn(class) > 0 {
			w.uvarint(len(weights))
			for i, t := range weights {
				w.bytes(s.neighbours[class][i].code())
				w.varint(t.factor)
			}
		}
	}
}

func (s *stencils) read(r *format.Reader, v *volume) {
	s.shift = r.Int()
	if s.shift > maxShift {
		r.Fail(fmt.Errorf("a stencil has the shift %d", s.shift))
	}
	for class := range s.weights {
		s.weights[class] = s.weights[class][:0]
		if v.rowsIn(class) == 0 {
			continue
		}
		taps := r.Int()
		for i := 0; i < taps && r.Err() == nil; i++ {
			n := neighbourOf(r.Byte())
			if i == maxTaps || !v.has(class, n) {
				r.Fail(fmt.Errorf("rows of class %d cannot have %v as neighbour %d", class, n, i))
			}
			s.weights[class] = append(s.weights[class], weight{v.offset(n), readVarint(r)})
		}
	}
}

// The kernels below compute on wrapping integers, so every processor gets the same result, and an
// overflow only makes a bad prediction. Each may overshoot n in the slice that it writes.

func weighOne(src []int32, at int, weights []weight) (sum int32) {
	for _, w := range weights {
		sum += w.factor * src[at+int(w.offset)]
	}
	return sum
}

// weigh sets dst[:n] to the weighted sums around the entries of src from at on, plus bias.
func weigh(dst, src []int32, at, n int, weights []weight, bias int32) {
	if n == 0 || weighVector(dst, src, at, n, weights, bias) {
		return
	}
	for i, sums := range weighBlocks(src, at, n, weights, bias) {
		copy(dst[i:], sums)
	}
}

// weighBlocks yields the sums of weigh a block at a time, each with its index.
func weighBlocks(src []int32, at, n int, weights []weight, bias int32) iter.Seq2[int, []int32] {
	return func(yield func(int, []int32) bool) {
		var block [256]int32
		for i := 0; i < n; i += len(block) {
			sums := block[:min(n-i, len(block))]
			setAll(sums, bias)
			addTerms(sums, src, at+i, weights)
			if !yield(i, sums) {
				return
			}
		}
	}
}

func addTerms(sums, src []int32, at int, weights []weight) {
	from := func(w weight) []int32 { return src[at+int(w.offset):][:len(sums)] }
	for ; len(weights) >= 4; weights = weights[4:] {
		a, b, c, d := from(weights[0]), from(weights[1]), from(weights[2]), from(weights[3])
		fa, fb, fc, fd := weights[0].factor, weights[1].factor, weights[2].factor, weights[3].factor
		for i := range sums {
			sums[i] += fa*a[i] + fb*b[i] + fc*c[i] + fd*d[i]
		}
	}
	for _, w := range weights {
		for i, x := range from(w) {
			sums[i] += w.factor * x
		}
	}
}

// fold sets residuals[:n] to those of the entries of the sheet from at on. A prediction has a
// fraction, which makes one sign of the residual the likelier. That sign gets the smaller codes.
func fold(residuals []uint32, sheet []int32, at, n int, weights []weight, shift int) {
	if n == 0 || foldVector(residuals, sheet, at, n, weights, shift) {
		return
	}
	for from, sums := range weighBlocks(sheet, at, n, weights, 1<<shift>>1) {
		entries, out := sheet[at+from:][:len(sums)], residuals[from:][:len(sums)]
		for i, sum := range sums {
			prediction, flip := splitSum(sum, shift)
			out[i] = zigzag(((entries[i] - prediction) ^ flip) - flip)
		}
	}
}

// unfold undoes fold.
func unfold(residuals []uint32, sheet []int32, at, n int, weights []weight, shift int) {
	if n == 0 || unfoldVector(residuals, sheet, at, n, weights, shift) {
		return
	}
	for from, sums := range weighBlocks(sheet, at, n, weights, 1<<shift>>1) {
		entries, in := sheet[at+from:][:len(sums)], residuals[from:][:len(sums)]
		for i, sum := range sums {
			prediction, flip := splitSum(sum, shift)
			entries[i] = prediction + (unzigzag(in[i]) ^ flip) - flip
		}
	}
}

// splitSum takes a weighted sum plus a half. Flip is -1 if the prediction was rounded down, and else 0.
func splitSum(sum int32, shift int) (prediction, flip int32) {
	return sum >> (shift & 31), sum << 1 << ((31 - shift) & 31) >> 31
}

// zigzag numbers the integers in the order 0, -1, 1, -2 and so on.
func zigzag(v int32) uint32   { return uint32(v<<1 ^ v>>31) }
func unzigzag(u uint32) int32 { return int32(u>>1) ^ -int32(u&1) }

// addUp replaces p[:n] by its running sums.
func addUp(p []int32, n int) {
	if addUpVector(p, n) {
		return
	}
	sum := int32(0)
	for i, v := range p[:n] {
		sum += v
		p[i] = sum
	}
}
