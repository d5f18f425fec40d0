// Package grid works on boxes of arrays. It copies between them, cuts them into tiles,
// finds their overlaps and holes, and exchanges them between ranks.
package grid

import "github.com/ckpt-go/ckpt/layout"

// A View is memory that holds a box of a global array, densely and row-major.
// With a halo, the box may reach outside the array.
type View struct {
	Data []byte
	Box  layout.Box
	Elem int // bytes in an element
}

// Contiguous returns the memory of region, a part of the view that is not empty, if it is one run.
func (v View) Contiguous(region layout.Box) ([]byte, bool) {
	if RunLength(v.Box.Size, region) != region.Len() {
		return nil, false
	}
	return v.Data[Ordinal(v.Box, region.Offset)*v.Elem:][:region.Len()*v.Elem], true
}

// Copy copies region, which both views hold, from src to dst.
func Copy(dst, src View, region layout.Box) {
	Runs(dst, src, region, move)
}

// Stream is like Copy, but does not pull dst into the cache. That is faster if dst is not read soon.
func Stream(dst, src View, region layout.Box) {
	Runs(dst, src, region, streamRun)
	fence()
}

// StreamBytes is Stream for slices of one length. Right after src was checksummed, the two together
// cost little more than one plain copy.
func StreamBytes(dst, src []byte) {
	streamRun(dst, src)
	fence()
}

// move is the built-in copy for slices of one length that do not overlap. It copies long ones in
// pieces, because Go takes a slower way for a megabyte or more on some processors.
func move(dst, src []byte) {
	const piece = 256 << 10
	for len(src) > piece {
		copy(dst, src[:piece])
		dst, src = dst[piece:], src[piece:]
	}
	copy(dst, src)
}

// Runs calls visit with each longest run of region that is contiguous in both
// views. Their elements may differ in size.
func Runs(dst, src View, region layout.Box, visit func(dst, src []byte)) {
	if region.Len() == 0 {
		return
	}
	var dstStride, srcStride, at [layout.MaxAxes]int
	d, s := 0, 0                 // byte offsets of the current run
	ds, ss := dst.Elem, src.Elem // strides of the current axis
	run, outer := 1, len(region.Size)
	for i := outer - 1; i >= 0; i-- {
		if outer == i+1 && ds == run*dst.Elem && ss == run*src.Elem {
			run, outer = run*region.Size[i], i
		}
		d += (region.Offset[i] - dst.Box.Offset[i]) * ds
		s += (region.Offset[i] - src.Box.Offset[i]) * ss
		dstStride[i], srcStride[i] = ds, ss
		ds, ss = ds*dst.Box.Size[i], ss*src.Box.Size[i]
	}
	for {
		visit(dst.Data[d:d+run*dst.Elem], src.Data[s:s+run*src.Elem])
		i := outer - 1
		for ; i >= 0 && at[i] == region.Size[i]-1; i-- {
			d, s, at[i] = d-at[i]*dstStride[i], s-at[i]*srcStride[i], 0
		}
		if i < 0 {
			return
		}
		d, s, at[i] = d+dstStride[i], s+srcStride[i], at[i]+1
	}
}

// Span returns the one-dimensional box from lo up to hi.
func Span(lo, hi int) layout.Box { return layout.Box{Offset: []int{lo}, Size: []int{hi - lo}} }

// Intersect is [layout.Box.Intersect] into the memory of dst.
func Intersect(dst, a, b layout.Box) {
	for i := range dst.Size {
		dst.Offset[i] = max(a.Offset[i], b.Offset[i])
		dst.Size[i] = max(0, min(a.Offset[i]+a.Size[i], b.Offset[i]+b.Size[i])-dst.Offset[i])
	}
}

// Common returns the number of cells that lie in both boxes.
func Common(a, b layout.Box) int {
	n := 1
	for i := range a.Size {
		n *= max(0, min(a.Offset[i]+a.Size[i], b.Offset[i]+b.Size[i])-max(a.Offset[i], b.Offset[i]))
	}
	return n
}
