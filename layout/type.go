package layout

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxElemSize is the size in bytes of the largest element [Type].
const MaxElemSize = 1 << 20

// maxTypeDepth limits how deeply arrays and structs may be nested.
const maxTypeDepth = 32

// A Class says what sort of thing an element [Type] is, regardless of its size.
type Class string

// The classes of element types.
const (
	Bool    Class = "bool"
	Int     Class = "int"
	Uint    Class = "uint"
	Float   Class = "float"
	Complex Class = "complex"
	Vector  Class = "array"
	Struct  Class = "struct"
)

// A Type describes the bytes of one element of a stored array. Types are
// immutable once built.
type Type struct {
	Class  Class
	Size   int     // in bytes, padding included
	Len    int     // the length of a Vector
	Elem   *Type   // the element type of a Vector
	Fields []Field // the fields of a Struct, by ascending offset
}

// A Field is one member of a struct [Type].
type Field struct {
	Name   string
	Offset int
	Type   *Type
}

var scalarTypes = map[string]Type{
	"bool":       {Class: Bool, Size: 1},
	"int8":       {Class: Int, Size: 1},
	"int16":      {Class: Int, Size: 2},
	"int32":      {Class: Int, Size: 4},
	"int64":      {Class: Int, Size: 8},
	"uint8":      {Class: Uint, Size: 1},
	"uint16":     {Class: Uint, Size: 2},
	"uint32":     {Class: Uint, Size: 4},
	"uint64":     {Class: Uint, Size: 8},
	"float32":    {Class: Float, Size: 4},
	"float64":    {Class: Float, Size: 8},
	"complex64":  {Class: Complex, Size: 8},
	"complex128": {Class: Complex, Size: 16},
}

// String returns the type as Go would spell it, without offsets or padding.
func (t *Type) String() string {
	if t == nil {
		return "<nil>"
	}
	switch t.Class {
	case Bool:
		return "bool"
	case Vector:
		return fmt.Sprintf("[%d]%v", t.Len, t.Elem)
	case Struct:
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = f.Name + " " + f.Type.String()
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	default:
		return string(t.Class) + strconv.Itoa(8*t.Size)
	}
}

// Equal reports whether t and u give the same meaning to the same bytes.
func (t *Type) Equal(u *Type) bool {
	if t == u {
		return true
	}
	if t == nil || u == nil || t.Class != u.Class || t.Size != u.Size || t.Len != u.Len {
		return false
	}
	return t.Elem.Equal(u.Elem) && slices.EqualFunc(t.Fields, u.Fields, func(f, g Field) bool {
		return f.Name == g.Name && f.Offset == g.Offset && f.Type.Equal(g.Type)
	})
}

// Validate returns an error unless t is consistent and within the limits of the format.
func (t *Type) Validate() error {
	if err := t.validate(0); err != nil {
		return err
	}
	if t.Size == 0 {
		return errors.New("an element must hold at least one byte")
	}
	return nil
}

var errTypeDepth = fmt.Errorf("arrays and structs nest more than %d deep", maxTypeDepth)

func (t *Type) validate(depth int) error {
	switch {
	case t == nil:
		return errors.New("a type is missing")
	case t.Size < 0 || t.Size > MaxElemSize:
		return fmt.Errorf("an element of %d bytes is outside the limit of %d", t.Size, MaxElemSize)
	case t.Class != Vector && t.Class != Struct:
		if s, ok := scalarTypes[t.String()]; !ok || !t.Equal(&s) {
			return fmt.Errorf("no %q has %d bytes", t.Class, t.Size)
		}
		return nil
	case depth == maxTypeDepth:
		return errTypeDepth
	case t.Class == Struct:
		return t.validateFields(depth)
	}
	if err := t.Elem.validate(depth + 1); err != nil {
		return err
	}
	if t.Len < 0 || t.Len > MaxElemSize || int64(t.Len)*int64(t.Elem.Size) != int64(t.Size) {
		return fmt.Errorf("an array of %d bytes cannot have %d elements of %d", t.Size, t.Len, t.Elem.Size)
	}
	return nil
}

