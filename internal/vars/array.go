package vars

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// Array is one box of a global row-major array of the given shape.
func Array(name string, t elem.Native, data Memory, shape []int, box layout.Box) Var {
	return Var{name: name, kind: layout.KindArray, memory: data, shape: shape, box: box}.typed(t)
}

// Halo says that the memory of an Array has, along each axis, low cells before
// the box and high cells after it. Nil stands for zeros.
func (v Var) Halo(low, high []int) Var {
	v.low, v.high = low, high
	return v
}

// Sparse lets the boxes of an Array leave holes.
func (v Var) Sparse() Var {
	v.sparse = true
	return v
}

// arrayRegion checks the box against the shape, and the box and halo against the memory.
func (v *Var) arrayRegion() (region, error) {
	length, err := countElements(v.memory, v.element.Size)
	if err != nil {
		return region{}, err
	}
	if !v.box.Within(v.shape) {
		return region{}, fmt.Errorf("box %v lies outside shape %v", v.box, v.shape)
	}
	held := v.box
	if v.low != nil || v.high != nil {
		held = layout.Box{Offset: slices.Clone(v.box.Offset), Size: slices.Clone(v.box.Size)}
		for side, halo := range [][]int{v.low, v.high} {
			if halo != nil && (len(halo) != len(v.shape) || slices.Min(halo) < 0 || slices.Max(halo) > layout.MaxBytes) {
				return region{}, fmt.Errorf("halo %v does not fit shape %v", halo, v.shape)
			}
			for i, n := range halo {
				held.Size[i] += n
				if side == 0 {
					held.Offset[i] -= n
				}
			}
		}
	}
	need := 1.0 // a float, so that an absurd halo cannot overflow into a match
	for _, n := range held.Size {
		need *= float64(n)
	}
	if need != float64(length) && (v.box.Len() > 0 || length > 0) {
		return region{}, fmt.Errorf("the slice has %d elements, but box %v and its halo have %.0f", length, v.box, need)
	}
	return region{memory: v.memory, box: v.box, held: held, size: v.element.Size}, nil
}

// addArray makes the box of v the contribution.
func (c *contribution) addArray(v *Var) error {
	c.Shape = slices.Clone(v.shape)
	if err := c.Check(); err != nil {
		return err
	}
	r, err := v.arrayRegion()
	c.regions = []region{r}
	return err
}
