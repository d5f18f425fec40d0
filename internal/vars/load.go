package vars

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/layout"
)

// A load is the plan for reading one Var.
type load struct {
	v      *Var
	stored *storedVar
	// element has the size of an element in memory and the conversion to it, but no data.
	element shuffle.Target

	// backUp copies the variable's contents, at the cost of backUpSize bytes, and
	// returns the function that puts them back.
	backUp     func() (undo func() error, _ error)
	backUpSize int

	region  region   // of an Array or Keyed
	ids     []int64  // of a Keyed or Blocks
	blocks  [][]byte // the block that each id has before the read
	encoded []byte   // of a Value or Local, once it has arrived

	// lead is the load of the Rows that these follow. Rows that have an owner or
	// followers are their own lead.
	lead *load

	// copyIn is set if the elements arrive in a buffer, and moves them into the variable.
	copyIn func() error
	// failure is an error of the variable's memory. The read goes on regardless,
	// since other ranks wait for this one, and reports it at the end.
	failure error
}

// newLoad checks v against what is stored, and returns how to read it. It is local.
func newLoad(v *Var, stored *storedVar) (_ *load, err error) {
	l := &load{v: v, stored: stored}
	switch v.kind {
	case layout.KindValue:
		l.backUp = v.backUpValue
		return l, nil
	case layout.KindLocal:
		if v.root == nil { // Reading a Graph can always be undone.
			l.backUp = v.backUpValue
		}
		return l, v.checkLocal(stored)
	case layout.KindArray:
		if !slices.Equal(v.shape, stored.Shape) {
			return nil, fmt.Errorf("shape %v was saved as %v", v.shape, stored.Shape)
		}
		l.region, err = v.arrayRegion()
		l.backUp, l.backUpSize = l.region.backUp, v.memory.Size()
	case layout.KindKeyed:
		l.ids, l.region, err = v.ids, listRegion(v.memory, 0, v.element.Size), v.checkIDs()
		l.backUp, l.backUpSize = l.region.backUp, v.memory.Size()
	case layout.KindRows:
		l.backUp, l.backUpSize = v.backUpRows, v.rows.Memory().Size()
	case layout.KindBlocks:
		l.ids, l.blocks = v.sortedBlocks()
		l.backUp = v.backUpBlocks
		for _, block := range l.blocks {
			l.backUpSize += len(block)
		}
	}
	convert, typeErr := v.element.ConverterFrom(stored.Type)
	l.element = shuffle.Target{Size: v.element.Size, Convert: convert}
	return l, cmp.Or(typeErr, err)
}

// appendWant appends the box that is read of an Array, Rows or a Local. For the last
// two it first makes room for span, the caller's range of the stored list.
func (l *load) appendWant(wants []fetch.Want, span layout.Box) []fetch.Want {
	switch stored := l.stored; l.v.kind {
	case layout.KindArray:
		return append(wants, fetch.Want{Array: stored.data, Box: l.v.box, Into: l.destination(l.region), Convert: l.element.Convert, Holes: l.v.sparse})
	case layout.KindRows:
		target := l.room(span.Len())
		return append(wants, target.Want(stored.list(), span.Offset[0]))
	case layout.KindLocal:
		l.encoded = make([]byte, span.Len()*stored.Type.Size)
		return append(wants, fetch.Dense(l.encoded, stored.data, span, stored.Type.Size))
	default:
		return wants
	}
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
	if err == nil && l.v.holdsFile() {
		err = l.v.appended.mark[0].Check(l.v.appended.file)
	}
	if err != nil || l.v.codec == nil {
		return l.v.memoryError(err)
	}
	return l.v.blame(l.decode())
}

// memoryError names the variable in an error of its memory, if there is one.
func (v *Var) memoryError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("variable %.200q: %w", v.name, errs.Foreign(err))
}
