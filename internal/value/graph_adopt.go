package value

import (
	"reflect"
	"slices"
	"unsafe"
)

// Claims mark the memory that restored objects have, with a bit for each byte. Graphs that are
// restored together have the same, so that no two objects end up in one place.
type Claims map[uintptr]uint64

// take marks some memory, and reports whether all of it was free.
func (c Claims) take(start unsafe.Pointer, bytes uintptr) (free bool) {
	free = true
	for at, end := uintptr(start), uintptr(start)+bytes; at < end; at = at&^63 + 64 {
		mask := ^uint64(0) >> (64 - min(end-at, 64)) << (at % 64)
		free = free && c[at/64]&mask == 0
		c[at/64] |= mask
	}
	return free
}

// An adopter finds the memory for the objects of a graph. Those that a Value would restore in place
// take that of the old object that they replace. All others get new memory, since there is no telling
// what else refers to the old.
type adopter struct {
	claims       Claims
	places, olds []reflect.Value // of the objects that are restored in place
}

// adopt makes v the place of an object.
func (a *adopter) adopt(v reflect.Value) {
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	a.places, a.olds = append(a.places, v), append(a.olds, old)
}

func (a *adopter) undo() {
	for i, place := range slices.Backward(a.places) {
		place.Set(a.olds[i])
	}
}

// place returns the memory for an object. If that is new, it starts as a copy of the values that it
// replaces, which carries their skipped fields along, and their references to further old objects.
func (a *adopter) place(s shape, replaced sliceHeader) (start unsafe.Pointer) {
	if s.stays && s.count == 1 && replaced.data != nil && replaced.cap == 1 && a.claims.take(replaced.data, s.size) {
		a.adopt(valueAt(s.plan, replaced.data))
		return replaced.data
	}
	if s.count == 1 {
		start = reflect.New(s.goType).UnsafePointer()
	} else {
		start = reflect.MakeSlice(reflect.SliceOf(s.goType), s.count, s.count).UnsafePointer()
	}
	if replaced.data != nil && s.plain == nil {
		reflect.Copy(reflect.SliceAt(s.goType, start, s.count), reflect.SliceAt(s.goType, replaced.data, replaced.cap))
		unlock(s, start)
	}
	if s.stays { // An old object that was restored in place refers to new ones, and may yet be copied.
		a.claims.take(start, s.bytes())
	}
	return start
}

// unlock clears the mutexes in some copied values. Whoever holds one would unlock only the original.
func unlock(s shape, start unsafe.Pointer) {
	for i := 0; i < s.count && s.locks; i++ {
		at := unsafe.Add(start, uintptr(i)*s.size)
		switch {
		case isLock(s.goType):
			valueAt(s.plan, at).SetZero()
		case s.kind == reflect.Array:
			unlock(shape{s.elem, s.goType.Len()}, at)
		}
		for _, f := range s.fields {
			unlock(shape{f.plan, 1}, unsafe.Add(at, f.Field.Offset))
		}
	}
}
