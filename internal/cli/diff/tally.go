package diff

import (
	"bytes"
	"fmt"
	"math"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/layout"
)

// A tally gathers the differences of one variable.
type tally struct {
	Result
	tolerance        Tolerance
	a, b             *layout.Array
	sameType         bool
	leavesA, leavesB []window.Leaf // in pairs
	partners         []int8        // of those, if there is a bound
	largest          distance
}

// A distance ranks differences: all those beyond the tolerance come above the rest.
type distance struct {
	beyond bool
	size   float64
}

func (d distance) exceeds(other distance) bool {
	if d.beyond != other.beyond {
		return d.beyond
	}
	return d.size > other.size
}

// newTally pairs the leaves of two types by name. They may differ in width and order.
func newTally(a, b *layout.Array, tolerance Tolerance) (_ *tally, alike bool) {
	t := &tally{Result: Result{Name: a.Name}, tolerance: tolerance, a: a, b: b, sameType: a.Type.Equal(b.Type), leavesA: window.Leaves(a.Type)}
	if t.sameType {
		t.leavesB = t.leavesA
		return t, true
	}
	named := map[string]window.Leaf{}
	for _, l := range window.Leaves(b.Type) {
		named[l.Name(b.Type)] = l
	}
	for _, l := range t.leavesA {
		other := named[l.Name(a.Type)]
		if l.Class != other.Class && (!integral(l) || !integral(other)) {
			return nil, false
		}
		t.leavesB = append(t.leavesB, other)
	}
	return t, len(named) == len(t.leavesA)
}

func integral(l window.Leaf) bool { return l.Class == layout.Int || l.Class == layout.Uint }

func (t *tally) result() Result {
	switch r := &t.Result; {
	case r.Differing+r.OnlyA+r.OnlyB > 0:
		r.Status = Different
	case r.Largest != nil:
		r.Status = Close
	default:
		r.Status = Equal
	}
	return t.Result
}

// run compares two runs that have the same number of elements, in rising order of place.
func (t *tally) run(a, b []byte, place func(n int) Place) {
	sizeA, sizeB := t.a.Type.Size, t.b.Type.Size
	t.Compared += len(a) / sizeA
	if t.sameType && bytes.Equal(a, b) {
		return
	}
	var largest distance
	at, leaf := -1, 0
	for n := range len(a) / sizeA {
		x, y, beyond := a[n*sizeA:], b[n*sizeB:], false
		for i := range t.leavesA {
			d := t.measureLeaf(i, x, y)
			beyond = beyond || d.beyond
			if d.exceeds(largest) {
				largest, at, leaf = d, n, i
			}
		}
		if beyond {
			t.Differing++
		}
	}
	if at < 0 || t.largest.exceeds(largest) {
		return
	}
	if p := place(at); largest.exceeds(t.largest) || p.before(t.Largest.Place) {
		la, lb := t.leavesA[leaf], t.leavesB[leaf]
		t.largest = largest
		t.Largest = &Gap{Place: p, Field: la.Name(t.a.Type), A: show(la, lb, a[at*sizeA:]), B: show(lb, la, b[at*sizeB:])}
		if size := largest.size; !math.IsInf(size, 0) {
			t.Largest.Size = &size
		}
	}
}

// measure returns the distance between two values, which is zero if they are equal.
func (t *tally) measure(la, lb window.Leaf, a, b []byte) distance {
	if la.Class == lb.Class && la.Size == lb.Size && la.Bits(a) == lb.Bits(b) {
		return distance{}
	}
	x, y := la.Float(a), lb.Float(b)
	size := math.Abs(x - y)
	switch {
	case la.Class == layout.Bool:
		return distance{size > 0, size}
	case la.Class != layout.Float:
		// A float64 cannot tell large integers apart.
		if (x < 0) == (y < 0) {
			size = float64(max(la.Bits(a), lb.Bits(b)) - min(la.Bits(a), lb.Bits(b)))
		}
	case x == y, la.Size != lb.Size && math.Float64bits(x) == math.Float64bits(y):
		return distance{}
	case math.IsNaN(size) || math.IsInf(size, 0):
		return distance{true, math.Inf(1)}
	}
	return distance{size > t.tolerance.Absolute+t.tolerance.Relative*max(math.Abs(x), math.Abs(y)), size}
}

// show prints a leaf so that it never looks like the other one, which differs.
func show(l, other window.Leaf, element []byte) string {
	switch x := l.Float(element); {
	case math.IsNaN(x):
		return fmt.Sprintf("NaN(%#x)", l.Bits(element))
	case l.Class == layout.Float && l.Size < other.Size:
		return fmt.Sprint(x)
	}
	return string(l.Append(nil, element))
}

// unmatched counts elements that only one side has, and that start at the given place.
func (t *tally) unmatched(onlyA, onlyB int, place func(n int) Place) {
	if onlyA+onlyB == 0 {
		return
	}
	t.OnlyA += onlyA
	t.OnlyB += onlyB
	if p := place(0); t.Unmatched == nil || p.before(*t.Unmatched) {
		t.Unmatched = &p
	}
}
