package vars

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/layout"
)

// A List is memory for rows, whose number a restore changes.
type List interface {
	// Memory returns the rows that the list holds.
	Memory() Memory
	// Resize makes the list hold the given number of rows, with any contents.
	Resize(rows int) error
}

// Rows is a list whose length varies by rank and step.
func Rows(name string, t elem.Native, rows List) Var {
	return Var{name: name, kind: layout.KindRows, rows: rows}.typed(t)
}

// By makes a restore of Rows send each row to the rank that owner returns for it.
// The owner gets the address of a copy of the row.
func (v Var) By(owner func(row unsafe.Pointer) int) Var {
	if owner == nil {
		return Invalid(v.name, "", errors.New("the owner function is nil"))
	}
	v.owner = owner
	return v
}

// Follow makes Rows a further column of the Rows named lead.
func (v Var) Follow(lead string) Var {
	v.lead = &lead
	return v
}

// countRows returns the number of rows in the list.
func (v *Var) countRows() int { return v.rows.Memory().Size() / v.element.Size }

// resizeRows returns the memory of the list once it holds n rows.
func (v *Var) resizeRows(n int) (region, error) {
	if err := v.rows.Resize(n); err != nil {
		return region{}, err
	}
	m := v.rows.Memory()
	if m.Size() != n*v.element.Size {
		return region{}, fmt.Errorf("it has %d bytes after it was resized to %d rows of %d", m.Size(), n, v.element.Size)
	}
	return listRegion(m, 0, v.element.Size), nil
}

// column returns Rows as a column, for which the shuffle makes room.
func (l *load) column() shuffle.Column { return shuffle.Column{List: l.stored.list(), Room: l.room} }

// room returns the place for n rows.
func (l *load) room(n int) shuffle.Target {
	r, err := l.v.resizeRows(n)
	if err != nil {
		return l.discard(n, err)
	}
	return l.target(l.destination(r).Data)
}

// backUpRows notes the list's length as well as its contents, since a read changes both.
func (v *Var) backUpRows() (undo func() error, _ error) {
	revert, before := remember(v.rows), listRegion(v.rows.Memory(), 0, v.element.Size)
	old := before.newBuffer()
	return func() error {
		revert()
		after, err := v.resizeRows(old.Box.Len())
		if err != nil {
			return err
		}
		return after.memory.CopyIn(old, after.held)
	}, before.memory.CopyOut(old, before.held)
}

// zeroRows makes the list hold n rows of zeros.
func (v *Var) zeroRows(n int) error {
	r, err := v.resizeRows(n)
	if err != nil {
		return err
	}
	if view, ok := r.inPlace(); ok {
		clear(view.Data)
		return nil
	}
	return r.memory.CopyIn(r.newBuffer(), r.held)
}
