// Package export writes a checkpoint for other programs to read: all of it as HDF5,
// or a variable or a slice of one as .npy, as CSV or as a picture.
package export

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/layout"
)

// A Selection is a box of an array.
type Selection struct {
	*window.Array
	Box layout.Box
	// Axes are those that remain: a single index removes its axis.
	Axes []int
}

// Select applies a slice in Python's notation, without strides: "4, :, -8:".
// Axes that it leaves out are taken whole.
func Select(a *window.Array, slice string) (Selection, error) {
	s := Selection{Array: a, Box: layout.Whole(a.Shape)}
	var terms []string
	if trimmed := strings.Trim(slice, "[], \t\r\n"); trimmed != "" {
		terms = strings.Split(trimmed, ",")
	}
	if len(terms) > len(a.Shape) {
		return s, errs.Mismatch("slice %q has %d axes, but variable %q has shape %v", slice, len(terms), a.Name, a.Shape)
	}
	terms = append(terms, slices.Repeat([]string{":"}, len(a.Shape)-len(terms))...)
	for axis, term := range terms {
		from, to, err := parseTerm(term, a.Shape[axis])
		if err != nil {
			return s, errs.Mismatch("slice %q of variable %q with shape %v: %w", slice, a.Name, a.Shape, err)
		}
		s.Box.Offset[axis], s.Box.Size[axis] = from, to-from
		if strings.Contains(term, ":") {
			s.Axes = append(s.Axes, axis)
		}
	}
	return s, nil
}

func parseTerm(term string, length int) (from, to int, _ error) {
	first, last, isRange := strings.Cut(term, ":")
	ends := [2]int{0, length}
	for i, text := range []string{first, last} {
		text = strings.TrimSpace(text)
		if text == "" && (isRange || i == 1) {
			continue
		}
		n, err := strconv.Atoi(text)
		if err != nil {
			return 0, 0, fmt.Errorf("%q is neither an index nor a range FROM:TO", term)
		}
		ends[i] = n
		if n < 0 {
			ends[i] += length
		}
	}
	from, to = ends[0], ends[1]
	if !isRange {
		to = from + 1
	}
	if from < 0 || from > to || to > length {
		return 0, 0, fmt.Errorf("%q does not lie within 0:%d", term, length)
	}
	return from, to, nil
}

func (s Selection) shape() (shape []int) {
	for _, axis := range s.Axes {
		shape = append(shape, s.Box.Size[axis])
	}
	return shape
}

// MiddlePlane cuts through the middle of all axes but the last two.
func (s Selection) MiddlePlane() Selection {
	s.Box = layout.Box{Offset: slices.Clone(s.Box.Offset), Size: slices.Clone(s.Box.Size)}
	for ; len(s.Axes) > 2 && s.Box.Len() > 0; s.Axes = s.Axes[1:] {
		axis := s.Axes[0]
		s.Box.Offset[axis] += s.Box.Size[axis] / 2
		s.Box.Size[axis] = 1
	}
	return s
}

// String returns the slice, as in "[4, 0:8]".
func (s Selection) String() string {
	terms := make([]string, len(s.Box.Size))
	for axis, from := range s.Box.Offset {
		terms[axis] = strconv.Itoa(from)
		if slices.Contains(s.Axes, axis) {
			terms[axis] += fmt.Sprint(":", from+s.Box.Size[axis])
		}
	}
	return "[" + strings.Join(terms, ", ") + "]"
}
