// Package elem works on elements, the fixed-size and pointer-free values of which
// stored arrays consist. It describes Go types as a [layout.Type], converts between
// such types, and scans buffers of elements. Buffers need no alignment.
package elem

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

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
	stored, err := n.describe(t, "")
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

// describe returns the type of the part of an element at path, and notes its optional fields in n.
func (n Native) describe(t reflect.Type, path string) (*layout.Type, error) {
	size := int(t.Size())
	if class, ok := scalarClass(t.Kind()); ok {
		return scalar(class, size), nil
	}
	switch t.Kind() {
	case reflect.Array:
		e, err := n.describe(t.Elem(), path+"[]")
		return &layout.Type{Class: layout.Vector, Size: size, Len: t.Len(), Elem: e}, err
	case reflect.Struct:
		return n.describeStruct(t, path)
	default:
		return nil, errorAt(path, "%v is not a number or bool, nor an array or struct of those", t)
	}
}

func (n Native) describeStruct(t reflect.Type, path string) (*layout.Type, error) {
	for f := range t.Fields() {
		// Restoring overwrites padding, where the collector must expect no pointer.
		if f.Name == "_" && !PointerFree(f.Type) {
			return nil, errorAt(path+"._", "padding of type %v holds a pointer", f.Type)
		}
	}
	members, err := Members(t)
	if err != nil {
		return nil, errorAt(path, "%w", err)
	}
	d := &layout.Type{Class: layout.Struct, Size: int(t.Size())}
	for _, m := range members {
		path := path + "." + m.Field.Name
		if m.Skip {
			return nil, errorAt(path, `ckpt:"-" cannot skip part of an element, which is stored whole; move the field to a slice of its own`)
		}
		ft, err := n.describe(m.Field.Type, path)
		if err != nil {
			return nil, err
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

// A Member is a struct field with its ckpt tag applied.
type Member struct {
	Field    reflect.StructField
	Name     string // in a checkpoint
	Optional bool   // whether a checkpoint may lack it
	Skip     bool   // whether it is tagged "-"
}

// Members returns the fields of struct t, except the blank ones.
func Members(t reflect.Type) ([]Member, error) {
	var members []Member
	owner := make(map[string]string)
	for f := range t.Fields() {
		if f.Name == "_" {
			continue
		}
		m, err := parseTag(f)
		if err != nil {
			return nil, err
		}
		if !m.Skip {
			if other, taken := owner[m.Name]; taken {
				return nil, fmt.Errorf("fields %s and %s are both stored as %q", other, f.Name, m.Name)
			}
			owner[m.Name] = f.Name
		}
		members = append(members, m)
	}
	return members, nil
}

func parseTag(f reflect.StructField) (Member, error) {
	m := Member{Field: f, Name: f.Name}
	name, options, _ := strings.Cut(f.Tag.Get("ckpt"), ",")
	name = strings.TrimSpace(name)
	if name == "-" {
		m.Skip = true
	} else if name != "" {
		m.Name = name
	}
	for option := range strings.SplitSeq(options, ",") {
		switch strings.ToLower(strings.TrimSpace(option)) {
		case "":
		case "optional":
			m.Optional = true
		default:
			return m, fmt.Errorf(`the ckpt tag of %s has the unknown option %q; the only one is "optional"`, f.Name, option)
		}
	}
	return m, nil
}

// errorAt returns an error about the field at path; the empty path is the whole element.
func errorAt(path, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if path == "" {
		return err
	}
	return fmt.Errorf("field %s: %w", strings.TrimPrefix(path, "."), err)
}
