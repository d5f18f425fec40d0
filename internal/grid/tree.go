package grid

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/layout"
)

const leafSize = 8

// A Tree finds which of many boxes overlap a given one.
type Tree struct {
	boxes []layout.Box
	root  *branch
}

type branch struct {
	bounds      layout.Box
	members     []int // of a leaf
	left, right *branch
}

// NewTree indexes boxes, which have the same axes.
func NewTree(boxes []layout.Box) *Tree {
	t := &Tree{boxes: boxes}
	if len(boxes) > 0 {
		members := make([]int, len(boxes))
		for i := range members {
			members[i] = i
		}
		t.root = t.build(members)
	}
	return t
}

func (t *Tree) build(members []int) *branch {
	b := &branch{bounds: layout.Whole(t.boxes[0].Size)}
	// Split along the axis that the most boxes would fit on, end to end.
	axis, most := 0, 0.0
	for i := range b.bounds.Size {
		lo, hi, total := t.boxes[members[0]].Offset[i], 0, 0.0
		for _, m := range members {
			box := &t.boxes[m]
			lo, hi = min(lo, box.Offset[i]), max(hi, box.Offset[i]+box.Size[i])
			total += float64(box.Size[i])
		}
		b.bounds.Offset[i], b.bounds.Size[i] = lo, hi-lo
		if fit := float64(hi-lo) / total; fit > most {
			axis, most = i, fit
		}
	}
	if len(members) <= leafSize {
		b.members = members
		return b
	}
	slices.SortFunc(members, func(m, n int) int { return cmp.Compare(t.boxes[m].Offset[axis], t.boxes[n].Offset[axis]) })
	b.left, b.right = t.build(members[:len(members)/2]), t.build(members[len(members)/2:])
	return b
}

// Bounds returns the least box that holds all the boxes, of which there must be some.
func (t *Tree) Bounds() layout.Box { return t.root.bounds }

// Search calls visit with the index of each box that overlaps box.
func (t *Tree) Search(box layout.Box, visit func(i int)) { t.search(t.root, box, visit) }

func (t *Tree) search(b *branch, box layout.Box, visit func(int)) {
	if b == nil || !b.bounds.Overlaps(box) {
		return
	}
	for _, m := range b.members {
		if t.boxes[m].Overlaps(box) {
			visit(m)
		}
	}
	t.search(b.left, box, visit)
	t.search(b.right, box, visit)
}
