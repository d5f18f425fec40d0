package foreign

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// A plan says how a dataset becomes a variable. Rank 0 makes it, and sends it to all.
type plan struct {
	vars.Reading // whose Record counts from the start
	Dataset      *Dataset
	Array        layout.Array

	// prepare sets these on each rank.
	steps   []step
	ignored []string // attributes
}

// newPlan sees d as the variable that is asked for. It takes d over.
func newPlan(r vars.Request, d *Dataset) (*plan, error) {
	if d.Refusal != nil {
		return nil, d.Refusal
	}
	maps.DeleteFunc(d.Attrs, func(name string, _ Attribute) bool { return !slices.Contains(conventions, name) })
	if d.Written != nil && !r.OneRecord && r.Numbers == (layout.Box{Size: d.Written}).Len() {
		d.Shape, d.Written = d.Written, nil // the program asks for the written part alone
	}
	p, shape := &plan{Reading: r.Reading, Dataset: d}, d.Shape
	if r.OneRecord {
		switch {
		case d.Type == nil || d.Tagged || len(shape) == 0:
			return nil, errors.New("it is a single value, and has no records")
		case len(shape) > layout.MaxAxes:
			return nil, fmt.Errorf("it has more than %d axes", layout.MaxAxes)
		case r.Record < -shape[0] || r.Record >= shape[0]:
			return nil, fmt.Errorf("it has %d records, and none with the index %d", shape[0], r.Record)
		case r.Record < 0:
			p.Record += shape[0]
		}
		shape = shape[1:]
	}
	t, err := p.prepare()
	if err != nil {
		return nil, err
	}
	if p.Array, err = arrayOf(r, d, t, shape); err != nil {
		return nil, err
	}
	return p, p.Array.Check()
}

// prepare chooses the steps that the stored elements go through, and returns the type that results.
func (p *plan) prepare() (t *layout.Type, err error) {
	d := p.Dataset
	t, p.steps = d.Type, nil
	if t == nil || d.Tagged {
		return t, nil
	}
	if p.Unpacked && (IsNumber(t) || len(d.packedBy()) > 0) {
		var s step
		if s, p.ignored, err = newUnpacker(d, p.Integers); err != nil {
			return nil, err
		}
		t, p.steps = s.to, append(p.steps, s)
	}
	if single, err := elem.Single(t); p.Narrow && err == nil {
		t, p.steps = single, append(p.steps, step{t, single, elem.NewNarrower(t).Narrow})
	}
	return t, nil
}

// arrayOf sees d, with the given type and shape, as the kind of variable that is asked for.
// Axes that the variable lacks go into its elements, so a table of n by 3 can be n rows.
func arrayOf(r vars.Request, d *Dataset, t *layout.Type, shape []int) (a layout.Array, err error) {
	a = layout.Array{Name: r.Name, Kind: r.Kind, Type: t, Shape: shape}
	axes := min(max(r.Axes, 1), len(shape))
	switch isValue := r.Kind == layout.KindValue; {
	case isValue && t == nil:
		a.Form, a.Type, a.Shape = string(value.Text), elem.Byte, []int{len(d.Text)}
	case isValue && d.Tagged && len(shape) == 1:
		a.Form = string(value.Tagged)
	case isValue:
		a.Form, a.Shape = string(value.Plain), []int{1}
		if d.Vector || !slices.Equal(shape, a.Shape) {
			a.Type, err = elem.Fold(t, shape)
		}
	case t == nil || axes == 0:
		return a, errors.New("it is a single number or string, which only a Value can hold")
	default:
		a.Shape = shape[:axes]
		a.Type, err = elem.Fold(t, shape[axes:])
	}
	if err == nil {
		err = a.Type.Validate()
	}
	return a, err
}
