// Package diff compares two checkpoints by value, whatever their layouts and
// rank counts, in bounded memory.
package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A Tolerance lets numbers a and b be up to Absolute + Relative * max(|a|, |b|) apart.
type Tolerance struct {
	Absolute, Relative float64
	// Bounds holds a variable that records a bound to the guarantee of that bound instead.
	Bounds bool
}

// A Status is the verdict on one variable.
type Status string

// The verdicts.
const (
	Equal     Status = "equal"
	Close     Status = "close" // not equal, but within the tolerance
	Different Status = "different"
)

// A Result is the comparison of one variable.
type Result struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason says why the values could not be compared.
	Reason string `json:"reason,omitempty"`
	// ID names the ids by which rows were matched.
	ID string `json:"id,omitempty"`
	// Bound is the recorded bound to which the variable was held.
	Bound float64 `json:"bound,omitempty"`
	// Compared counts the elements that both sides have, and Differing those of
	// them that are beyond the tolerance.
	Compared  int `json:"compared"`
	Differing int `json:"differing"`
	// OnlyA and OnlyB count the elements, and empty blocks, that one side lacks.
	OnlyA int `json:"only_in_a"`
	OnlyB int `json:"only_in_b"`
	// Unmatched is the first of those.
	Unmatched *Place `json:"first_unmatched,omitempty"`
	// Largest is the largest difference beyond the tolerance or, failing that,
	// within it. Of several such, it is the first.
	Largest *Gap `json:"largest,omitempty"`
}

// A Place is one element of a variable.
type Place struct {
	Key   *int64 `json:"key,omitempty"` // an id, a block's key, or the rank of a Local
	Index []int  `json:"index,omitempty"`
	kind  layout.Kind
}

// String returns the place as in "[3 4]" or "id 7". That of a Value is empty.
func (p Place) String() string {
	switch p.kind {
	case layout.KindValue:
		return ""
	case layout.KindKeyed:
		return fmt.Sprint("id ", *p.Key)
	case layout.KindLocal:
		return fmt.Sprint("rank ", *p.Key)
	case layout.KindBlocks:
		return fmt.Sprint("key ", *p.Key, " ", p.Index)
	}
	return fmt.Sprint(p.Index)
}

func (p Place) before(q Place) bool {
	if p.Key != nil && *p.Key != *q.Key {
		return *p.Key < *q.Key
	}
	return slices.Compare(p.Index, q.Index) < 0
}

// A Gap is a pair of values that are not equal.
type Gap struct {
	Place
	Field string `json:"field,omitempty"`
	A     string `json:"a"`
	B     string `json:"b"`
	// Size is nil unless the values are a finite distance apart.
	Size *float64 `json:"difference"`
}

// Compare compares the named variables or, if there are none, all. The results
// are in order of name. Rows to which one of ids applies are matched by id; see [findIDs].
func Compare(a, b *fetch.Source, names, ids []string, tolerance Tolerance) ([]Result, error) {
	owners := format.Owners(slices.Concat(a.Manifest.Arrays, b.Manifest.Arrays))
	wanted := func(a *layout.Array) bool {
		return len(names) == 0 || slices.Contains(names, cmp.Or(owners[a.Name], a).Name) || slices.Contains(names, a.Name)
	}
	var found []string
	var indexes [2]*window.Index
	for i, src := range []*fetch.Source{a, b} {
		x, err := window.Open(src, func(a *layout.Array) bool {
			return wanted(a) || slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(id, a.Name) })
		})
		if err != nil {
			return nil, err
		}
		defer x.Close()
		indexes[i] = x
		for _, array := range src.Manifest.Arrays {
			if array.Part == layout.PartData && wanted(&array) {
				found = append(found, array.Name)
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(found, name) {
			return nil, errs.Mismatch("neither checkpoint holds a variable %q", name)
		}
	}
	slices.Sort(found)
	found = slices.Compact(found)
	ordered := func(name string) bool { return owners[name] != nil } // The order within a graph's slice is state.
	matched, err := findIDs(indexes, slices.DeleteFunc(slices.Clone(found), ordered), ids)
	if err != nil {
		return nil, err
	}
	results := []Result{}
	for _, name := range found {
		r, err := compare(name, indexes[0], indexes[1], matched[name], tolerance)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

func compare(name string, inA, inB *window.Index, ids *rowIDs, tolerance Tolerance) (Result, error) {
	a, b := inA.Array(name, layout.PartData), inB.Array(name, layout.PartData)
	unlike := func(format string, args ...any) (Result, error) {
		return Result{Name: name, Status: Different, Reason: fmt.Sprintf(format, args...)}, nil
	}
	switch {
	case b == nil:
		return unlike("only in A")
	case a == nil:
		return unlike("only in B")
	case a.Kind != b.Kind:
		return unlike("%s in A, %s in B", a.Kind, b.Kind)
	case a.Kind == layout.KindLocal && inA.Manifest.Ranks != inB.Manifest.Ranks:
		return unlike("local to each of %d ranks in A, and of %d in B", inA.Manifest.Ranks, inB.Manifest.Ranks)
	}
	t, alike := newTally(a.Array, b.Array, tolerance)
	if !alike || a.Form != b.Form {
		return unlike("%s in A, %s in B", window.TypeName(a.Array), window.TypeName(b.Array))
	}
	if tolerance.Bounds {
		t.useBound()
	}
	var err error
	switch a.Kind {
	case layout.KindValue, layout.KindLocal, layout.KindKeyed, layout.KindBlocks:
		if window.Opaque(a.Array) {
			err = t.opaque(a, b)
		} else {
			err = t.lists(a, b)
		}
	default:
		if ids != nil {
			err = t.rows(a, b, ids)
			break
		}
		if !slices.Equal(a.Shape, b.Shape) {
			return unlike("shape %v in A, %v in B", a.Shape, b.Shape)
		}
		err = t.arrays(a, b)
	}
	return t.result(), err
}
