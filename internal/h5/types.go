package h5

// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/layout"
)

// h5py's names for the parts of complex numbers and the values of bool.
var (
	complexParts = [...]string{"r", "i"}
	boolValues   = [...]string{"FALSE", "TRUE"}
)

// datatype returns the HDF5 type of the same bytes as t.
func (s *session) datatype(t *layout.Type) C.hid_t {
	width := bits.TrailingZeros(uint(t.Size))
	switch t.Class {
	case layout.Int:
		return [...]C.hid_t{C.H5T_STD_I8LE_g, C.H5T_STD_I16LE_g, C.H5T_STD_I32LE_g, C.H5T_STD_I64LE_g}[width]
	case layout.Uint:
		return [...]C.hid_t{C.H5T_STD_U8LE_g, C.H5T_STD_U16LE_g, C.H5T_STD_U32LE_g, C.H5T_STD_U64LE_g}[width]
	case layout.Float:
		return [...]C.hid_t{2: C.H5T_IEEE_F32LE_g, 3: C.H5T_IEEE_F64LE_g}[width]
	case layout.Bool:
		enum := s.own(C.H5Tenum_create(C.H5T_STD_I8LE_g))
		for i, word := range boolValues {
			s.check(C.H5Tenum_insert(enum, name(word), unsafe.Pointer(new(int8(i)))))
		}
		return enum
	case layout.Complex:
		part := &layout.Type{Class: layout.Float, Size: t.Size / 2}
		return s.compound(t.Size, []layout.Field{{Name: complexParts[0], Type: part}, {Name: complexParts[1], Offset: part.Size, Type: part}})
	case layout.Vector:
		var lengths []int
		for ; t.Class == layout.Vector; t = t.Elem {
			lengths = append(lengths, t.Len)
		}
		return s.own(C.H5Tarray_create2(s.datatype(t), C.uint(len(lengths)), sizes(lengths)))
	}
	return s.compound(t.Size, t.Fields)
}

// compound leaves out the fields without bytes, which HDF5 cannot express.
func (s *session) compound(size int, fields []layout.Field) C.hid_t {
	if !slices.ContainsFunc(fields, func(f layout.Field) bool { return f.Type.Size > 0 }) {
		return s.own(C.H5Tcreate(C.H5T_OPAQUE, C.size_t(size)))
	}
	compound := s.own(C.H5Tcreate(C.H5T_COMPOUND, C.size_t(size)))
	for _, f := range fields {
		if f.Type.Size > 0 {
			s.check(C.H5Tinsert(compound, name(f.Name), C.size_t(f.Offset), s.datatype(f.Type)))
		}
	}
	return compound
}

// text returns the type of a UTF-8 string of the given length, or of any length
// if that is H5T_VARIABLE.
func (s *session) text(length C.size_t) C.hid_t {
	t := s.own(C.H5Tcopy(C.H5T_C_S1_g))
	s.check(C.H5Tset_size(t, length))
	s.check(C.H5Tset_cset(t, C.H5T_CSET_UTF8))
	s.check(C.H5Tset_strpad(t, C.H5T_STR_NULLPAD))
	return t
}

// element returns the narrowest type to which t converts without loss.
func (s *session) element(t C.hid_t) (*layout.Type, error) {
	switch C.H5Tget_class(t) {
	case C.H5T_INTEGER:
		return integer(t)
	case C.H5T_FLOAT:
		return s.float(t)
	case C.H5T_ENUM:
		if C.H5Tget_size(t) == 1 && slices.Equal(s.members(t), boolValues[:]) {
			return &layout.Type{Class: layout.Bool, Size: 1}, nil
		}
		return s.element(s.own(C.H5Tget_super(t)))
	case C.H5T_ARRAY:
		item, err := s.element(s.own(C.H5Tget_super(t)))
		if err != nil {
			return nil, err
		}
		return elem.Fold(item, s.dimensions(func(dims *C.hsize_t) C.int { return C.H5Tget_array_dims2(t, dims) }))
	case C.H5T_COMPOUND:
		return s.record(t), nil
	case C.H5T_STRING:
		return nil, foreign.ErrStrings
	}
	return nil, errors.New("its type is not a number or bool, nor an array or compound of those")
}

func integer(t C.hid_t) (*layout.Type, error) {
	precision := uint(C.H5Tget_precision(t))
	if precision < 1 || precision > 64 {
		return nil, fmt.Errorf("its integers of %d bits do not convert without loss", precision)
	}
	e := &layout.Type{Class: layout.Int, Size: 1 << bits.Len((precision-1)/8)}
	if C.H5Tget_sign(t) == C.H5T_SGN_NONE {
		e.Class = layout.Uint
	}
	return e, nil
}

func (s *session) float(t C.hid_t) (*layout.Type, error) {
	var exponent, mantissa C.size_t
	s.check(C.H5Tget_fields(t, nil, nil, &exponent, nil, &mantissa))
	switch bias := C.H5Tget_ebias(t); {
	case exponent <= 8 && mantissa <= 23 && bias == 1<<exponent/2-1:
		return &layout.Type{Class: layout.Float, Size: 4}, nil
	case exponent <= 11 && mantissa <= 52:
		return &layout.Type{Class: layout.Float, Size: 8}, nil
	}
	return nil, fmt.Errorf("its floats of %d bits do not convert to float64 without loss", C.H5Tget_precision(t))
}

// record packs the members of a compound. One that cannot be read becomes an
// empty struct, so that it is an error only if the program asks for it.
func (s *session) record(t C.hid_t) *layout.Type {
	r := &layout.Type{Class: layout.Struct}
	names := s.members(t)
	for i, member := range names {
		e, err := s.element(s.own(C.H5Tget_member_type(t, C.uint(i))))
		if err != nil {
			e = &layout.Type{Class: layout.Struct}
		}
		r.Fields = append(r.Fields, layout.Field{Name: member, Offset: r.Size, Type: e})
		r.Size += e.Size
	}
	if slices.Equal(names, complexParts[:]) && r.Fields[0].Type.Class == layout.Float && r.Fields[0].Type.Equal(r.Fields[1].Type) {
		return &layout.Type{Class: layout.Complex, Size: r.Size}
	}
	return r
}

func (s *session) members(t C.hid_t) []string {
	names := make([]string, max(0, s.check(C.H5Tget_nmembers(t))))
	for i := range names {
		member := C.H5Tget_member_name(t, C.uint(i))
		names[i] = C.GoString(member)
		C.H5free_memory(unsafe.Pointer(member))
	}
	return names
}
