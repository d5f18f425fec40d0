//go:build !nompi

package main

// #include <malloc.h>
// #include <stdlib.h>
// #include "var.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// hostMemory returns count elements of the given size at p, without copying them. It refuses
// memory that the process does not have, since touching that would end the process.
func hostMemory(p unsafe.Pointer, count, size int) (vars.Host, error) {
	switch {
	case count == 0:
		return nil, nil
	case count < 0:
		return nil, fmt.Errorf("the count %d is negative", count)
	case p == nil:
		return nil, errors.New("the pointer is NULL")
	case count > layout.MaxBytes/size || !isMapped(uintptr(p), uintptr(count*size)):
		return nil, fmt.Errorf("the process has no %d elements of %d bytes at %p", count, size, p)
	}
	return unsafe.Slice((*byte)(p), count*size), nil
}

// isMapped relies on msync, which with MS_ASYNC does nothing but check the range.
func isMapped(address, bytes uintptr) bool {
	start := address &^ uintptr(os.Getpagesize()-1)
	_, _, errno := syscall.RawSyscall(syscall.SYS_MSYNC, start, address-start+bytes, syscall.MS_ASYNC)
	return errno != syscall.ENOMEM
}

// A list is the memory of ckpt_rows, ckpt_rows_in or ckpt_text, as a [vars.List].
type list struct {
	description // a copy, since ckpt_restore_end may undo a read after the caller's ckpt_var has gone
	elementSize int
	// length is what *count was or is to be. Other lists may share that count, and change it first.
	length int
}

func newList(d *description, elementSize int) (*list, error) {
	l := &list{description: *d, elementSize: elementSize}
	if d.count == nil {
		return l, errors.New("the pointer to its count is NULL")
	}
	l.length = int(*d.count)
	switch {
	case d.kind != C.ROWS_IN && d.pointer == nil:
		return l, errors.New("the pointer to its pointer is NULL")
	case d.kind != C.ROWS_IN:
		_, err := hostMemory(*d.pointer, l.length, elementSize)
		return l, err
	case l.length < 0 || l.length > int(d.capacity):
		return l, fmt.Errorf("its count is %d, but it has room for %d rows", l.length, d.capacity)
	}
	_, err := hostMemory(d.data, int(d.capacity), elementSize)
	return l, err
}

func (l *list) bytes() []byte {
	p := l.data
	if l.kind != C.ROWS_IN {
		p = *l.pointer
	}
	return unsafe.Slice((*byte)(p), l.length*l.elementSize)
}

func (l *list) Memory() vars.Memory { return vars.Host(l.bytes()) }

// Resize does not trust the count to say how much room there is.
func (l *list) Resize(n int) error {
	switch bytes := C.size_t(n * l.elementSize); {
	case l.kind == C.ROWS_IN:
		if n > int(l.capacity) {
			return errs.Mismatch("this rank gets %d rows, but has room for %d", n, l.capacity)
		}
	case l.has(C.ALLOCATOR):
		d := (*C.description)(&l.description)
		*l.pointer = C.call_resize(d, C.int64_t(n))
		if *l.pointer == nil && n > 0 {
			l.length, *l.count = 0, 0
			return fmt.Errorf("its allocator has no room for %d elements: %w", n, syscall.ENOMEM)
		}
	case bytes > C.malloc_usable_size(*l.pointer): // Never shrinking keeps the program's own idea of the capacity true.
		p := C.realloc(*l.pointer, bytes)
		if p == nil {
			return fmt.Errorf("no room for %d elements: %w", n, syscall.ENOMEM)
		}
		*l.pointer = p
	}
	l.length, *l.count = n, C.int64_t(n)
	return nil
}

// An arena holds the C memory that a store lends to the program.
type arena struct {
	blocks  []unsafe.Pointer
	strings map[string]*C.char
}

func (a *arena) string(s string) *C.char {
	if a.strings == nil {
		a.strings = map[string]*C.char{}
	}
	if a.strings[s] == nil {
		a.strings[s] = C.CString(s)
		a.blocks = append(a.blocks, unsafe.Pointer(a.strings[s]))
	}
	return a.strings[s]
}

// lend returns a copy of items, which must hold no pointers to Go memory.
func lend[T any](a *arena, items []T) *T {
	p := C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*int(unsafe.Sizeof(items[0]))))
	a.blocks = append(a.blocks, p)
	return (*T)(p)
}

func (a *arena) free() {
	for _, p := range a.blocks {
		C.free(p)
	}
	*a = arena{}
}
