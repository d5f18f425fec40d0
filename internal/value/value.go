// Package value stores whole Go values bit for bit, in the forms that
// docs/types.md specifies. Equal values give equal bytes.
package value

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// A Form says how the bytes of an [Encoded] are to be read.
type Form string

// The forms of a stored value.
const (
	Plain  Form = "plain"  // one raw element, with its padding cleared
	Text   Form = "text"   // the bytes of a string
	Tagged Form = "tagged" // a self-describing tree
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

// Encode returns the stored form of *ptr, which shares no memory with it.
func Encode(ptr any) (Encoded, error) {
	v, s, err := inspect(ptr)
	switch {
	case err != nil:
		return Encoded{}, err
	case s.root.plain != nil:
		return Encoded{Plain, s.root.plain, appendRaw(nil, s.root.plain, memory(v))}, nil
	case s.root.marshaler == nil && v.Kind() == reflect.String:
		return Encoded{Text, elem.Byte, []byte(v.String())}, nil
	}
	data, err := encodeTagged(s, v)
	if err != nil {
		return Encoded{}, err
	}
	return Encoded{Tagged, elem.Byte, data}, nil
}

// Decode sets *ptr to the value in e, or fails and leaves it unchanged. An
// error other than [ErrMalformed] means that the value does not fit the type.
func Decode(ptr any, e Encoded) error {
	v, s, err := inspect(ptr)
	if err != nil {
		return err
	}
	n, err := parse(e)
	if err != nil {
		return err
	}
	// A trial on a temporary value finds every error before *ptr is touched.
	d := newDecoder(v)
	d.trial = true
	if err := d.decode(s.root, reflect.New(v.Type()).Elem(), n); err != nil {
		return err
	}
	d.trial = false
	return d.decode(s.root, v, n)
}

func inspect(ptr any) (reflect.Value, *schema, error) {
	p := reflect.ValueOf(ptr)
	if p.Kind() != reflect.Pointer || p.IsNil() {
		return p, nil, fmt.Errorf("want a non-nil pointer to the value, not this %T", ptr)
	}
	s, err := schemaOf(p.Type().Elem())
	return p.Elem(), s, err
}

// memory returns the bytes of addressable, pointer-free v.
func memory(v reflect.Value) []byte {
	return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size())
}

// itemMemory returns the bytes of the pointer-free items of a slice or addressable array.
func itemMemory(v reflect.Value) []byte {
	if v.Kind() == reflect.Array {
		return memory(v)
	}
	return unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
}

// A pathError is an error about a part of a value.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string {
	return fmt.Sprintf("field %s: %v", strings.TrimPrefix(e.path, "."), e.err)
}

func (e *pathError) Unwrap() error { return e.err }

// under puts step at the front of the path of err.
func under(step string, err error) error {
	const maxPath = 200
	var inner *pathError
	if errors.As(err, &inner) {
		step, err = step+inner.path, inner.err
	}
	if len(step) > maxPath {
		step = strings.ToValidUTF8(step[:maxPath], "") + "..."
	}
	return &pathError{step, err}
}