func (t *Type) validateFields(depth int) error {
	seen := make(map[string]bool, len(t.Fields))
	end := 0
	for _, f := range t.Fields {
		if err := f.Type.validate(depth + 1); err != nil {
			return err
		}
		switch {
		case f.Name == "" || !utf8.ValidString(f.Name):
			return fmt.Errorf("%q is not a field name", f.Name)
		case seen[f.Name]:
			return fmt.Errorf("two fields are named %q", f.Name)
		case f.Offset < end:
			return fmt.Errorf("field %q starts at %d, before offset %d", f.Name, f.Offset, end)
		case f.Offset > t.Size-f.Type.Size:
			return fmt.Errorf("field %q ends outside its struct of %d bytes", f.Name, t.Size)
		}
		seen[f.Name] = true
		end = f.Offset + f.Type.Size
	}
	return nil
}

// MarshalJSON writes a scalar as its name, and an array or struct as an object.
func (t *Type) MarshalJSON() ([]byte, error) {
	if t.Class != Vector && t.Class != Struct {
		return strconv.AppendQuote(nil, t.String()), nil
	}
	return json.Marshal(t.jsonTree())
}

func (t *Type) jsonTree() any {
	switch t.Class {
	case Vector:
		return map[string]any{"len": t.Len, "elem": t.Elem.jsonTree()}
	case Struct:
		fields := make([]any, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = map[string]any{"name": f.Name, "offset": f.Offset, "type": f.Type.jsonTree()}
		}
		return map[string]any{"size": t.Size, "fields": fields}
	default:
		return t.String()
	}
}

// UnmarshalJSON accepts only a type that passes [Type.Validate].
func (t *Type) UnmarshalJSON(data []byte) error {
	// A manifest may hold a million types, and most are scalars.
	if scalar, ok := scalarTypes[string(bytes.Trim(data, `"`))]; ok {
		*t = scalar
		return nil
	}
	// The text is parsed once into a generic tree, because nested Unmarshalers would scan it again
	// at each level.
	var tree any
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(&tree); err != nil {
		return fmt.Errorf("element type: %w", err)
	}
	u, err := typeFromJSON(tree, 0)
	if err == nil {
		err = u.Validate()
	}
	if err != nil {
		return fmt.Errorf("element type: %w", err)
	}
	*t = *u
	return nil
}

func typeFromJSON(tree any, depth int) (*Type, error) {
	if name, ok := tree.(string); ok {
		t, ok := scalarTypes[name]
		if !ok {
			return nil, fmt.Errorf("unknown scalar %.40q", name)
		}
		return &t, nil
	}
	if depth == maxTypeDepth {
		return nil, errTypeDepth
	}
	object, _ := tree.(map[string]any)
	if n, ok := sizeFromJSON(object["len"]); ok && len(object) == 2 {
		elem, err := typeFromJSON(object["elem"], depth+1)
		if err != nil {
			return nil, err
		}
		return &Type{Class: Vector, Size: n * elem.Size, Len: n, Elem: elem}, nil
	}
	size, sized := sizeFromJSON(object["size"])
	list, listed := object["fields"].([]any)
	if !sized || !listed || len(object) != 2 {
		return nil, fmt.Errorf("want a scalar's name, {len, elem} or {size, fields}, with numbers up to %d", MaxElemSize)
	}
	fields, err := fieldsFromJSON(list, depth+1)
	return &Type{Class: Struct, Size: size, Fields: fields}, err
}

func fieldsFromJSON(list []any, depth int) ([]Field, error) {
	var fields []Field
	for _, item := range list {
		object, _ := item.(map[string]any)
		name, named := object["name"].(string)
		offset, placed := sizeFromJSON(object["offset"])
		if !named || !placed || len(object) != 3 {
			return nil, fmt.Errorf("field %d is not {name, offset, type}", len(fields))
		}
		t, err := typeFromJSON(object["type"], depth)
		if err != nil {
			return nil, err
		}
		fields = append(fields, Field{Name: name, Offset: offset, Type: t})
	}
	return fields, nil
}

func sizeFromJSON(tree any) (int, bool) {
	number, _ := tree.(json.Number)
	n, err := strconv.Atoi(string(number))
	return n, err == nil && 0 <= n && n <= MaxElemSize
}
