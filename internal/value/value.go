// Package value stores whole Go values bit for bit, in the forms that
// docs/types.md specifies. Equal values give equal bytes.
package value

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A Form says how the bytes of an [Encoded] are to be read.
type Form string

// The forms of a stored value.
const (
	Plain  Form = "plain"          // one raw element, with its padding cleared
	Text   Form = "text"           // the bytes of a string
	Tagged Form = "tagged"         // a self-describing tree
	Graph  Form = format.GraphForm // numbered trees that refer to each other
)

// Encoded is a stored value.
type Encoded struct {
	Form Form
	Type *layout.Type // the element for Plain, else elem.Byte
	Data []byte
}

// ErrMalformed marks bytes that no Go type could decode.
var ErrMalformed = errors.New("malformed value")

// maxDepth bounds the nesting of a Tagged value, and with it the stack.
const maxDepth = 10000

// maxTagged bounds the bytes of a Tagged value, so that offsets into it fit 32 bits.
const maxTagged = math.MaxUint32

var errTooLarge = errors.New("the value is far beyond the limit of 1 GiB; save it as Rows")

// Encode returns the stored form of *ptr, which shares no memory with it.
func Encode(ptr any) (Encoded, error) {
	v, s, err := inspect(ptr)
	switch {
	case err != nil:
		return Encoded{}, err
	case s.root.plain != nil:
		return Encoded{Plain, s.root.plain, appendRaw(nil, s.root.plain, elem.Memory(v))}, nil
	case s.root.marshaler == nil && v.Kind() == reflect.String:
		return Encoded{Text, elem.Byte, []byte(v.String())}, nil
	}
	e := encoder{out: bytes.Clone(s.header), open: map[reference]bool{}}
	if err := e.encode(s.root, v); err != nil {
		return Encoded{}, err
	}
	return Encoded{Tagged, elem.Byte, e.out}, nil
}

// Decode sets *ptr to the value in e, or fails and leaves it unchanged. An
// error other than [ErrMalformed] means that the value does not fit the type.
func Decode(ptr any, e Encoded) error {
	v, s, err := inspect(ptr)
	if err != nil {
		return err
	}
	n, err := Parse(e)
	if err != nil {
		return err
	}
	d := newDecoder()
	d.root, d.trial, d.restored = v, s.writesInPlace, map[unsafe.Pointer][]byte{}
	// Decoding into a temporary value finds every error before *ptr is touched. That value
	// is the result, unless parts of the result must keep their addresses.
	temporary := reflect.New(v.Type()).Elem()
	if !d.trial && s.root.plain == nil {
		temporary.Set(v) // carries the skipped fields in slices and maps along
	}
	if err := d.decode(s.root, temporary, n); err != nil {
		return err
	}
	if !d.trial {
		v.Set(temporary)
		return nil
	}
	d.trial = false
	return d.decode(s.root, v, n)
}

func inspect(ptr any) (reflect.Value, *schema, error) {
	v, err := pointee(ptr)
	if err != nil {
		return v, nil, err
	}
	s, err := schemaOf(v.Type())
	return v, s, err
}

func pointee(ptr any) (reflect.Value, error) {
	p := reflect.ValueOf(ptr)
	if p.Kind() != reflect.Pointer || p.IsNil() {
		return p, fmt.Errorf("want a non-nil pointer to the value, not this %T", ptr)
	}
	return p.Elem(), nil
}
