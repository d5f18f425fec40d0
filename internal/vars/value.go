package vars

import (
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/errs"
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
	return Var{name: name, kind: layout.KindValue, codec: codec}
}

// Local is a value of each rank.
func Local(name string, codec Codec) Var {
	return Var{name: name, kind: layout.KindLocal, codec: codec}
}

// From makes a restore of a Local read what the given rank of the old job saved.
func (v Var) From(oldRank int) Var {
	v.from = &oldRank
	return v
}

// addValue makes the encoded value of v the contribution. It returns any others that belong to it.
func (c *contribution) addValue(v *Var) ([]contribution, error) {
	if v.root != nil {
		return c.addGraph(v)
	}
	e, err := v.codec.Encode()
	if err != nil {
		return nil, err
	}
	return nil, c.addEncoded(e)
}

func (c *contribution) addEncoded(e value.Encoded) error {
	if err := e.Type.Validate(); err != nil {
		return err
	}
	if len(e.Data) > maxValue {
		return fmt.Errorf("%d bytes exceed the limit of 1 GiB; save it as Rows", len(e.Data))
	}
	c.Form, c.Type, c.size = string(e.Form), e.Type, e.Type.Size
	if c.Kind == layout.KindValue {
		c.Digest = format.Checksum(e.Data)
	}
	return c.addList(Host(e.Data))
}

// checkLocal returns an error unless it is clear which old rank a Local comes from.
func (v *Var) checkLocal(stored *storedVar) error {
	switch _, recorded := stored.companions[layout.PartEnds]; {
	case !recorded:
		return errs.Corrupt("the ranks' parts are not recorded")
	case v.root != nil && stored.Form != format.GraphForm:
		return errors.New("it was saved as a Local, and not as a Graph")
	case v.from != nil && (*v.from < 0 || *v.from >= stored.savers):
		return fmt.Errorf("there is no rank %d among the %d that saved it", *v.from, stored.savers)
	case v.from == nil && stored.savers != stored.readers:
		return fmt.Errorf("it is Local to each of %d ranks, and there are now %d; say which it comes From", stored.savers, stored.readers)
	}
	return nil
}

// decode sets a Value or Local from the bytes that have arrived.
func (l *load) decode() error {
	err := l.v.codec.Decode(value.Encoded{Form: value.Form(l.stored.Form), Type: l.stored.Type, Data: l.encoded})
	if errors.Is(err, value.ErrMalformed) {
		return errs.Corrupt("%w", err)
	}
	return err
}

// backUpValue encodes the value, which covers what a read changes behind its pointers.
// A value that cannot be encoded yet, such as an unseeded generator, may still be
// restored. Only a Rememberer can put such a value back.
func (v *Var) backUpValue() (undo func() error, _ error) {
	revert := remember(v.codec)
	old, err := v.codec.Encode()
	_, remembers := v.codec.(Rememberer)
	return func() error {
		if err == nil {
			err = v.codec.Decode(old)
		}
		revert()
		if remembers {
			return nil
		}
		return err
	}, nil
}
