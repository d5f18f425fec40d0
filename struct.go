package ckpt

import (
	"fmt"
	"reflect"

	"github.com/ckpt-go/ckpt/internal/tag"
	"github.com/ckpt-go/ckpt/layout"
)

// Struct returns a variable for each field of *state, exported or not. A field
// without a tag is a [Value] under its own name, and only `ckpt:"-"` leaves one
// out. A tag gives a name, a kind, the fields that the kind needs, and modifiers:
//
//	type state struct {
//		Time  float64
//		RNG   rand.PCG     `ckpt:"rng,local"`
//		U     []float64    `ckpt:"u,array,shape=Shape,box=Box"`
//		X     [][3]float64 `ckpt:"x,rows,owner=Owner"`
//		Q     []float32    `ckpt:"q,rows,follow=X,optional"`
//		Shape []int                  `ckpt:"-"`
//		Box   layout.Box             `ckpt:"-"`
//		Owner func(*[3]float64) int `ckpt:"-"`
//	}
//
// docs/variables.md lists all options. Like any [Var], these are built afresh for
// each call, which also reports a field that cannot be saved.
func Struct[T any](state *T) []Var {
	vars, err := appendStruct(nil, "", reflect.ValueOf(state), false)
	if err != nil {
		return []Var{{name: reflect.TypeFor[T]().String(), err: err}}
	}
	return vars
}

func appendStruct(vars []Var, prefix string, s reflect.Value, optional bool) ([]Var, error) {
	if len(prefix) > layout.MaxName {
		return nil, fmt.Errorf("structs nest without end, as in %.40s", prefix)
	}
	fields, err := tag.Fields(s)
	if err != nil {
		return nil, err
	}
	for _, f := range fields {
		if f.Kind == tag.Struct {
			if vars, err = appendStruct(vars, prefix+f.Name+"/", f.Value, optional || f.Optional); err != nil {
				return nil, fmt.Errorf("%s: %w", f.Name, err)
			}
			continue
		}
		v := varOf(prefix+f.Name, &f)
		v.optional, v.partial, v.sparse, v.single = optional || f.Optional, f.Partial, f.Sparse, f.Float32
		if f.Follow != "" {
			v = v.Follow(prefix + f.Follow)
		}
		vars = append(vars, v)
	}
	return vars, nil
}

func varOf(name string, f *tag.Field) Var {
	v := Var{name: name, kind: f.Kind, low: f.Low, high: f.High}
	switch f.Kind {
	case layout.KindArray:
		v.state = &arrayState{f.Value.Type().Elem(), memoryOf(f.Value), f.Value.Len(), f.Shape, f.Box}
	case layout.KindRows:
		if f.Owner != nil {
			return ownedRows(name, f.Value, f.Owner)
		}
		v.state = &rowsState{rows: f.Value}
	case layout.KindKeyed:
		v.state = &keyedState{f.IDs, f.Value.Slice(0, f.Value.Len())}
	case layout.KindBlocks:
		v.state = &blocksState{f.Value}
	default:
		v.state = &valueState{pointer: f.Value.Addr().Interface()}
	}
	return v
}
