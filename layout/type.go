package layout

// A Class is the family of an element [Type].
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
	Len    int     // of a Vector
	Elem   *Type   // of a Vector
	Fields []Field // of a Struct, by ascending offset
}

// A Field is one member of a struct [Type].
type Field struct {
	Name   string
	Offset int
	Type   *Type
}
