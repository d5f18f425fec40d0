package value

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
)

// mapEntries appends a map in an order that its keys alone decide. It sorts them first, because
// encoding them gives numbers to objects.
func (g *graphEncoder) mapEntries(p *plan, m reflect.Value) error {
	n := m.Len()
	keys, values := reflect.MakeSlice(reflect.SliceOf(p.key.goType), n, n), reflect.MakeSlice(reflect.SliceOf(p.elem.goType), n, n)
	entries, order := make([]entry, 0, n), make([]byte, 0, n*p.key.estimate)
	for it := m.MapRange(); it.Next(); {
		i, start := len(entries), len(order)
		keys.Index(i).SetIterKey(it)
		values.Index(i).SetIterValue(it)
		order = g.appendOrder(order, p.key, keys.Index(i))
		entries = append(entries, entry{key: uint32(start), end: uint32(len(order)), value: uint32(i)})
	}
	if uint64(len(order)) > maxTagged {
		return errTooLarge
	}
	sortEntries(entries, order)
	g.begin(TagMap, n)
	for i, x := range entries {
		key := keys.Index(int(x.value))
		if i > 0 && bytes.Equal(order[x.key:x.end], order[entries[i-1].key:entries[i-1].end]) && m.MapIndex(key).IsValid() { // NaNs stay distinct.
			return fmt.Errorf("two keys of a %v have the same stored form", p.goType)
		}
		if err := g.encode(p.key, key); err != nil {
			return elem.Under("[key]", err)
		}
		if err := g.encode(p.elem, values.Index(int(x.value))); err != nil {
			return elem.Under(keyStep(key), err)
		}
	}
	return nil
}

func keyStep(key reflect.Value) string {
	if key.Kind() == reflect.String || key.CanInt() || key.CanUint() {
		return fmt.Sprintf("[%#v]", key)
	}
	return "[]"
}

// appendOrder appends bytes by which a key can be sorted. Its errors show when it is encoded.
func (g *graphEncoder) appendOrder(out []byte, p *plan, v reflect.Value) []byte {
	switch k := v.Kind(); {
	case p.marshaler != nil:
		data, _ := p.marshaler.marshal(v.Addr().Interface())
		return appendSized(out, data)
	case p.plain != nil:
		return appendRaw(out, p.plain, elem.Memory(v))
	case k == reflect.String:
		return appendSized(out, v.String())
	case k == reflect.Pointer:
		s := g.find(v.UnsafePointer())
		switch {
		case s == nil || p.elem.size == 0:
			return append(out, byte(min(v.Pointer(), 1)), 0)
		case s.number == 0: // Nothing else leads to it, so any order will have to do.
			return binary.AppendUvarint(append(out, 2), uint64(v.Pointer()))
		}
		return format.AppendInt(format.AppendInt(out, int(s.number)+2), int(v.Pointer()-s.start))
	case k == reflect.Interface && !v.IsNil():
		if held, err := g.dynamic(v.Elem().Type()); err == nil {
			copied := reflect.New(held.goType).Elem()
			copied.Set(v.Elem())
			return g.appendOrder(appendSized(out, held.name), held, copied)
		}
	case k == reflect.Array:
		for i := range v.Len() {
			out = g.appendOrder(out, p.elem, v.Index(i))
		}
	case k == reflect.Struct:
		for i := range p.fields {
			out = g.appendOrder(out, p.fields[i].plan, p.fields[i].In(v))
		}
	}
	return append(out, 0)
}
