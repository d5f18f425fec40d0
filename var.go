package ckpt

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ckpt-go/ckpt/layout"
)

// A Var names a part of the program's state and points to its memory. The same
// Var serves saving and restoring. Build it afresh for each call, so that a
// swapped buffer or an append leaves no stale pointer. Variables match by name.
//
// Building a Var is local and never fails: the call that takes it reports what
// is wrong, on every rank.
type Var struct {
	name  string
	kind  layout.Kind
	state state
	err   error // why it could not be built

	low, high []int // the halo
	optional  bool
	sparse    bool
	partial   bool
	single    bool
	reserved  bool    // it is the library's own
	from      *int    // the old rank of a Local
	lead      *string // the Rows that it follows
}

// A state is the memory behind a Var; each kind has its own. Both methods are local.
type state interface {
	// shares returns the caller's share of the arrays that store v.
	shares(v *Var) ([]share, error)
	// load checks v against what is stored, and returns how to read it.
	load(v *Var, stored *variable) (*load, error)
}

// Optional lets the variable be missing from the checkpoint. A restore then
// leaves it as it is.
func (v Var) Optional() Var {
	v.optional = true
	return v
}

// Partial lets a restore leave out stored cells, ids or keys that no rank asks
// for. Without it that is [ErrMismatch], since state would be lost.
func (v Var) Partial() Var {
	v.partial = true
	return v
}

// Float32 stores float64 and complex128 numbers at single precision, which loses
// digits. The checkpoint records it, and a value that would overflow fails the
// save. It does not apply to [Value] and [Local].
func (v Var) Float32() Var {
	v.single = true
	return v
}

// check returns an error if v has a modifier that its kind lacks.
func (v *Var) check() error {
	switch {
	case v.err != nil:
		return v.err
	case v.state == nil:
		return errors.New("the zero Var is not a variable")
	case isReserved(v.name) && !v.reserved:
		return errors.New("the name is reserved for SaveFiles")
	case v.kind != layout.KindArray && (v.low != nil || v.high != nil || v.sparse):
		return errors.New("only an Array can have a Halo or be Sparse")
	case v.kind != layout.KindLocal && v.from != nil:
		return errors.New("only a Local can come From another rank")
	case v.kind != layout.KindRows && v.lead != nil:
		return errors.New("only Rows can Follow other rows")
	case v.single && (v.kind == layout.KindValue || v.kind == layout.KindLocal):
		return errors.New("a Value or Local is stored exactly, and cannot be Float32")
	}
	return nil
}

// blame names the variable in an error that its caller made.
func (v *Var) blame(err error) error {
	if errors.Is(err, ErrCorrupt) {
		return fmt.Errorf("variable %.200q: %w", v.name, err)
	}
	return fmt.Errorf("%w: variable %.200q: %w", ErrMismatch, v.name, err)
}

// bytesOf views the memory of a slice. It is used only once T has proved to be
// free of pointers.
func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(reflect.TypeFor[T]().Size()))
}

// memoryOf is bytesOf for a slice of any type.
func memoryOf(slice reflect.Value) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*int(slice.Type().Elem().Size()))
}
