package h5

// #include "listing.h"
import "C"

import (
	"bytes"
	"slices"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/foreign"
)

// maxAttribute is the most bytes in an attribute that is read.
const maxAttribute = 16 << 20

// hiddenAttributes are the bookkeeping of netCDF-4, of dimension scales and of this package.
var hiddenAttributes = []string{
	"DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict",
	taggedMark, vectorMark,
}

// names returns what one of the functions in listing.h lists.
func (s *session) names(list func(*C.ckpt_h5_names) C.herr_t) []string {
	var all C.ckpt_h5_names
	s.check(list(&all))
	defer C.free(unsafe.Pointer(all.text))
	return strings.FieldsFunc(string(unsafe.Slice((*byte)(unsafe.Pointer(all.text)), all.size)), func(r rune) bool { return r == 0 })
}

// attributes returns those of an object that are texts or numbers, and are meant for its readers.
func (s *session) attributes(object C.hid_t) foreign.Attributes {
	attrs, isScale := foreign.Attributes{}, s.isScale(object)
	for _, key := range s.names(func(all *C.ckpt_h5_names) C.herr_t { return C.ckpt_h5_list_attributes(object, all) }) {
		if slices.Contains(hiddenAttributes, key) || isScale && (key == "CLASS" || key == "NAME") {
			continue
		}
		if a, ok := s.readAttribute(object, key); ok {
			attrs[key] = a
		}
	}
	return attrs
}

// withAttribute calls use with an attribute, its type and its number of elements, if the object has it.
func (s *session) withAttribute(object C.hid_t, key string, use func(id, t C.hid_t, count int)) {
	if s.check(C.H5Aexists(object, name(key))) <= 0 {
		return
	}
	s.scope(func() {
		id := s.own(C.H5Aopen(object, name(key), C.H5P_DEFAULT))
		t, count := s.own(C.H5Aget_type(id)), int(C.H5Sget_simple_extent_npoints(s.own(C.H5Aget_space(id))))
		if s.err == nil && count >= 0 && count <= maxAttribute/max(1, int(C.H5Tget_size(t))) {
			use(id, t, count)
		}
	})
}

// readAttribute reports whether the attribute is there, and holds numbers or texts. Several texts are joined.
func (s *session) readAttribute(object C.hid_t, key string) (a foreign.Attribute, ok bool) {
	s.withAttribute(object, key, func(id, t C.hid_t, count int) {
		read := func(t C.hid_t, size int) []byte {
			data := make([]byte, count*size+1)
			s.check(C.H5Aread(id, t, unsafe.Pointer(&data[0])))
			return data[:count*size]
		}
		var texts [][]byte
		switch size := int(C.H5Tget_size(t)); {
		case C.H5Tget_class(t) != C.H5T_STRING:
			if e, err := s.element(t); err == nil && foreign.IsNumber(e) {
				a, ok = foreign.Attribute{Type: e, Data: read(s.datatype(e), e.Size)}, true
			}
			return
		case s.check(C.H5Tis_variable_str(t)) > 0:
			pointers := make([]*C.char, count+1)
			s.check(C.H5Aread(id, t, unsafe.Pointer(&pointers[0])))
			for _, text := range pointers[:count] {
				texts = append(texts, []byte(C.GoString(text)))
				C.H5free_memory(unsafe.Pointer(text))
			}
		default:
			for text := range slices.Chunk(read(t, size), max(1, size)) {
				texts = append(texts, unpad(text, t))
			}
		}
		a.Data, ok = bytes.Join(texts, []byte(", ")), true
	})
	return a, ok
}

// attributeText returns an attribute as text, which is empty if there is none.
func (s *session) attributeText(object C.hid_t, key string) string {
	a, _ := s.readAttribute(object, key)
	return a.String()
}

// unpad returns the text in a string of the fixed-length type t.
func unpad(text []byte, t C.hid_t) []byte {
	switch C.H5Tget_strpad(t) {
	case C.H5T_STR_NULLTERM:
		text, _, _ = bytes.Cut(text, []byte{0})
		return text
	case C.H5T_STR_SPACEPAD:
		return bytes.TrimRight(text, " ")
	}
	return bytes.TrimRight(text, "\x00")
}
