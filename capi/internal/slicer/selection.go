package slicer

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// An Axis is an ascending series of indexes: those of List or, if that is nil, Len of them that
// begin at Start and lie Step apart.
type Axis struct {
	Start, Step, Len int
	List             []int // has Len items
}

func (a *Axis) at(i int) int {
	if a.List != nil {
		return a.List[i]
	}
	return a.Start + i*a.Step
}

// below returns how many of the indexes are less than x.
func (a *Axis) below(x int) int {
	if a.List != nil {
		n, _ := slices.BinarySearch(a.List, x)
		return n
	}
	return min(max(x-a.Start+a.Step-1, 0)/a.Step, a.Len)
}

// within returns the range of the series whose indexes lie in a box, along one of its axes.
func (a *Axis) within(box layout.Box, axis int) (lo, hi int) {
	return a.below(box.Offset[axis]), a.below(box.Offset[axis] + box.Size[axis])
}

// dense reports whether the series, which is not empty, has no gaps.
func (a *Axis) dense() bool { return a.at(a.Len-1)-a.at(0) == a.Len-1 }

// fits reports whether the series has indexes, and they ascend from 0 or more to less than n.
func (a *Axis) fits(n int) bool {
	if a.List == nil {
		return a.Len > 0 && a.Step > 0 && a.Step <= n && a.Start >= 0 && a.Start < n && a.Len-1 <= (n-1-a.Start)/a.Step
	}
	last := -1
	for _, x := range a.List {
		if x <= last {
			return false
		}
		last = x
	}
	return a.Len > 0 && a.Len == len(a.List) && last < n
}

// A Selection is the cells of an array at which the indexes of its axes cross. It is not empty.
// In memory it is dense and row-major.
type Selection struct {
	Array int // an index into the manifest's arrays
	Axes  []Axis
	// Of each element, Width bytes are taken at each of the offsets in Parts. That picks a field
	// of a struct, or some items of a vector.
	Parts Axis
	Width int
	// Mask asks for ones in place of the elements' bytes. They tell stored cells from holes.
	Mask bool
}

func (s *Selection) check(arrays []layout.Array) error {
	if s.Array < 0 || s.Array >= len(arrays) {
		return errs.Mismatch("there is no array %d", s.Array)
	}
	a := &arrays[s.Array]
	fits := len(s.Axes) == len(a.Shape) && s.Width > 0 && s.Parts.fits(a.Type.Size-s.Width+1)
	for i := 0; fits && i < len(s.Axes); i++ {
		fits = s.Axes[i].fits(a.Shape[i])
	}
	if !fits {
		return errs.Mismatch("variable %q: the selection does not fit %v", a.Name, a)
	}
	return nil
}

// cellSize returns the bytes that are taken of each element.
func (s *Selection) cellSize() int { return s.Parts.Len * s.Width }

func (s *Selection) bytes() int {
	n := s.cellSize()
	for _, a := range s.Axes {
		n *= a.Len
	}
	return n
}

// bounds returns the least box that holds the selection.
func (s *Selection) bounds() layout.Box {
	box := layout.Whole(make([]int, len(s.Axes)))
	for i, a := range s.Axes {
		box.Offset[i], box.Size[i] = a.at(0), a.at(a.Len-1)-a.at(0)+1
	}
	return box
}

// touches reports whether any selected cell lies in box.
func (s *Selection) touches(box layout.Box) bool {
	for i := range s.Axes {
		if lo, hi := s.Axes[i].within(box, i); lo == hi {
			return false
		}
	}
	return true
}

// take copies the selected cells of a chunk to their places in dst.
func (s *Selection) take(dst []byte, chunk grid.View) {
	if box := s.bounds(); box.Len()*chunk.Elem == len(dst) && s.cellSize() == chunk.Elem {
		grid.Stream(grid.View{Data: dst, Box: box, Elem: chunk.Elem}, chunk, box.Intersect(chunk.Box))
		return
	}
	s.gather(dst, chunk.Data, chunk.Box, 0)
}

// gather is take for the axes from the given one on. Dst and src hold just those axes.
func (s *Selection) gather(dst, src []byte, box layout.Box, axis int) {
	a, first := &s.Axes[axis], box.Offset[axis]
	lo, hi := a.within(box, axis)
	to, from := len(dst)/a.Len, len(src)/box.Size[axis] // the bytes for one index
	switch {
	case axis+1 < len(s.Axes):
		for i := lo; i < hi; i++ {
			s.gather(dst[i*to:][:to], src[(a.at(i)-first)*from:][:from], box, axis+1)
		}
	case to == from && a.dense():
		copy(dst[lo*to:hi*to], src[(a.at(lo)-first)*from:])
	case to == from:
		for i := lo; i < hi; i++ {
			copy(dst[i*to:][:to], src[(a.at(i)-first)*from:])
		}
	default:
		for i := lo; i < hi; i++ {
			for part := range s.Parts.Len {
				copy(dst[i*to+part*s.Width:][:s.Width], src[(a.at(i)-first)*from+s.Parts.at(part):])
			}
		}
	}
}
