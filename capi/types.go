//go:build !nompi

package main

// #include "ckpt.h"
import "C"

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// An elementType is what a ckpt_type stands for.
type elementType struct {
	elem.Native
	optional string  // names the optional fields, which the JSON does not show
	json     *C.char // never freed
	err      error   // why the type is invalid
}

// A typeTable gives equal types the same handle, so that a program may build them in every step.
type typeTable struct {
	mu      sync.Mutex
	byIndex []elementType // the handle is the index plus one
	handles map[string]C.ckpt_type
}

var types = newTypeTable()

func newTypeTable() *typeTable {
	table := &typeTable{handles: map[string]C.ckpt_type{}}
	for _, scalars := range []struct { // in the order of their constants
		class layout.Class
		sizes []int
	}{
		{layout.Bool, []int{1}}, {layout.Int, []int{1, 2, 4, 8}}, {layout.Uint, []int{1, 2, 4, 8}},
		{layout.Float, []int{4, 8}}, {layout.Complex, []int{8, 16}},
	} {
		for _, size := range scalars.sizes {
			table.stored(&layout.Type{Class: scalars.class, Size: size})
		}
	}
	return table
}

// stored returns the handle of a type that has no optional fields.
func (table *typeTable) stored(t *layout.Type) C.ckpt_type {
	return table.intern(elementType{Native: elem.Native{Type: t}})
}

func (table *typeTable) intern(t elementType) C.ckpt_type {
	var text []byte
	if t.err == nil {
		t.err = t.Validate()
	}
	if t.err == nil {
		text, t.err = json.Marshal(t.Type)
	}
	key := fmt.Sprintf("%s %s %v", text, t.optional, t.err)
	table.mu.Lock()
	defer table.mu.Unlock()
	if table.handles[key] == 0 {
		if t.err == nil {
			t.json = C.CString(string(text))
		}
		table.byIndex = append(table.byIndex, t)
		table.handles[key] = C.ckpt_type(len(table.byIndex))
	}
	return table.handles[key]
}

func (table *typeTable) lookUp(handle C.ckpt_type) (elementType, error) {
	table.mu.Lock()
	defer table.mu.Unlock()
	if handle < 1 || int(handle) > len(table.byIndex) {
		return elementType{}, fmt.Errorf("%d is not a ckpt_type", handle)
	}
	t := table.byIndex[handle-1]
	return t, t.err
}

//export goVector
func goVector(element C.ckpt_type, length C.int64_t, handle *C.ckpt_type) C.int {
	return call(func() error {
		t, err := types.lookUp(element)
		if err == nil && (length < 1 || length > layout.MaxElemSize) {
			err = fmt.Errorf("a vector has 1 to %d elements, not %d", layout.MaxElemSize, length)
		}
		if err == nil {
			t.Type = &layout.Type{Class: layout.Vector, Size: int(length) * t.Size, Len: int(length), Elem: t.Type}
		}
		t.err = err
		*handle = types.intern(t)
		return nil
	})
}

//export goStruct
func goStruct(size C.size_t, fields *C.ckpt_field, count C.int, handle *C.ckpt_type) C.int {
	return call(func() error {
		*handle = types.intern(structOf(int(size), fields, int(count)))
		return nil
	})
}

func structOf(size int, first *C.ckpt_field, count int) elementType {
	if _, err := hostMemory(unsafe.Pointer(first), count, C.sizeof_ckpt_field); err != nil {
		return elementType{err: fmt.Errorf("the fields of its struct: %w", err)}
	}
	fields := slices.Clone(unsafe.Slice(first, count))
	slices.SortStableFunc(fields, func(a, b C.ckpt_field) int { return cmp.Compare(a.offset, b.offset) })
	t := elementType{Native: elem.Native{
		Type:     &layout.Type{Class: layout.Struct, Size: size, Fields: make([]layout.Field, count)},
		Optional: map[*layout.Field]bool{},
	}}
	for i, f := range fields {
		name := C.GoString(f.name)
		member, err := types.lookUp(f._type)
		if err != nil {
			return elementType{err: elem.Under("."+name, err)}
		}
		t.Fields[i] = layout.Field{Name: name, Offset: int(f.offset), Type: member.Type}
		// Fields of one type share its description, and so agree on what is optional within it.
		maps.Copy(t.Optional, member.Optional)
		t.Optional[&t.Fields[i]] = f.optional != 0
		if f.optional != 0 || member.optional != "" {
			t.optional += fmt.Sprintf("%d:%t(%s)", i, f.optional != 0, member.optional)
		}
	}
	return t
}

//export goTypeJSON
func goTypeJSON(handle C.ckpt_type, text **C.char) C.int {
	return call(func() error {
		t, err := types.lookUp(handle)
		*text = t.json
		return err
	})
}
