package ckpt

import (
	"bytes"
	"errors"
	"reflect"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/layout"
)

// Rows is a list whose length varies by rank and step, such as particles. T is
// any type without pointers.
//
// On the same number of ranks, a restore gives each rank its own rows back, in
// order. On another it deals all rows out evenly, in order. It reuses the
// slice's memory if that is large enough.
func Rows[T any](name string, rows *[]T) Var {
	return Var{name: name, kind: layout.KindRows, state: &rowsState{rows: reflect.ValueOf(rows).Elem()}}
}

// RowsBy is like [Rows], but a restore sends each row to the rank that owner
// returns for it. A rank gets its rows in the order of the ranks that saved
// them, and each one's in their order.
//
// Every rank passes the variable, with the same function. It is called on the
// caller's goroutine, twice for each row, and must depend on the row alone.
func RowsBy[T any](name string, rows *[]T, owner func(row *T) int) Var {
	return ownedRows(name, reflect.ValueOf(rows).Elem(), unsafe.Pointer(&owner))
}

// ownedRows takes the address of a func(*T) int, for a slice of T.
func ownedRows(name string, rows reflect.Value, owner unsafe.Pointer) Var {
	// Pointers of all types are passed alike, and reflection would cost more than the rest.
	s := &rowsState{rows: rows, owner: *(*func(unsafe.Pointer) int)(owner)}
	v := Var{name: name, kind: layout.KindRows, state: s}
	if s.owner == nil {
		v.err = errors.New("the owner function is nil")
	}
	return v
}

// Follow makes [Rows] a further column of the Rows or [RowsBy] named lead, which
// every rank passes in the same call. Each of its rows goes where the lead's
// row goes, and unequal lengths are refused. If it is Optional and missing, a
// restore gives it a zero for each row.
func (v Var) Follow(lead string) Var {
	v.lead = &lead
	return v
}

type rowsState struct {
	rows  reflect.Value // the slice, which can be set
	owner func(row unsafe.Pointer) int
}

var errNilPointer = errors.New("the pointer is nil")

func (s *rowsState) shares(v *Var) ([]share, error) {
	if !s.rows.IsValid() {
		return nil, errNilPointer
	}
	sh, err := newShare(v, s.rows.Type().Elem())
	sh.runs = [][]byte{memoryOf(s.rows)}
	return []share{sh, endsOf(v)}, err
}

func (s *rowsState) load(_ *Var, stored *variable) (*load, error) {
	if !s.rows.IsValid() {
		return nil, errNilPointer
	}
	row, err := targetOf(s.rows.Type().Elem(), stored)
	column := shuffle.Column{List: stored.list(), Room: func(n int) shuffle.Target {
		if n <= s.rows.Cap() {
			s.rows.SetLen(n)
		} else {
			s.rows.Set(reflect.MakeSlice(s.rows.Type(), n, n))
		}
		return holding(row, s.rows)
	}}
	return &load{
		span: ownOrEvenSpan,
		wants: func(span layout.Box) []fetch.Want {
			target := column.Room(span.Len())
			return []fetch.Want{target.Want(column.List, span.Offset[0])}
		},
		column: column,
		owner:  shuffle.Owner{Row: row, Rank: s.owner},
		keep:   s.keep,
		size:   len(memoryOf(s.rows)),
	}, err
}

// keep notes the slice and its contents, since a read may change either.
func (s *rowsState) keep() (undo func()) {
	old, contents := reflect.ValueOf(s.rows.Interface()), bytes.Clone(memoryOf(s.rows))
	return func() {
		s.rows.Set(old)
		copy(memoryOf(old), contents)
	}
}
