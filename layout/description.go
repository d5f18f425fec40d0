package layout

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// These are the limits of a [Description].
const (
	maxLabel     = 128      // bytes in the name of an axis or an attribute
	maxAttrs     = 64       // attributes of one variable
	maxAttrBytes = 16 << 10 // in their names and texts together
)

// A Description says what the numbers of a variable mean. It is for people and for
// other programs: a restore never depends on it.
type Description struct {
	// Axes is empty, or names each axis of the shape.
	Axes []string `json:"axes,omitempty"`
	// Origin and Spacing are empty, or place cell i of axis k at Origin[k] + i*Spacing[k].
	Origin  []float64 `json:"origin,omitempty"`
	Spacing []float64 `json:"spacing,omitempty"`
	// Attrs holds texts by name, such as "units".
	Attrs map[string]string `json:"attrs,omitempty"`
}

// check returns an error unless d suits a shape with the given number of axes.
func (d Description) check(axes int) error {
	if len(d.Axes) != 0 && len(d.Axes) != axes {
		return fmt.Errorf("it has %d axes, but %d names for them", axes, len(d.Axes))
	}
	for i, name := range d.Axes {
		if err := checkLabel(name); err != nil {
			return fmt.Errorf("axis %.200q: %w", name, err)
		}
		if slices.Contains(d.Axes[:i], name) {
			return fmt.Errorf("two axes are named %q", name)
		}
	}
	if len(d.Origin)+len(d.Spacing) != 0 && (len(d.Origin) != axes || len(d.Spacing) != axes) {
		return fmt.Errorf("it has %d axes, but its grid's origin has %d and its spacing %d", axes, len(d.Origin), len(d.Spacing))
	}
	for i, step := range d.Spacing {
		if !finite(d.Origin[i]) || !finite(step) || step == 0 {
			return fmt.Errorf("a grid needs finite numbers and no spacing of 0, not origin %v and spacing %v", d.Origin, d.Spacing)
		}
	}
	return checkAttrs(d.Attrs)
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func checkAttrs(attrs map[string]string) error {
	if len(attrs) == 0 {
		return nil
	}
	bytes := 0
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		text := attrs[name]
		if err := checkLabel(name); err != nil {
			return fmt.Errorf("attribute %.200q: %w", name, err)
		}
		if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return fmt.Errorf("attribute %q: a text is UTF-8 without NUL", name)
		}
		bytes += len(name) + len(text)
	}
	if len(attrs) > maxAttrs || bytes > maxAttrBytes {
		return fmt.Errorf("%d attributes of %d bytes exceed the limit of %d attributes or %d bytes", len(attrs), bytes, maxAttrs, maxAttrBytes)
	}
	return nil
}

// checkLabel accepts the names that netCDF does, except those with a leading underscore,
// which it keeps for itself.
func checkLabel(name string) error {
	first, _ := utf8.DecodeRuneInString(name)
	switch {
	case name == "" || len(name) > maxLabel:
		return fmt.Errorf("a name has 1 to %d bytes", maxLabel)
	case !unicode.IsLetter(first) && !unicode.IsDigit(first):
		return errors.New("a name starts with a letter or a digit")
	case !utf8.ValidString(name) || strings.HasSuffix(name, " ") ||
		strings.ContainsFunc(name, func(r rune) bool { return r == '/' || !unicode.IsPrint(r) }):
		return errors.New("a name is printable UTF-8, has no slash, and does not end in a space")
	}
	return nil
}
