package elem

import (
	"fmt"
	"math"

	"github.com/ckpt-go/ckpt/layout"
)

// Single returns t with each float64 as float32 and each complex128 as
// complex64. It is an error if t holds neither.
func Single(t *layout.Type) (*layout.Type, error) {
	s := single(t)
	if s == t {
		return nil, fmt.Errorf("%v holds no float64 or complex128 to store in single precision", t)
	}
	return s, nil
}

// single returns t itself if nothing changes.
func single(t *layout.Type) *layout.Type {
	switch t.Class {
	case layout.Float, layout.Complex:
		if width(t) == 8 {
			return scalar(t.Class, t.Size/2)
		}
	case layout.Vector:
		if e := single(t.Elem); e != t.Elem {
			return &layout.Type{Class: layout.Vector, Size: t.Len * e.Size, Len: t.Len, Elem: e}
		}
	case layout.Struct:
		return singleStruct(t)
	default:
	}
	return t
}

// singleStruct gives each field its natural alignment, as Go does.
func singleStruct(t *layout.Type) *layout.Type {
	s := &layout.Type{Class: layout.Struct}
	changed := false
	for _, f := range t.Fields {
		ft := single(f.Type)
		changed = changed || ft != f.Type
		offset := alignFor(ft, s.Size)
		s.Fields = append(s.Fields, layout.Field{Name: f.Name, Offset: offset, Type: ft})
		s.Size = offset + ft.Size
	}
	if !changed {
		return t
	}
	s.Size = alignFor(s, s.Size)
	return s
}

// alignFor rounds offset up to a multiple of the widest number in t.
func alignFor(t *layout.Type, offset int) int {
	switch t.Class {
	case layout.Vector:
		return alignFor(t.Elem, offset)
	case layout.Struct:
		for _, f := range t.Fields {
			offset = alignFor(f.Type, offset)
		}
		return offset
	default:
		return (offset + width(t) - 1) &^ (width(t) - 1)
	}
}

// A Narrower rounds elements to single precision. It is safe for concurrent use.
type Narrower struct{ program program }

// NewNarrower returns a Narrower from t to [Single] of t.
func NewNarrower(t *layout.Type) *Narrower {
	// The two types differ only in their floats, so compile cannot fail.
	p, _ := compile(Native{Type: single(t)}, t, func(_, _ *layout.Type) kernel { return narrow })
	return &Narrower{p}
}

// Narrow rounds all the elements of src into dst, which must have room for them
// and must not overlap src. It refuses a finite value that would become infinite.
func (n *Narrower) Narrow(dst, src []byte) error {
	return n.program.run(dst, src)
}

func narrow(dst, src []byte, s strides) error {
	const roundsToInf = 0x1p128 - 0x1p103
	for i := range s.n {
		x := *at[float64](src, i*s.src)
		if size := math.Abs(x); size >= roundsToInf && size <= math.MaxFloat64 {
			return fmt.Errorf("the value %v is too large for float32", x)
		}
		*at[float32](dst, i*s.dst) = float32(x)
	}
	return nil
}
