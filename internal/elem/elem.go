// Package elem works on elements, the fixed-size and pointer-free values of which
// stored arrays consist. It describes Go types as a [layout.Type], converts between
// such types, and scans buffers of elements. Buffers need no alignment.
package elem

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/ckpt-go/ckpt/layout"
)

// These are the commonest element types. [Of] returns the same pointers for them.
var (
	Byte    = &layout.Type{Class: layout.Uint, Size: 1}
	Int64   = &layout.Type{Class: layout.Int, Size: 8}
	Float32 = &layout.Type{Class: layout.Float, Size: 4}
	Float64 = &layout.Type{Class: layout.Float, Size: 8}
)

// A Native is the type of the elements in a program's memory.
type Native struct {
	*layout.Type
	// Optional holds the struct fields within Type that a checkpoint may lack.
	Optional map[*layout.Field]bool

	// Of validates each Go type once, since programs build their variables at every step.
	validated bool
	err       error
}

// Validate returns an error unless the type is consistent and can be stored.
func (n Native) Validate() error {
	if n.validated {
		return n.err
	}
	return n.Type.Validate()
}

var described sync.Map // reflect.Type to Native

// Of describes the Go type t. If t cannot be an element, as when it holds a
// pointer, the result has a nil Type, and its Validate says why.
func Of(t reflect.Type) Native {
	if n, ok := described.Load(t); ok {
		return n.(Native)
	}
	n := Native{Optional: map[*layout.Field]bool{}, validated: true}
	stored, err := n.describe(t)
	if err == nil {
		err = stored.Validate()
	}
	if err == nil {
		n.Type = stored
	} else {
		n.err = fmt.Errorf("element type %v: %w", t, err)
	}
	first, _ := described.LoadOrStore(t, n)
	return first.(Native)
}

// describe returns the type of a part of an element, and notes its optional fields in n.
func (n Native) describe(t reflect.Type) (*layout.Type, error) {
	size := int(t.Size())
	if class, ok := scalarClass(t.Kind()); ok {
		return scalar(class, size), nil
	}
	switch t.Kind() {
	case reflect.Array:
		e, err := n.describe(t.Elem())
		return &layout.Type{Class: layout.Vector, Size: size, Len: t.Len(), Elem: e}, Under("[]", err)
	case reflect.Struct:
		return n.describeStruct(t)
	default:
		return nil, fmt.Errorf("%v is not a number or bool, nor an array or struct of those", t)
	}
}

func (n Native) describeStruct(t reflect.Type) (*layout.Type, error) {
	for f := range t.Fields() {
		// Restoring overwrites padding, where the collector must expect no pointer.
		if f.Name == "_" && !PointerFree(f.Type) {
			return nil, Under("._", fmt.Errorf("padding of type %v holds a pointer", f.Type))
		}
	}
	members, err := Members(t)
	if err != nil {
		return nil, err
	}
	d := &layout.Type{Class: layout.Struct, Size: int(t.Size())}
	for _, m := range members {
		ft, err := n.describe(m.Field.Type)
		if m.Skip {
			err = errors.New(`ckpt:"-" cannot skip part of an element, which is stored whole; move the field to a slice of its own`)
		}
		if err != nil {
			return nil, Under("."+m.Field.Name, err)
		}
		d.Fields = append(d.Fields, layout.Field{Name: m.Name, Offset: int(m.Field.Offset), Type: ft})
	}
	for i, m := range members {
		n.Optional[&d.Fields[i]] = m.Optional
	}
	return d, nil
}

func scalarClass(k reflect.Kind) (layout.Class, bool) {
	switch k {
	case reflect.Bool:
		return layout.Bool, true
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return layout.Int, true
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return layout.Uint, true
	case reflect.Float32, reflect.Float64:
		return layout.Float, true
	case reflect.Complex64, reflect.Complex128:
		return layout.Complex, true
	default:
		return "", false
	}
}

func scalar(class layout.Class, size int) *layout.Type {
	for _, t := range []*layout.Type{Byte, Int64, Float32, Float64} {
		if t.Class == class && t.Size == size {
			return t
		}
	}
	return &layout.Type{Class: class, Size: size}
}

// PointerFree reports whether the memory of a t holds only numbers and bools.
func PointerFree(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() == 0 || PointerFree(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if !PointerFree(f.Type) {
				return false
			}
		}
		return true
	default:
		_, ok := scalarClass(t.Kind())
		return ok
	}
}

// Bytes views elements that hold no pointers as the bytes that store them.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// Memory is [Bytes] for a slice, or for any other value that is addressable.
func Memory(v reflect.Value) []byte {
	if v.Kind() == reflect.Slice {
		return unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
	}
	return unsafe.Slice((*byte)(Address(v)), v.Type().Size())
}

// Address is v.Addr().UnsafePointer(), without the search for a pointer type.
func Address(v reflect.Value) unsafe.Pointer { return unsafe.Pointer(v.UnsafeAddr()) }
