package vars

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/layout"
)

// A note is one change to a variable's description. Notes form a list that the copies of a
// Var share. Only a save goes through it, so other calls neither pay for it nor fail by it.
type note struct {
	before *note
	apply  func(*layout.Description) error
}

// Describe adds a change to the variable's description, which each save makes anew.
func (v Var) Describe(apply func(*layout.Description) error) Var {
	v.notes = &note{v.notes, apply}
	return v
}

// Axes names the axes.
func (v Var) Axes(names ...string) Var {
	return v.Describe(func(d *layout.Description) error {
		d.Axes = slices.Clone(names)
		return nil
	})
}

// Grid places the cells of an Array.
func (v Var) Grid(origin, spacing []float64) Var {
	return v.Describe(func(d *layout.Description) error {
		d.Origin, d.Spacing = slices.Clone(origin), slices.Clone(spacing)
		return nil
	})
}

// Attr sets an attribute.
func (v Var) Attr(name, text string) Var {
	return v.Describe(func(d *layout.Description) error {
		if d.Attrs == nil {
			d.Attrs = map[string]string{}
		}
		d.Attrs[name] = text
		return nil
	})
}

// reservedAttrs would make an HDF5 file unreadable: the first five belong to its dimension
// scales, and netCDF's readers compute with the others, which therefore cannot be text.
var reservedAttrs = []string{
	"CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST",
	"scale_factor", "add_offset", "missing_value", "valid_min", "valid_max", "valid_range",
}

// description applies the notes, and checks the result.
func (v *Var) description() (layout.Description, error) {
	if v.notes == nil {
		return layout.Description{}, nil
	}
	var d layout.Description
	var notes []*note
	for n := v.notes; n != nil; n = n.before {
		notes = append(notes, n)
	}
	for _, n := range slices.Backward(notes) {
		if err := n.apply(&d); err != nil {
			return d, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Attrs)) {
		if slices.Contains(reservedAttrs, name) || strings.HasPrefix(name, "ckpt_") {
			return d, fmt.Errorf("attribute %.200q: the name has a meaning of its own in HDF5 and netCDF files", name)
		}
	}
	switch {
	case v.kind != layout.KindArray && len(d.Origin)+len(d.Spacing) > 0:
		return d, errors.New("only an Array can have a Grid")
	case v.encoded() && len(d.Axes) > 0:
		return d, errors.New("a Value or Local has no Axes")
	}
	empty := layout.Array{Name: v.name, Type: elem.Byte, Shape: make([]int, max(len(v.shape), 1)), Description: d}
	return d, empty.Check()
}

// descriptionText returns a text that is equal for equal descriptions, and empty for none.
func descriptionText(d layout.Description) string {
	var parts []string
	if len(d.Axes) > 0 {
		parts = append(parts, fmt.Sprintf("axes %q", d.Axes))
	}
	if len(d.Origin) > 0 {
		parts = append(parts, fmt.Sprintf("origin %v, spacing %v", d.Origin, d.Spacing))
	}
	if len(d.Attrs) > 0 {
		parts = append(parts, "attributes "+strings.TrimPrefix(fmt.Sprintf("%q", d.Attrs), "map"))
	}
	return strings.Join(parts, ", ")
}

// checkDescribedAlike compares the tolerances and descriptions of two contributions to one array.
// The error says that the other comes from where.
func (c *contribution) checkDescribedAlike(other *contribution, where string) error {
	if c.Asked.String() != other.Asked.String() {
		return errs.Mismatch("variable %q has %v here but %v %s", c.Name, c.Asked, other.Asked, where)
	}
	mine, theirs := descriptionText(c.Description), descriptionText(other.Description)
	if mine == theirs {
		return nil
	}
	return errs.Mismatch("variable %q is described as {%.1000s} here but as {%.1000s} %s", c.Name, mine, theirs, where)
}
