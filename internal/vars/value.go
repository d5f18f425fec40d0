package vars

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// maxValue is the most bytes in an encoded Value or Local.
const maxValue = 1 << 30

// A Codec turns one value of the program into its stored form and back.
type Codec interface {
	// Encode returns the stored form, which shares no memory with the value.
	Encode() (value.Encoded, error)
	// Decode sets the value, or fails and leaves it unchanged.
	Decode(value.Encoded) error
}

// Value is a value that is the same on every rank, and is stored once.
func Value(name string, codec Codec) Var {
	return Var{name: name, kind: layout.KindValue, state: valueState{codec}}
}

// Local is a value of each rank.
func Local(name string, codec Codec) Var {
	return Var{name: name, kind: layout.KindLocal, state: valueState{codec}}
}

// From makes a restore of a Local read what the given rank of the old job saved.
func (v Var) From(oldRank int) Var {
	v.from = &oldRank
	return v
}

// Plain is the [Codec] of one element in host memory, such as a number.
type Plain struct {
	Type elem.Native
	Data []byte
}

func (p Plain) check() error {
	err := p.Type.Validate()
	if err == nil && len(p.Data) != p.Type.Size {
		err = fmt.Errorf("a plain value of %d bytes is not one %v", len(p.Data), p.Type.Type)
	}
	return err
}

// Encode implements [Codec].
func (p Plain) Encode() (value.Encoded, error) {
	if err := p.check(); err != nil {
		return value.Encoded{}, err
	}
	data := bytes.Clone(p.Data)
	elem.ClearPadding(p.Type.Type, data)
	return value.Encoded{Form: value.Plain, Type: p.Type.Type, Data: data}, nil
}

// Decode implements [Codec].
func (p Plain) Decode(e value.Encoded) error {
	if err := p.check(); err != nil {
		return err
	}
	if e.Form != value.Plain {
		return fmt.Errorf("saved in the form %q, which does not convert to %v", e.Form, p.Type.Type)
	}
	if len(e.Data) != e.Type.Size {
		return fmt.Errorf("%w: %d bytes are not one %v", value.ErrMalformed, len(e.Data), e.Type)
	}
	convert, err := p.Type.ConverterFrom(e.Type)
	switch {
	case err != nil:
		return err
	case convert == nil:
		copy(p.Data, e.Data)
	default:
		convert.Convert(p.Data, e.Data)
	}
	return nil
}

type valueState struct{ codec Codec }

func (s valueState) contributions(v *Var) ([]contribution, error) {
	e, err := s.codec.Encode()
	if err == nil {
		err = e.Type.Validate()
	}
	if err != nil {
		return nil, err
	}
	if len(e.Data) > maxValue {
		return nil, fmt.Errorf("%d bytes exceed the limit of 1 GiB; save it as Rows", len(e.Data))
	}
	c, err := listOf(v, elem.Native{Type: e.Type}, Host(e.Data))
	c.Form = string(e.Form)
	if v.kind == layout.KindLocal {
		return []contribution{c, endsOf(v)}, err
	}
	c.Digest = format.Checksum(e.Data)
	return []contribution{c}, err
}

func (s valueState) load(v *Var, stored *storedVar) (*load, error) {
	l := &load{backUp: s.backUp, decode: func(data []byte) error {
		err := s.codec.Decode(value.Encoded{Form: value.Form(stored.Form), Type: stored.Type, Data: data})
		if errors.Is(err, value.ErrMalformed) {
			return errs.Corrupt("%w", err)
		}
		return err
	}}
	if v.kind == layout.KindValue {
		return l, nil
	}
	switch _, recorded := stored.companions[layout.PartEnds]; {
	case !recorded:
		return nil, errs.Corrupt("the ranks' parts are not recorded")
	case v.from != nil && (*v.from < 0 || *v.from >= stored.savers):
		return nil, fmt.Errorf("there is no rank %d among the %d that saved it", *v.from, stored.savers)
	case v.from == nil && stored.savers != stored.readers:
		return nil, fmt.Errorf("it is Local to each of %d ranks, and there are now %d; say which it comes From", stored.savers, stored.readers)
	}
	l.wants = func(span layout.Box) []fetch.Want {
		l.encoded = make([]byte, span.Len()*stored.Type.Size)
		return []fetch.Want{fetch.Dense(l.encoded, stored.data, span, stored.Type.Size)}
	}
	return l, nil
}

// backUp encodes the value, which covers what a read changes behind its pointers.
// A value that cannot be encoded yet, such as an unseeded generator, may still be
// restored. Only a Rememberer can put such a value back.
func (s valueState) backUp() (undo func() error, _ error) {
	revert := remember(s.codec)
	old, err := s.codec.Encode()
	_, remembers := s.codec.(Rememberer)
	return func() error {
		if err == nil {
			err = s.codec.Decode(old)
		}
		revert()
		if remembers {
			return nil
		}
		return err
	}, nil
}
