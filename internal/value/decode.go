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
	trial bool          // the pass only looks for errors, so it need not keep lists and maps
	graph *graphDecoder // if not nil, it decodes all references
	saved []Node        // the fields of the structs that are being decoded

	converters map[pairing]*elem.Converter
	matches    map[pairing][]int
	restored   map[unsafe.Pointer][]byte // the stored bytes that went to each reused pointer
}

func newDecoder() decoder {
	return decoder{converters: map[pairing]*elem.Converter{}, matches: map[pairing][]int{}}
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
	case k == reflect.String && n.Tag == TagShared:
		v.SetString(d.graph.texts[n.index])
	case d.graph != nil && nilable(k):
		return d.graph.reference(p, v, n)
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
	if src.Class == p.plain.Class && src.Size == p.plain.Size && src.Class != layout.Struct && src.Class != layout.Vector {
		return nil, nil // The map would cost more than the copy.
	}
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
	length, _, ok := n.List()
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
	return d.fill(p.elem, v, n)
}

// fill sets the items of v from list n. Except in a trial, both have the same length.
func (d *decoder) fill(item *plan, v reflect.Value, n Node) error {
	if n.Tag == TagPacked && item.plain != nil {
		return d.convert(item, elem.Memory(v), n)
	}
	length, next, _ := n.List()
	for i := range length {
		if err := d.decode(item, v.Index(i%v.Len()), next()); err != nil {
			return elem.Under(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func (d *decoder) entries(p *plan, v reflect.Value, n Node) error {
	fresh := reflect.MakeMapWithSize(p.goType, n.Len)
	if err := d.fillMap(p, fresh, v, n); err != nil {
		return err
	}
	v.Set(fresh)
	return nil
}

// fillMap gives a new map the entries of n. The map that it replaces may hold what is restored in place.
func (d *decoder) fillMap(p *plan, fresh, replaced reflect.Value, n Node) error {
	key, value := reflect.New(p.key.goType).Elem(), reflect.New(p.elem.goType).Elem()
	children := n.Children()
	for range n.Len {
		key.SetZero()
		if err := d.decode(p.key, key, children.Next()); err != nil {
			return elem.Under("[key]", err)
		}
		if p.key.plain == nil && key.Kind() != reflect.String && !key.Comparable() {
			return fmt.Errorf("a saved key cannot be one of a %v", p.goType)
		}
		value.SetZero()
		if p.elem.plain == nil {
			if old := replaced.MapIndex(key); old.IsValid() {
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
	return nil
}

func (d *decoder) fields(p *plan, v reflect.Value, n Node) error {
	var names []string
	var saved []Node
	if outer := len(d.saved); n.typedStruct() {
		d.saved = n.appendFields(d.saved)
		saved = d.saved[outer:]
		defer func() { d.saved = d.saved[:outer] }()
	} else if n.Tag == TagStruct {
		names, saved, _ = n.Record()
	} else {
		return mismatch(p, n)
	}
	sources, err := d.match(p, n.Type, names)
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

// match returns for each field of p its index among the saved ones, or -1 if it is optional and
// missing. Either a type or names tell which were saved.
func (d *decoder) match(p *plan, t *layout.Type, names []string) ([]int, error) {
	if sources, ok := d.matches[pairing{p, t}]; ok {
		return sources, nil
	}
	if t != nil {
		names = fieldNames(t)
	}
	sources := make([]int, len(p.fields))
	for i, f := range p.fields {
		sources[i] = slices.Index(names, f.Name)
		if sources[i] < 0 && !f.Optional {
			return nil, elem.Under("."+f.Name, elem.Missing(names))
		}
	}
	if t != nil {
		d.matches[pairing{p, t}] = sources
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
