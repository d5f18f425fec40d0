package restart

import (
	"reflect"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// Read fills dst, row-major, with a box of a variable. Variables other than
// arrays have one axis, with the elements of all ranks end to end. Types convert
// as in a restore, and the holes of a sparse array are left as they are.
func Read[T any](dst []T, c *Checkpoint, name string, box layout.Box) error {
	return ReadPart(dst, c, name, layout.PartData, box)
}

// ReadPart is [Read] for any stored array of a variable, such as its keys.
func ReadPart[T any](dst []T, c *Checkpoint, name string, part layout.Part, box layout.Box) error {
	array, a, err := c.find(name, part)
	if err != nil {
		return err
	}
	goType := reflect.TypeFor[T]()
	convert, err := elem.Of(goType).ConverterFrom(a.Type)
	switch {
	case err != nil:
		return errs.Mismatch("variable %q: %w", name, err)
	case !box.Within(a.Shape):
		return errs.Mismatch("variable %q: box %v lies outside shape %v", name, box, a.Shape)
	case box.Len() != len(dst):
		return errs.Mismatch("variable %q: the slice has %d elements, but box %v has %d", name, len(dst), box, box.Len())
	}
	want := fetch.Dense(elem.Bytes(dst), array, box, int(goType.Size()))
	want.Convert, want.Holes = convert, true
	return c.read(want)
}

// ReadValue sets *dst to a variable that was saved as a Value.
func ReadValue[T any](dst *T, c *Checkpoint, name string) error {
	array, a, err := c.find(name, layout.PartData)
	if err != nil {
		return err
	}
	if a.Kind != layout.KindValue {
		return errs.Mismatch("variable %q was saved as %v, not as a value", name, a)
	}
	if err := c.open(); err != nil { // which proves the shape true
		return err
	}
	data := make([]byte, a.Len()*a.Type.Size)
	if err := c.read(fetch.Dense(data, array, layout.Whole(a.Shape), a.Type.Size)); err != nil {
		return err
	}
	if err := value.Decode(dst, value.Encoded{Form: value.Form(a.Form), Type: a.Type, Data: data}); err != nil {
		return errs.Mismatch("variable %q: %w", name, err)
	}
	return nil
}

func (c *Checkpoint) find(name string, part layout.Part) (int, *layout.Array, error) {
	arrays := c.source.Manifest.Arrays
	i := slices.IndexFunc(arrays, func(a layout.Array) bool { return a.Name == name && a.Part == part })
	switch {
	case i >= 0:
		return i, &arrays[i], nil
	case part != layout.PartData:
		return 0, nil, errs.Mismatch("%s holds no %s of a variable %q", c.Dir(), part, name)
	}
	return 0, nil, errs.Mismatch("%s holds no variable %q", c.Dir(), name)
}

func (c *Checkpoint) read(want fetch.Want) error {
	if err := c.open(); err != nil {
		return err
	}
	return c.reader.Read([]fetch.Want{want}, nil)
}
