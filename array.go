package ckpt

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/layout"
)

// Array is one box of a global row-major array of the given shape, held
// row-major in data. T is any type without pointers.
//
// A rank repeats the name for more boxes, and may leave it out if it has none.
// The boxes of all ranks must cover the array exactly once when it is saved. A
// restore takes any boxes, and they may overlap.
func Array[T any](name string, data []T, shape []int, box layout.Box) Var {
	return Var{name: name, kind: layout.KindArray, state: &arrayState{reflect.TypeFor[T](), bytesOf(data), len(data), shape, box}}
}

// Halo says that the data of an [Array] has, along each axis, low cells before
// the box and high cells after it. They are neither saved nor restored. Nil
// stands for zeros.
func (v Var) Halo(low, high []int) Var {
	v.low, v.high = low, high
	return v
}

// Sparse lets the boxes of an [Array] leave holes. A restore leaves the cells
// that were not saved as they are.
func (v Var) Sparse() Var {
	v.sparse = true
	return v
}

type arrayState struct {
	goType reflect.Type
	data   []byte
	length int
	shape  []int
	box    layout.Box
}

// view checks the box against the shape and the slice, and returns the memory.
func (s *arrayState) view(v *Var) (grid.View, error) {
	view := grid.View{Data: s.data, Box: s.box, Elem: int(s.goType.Size())}
	if !s.box.Within(s.shape) {
		return view, fmt.Errorf("box %v lies outside shape %v", s.box, s.shape)
	}
	if v.low != nil || v.high != nil {
		view.Box = layout.Box{Offset: slices.Clone(s.box.Offset), Size: slices.Clone(s.box.Size)}
		for side, halo := range [][]int{v.low, v.high} {
			if halo != nil && (len(halo) != len(s.shape) || slices.Min(halo) < 0 || slices.Max(halo) > layout.MaxBytes) {
				return view, fmt.Errorf("halo %v does not fit shape %v", halo, s.shape)
			}
			for i, n := range halo {
				view.Box.Size[i] += n
				if side == 0 {
					view.Box.Offset[i] -= n
				}
			}
		}
	}
	need := 1.0 // a float, so that an absurd halo cannot overflow into a match
	for _, n := range view.Box.Size {
		need *= float64(n)
	}
	if need != float64(s.length) && (s.box.Len() > 0 || s.length > 0) {
		return view, fmt.Errorf("the slice has %d elements, but box %v and its halo have %.0f", s.length, s.box, need)
	}
	return view, nil
}

func (s *arrayState) shares(v *Var) ([]share, error) {
	sh, err := newShare(v, s.goType)
	if err != nil {
		return nil, err
	}
	sh.Shape = slices.Clone(s.shape)
	if err := sh.Check(); err != nil {
		return nil, err
	}
	view, err := s.view(v)
	sh.boxes = []stage.Source{{Box: s.box, View: view, Narrow: sh.narrow}}
	return []share{sh}, err
}

func (s *arrayState) load(v *Var, stored *variable) (*load, error) {
	if !slices.Equal(s.shape, stored.Shape) {
		return nil, fmt.Errorf("shape %v was saved as %v", s.shape, stored.Shape)
	}
	convert, err := elem.NewConverter(s.goType, stored.Type)
	if err != nil {
		return nil, err
	}
	view, err := s.view(v)
	want := fetch.Want{Array: stored.data, Box: s.box, Into: view, Convert: convert, Holes: v.sparse}
	return &load{
		wants: func(layout.Box) []fetch.Want { return []fetch.Want{want} },
		size:  len(s.data),
		keep: func() func() {
			old := bytes.Clone(s.data)
			return func() { copy(s.data, old) }
		},
	}, err
}
