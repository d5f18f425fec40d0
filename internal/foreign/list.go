package foreign

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// A Listing describes a file as ckpt.Store.Inspect documents.
type Listing struct {
	Vars  []layout.Array
	Attrs map[string]string
}

// List describes f. Rank 0 alone reads it. It is collective.
func List(t team.Team, f File) (Listing, error) {
	return team.Decide(t, func() (Listing, error) {
		names, attrs, err := f.List()
		if err != nil {
			return Listing{}, err
		}
		l := Listing{Attrs: attrs.texts()}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			d, err := f.Inspect(name)
			if err != nil {
				return Listing{}, fmt.Errorf("dataset %q: %w", name, err)
			}
			l.Vars = append(l.Vars, d.listed(name))
		}
		return l, nil
	})
}

// listed describes d as the variable that reads it whole.
func (d *Dataset) listed(name string) layout.Array {
	r := vars.Request{Name: name, Kind: layout.KindArray, Axes: len(d.Shape)}
	if d.Type == nil || d.Tagged || len(d.Shape) == 0 {
		r.Kind = layout.KindValue
	}
	a, err := arrayOf(r, d, d.Type, d.Shape)
	if err != nil || d.Refusal != nil {
		a = layout.Array{Name: name, Kind: layout.KindArray, Shape: d.Shape}
	}
	a.Attrs = d.Attrs.texts()
	if a.Kind == layout.KindArray {
		a.Axes = d.Axes
	}
	return a
}

func (attrs Attributes) texts() map[string]string {
	texts := make(map[string]string, len(attrs))
	for name, a := range attrs {
		texts[name] = a.String()
	}
	return texts
}
