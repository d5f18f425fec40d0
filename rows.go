package ckpt

import (
	"errors"
	"reflect"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/layout"
)

// Rows is a list whose length varies by rank and step, such as particles. T is
// any type without pointers.
//
// On the same number of ranks, a restore gives each rank its own rows back, in
// order. On another it deals all rows out evenly, in order. It reuses the
// slice's memory if that is large enough.
func Rows[T any](name string, rows *[]T) Var {
	return Var{name: name, kind: layout.KindRows, state: rowsState[T]{rows}}
}

type rowsState[T any] struct{ rows *[]T }

var errNilPointer = errors.New("the pointer is nil")

func (s rowsState[T]) shares(v *Var) ([]share, error) {
	if s.rows == nil {
		return nil, errNilPointer
	}
	sh, err := newShare(v, reflect.TypeFor[T]())
	sh.runs = [][]byte{bytesOf(*s.rows)}
	return []share{sh, endsOf(v)}, err
}

func (s rowsState[T]) load(_ *Var, stored *variable) (*load, error) {
	if s.rows == nil {
		return nil, errNilPointer
	}
	goType := reflect.TypeFor[T]()
	convert, err := elem.NewConverter(goType, stored.Type)
	return &load{
		span: ownOrEvenSpan,
		wants: func(span layout.Box) []fetch.Want {
			if n := span.Len(); n <= cap(*s.rows) {
				*s.rows = (*s.rows)[:n]
			} else {
				*s.rows = make([]T, n)
			}
			want := fetch.Dense(bytesOf(*s.rows), stored.data, span, int(goType.Size()))
			want.Convert = convert
			return []fetch.Want{want}
		},
		keep: func() func() {
			old := *s.rows
			*s.rows = old[:0:0]
			return func() { *s.rows = old }
		},
	}, err
}
