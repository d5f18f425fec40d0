package elem

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/layout"
)

// Word returns the width (1, 2, 4 or 8) of the numbers that make up most of t.
// It divides t.Size.
func Word(t *layout.Type) int {
	var bytesByWidth [9]int
	tally(&bytesByWidth, t, 1)
	word := 1
	for w := 2; w <= 8 && t.Size%w == 0; w *= 2 {
		if bytesByWidth[w] > 0 && bytesByWidth[w] >= bytesByWidth[word] {
			word = w
		}
	}
	return word
}

func tally(bytesByWidth *[9]int, t *layout.Type, times int) {
	switch t.Class {
	case layout.Vector:
		tally(bytesByWidth, t.Elem, times*t.Len)
	case layout.Struct:
		for _, f := range t.Fields {
			tally(bytesByWidth, f.Type, times)
		}
	default:
		bytesByWidth[width(t)] += times * t.Size
	}
}

// width returns the size of one number of scalar t.
func width(t *layout.Type) int {
	if t.Class == layout.Complex {
		return t.Size / 2
	}
	return t.Size
}

// ClearPadding zeroes the bytes of each element that belong to no field.
func ClearPadding(t *layout.Type, data []byte) {
	if n := len(data) / t.Size; n > 0 {
		clearPadding(t, data, n, t.Size)
	}
}

// clearPadding works on n values of type t that lie stride bytes apart.
func clearPadding(t *layout.Type, data []byte, n, stride int) {
	switch {
	case payload(t) == t.Size:
	case t.Class == layout.Vector:
		for i := range n {
			clearPadding(t.Elem, data[i*stride:], t.Len, t.Elem.Size)
		}
	default:
		end := 0
		for _, f := range t.Fields {
			clearStrided(data[end:], f.Offset-end, n, stride)
			clearPadding(f.Type, data[f.Offset:], n, stride)
			end = f.Offset + f.Type.Size
		}
		clearStrided(data[end:], t.Size-end, n, stride)
	}
}

func clearStrided(data []byte, size, n, stride int) {
	for i := 0; size > 0 && i < n; i++ {
		clear(data[i*stride:][:size])
	}
}

// payload returns how many bytes of t are not padding.
func payload(t *layout.Type) int {
	var bytesByWidth [9]int
	tally(&bytesByWidth, t, 1)
	return bytesByWidth[1] + bytesByWidth[2] + bytesByWidth[4] + bytesByWidth[8]
}

// FirstNonFinite returns the index of the first element that holds a NaN or an
// infinity, or -1.
func FirstNonFinite(t *layout.Type, data []byte) int {
	n := len(data) / t.Size
	if i := finitePrefix(t, data, n, t.Size); i < n {
		return i
	}
	return -1
}

// finitePrefix returns how many of n values, stride bytes apart, precede the
// first that is not finite.
func finitePrefix(t *layout.Type, data []byte, n, stride int) int {
	switch {
	case n == 0 || t.Size == 0:
	case t.Class == layout.Float || t.Class == layout.Complex:
		for at := 0; at < t.Size; at += width(t) {
			n = finiteFloats(data[at:], width(t), n, stride)
		}
	case t.Class == layout.Struct:
		for _, f := range t.Fields {
			n = finitePrefix(f.Type, data[f.Offset:], n, stride)
		}
	case t.Class == layout.Vector && stride == t.Size:
		return finitePrefix(t.Elem, data, n*t.Len, t.Elem.Size) / t.Len
	case t.Class == layout.Vector:
		for i := range n {
			if finitePrefix(t.Elem, data[i*stride:], t.Len, t.Elem.Size) < t.Len {
				return i
			}
		}
	}
	return n
}

func finiteFloats(data []byte, size, n, stride int) int {
	// The exponent lies in the last two bytes, and is all ones in NaN and Inf.
	exponent := uint16(0x7ff0)
	if size == 4 {
		exponent = 0x7f80
	}
	for i, end := 0, size; i < n; i, end = i+1, end+stride {
		if binary.LittleEndian.Uint16(data[end-2:end])&exponent == exponent {
			return i
		}
	}
	return n
}

// Fold returns the type of an array of the given shape, as one element.
func Fold(t *layout.Type, shape []int) (*layout.Type, error) {
	for _, n := range slices.Backward(shape) {
		if n < 0 || n > layout.MaxElemSize/max(t.Size, 1) {
			return nil, fmt.Errorf("an element of shape %v exceeds the limit of %d bytes", shape, layout.MaxElemSize)
		}
		t = &layout.Type{Class: layout.Vector, Size: n * t.Size, Len: n, Elem: t}
	}
	return t, nil
}
