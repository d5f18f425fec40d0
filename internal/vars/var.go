// Package vars has the kinds of variable: how each becomes stored arrays at a
// save, and how each is filled from them at a restore.
//
// A variable is a name, an element type and some [Memory]. None of that needs a
// Go type, so a caller in any language can describe its state. Package govar
// builds variables from Go values.
//
// Each variable is stored as one array of data. Some kinds store companions beside
// it, which are lists of int64 under the same name: the ids or keys, the lengths of
// blocks, or the ends of the ranks' parts.
//
// A save calls [Agree] and then [Parts.Place]. A restore uses a [Reader].
// The functions that build a [Var] are local and never fail: the collective call
// that takes the variable reports what is wrong, on every rank.
package vars

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/layout"
)

// A Var names a part of the program's state and points to its memory. Package
// ckpt documents what each kind and each modifier means to the program.
type Var struct {
	name string
	kind layout.Kind
	err  error // why it could not be built

	// The function that builds a variable sets what its kind needs.
	element elem.Native // of all kinds but Value and Local
	memory  Memory      // of an Array or Keyed
	shape   []int       // of an Array
	box     layout.Box  // of an Array
	ids     []int64     // of a Keyed
	rows    List
	blocks  BlockSet
	codec   Codec // of a Value or Local
	root    any   // of a Local that is a Graph

	appended *appended // of an Array that stands for a file

	low, high []int // the halo
	optional  bool
	sparse    bool
	partial   bool
	single    bool
	tolerance *quantize.Tolerance
	unpacked  bool
	record    *int    // of the dataset that it is imported from
	reserved  bool    // the library made it, so it may have a reserved name
	from      *int    // the old rank of a Local
	lead      *string // the Rows that it follows
	owner     func(row unsafe.Pointer) int
	notes     *note // the last change to its description
}

// typed returns v with elements of type t. It validates t, which may come from a
// caller in another language.
func (v Var) typed(t elem.Native) Var {
	if err := t.Validate(); err != nil {
		return Invalid(v.name, v.kind, err)
	}
	v.element = t
	return v
}

// Invalid returns a variable that fails with err when it is saved or read. A
// restore passes over it if it is Optional and missing, unless kind is empty or it
// follows other rows.
func Invalid(name string, kind layout.Kind, err error) Var {
	return Var{name: name, kind: kind, err: err}
}

// Optional lets the variable be missing from the checkpoint.
func (v Var) Optional() Var {
	v.optional = true
	return v
}

// Partial lets a restore leave out stored cells, ids or keys that no rank asks for.
func (v Var) Partial() Var {
	v.partial = true
	return v
}

// Float32 stores float64 and complex128 numbers at single precision.
func (v Var) Float32() Var {
	v.single = true
	return v
}

// Tolerance lets a save round the floating-point numbers.
func (v Var) Tolerance(tol quantize.Tolerance) Var {
	v.tolerance = &tol
	return v
}

// encoded reports whether v is stored as the bytes of a value, and not as elements.
func (v *Var) encoded() bool { return v.kind == layout.KindValue || v.kind == layout.KindLocal }

// check returns an error if v was not built, or has a modifier that its kind lacks.
func (v *Var) check() error {
	switch {
	case v.err != nil && (v.kind == "" || v.lead != nil): // a missing column is filled too
		return v.err
	case v.kind == "":
		return errors.New("the zero Var is not a variable")
	case format.HoldsFiles(v.name) && !v.reserved:
		return errors.New("the name is reserved for SaveFiles")
	case v.kind != layout.KindArray && (v.low != nil || v.high != nil || v.sparse):
		return errors.New("only an Array can have a Halo or be Sparse")
	case v.appended != nil && (v.low != nil || v.high != nil || v.sparse || v.single):
		return errors.New("an Appended file cannot have a Halo, or be Sparse or Float32")
	case v.kind != layout.KindLocal && v.from != nil:
		return errors.New("only a Local can come From another rank")
	case v.kind != layout.KindRows && v.lead != nil:
		return errors.New("only Rows can Follow other rows")
	case v.kind != layout.KindRows && v.owner != nil:
		return errors.New("only Rows can have an owner")
	case v.single && v.encoded():
		return errors.New("a Value or Local is stored exactly, and cannot be Float32")
	case v.tolerance != nil && v.err == nil:
		return v.checkTolerance()
	}
	return nil
}

func (v *Var) checkTolerance() error {
	switch {
	case v.encoded() || v.appended != nil:
		return errors.New("only an Array, Rows, Keyed or Blocks can have a tolerance")
	case v.single:
		return errors.New("a variable with a tolerance cannot also be Float32, which would not keep the bound")
	}
	return v.tolerance.Check(v.element.Type)
}

// Check returns the error of the first variable that was built wrongly. It is local.
func Check(list []Var) error {
	for i := range list {
		_, described := list[i].description()
		if err := cmp.Or(list[i].check(), list[i].err, described); err != nil {
			return list[i].blame(err)
		}
	}
	return nil
}

// blame names the variable in err, if there is one. Anything but damage is the
// caller's mistake, and so becomes ErrMismatch.
func (v *Var) blame(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, errs.ErrCorrupt) {
		return fmt.Errorf("variable %.200q: %w", v.name, err)
	}
	return errs.Mismatch("variable %.200q: %w", v.name, err)
}
