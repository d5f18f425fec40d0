// Package elem maps pointer-free Go types to stored element types, and works
// on buffers of such elements. Buffers need no alignment.
package elem

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/ckpt-go/ckpt/layout"
)

// Common element types. [Of] returns these very pointers.
var (
	Byte    = &layout.Type{Class: layout.Uint, Size: 1}
	Int64   = &layout.Type{Class: layout.Int, Size: 8}
	Float32 = &layout.Type{Class: layout.Float, Size: 4}
	Float64 = &layout.Type{Class: layout.Float, Size: 8}
)

var described sync.Map // reflect.Type to *layout.Type

// Of returns the stored type of t, which must be pointer-free.
func Of(t reflect.Type) (*layout.Type, error) {
	if d, ok := described.Load(t); ok {
		return d.(*layout.Type), nil
	}
	d, err := describe(t, "")
	if err == nil {
		err = d.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("element type %v: %w", t, err)
	}
	shared, _ := described.LoadOrStore(t, d)
	return shared.(*layout.Type), nil
}

func describe(t reflect.Type, path string) (*layout.Type, error) {
	size := int(t.Size())
	if class, ok := scalarClass(t.Kind()); ok {
		return scalar(class, size), nil
	}
	switch t.Kind() {
	case reflect.Array:
		e, err := describe(t.Elem(), path+"[]")
		return &layout.Type{Class: layout.Vector, Size: size, Len: t.Len(), Elem: e}, err
	case reflect.Struct:
		return describeStruct(t, path)
	default:
		return nil, errorAt(path, "%v is not a number or bool, nor an array or struct of those", t)
	}
}

func describeStruct(t reflect.Type, path string) (*layout.Type, error) {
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
		ft, err := describe(m.Field.Type, path)
		if err != nil {
			return nil, err
		}
		d.Fields = append(d.Fields, layout.Field{Name: m.Name, Offset: int(m.Field.Offset), Type: ft})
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
	Optional bool   // a checkpoint may lack it
	Skip     bool   // tagged "-"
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
	if name = strings.TrimSpace(name); name == "-" {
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
