//go:build !nompi

package main

// #include "var.h"
import "C"

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// codec returns the codec of a ckpt_value, ckpt_string or ckpt_text.
func (d *description) codec(t elem.Native) (vars.Codec, error) {
	switch d.kind {
	case C.VALUE:
		data, err := hostMemory(d.data, 1, t.Size)
		return plainValue{t, data}, err
	case C.STRING:
		buffer, err := hostMemory(d.data, int(d.capacity), 1)
		return cString(buffer), err
	}
	l, err := newList(d, 1)
	return text{l}, err
}

// A plainValue is one element.
type plainValue struct {
	element elem.Native
	data    []byte
}

func (v plainValue) Encode() (value.Encoded, error) {
	data := bytes.Clone(v.data)
	elem.ClearPadding(v.element.Type, data)
	return value.Encoded{Form: value.Plain, Type: v.element.Type, Data: data}, nil
}

func (v plainValue) Decode(e value.Encoded) error {
	n, err := value.Parse(e)
	switch {
	case err != nil:
		return err
	case n.Tag == value.TagPacked: // a Go slice, which may become an array of its length
		n.Type = &layout.Type{Class: layout.Vector, Size: len(n.Data), Len: len(n.Data) / n.Type.Size, Elem: n.Type}
	case n.Tag != value.TagPlain:
		return fmt.Errorf("saved as %v, which does not convert to %v", n, v.element.Type)
	}
	converter, err := v.element.ConverterFrom(n.Type)
	switch {
	case err != nil:
		return err
	case converter == nil:
		copy(v.data, n.Data)
	default:
		converter.Convert(v.data, n.Data)
	}
	return nil
}

func encodeString(s []byte) value.Encoded {
	return value.Encoded{Form: value.Text, Type: elem.Byte, Data: bytes.Clone(s)}
}

func decodeString(e value.Encoded) ([]byte, error) {
	n, err := value.Parse(e)
	if err == nil && n.Tag != value.TagString {
		err = fmt.Errorf("saved as %v, which does not convert to a string", n)
	}
	return n.Data, err
}

// A cString is a buffer that holds a NUL-terminated string.
type cString []byte

func (buffer cString) Encode() (value.Encoded, error) {
	s, _, terminated := bytes.Cut(buffer, []byte{0})
	if !terminated {
		return value.Encoded{}, fmt.Errorf("none of the %d bytes of its buffer is NUL", len(buffer))
	}
	return encodeString(s), nil
}

func (buffer cString) Decode(e value.Encoded) error {
	s, err := decodeString(e)
	switch {
	case err != nil:
		return err
	case len(s) >= len(buffer):
		return fmt.Errorf("the saved string needs a buffer of %d bytes, not %d", len(s)+1, len(buffer))
	case bytes.IndexByte(s, 0) >= 0:
		return errors.New("the saved string holds a NUL; restore it with ckpt_text")
	}
	buffer[copy(buffer, s)] = 0
	return nil
}

// Remember lets a read be undone even if the buffer held no string before it.
func (buffer cString) Remember() (revert func()) {
	old := bytes.Clone(buffer)
	return func() { copy(buffer, old) }
}

// A text is a string that has a length in place of a terminator.
type text struct{ *list }

func (t text) Encode() (value.Encoded, error) { return encodeString(t.bytes()), nil }

func (t text) Decode(e value.Encoded) error {
	s, err := decodeString(e)
	if err == nil {
		err = t.Resize(len(s))
	}
	if err == nil {
		copy(t.bytes(), s)
	}
	return err
}
