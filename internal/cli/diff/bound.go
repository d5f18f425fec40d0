package diff

import (
	"math"

	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/layout"
)

// useBound holds the variable to the bound that a side records, if any does, and to nothing else.
// The side with the larger bound is the copy.
func (t *tally) useBound() {
	t.Bound = max(t.a.Tolerance, t.b.Tolerance)
	if t.Bound > 0 {
		t.tolerance, t.partners = Tolerance{}, appendPartners(nil, t.a.Type)
	}
}

// appendPartners appends, for each leaf of t, how far away the other part of its complex number
// is among the leaves, or 0.
func appendPartners(dst []int8, t *layout.Type) []int8 {
	switch t.Class {
	case layout.Struct:
		for _, f := range t.Fields {
			dst = appendPartners(dst, f.Type)
		}
	case layout.Vector:
		for at := 0; at < t.Size; at += t.Elem.Size {
			dst = appendPartners(dst, t.Elem)
		}
	case layout.Complex:
		dst = append(dst, 1, -1)
	default:
		dst = append(dst, 0)
	}
	return dst
}

// measureLeaf returns the distance between leaf i of two elements.
func (t *tally) measureLeaf(i int, a, b []byte) distance {
	la, lb := t.leavesA[i], t.leavesB[i]
	d := t.measure(la, lb, a, b)
	if t.Bound == 0 || la.Class != layout.Float || math.IsInf(d.size, 0) {
		return d
	}
	original, rounded := la.Float(a), lb.Float(b)
	if t.a.Tolerance > t.b.Tolerance {
		original, rounded = rounded, original
	}
	switch {
	case math.Float64bits(original) == math.Float64bits(rounded):
		return distance{}
	case original == 0 || math.Abs(original) >= quantize.Fill:
		return distance{true, d.size}
	}
	if j := i + int(t.partners[i]); j != i {
		d.size = math.Hypot(d.size, t.measure(t.leavesA[j], t.leavesB[j], a, b).size)
	}
	return distance{d.size > t.Bound, d.size}
}
