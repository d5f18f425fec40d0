package value

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/ckpt-go/ckpt/internal/elem"
)

// A marshaler is a pair of methods by which a type stores itself.
type marshaler struct {
	tag       Tag
	methods   reflect.Type
	marshal   func(ptr any) ([]byte, error)
	unmarshal func(ptr any, data []byte) error
}

func newMarshaler[P any](t Tag, marshal func(P) ([]byte, error), unmarshal func(P, []byte) error) *marshaler {
	return &marshaler{
		tag:     t,
		methods: reflect.TypeFor[P](),
		marshal: func(ptr any) (data []byte, err error) {
			defer catch(&err)
			return marshal(ptr.(P))
		},
		unmarshal: func(ptr any, data []byte) (err error) {
			defer catch(&err)
			return unmarshal(ptr.(P), bytes.Clone(data))
		},
	}
}

// catch turns a panic of the program's method into an error, so that the other ranks
// do not wait for this one forever.
func catch(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
}

type binaryMethods interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type gobMethods interface {
	GobEncode() ([]byte, error)
	GobDecode([]byte) error
}

type textMethods interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

var (
	byTime   = newMarshaler(TagTime, marshalTime, unmarshalTime)
	byBinary = newMarshaler(TagBinary, binaryMethods.MarshalBinary, binaryMethods.UnmarshalBinary)
	byGob    = newMarshaler(TagGob, gobMethods.GobEncode, gobMethods.GobDecode)
	byText   = newMarshaler(TagText, textMethods.MarshalText, textMethods.UnmarshalText)
)

// marshalerOf returns the best marshaler of t, or nil.
func marshalerOf(t reflect.Type) *marshaler {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return byTime
	case byBinary.belongsTo(t):
		return byBinary
	case elem.PointerFree(t):
		return nil
	case byGob.belongsTo(t):
		return byGob
	case byText.belongsTo(t):
		return byText
	default:
		return nil
	}
}

// belongsTo reports whether t has m's methods and cannot have inherited them
// from an embedded field, whose methods would drop the other fields.
func (m *marshaler) belongsTo(t reflect.Type) bool {
	if !reflect.PointerTo(t).Implements(m.methods) {
		return false
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(m.methods) || reflect.PointerTo(f.Type).Implements(m.methods)) {
				return false
			}
		}
	}
	return true
}

// storedTime replaces Time.MarshalBinary, which cannot hold every offset.
type storedTime struct {
	Seconds int64
	Nanos   uint32
	Offset  int32
	UTC     bool
}

func marshalTime(t *time.Time) ([]byte, error) {
	_, offset := t.Zone()
	s := storedTime{t.Unix(), uint32(t.Nanosecond()), int32(offset), t.Location() == time.UTC}
	return binary.Append(nil, binary.LittleEndian, s)
}

func unmarshalTime(t *time.Time, data []byte) error {
	var s storedTime
	if n, err := binary.Decode(data, binary.LittleEndian, &s); err != nil || n != len(data) || s.Nanos >= 1e9 {
		return errors.New("invalid time")
	}
	*t = time.Unix(s.Seconds, int64(s.Nanos))
	if _, local := t.Zone(); s.UTC {
		*t = t.UTC()
	} else if local != int(s.Offset) {
		*t = t.In(time.FixedZone("", int(s.Offset)))
	}
	return nil
}
