package ckpt

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// maxValue is the most bytes in an encoded Value or Local.
const maxValue = 1 << 30

// Value is a Go value that is the same on every rank, and is stored once. Ranks
// that differ are an error. It comes back bit for bit, on every rank, and a type
// that could not is refused: see docs/types.md.
func Value[T any](name string, v *T) Var {
	return Var{name: name, kind: layout.KindValue, state: &valueState{v, v == nil}}
}

// Local is a Go value of each rank, such as a random generator, stored like a
// [Value]. Restoring it on another number of ranks is [ErrMismatch], unless each
// rank says which old rank it comes [Var.From].
func Local[T any](name string, v *T) Var {
	return Var{name: name, kind: layout.KindLocal, state: &valueState{v, v == nil}}
}

// From makes a restore of a [Local] read what the given rank of the old job
// saved. A rank may repeat the name to read several.
func (v Var) From(oldRank int) Var {
	v.from = &oldRank
	return v
}

type valueState struct {
	pointer any
	isNil   bool
}

func (s *valueState) shares(v *Var) ([]share, error) {
	if s.isNil {
		return nil, errNilPointer
	}
	e, err := value.Encode(s.pointer)
	if err != nil {
		return nil, err
	}
	if len(e.Data) > maxValue {
		return nil, fmt.Errorf("%d bytes exceed the limit of 1 GiB; save it as Rows", len(e.Data))
	}
	sh := share{
		Array: layout.Array{Name: v.name, Kind: v.kind, Type: e.Type, Form: string(e.Form)},
		runs:  [][]byte{e.Data}, size: e.Type.Size,
	}
	if v.kind == layout.KindLocal {
		return []share{sh, endsOf(v)}, nil
	}
	sh.Digest = format.Checksum(e.Data)
	return []share{sh}, nil
}

func (s *valueState) load(v *Var, stored *variable) (*load, error) {
	if s.isNil {
		return nil, errNilPointer
	}
	l := &load{keep: s.keep, decode: func(data []byte) error {
		err := value.Decode(s.pointer, value.Encoded{Form: value.Form(stored.Form), Type: stored.Type, Data: data})
		if errors.Is(err, value.ErrMalformed) {
			return errs.Corrupt("%w", err)
		}
		return err
	}}
	if v.kind == layout.KindValue {
		return l, nil
	}
	if _, ok := stored.parts[layout.PartEnds]; !ok {
		return nil, errs.Corrupt("the ranks' shares are not recorded")
	}
	switch {
	case v.from != nil && (*v.from < 0 || *v.from >= stored.savers):
		return nil, fmt.Errorf("there is no rank %d among the %d that saved it", *v.from, stored.savers)
	case v.from == nil && stored.savers != stored.readers:
		return nil, fmt.Errorf("it is Local to each of %d ranks, and there are now %d; say which it comes From", stored.savers, stored.readers)
	}
	l.span = ownSpan
	l.wants = func(span layout.Box) []fetch.Want {
		l.encoded = make([]byte, span.Len()*stored.Type.Size)
		return []fetch.Want{fetch.Dense(l.encoded, stored.data, span, stored.Type.Size)}
	}
	return l, nil
}

// keep copies the value, and encodes it for the sake of what a read changes in
// place, behind pointers.
func (s *valueState) keep() (undo func()) {
	v := reflect.ValueOf(s.pointer).Elem()
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	encoded, err := value.Encode(s.pointer)
	return func() {
		if err == nil {
			_ = value.Decode(s.pointer, encoded) // it fits, being of this very type
		}
		v.Set(old)
	}
}
