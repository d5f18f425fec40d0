//go:build !nompi

package main

// #include "var.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// A description is the contents of a ckpt_var, in the caller's memory.
type description C.description

// varsOf returns the variables of a call. Whatever is wrong with them becomes an invalid
// variable, which the engine reports on every rank.
func varsOf(first *C.ckpt_var, count C.int) []vars.Var {
	if _, err := hostMemory(unsafe.Pointer(first), int(count), C.sizeof_ckpt_var); err != nil {
		return []vars.Var{vars.Invalid("", "", fmt.Errorf("the list of variables: %w", err))}
	}
	given, list := unsafe.Slice(first, count), make([]vars.Var, count)
	for i := range given {
		d := (*description)(unsafe.Pointer(&given[i]))
		if d.magic != C.MAGIC {
			list[i] = vars.Invalid("", "", fmt.Errorf("vars[%d] was not built by ckpt_array or its like", i))
			continue
		}
		name := C.GoString(d.name)
		v, err := d.build(name)
		if err != nil {
			v = vars.Invalid(name, "", err)
		} else {
			v = d.modify(v)
		}
		list[i] = v
	}
	return list
}

func (d *description) has(flag C.int) bool { return d.flags&flag != 0 }

func (d *description) build(name string) (v vars.Var, _ error) {
	t, err := types.lookUp(d.element)
	switch isValue := d.kind == C.VALUE || d.kind == C.STRING || d.kind == C.TEXT; {
	case err != nil:
		return v, err
	case d.has(C.LOCAL) && !isValue:
		return v, errors.New("only a value or a string can be local")
	case d.has(C.ALLOCATOR) && d.kind != C.ROWS && d.kind != C.TEXT:
		return v, errors.New("only ckpt_rows and ckpt_text can have an allocator")
	case d.has(C.ALLOCATOR) && d.resize == nil, d.has(C.OWNER) && d.owner == nil:
		return v, errors.New("its function is NULL")
	case isValue:
		codec, err := d.codec(t.Native)
		if d.has(C.LOCAL) {
			return vars.Local(name, codec), err
		}
		return vars.Value(name, codec), err
	case d.kind == C.ARRAY:
		return d.array(name, t.Native)
	case d.kind == C.APPENDED:
		return vars.Appended(name, borrowFile(int(d.fd))), nil
	case d.kind == C.KEYED:
		return d.keyed(name, t.Native)
	}
	rows, err := newList(d, t.Size)
	return vars.Rows(name, t.Native, rows), err
}

func (d *description) modify(v vars.Var) vars.Var {
	if d.has(C.HALO) {
		v = v.Halo(d.perAxis(&d.low), d.perAxis(&d.high))
	}
	if d.has(C.SPARSE) {
		v = v.Sparse()
	}
	if d.has(C.OWNER) {
		v = v.By(func(row unsafe.Pointer) int { return int(C.call_owner((*C.description)(d), row)) })
	}
	if d.has(C.FOLLOW) {
		v = v.Follow(C.GoString(d.lead))
	}
	if d.has(C.FROM) {
		v = v.From(int(d.old_rank))
	}
	if d.has(C.OPTIONAL) {
		v = v.Optional()
	}
	if d.has(C.UNPACKED) {
		v = v.Unpacked()
	}
	if d.has(C.RECORD) {
		v = v.Record(int(d.record))
	}
	if d.has(C.PARTIAL) {
		v = v.Partial()
	}
	if d.has(C.FLOAT32) {
		v = v.Float32()
	}
	if d.has(C.TOLERANCE) {
		v = v.Tolerance(quantize.Tolerance{Bound: float64(d.tolerance), Relative: d.has(C.RELATIVE)})
	}
	if d.axis_names != nil || d.attrs != nil || d.has(C.GRID) {
		v = v.Describe(d.describe)
	}
	return v
}

// describe copies the axes, the grid and the attributes out of the caller's memory.
func (d *description) describe(to *layout.Description) error {
	to.Axes = goStrings(d.axis_names)
	if d.has(C.GRID) {
		if d.kind != C.ARRAY || d.origin == nil || d.spacing == nil {
			return errors.New("ckpt_grid needs an array, an origin and a spacing")
		}
		to.Origin = slices.Clone(unsafe.Slice((*float64)(d.origin), d.axes))
		to.Spacing = slices.Clone(unsafe.Slice((*float64)(d.spacing), d.axes))
	}
	to.Attrs = map[string]string{}
	for _, attr := range goStrings(d.attrs) {
		name, text, ok := strings.Cut(attr, "=")
		if !ok {
			return fmt.Errorf("attribute %.200q is not of the form name=text", attr)
		}
		to.Attrs[name] = text
	}
	return nil
}

func (d *description) perAxis(numbers *[C.CKPT_MAX_AXES]C.int64_t) []int {
	list := make([]int, d.axes)
	for i := range list {
		list[i] = int(numbers[i])
	}
	return list
}

func (d *description) array(name string, t elem.Native) (v vars.Var, _ error) {
	if d.axes < 1 || d.axes > layout.MaxAxes {
		return v, fmt.Errorf("a shape has 1 to %d axes, not %d", layout.MaxAxes, d.axes)
	}
	if d.has(C.NO_BOX) {
		return v, errors.New("its shape, offset or size is NULL")
	}
	shape, box := d.perAxis(&d.shape), layout.Box{Offset: d.perAxis(&d.offset), Size: d.perAxis(&d.size)}
	if !box.Within(shape) {
		return v, fmt.Errorf("box %v lies outside shape %v", box, shape)
	}
	cells, empty := 1.0, false // a float cannot overflow
	for i, n := range box.Size {
		if d.low[i] < 0 || d.high[i] < 0 {
			return v, fmt.Errorf("halo %v %v is negative", d.perAxis(&d.low), d.perAxis(&d.high))
		}
		cells, empty = cells*(float64(d.low[i])+float64(n)+float64(d.high[i])), empty || n == 0
	}
	if empty {
		cells = 0
	}
	data, err := hostMemory(d.data, int(min(cells, layout.MaxBytes)), t.Size)
	return vars.Array(name, t, data, shape, box), err
}

func (d *description) keyed(name string, t elem.Native) (v vars.Var, _ error) {
	if _, err := hostMemory(unsafe.Pointer(d.ids), int(d.capacity), 8); err != nil {
		return v, fmt.Errorf("its ids: %w", err)
	}
	data, err := hostMemory(d.data, int(d.capacity), t.Size)
	return vars.Keyed(name, t, unsafe.Slice((*int64)(unsafe.Pointer(d.ids)), d.capacity), data), err
}
