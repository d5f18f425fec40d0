package value

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
)

// An adopter finds the memory for the objects of a graph. Some take that of the old object that
// they replace: those that a Value would restore in place, and large slices without pointers,
// which would otherwise take twice their memory. No two objects ever share any.
type adopter struct {
	reuse        bool // large slices may be overwritten
	small, large claims
	places, olds []reflect.Value // of the objects that are restored in place
}

// Claims mark memory as taken, with a bit for each grain.
type claims struct {
	grain uintptr
	taken map[uintptr]uint64
}

func newAdopter(reuse bool) *adopter {
	return &adopter{reuse: reuse, small: claims{1, map[uintptr]uint64{}}, large: claims{1 << 10, map[uintptr]uint64{}}}
}

// take marks some memory, and reports whether all of it was free.
func (c claims) take(start unsafe.Pointer, bytes uintptr) (free bool) {
	free = true
	for at, end := uintptr(start)/c.grain, (uintptr(start)+bytes+c.grain-1)/c.grain; at < end; at = at&^63 + 64 {
		mask := ^uint64(0) >> (64 - min(end-at, 64)) << (at % 64)
		free = free && c.taken[at/64]&mask == 0
		c.taken[at/64] |= mask
	}
	return free
}

// take claims the memory of an object that is restored in place, or could be mistaken for an old one that is.
func (a *adopter) take(start unsafe.Pointer, bytes uintptr) bool {
	free := a.small.take(start, bytes)
	return (bytes < minBulk || a.large.take(start, bytes)) && free
}

// adopt makes v the place of an object, unless some of it belongs to another.
func (a *adopter) adopt(v reflect.Value) bool {
	if !a.take(elem.Address(v), v.Type().Size()) {
		return false
	}
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	a.places, a.olds = append(a.places, v), append(a.olds, old)
	return true
}

func (a *adopter) undo() {
	for i, place := range slices.Backward(a.places) {
		place.Set(a.olds[i])
	}
}

// place returns the memory for an object. If that is new, it starts as a copy of the values that it
// replaces, which carries their skipped fields along, and their references to further old objects.
func (a *adopter) place(s shape, replaced sliceHeader, bulk bool) unsafe.Pointer {
	same := replaced.data != nil && replaced.cap == s.count
	switch {
	case same && bulk && s.plain != nil && a.reuse && s.bytes() >= minBulk && a.large.take(replaced.data, s.bytes()):
		return replaced.data
	case same && s.count == 1 && s.stays && a.adopt(valueAt(s.plan, replaced.data)):
		return replaced.data
	}
	var start unsafe.Pointer
	if s.count == 1 {
		start = reflect.New(s.goType).UnsafePointer()
	} else {
		start = reflect.MakeSlice(reflect.SliceOf(s.goType), s.count, s.count).UnsafePointer()
	}
	if replaced.data != nil && s.plain == nil {
		reflect.Copy(reflect.SliceAt(s.goType, start, s.count), reflect.SliceAt(s.goType, replaced.data, replaced.cap))
	}
	// An old object that was restored in place refers to new ones, and may yet be copied.
	if s.stays {
		a.take(start, s.bytes())
	} else if s.bytes() >= minBulk && a.reuse {
		a.large.take(start, s.bytes())
	}
	return start
}
