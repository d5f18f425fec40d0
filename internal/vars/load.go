package vars

import (
	"cmp"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/layout"
)

// A load is the plan for reading one Var. Each kind sets the fields that it needs.
type load struct {
	v      *Var
	stored *storedVar
	// element has the size of an element in memory and the conversion to it, but no data.
	element shuffle.Target

	// backUp copies the variable's contents, at the cost of backUpSize bytes, and
	// returns the function that puts them back.
	backUp     func() (undo func() error, _ error)
	backUpSize int

	// Arrays, Rows and Locals are read as boxes. Wants returns what to read. For Rows
	// and Locals it first makes room for span, the caller's range of the stored list.
	wants func(span layout.Box) []fetch.Want

	// Values and Locals are decoded once their encoded bytes have arrived.
	decode  func([]byte) error
	encoded []byte

	// A Keyed is read by ids into the memory that values returns, and Blocks into
	// the memory that block returns for each.
	ids    []int64
	values func() shuffle.Target
	block  func(index, length int) shuffle.Target

	// Rows that an owner function places are read into column. Lead is the load of
	// the Rows that these follow. Rows that have an owner or followers are their own lead.
	column shuffle.Column
	lead   *load

	// copyIn is set if the elements arrive in a buffer, and moves them into the variable.
	copyIn func() error
	// failure is an error of the variable's memory. The read goes on regardless,
	// since other ranks wait for this one, and reports it at the end.
	failure error
}

// newLoad starts the plan for reading a stored variable as elements of type t.
func newLoad(t elem.Native, stored *storedVar) (*load, error) {
	convert, err := t.ConverterFrom(stored.Type)
	return &load{element: shuffle.Target{Size: t.Size, Convert: convert}}, err
}

// exclusive reports whether a rank may pass the load's name only once.
func (l *load) exclusive() bool {
	return hasKeys(l.v.kind) || l.v.kind == layout.KindRows
}

// destination returns the host memory into which r is read: its own, or else a
// buffer that finish copies in.
func (l *load) destination(r region) grid.View {
	if view, ok := r.inPlace(); ok {
		return view
	}
	buffer := r.newBuffer()
	if l.v.sparse { // the holes must keep their contents
		l.failure = cmp.Or(l.failure, r.memory.CopyOut(buffer, r.held))
	}
	l.copyIn = func() error { return r.memory.CopyIn(buffer, r.held) }
	return buffer
}

// target returns data as a place for the load's elements.
func (l *load) target(data []byte) shuffle.Target {
	t := l.element
	t.Data = data
	return t
}

// discard notes that the variable could not make room for n elements, and returns
// a place for them that nobody reads.
func (l *load) discard(n int, cause error) shuffle.Target {
	l.failure = cmp.Or(l.failure, cause)
	return l.target(make([]byte, n*l.element.Size))
}

// finish completes the variable once all its bytes have arrived.
func (l *load) finish() error {
	err := l.failure
	if err == nil && l.copyIn != nil {
		err = l.copyIn()
	}
	if err != nil || l.decode == nil {
		return l.v.memoryError(err)
	}
	if err := l.decode(l.encoded); err != nil {
		return l.v.blame(err)
	}
	return nil
}

// memoryError names the variable in an error of its memory, if there is one.
func (v *Var) memoryError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("variable %.200q: %w", v.name, errs.Foreign(err))
}
