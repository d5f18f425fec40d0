package format

import (
	"maps"
	"slices"

	"github.com/ckpt-go/ckpt/layout"
)

// CloneArray returns a copy of a that a program may change. Only the immutable type is shared.
func CloneArray(a layout.Array) layout.Array {
	a.Shape, a.Axes, a.Attrs = slices.Clone(a.Shape), slices.Clone(a.Axes), maps.Clone(a.Attrs)
	a.Origin, a.Spacing = slices.Clone(a.Origin), slices.Clone(a.Spacing)
	return a
}
