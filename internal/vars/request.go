package vars

import (
	"errors"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// Unpacked makes an import apply netCDF's conventions to the stored numbers.
func (v Var) Unpacked() Var {
	v.unpacked = true
	return v
}

// Record makes an import read one index of the dataset's first axis. A negative one counts from the end.
func (v Var) Record(index int) Var {
	v.record = &index
	return v
}

// A Request says how a rank means to read a dataset of a file that it imports.
type Request struct {
	Name     string
	Kind     layout.Kind
	Axes     int // of an Array
	Numbers  int // in all the elements of an Array or a Value, or -1 if the dataset decides
	Optional bool
	Reading
}

// A Reading is the part of a request that all variables of one name must share.
type Reading struct {
	OneRecord bool
	Record    int
	Unpacked  bool
	Integers  bool // the unpacked numbers go into integers
	Narrow    bool // float64 is rounded to float32
}

// Requests describes the variables of an import. It is local.
func Requests(list []Var) ([]Request, error) {
	requests := make([]Request, len(list))
	for i := range list {
		v := &list[i]
		if err := v.check(); err != nil {
			return nil, v.blame(err)
		}
		if v.appended != nil || v.kind != layout.KindArray && v.kind != layout.KindRows && v.kind != layout.KindValue {
			return nil, v.blame(errors.New("only an Array, Rows or a Value can be imported"))
		}
		if v.kind == layout.KindArray && v.err != nil { // without its axes, no dataset can be matched to it
			return nil, v.blame(v.err)
		}
		requests[i] = v.request()
	}
	return requests, nil
}

func (v *Var) request() Request {
	r := Request{Name: v.name, Kind: v.kind, Axes: len(v.shape), Numbers: -1, Optional: v.optional, Reading: Reading{Unpacked: v.unpacked}}
	if v.record != nil {
		r.OneRecord, r.Record = true, *v.record
	}
	t := v.element.Type
	if v.codec != nil {
		if e, err := v.codec.Encode(); err == nil && e.Form == value.Plain {
			t = e.Type
		}
	}
	if t == nil {
		return r
	}
	_, noDoubles := elem.Single(t)
	r.Narrow = v.single && noDoubles != nil // memory that has room for all digits gets them
	numbers := layout.Box{Size: v.shape}.Len()
	for ; t.Class == layout.Vector; t = t.Elem {
		numbers *= t.Len
	}
	if v.kind != layout.KindRows {
		r.Numbers = numbers
	}
	r.Integers = v.unpacked && (t.Class == layout.Int || t.Class == layout.Uint)
	return r
}
