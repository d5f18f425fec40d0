package main

// #include "reader.h"
import "C"

import (
	"encoding/json"
	"runtime/cgo"
	"unsafe"

	"github.com/ckpt-go/ckpt/capi/internal/slicer"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/scratch"
)

// reply stores a result as JSON, unless err is not nil.
func reply(text **C.char, result any, err error) error {
	if err != nil {
		return err
	}
	data, err := json.Marshal(result)
	if err == nil {
		*text = C.CString(string(data))
	}
	return err
}

func bytesAt(p unsafe.Pointer, n C.int64_t) []byte { return unsafe.Slice((*byte)(p), n) }

//export goReaderOpen
func goReaderOpen(given *C.char, step *C.int64_t, handle *C.uintptr_t, text **C.char) C.int {
	return call(func() error {
		var wanted *int
		if step != nil {
			wanted = new(int(*step))
		}
		path, err := readerPath(given)
		if err != nil {
			return err
		}
		c, err := slicer.Open(path, wanted)
		if err != nil {
			return err
		}
		*handle = C.uintptr_t(cgo.NewHandle(c))
		return reply(text, struct {
			*format.Manifest
			Dir  []byte `json:"dir"` // not a string, which JSON would alter if it were not UTF-8
			Time int64  `json:"time"`
		}{c.Manifest, []byte(c.Dir), c.Manifest.Time.UnixMicro()}, nil)
	})
}

//export goReaderReopen
func goReaderReopen(given, attempt *C.char, handle *C.uintptr_t) C.int {
	return call(func() error {
		path, err := readerPath(given)
		if err != nil {
			return err
		}
		c, err := slicer.Reopen(path, C.GoString(attempt))
		if err == nil {
			*handle = C.uintptr_t(cgo.NewHandle(c))
		}
		return err
	})
}

//export goReaderSteps
func goReaderSteps(given *C.char, text **C.char) C.int {
	return call(func() error {
		path, err := readerPath(given)
		if err != nil {
			return err
		}
		steps, err := slicer.Steps(path)
		return reply(text, steps, err)
	})
}

//export goReaderPlan
func goReaderPlan(checkpoint C.uintptr_t, given *C.reader_selection, handle *C.uintptr_t) C.int {
	return call(func() error {
		s := slicer.Selection{Array: int(given.array), Parts: axisOf(given.parts), Width: int(given.width), Mask: given.mask != 0}
		for _, a := range unsafe.Slice(given.axes, given.axis_count) {
			s.Axes = append(s.Axes, axisOf(a))
		}
		read, err := cgo.Handle(checkpoint).Value().(*slicer.Checkpoint).Plan(s)
		if err == nil {
			*handle = C.uintptr_t(cgo.NewHandle(read))
		}
		return err
	})
}

func axisOf(given C.reader_axis) slicer.Axis {
	a := slicer.Axis{Start: int(given.start), Step: int(given.step), Len: int(given.len)}
	if given.list != nil {
		a.List = make([]int, a.Len)
		for i, x := range unsafe.Slice(given.list, a.Len) {
			a.List[i] = int(x)
		}
	}
	return a
}

//export goReaderTurn
func goReaderTurn(read C.uintptr_t, dst unsafe.Pointer, bytes C.int64_t, done *C.int) C.int {
	return call(func() error {
		complete, err := cgo.Handle(read).Value().(*slicer.Read).Turn(bytesAt(dst, bytes))
		if complete {
			*done = 1
		}
		return err
	})
}

//export goReaderTree
func goReaderTree(tagged unsafe.Pointer, bytes C.int64_t, text **C.char) C.int {
	return call(func() error {
		tree, err := slicer.Tree(bytesAt(tagged, bytes))
		return reply(text, tree, err)
	})
}

//export goReaderListing
func goReaderListing(stored unsafe.Pointer, bytes, fileBytes C.int64_t, text **C.char) C.int {
	return call(func() error {
		listing, err := scratch.DecodeListing(bytesAt(stored, bytes), int(fileBytes))
		return reply(text, listing, err)
	})
}

//export goReaderRelease
func goReaderRelease(handle C.uintptr_t) C.int {
	return call(func() error {
		cgo.Handle(handle).Delete()
		return nil
	})
}
