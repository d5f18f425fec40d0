package vars

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/layout"
)

// Array is one box of a global row-major array of the given shape.
func Array(name string, t elem.Native, data Memory, shape []int, box layout.Box) Var {
	return typed(name, layout.KindArray, t, &arrayState{t, data, shape, box})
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

type arrayState struct {
	element elem.Native
	data    Memory
	shape   []int
	box     layout.Box
}

// region checks the box against the shape, and the box and halo against the memory.
func (s *arrayState) region(v *Var) (region, error) {
	length, err := countElements(s.element, s.data.Size())
	if err != nil {
		return region{}, err
	}
	if !s.box.Within(s.shape) {
		return region{}, fmt.Errorf("box %v lies outside shape %v", s.box, s.shape)
	}
	held := s.box
	if v.low != nil || v.high != nil {
		held = layout.Box{Offset: slices.Clone(s.box.Offset), Size: slices.Clone(s.box.Size)}
		for side, halo := range [][]int{v.low, v.high} {
			if halo != nil && (len(halo) != len(s.shape) || slices.Min(halo) < 0 || slices.Max(halo) > layout.MaxBytes) {
				return region{}, fmt.Errorf("halo %v does not fit shape %v", halo, s.shape)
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
	if need != float64(length) && (s.box.Len() > 0 || length > 0) {
		return region{}, fmt.Errorf("the slice has %d elements, but box %v and its halo have %.0f", length, s.box, need)
	}
	return region{memory: s.data, box: s.box, held: held, size: s.element.Size}, nil
}

func (s *arrayState) contributions(v *Var) ([]contribution, error) {
	c, err := dataOf(v, s.element)
	if err != nil {
		return nil, err
	}
	c.Shape = slices.Clone(s.shape)
	if err := c.Check(); err != nil {
		return nil, err
	}
	r, err := s.region(v)
	c.regions = []region{r}
	return []contribution{c}, err
}

func (s *arrayState) load(v *Var, stored *storedVar) (*load, error) {
	if !slices.Equal(s.shape, stored.Shape) {
		return nil, fmt.Errorf("shape %v was saved as %v", s.shape, stored.Shape)
	}
	l, err := newLoad(s.element, stored)
	if err != nil {
		return nil, err
	}
	r, err := s.region(v)
	l.backUp, l.backUpSize = r.backUp, s.data.Size()
	l.wants = func(layout.Box) []fetch.Want {
		return []fetch.Want{{Array: stored.data, Box: s.box, Into: l.destination(r), Convert: l.element.Convert, Holes: v.sparse}}
	}
	return l, err
}
