package value

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// A decoder fills one Go value from the nodes of a stored value.
type decoder struct {
	root  reflect.Value
	trial bool // the pass only looks for errors, so it need not keep lists and maps

	converters map[pairing]*elem.Converter
	matches    map[pairing][]int
	restored   map[unsafe.Pointer][]byte // the stored bytes that went to each reused pointer
}

// A pairing is a destination together with a stored type.
type pairing struct {
	dst *plan
	src *layout.Type
}

func mismatch(p *plan, n Node) error {
	return fmt.Errorf("saved as %v, which does not convert to %v", n, p.goType)
}

// decode sets addressable v from n.
func (d *decoder) decode(p *plan, v reflect.Value, n Node) error {
	switch k := v.Kind(); {
	case n.Tag == TagNil && nilable(k):
		v.SetZero()
	case p.marshaler != nil:
		return unmarshal(p, v, n)
	case p.plain != nil && n.Tag == TagPlain:
		return d.convert(p, elem.Memory(v), n)
	case k == reflect.String && n.Tag == TagString:
		v.SetString(string(n.Data))
	case k == reflect.Pointer && n.Tag == TagPointer:
		return d.pointer(p, v, n)
	case k == reflect.Map && n.Tag == TagMap:
		return d.entries(p, v, n)
	case k == reflect.Slice || k == reflect.Array:
		return d.items(p, v, n)
	case k == reflect.Struct:
		return d.fields(p, v, n)
	default:
		return mismatch(p, n)
	}
	return nil
}

func unmarshal(p *plan, v reflect.Value, n Node) error {
	if n.Tag != p.marshaler.tag {
		return mismatch(p, n)
	}
	v.SetZero() // or the method might reuse old slices, or keep old state
	if err := p.marshaler.unmarshal(v.Addr().Interface(), n.Data); err != nil {
		return fmt.Errorf("unmarshal %v: %w", p.goType, err)
	}
	return nil
}

func (d *decoder) converter(p *plan, src *layout.Type) (c *elem.Converter, err error) {
	c, ok := d.converters[pairing{p, src}]
	if !ok {
		c, err = elem.Of(p.goType).ConverterFrom(src)
		d.converters[pairing{p, src}] = c
	}
	return c, err
}

// convert fills dst with plain values of plan p from the elements of n.
func (d *decoder) convert(p *plan, dst []byte, n Node) error {
	c, err := d.converter(p, n.Type)
	switch {
	case err != nil:
		return err
	case c == nil:
		copy(dst, n.Data)
	case n.Type.Size == 0: // every field is optional, and missing
		clear(dst)
	default:
		c.Convert(dst, n.Data)
	}
	return nil
}

// pointer decodes into new memory, unless the old target is restored in place.
func (d *decoder) pointer(p *plan, v reflect.Value, n Node) error {
	if v.IsNil() || !p.elem.inPlace() || !d.reserve(v.UnsafePointer(), n.Data) {
		fresh := reflect.New(p.elem.goType)
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem()) // carries pointers to in-place values along
		}
		v.Set(fresh)
	}
	target := n.Children()
	return d.decode(p.elem, v.Elem(), target.Next())
}

// reserve reports whether the memory at address can take a stored value without
// overwriting another part of the result.
func (d *decoder) reserve(address unsafe.Pointer, stored []byte) bool {
	if d.trial || uintptr(address)-d.root.Addr().Pointer() < d.root.Type().Size() {
		return false
	}
	if earlier, ok := d.restored[address]; ok {
		return bytes.Equal(earlier, stored)
	}
	d.restored[address] = stored
	return true
}

func (d *decoder) items(p *plan, v reflect.Value, n Node) error {
	length, next, ok := n.List()
	packed := n.Tag == TagPacked && p.elem.plain != nil
	switch slice := v.Kind() == reflect.Slice; {
	case !ok, slice && length > len(n.Data): // empty items could ask for any amount of memory
		return mismatch(p, n)
	case !slice && length != v.Len():
		return fmt.Errorf("saved with %d items, which do not fit %v", length, p.goType)
	case packed && d.trial:
		_, err := d.converter(p.elem, n.Type)
		return err
	case slice:
		kept := length
		if d.trial {
			kept = min(length, 1)
		}
		fresh := reflect.MakeSlice(p.goType, kept, kept)
		if p.elem.plain == nil {
			reflect.Copy(fresh, v)
		}
		v.Set(fresh)
	}
	if packed {
		return d.convert(p.elem, elem.Memory(v), n)
	}
	for i := range length {
		if err := d.decode(p.elem, v.Index(i%v.Len()), next()); err != nil {
			return elem.Under(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func (d *decoder) entries(p *plan, v reflect.Value, n Node) error {
	fresh := reflect.MakeMapWithSize(p.goType, n.Len)
	key, value := reflect.New(p.key.goType).Elem(), reflect.New(p.elem.goType).Elem()
	children := n.Children()
	for range n.Len {
		key.SetZero()
		if err := d.decode(p.key, key, children.Next()); err != nil {
			return elem.Under("[key]", err)
		}
		value.SetZero()
		if p.elem.plain == nil { // the old value may hold what is restored in place
			if old := v.MapIndex(key); old.IsValid() {
				value.Set(old)
			}
		}
		if err := d.decode(p.elem, value, children.Next()); err != nil {
			return elem.Under("[]", err)
		}
		fresh.SetMapIndex(key, value)
	}
	if fresh.Len() != n.Len {
		return fmt.Errorf("distinct saved keys become equal in a %v", p.goType)
	}
	v.Set(fresh)
	return nil
}

func (d *decoder) fields(p *plan, v reflect.Value, n Node) error {
	names, saved, ok := n.Record()
	if !ok {
		return mismatch(p, n)
	}
	sources, err := d.match(p, n, names)
	if err != nil {
		return err
	}
	for i, source := range sources {
		f := &p.fields[i]
		if source < 0 {
			zero(f.plan, f.In(v))
			continue
		}
		if err := d.decode(f.plan, f.In(v), saved[source]); err != nil {
			return elem.Under("."+f.Name, err)
		}
	}
	return nil
}

// match returns for each field of p its index among the names of struct n, or -1 if it is
// optional and missing.
func (d *decoder) match(p *plan, n Node, names []string) ([]int, error) {
	if sources, ok := d.matches[pairing{p, n.Type}]; ok {
		return sources, nil
	}
	sources := make([]int, len(p.fields))
	for i, f := range p.fields {
		sources[i] = slices.Index(names, f.Name)
		if sources[i] < 0 && !f.Optional {
			return nil, elem.Under("."+f.Name, elem.Missing(names))
		}
	}
	if n.Type != nil {
		d.matches[pairing{p, n.Type}] = sources
	}
	return sources, nil
}

// zero clears v, except for its skipped fields.
func zero(p *plan, v reflect.Value) {
	switch {
	case !p.inPlace() || p.marshaler != nil:
		v.SetZero()
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			zero(p.elem, v.Index(i))
		}
	default:
		for _, f := range p.fields {
			zero(f.plan, f.In(v))
		}
	}
}
