package vars

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/fetch"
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
	return typed(name, layout.KindRows, t, &rowsState{t, rows})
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

type rowsState struct {
	element elem.Native
	rows    List
}

// count returns the number of rows in the list.
func (s *rowsState) count() int { return s.rows.Memory().Size() / s.element.Size }

// resize returns the memory of the list once it holds n rows.
func (s *rowsState) resize(n int) (region, error) {
	if err := s.rows.Resize(n); err != nil {
		return region{}, err
	}
	m := s.rows.Memory()
	if m.Size() != n*s.element.Size {
		return region{}, fmt.Errorf("it has %d bytes after it was resized to %d rows of %d", m.Size(), n, s.element.Size)
	}
	return listRegion(m, 0, s.element.Size), nil
}

func (s *rowsState) contributions(v *Var) ([]contribution, error) {
	c, err := listOf(v, s.element, s.rows.Memory())
	return []contribution{c, endsOf(v)}, err
}

func (s *rowsState) load(_ *Var, stored *storedVar) (*load, error) {
	l, err := newLoad(s.element, stored)
	if err != nil {
		return nil, err
	}
	l.backUp, l.backUpSize = s.backUp, s.rows.Memory().Size()
	l.column = shuffle.Column{List: stored.list(), Room: func(n int) shuffle.Target {
		r, err := s.resize(n)
		if err != nil {
			return l.discard(n, err)
		}
		return l.target(l.destination(r).Data)
	}}
	l.wants = func(span layout.Box) []fetch.Want {
		target := l.column.Room(span.Len())
		return []fetch.Want{target.Want(l.column.List, span.Offset[0])}
	}
	return l, nil
}

// backUp notes the list's length as well as its contents, since a read changes both.
func (s *rowsState) backUp() (undo func() error, _ error) {
	revert, before := remember(s.rows), listRegion(s.rows.Memory(), 0, s.element.Size)
	old := before.newBuffer()
	return func() error {
		revert()
		after, err := s.resize(old.Box.Len())
		if err != nil {
			return err
		}
		return after.memory.CopyIn(old, after.held)
	}, before.memory.CopyOut(old, before.held)
}

// zero makes the list hold n rows of zeros.
func (s *rowsState) zero(n int) error {
	r, err := s.resize(n)
	if err != nil {
		return err
	}
	if view, ok := r.inPlace(); ok {
		clear(view.Data)
		return nil
	}
	return r.memory.CopyIn(r.newBuffer(), r.held)
}
