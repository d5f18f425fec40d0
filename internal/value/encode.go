package value

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

type encoder struct {
	out   []byte
	depth int
	open  map[reference]bool // the references that are being encoded, to find cycles
	graph *graphEncoder      // if not nil, it encodes all references
}

// A reference identifies what a pointer, slice or map refers to.
type reference struct {
	plan    *plan
	address unsafe.Pointer
	len     int
}

func appendSized[S string | []byte](out []byte, s S) []byte {
	return append(binary.AppendUvarint(out, uint64(len(s))), s...)
}

func appendRaw(out []byte, t *layout.Type, raw []byte) []byte {
	out = append(out, raw...)
	elem.ClearPadding(t, out[len(out)-len(raw):])
	return out
}

func nilable(k reflect.Kind) bool {
	return k == reflect.Pointer || k == reflect.Slice || k == reflect.Map || k == reflect.Interface
}

func (e *encoder) begin(t Tag, numbers ...int) {
	e.out = append(e.out, byte(t))
	for _, n := range numbers {
		e.out = binary.AppendUvarint(e.out, uint64(n))
	}
}

// encode appends addressable v.
func (e *encoder) encode(p *plan, v reflect.Value) error {
	switch k := v.Kind(); {
	case e.depth > maxDepth:
		return fmt.Errorf("the value nests more than %d deep", maxDepth)
	case nilable(k) && v.IsNil():
		e.begin(TagNil)
	case p.marshaler != nil:
		data, err := p.marshaler.marshal(v.Addr().Interface())
		if err != nil {
			return fmt.Errorf("marshal %v: %w", p.goType, err)
		}
		e.begin(p.marshaler.tag)
		e.out = appendSized(e.out, data)
	case p.plain != nil:
		e.begin(TagPlain, e.index(p))
		e.out = appendRaw(e.out, p.plain, elem.Memory(v))
	case k == reflect.String && e.graph != nil && v.Len() > maxInlineString:
		e.begin(TagShared, e.graph.texts.index(v.String()))
	case k == reflect.String:
		e.begin(TagString)
		e.out = appendSized(e.out, v.String())
	case e.graph != nil && nilable(k):
		return e.graph.reference(p, v)
	case e.graph != nil && k == reflect.Struct:
		return e.graph.write(p, elem.Address(v))
	case (k == reflect.Slice || k == reflect.Array) && p.elem.plain != nil:
		return e.items(p.elem, v)
	default:
		return e.container(p, v)
	}
	return nil
}

// index returns the place of a plain type in the table.
func (e *encoder) index(p *plan) int {
	if e.graph != nil {
		return e.graph.types.indexOf(p.plain, &p.typeIndex)
	}
	return p.index
}

func (e *encoder) container(p *plan, v reflect.Value) error {
	if nilable(v.Kind()) {
		r := reference{plan: p, address: v.UnsafePointer()}
		if v.Kind() == reflect.Slice {
			r.len = v.Len()
		}
		if e.open[r] {
			return errors.New("the value refers to itself, and a cycle cannot be saved")
		}
		e.open[r] = true
		defer delete(e.open, r)
	}
	e.depth++
	defer func() { e.depth-- }()
	switch v.Kind() {
	case reflect.Pointer:
		e.begin(TagPointer)
		return e.encode(p.elem, v.Elem())
	case reflect.Map:
		return e.entries(p, v)
	case reflect.Struct:
		return e.fields(p, v)
	default:
		return e.items(p.elem, v)
	}
}

func (e *encoder) items(item *plan, v reflect.Value) error {
	if item.plain != nil {
		e.begin(TagPacked, e.index(item), v.Len())
		e.out = appendRaw(e.out, item.plain, elem.Memory(v))
		return nil
	}
	e.begin(TagList, v.Len())
	for i := range v.Len() {
		if err := e.encode(item, v.Index(i)); err != nil {
			return elem.Under(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func (e *encoder) fields(p *plan, v reflect.Value) error {
	e.begin(TagStruct, len(p.fields))
	for i := range p.fields {
		f := &p.fields[i]
		e.out = appendSized(e.out, f.Name)
		if err := e.encode(f.plan, f.In(v)); err != nil {
			return elem.Under("."+f.Field.Name, err)
		}
	}
	return nil
}

// An entry is a key and a value, given as offsets into the encoded entries of their map.
type entry struct {
	key, value, end uint32
	// lead is the first bytes in which the entries differ. It spares most comparisons a cache miss.
	lead uint32
}

// entries appends a map in the order of its encoded bytes.
func (e *encoder) entries(p *plan, v reflect.Value) error {
	e.begin(TagMap, v.Len())
	start, entries := len(e.out), make([]entry, 0, v.Len())
	key, value := reflect.New(p.key.goType).Elem(), reflect.New(p.elem.goType).Elem()
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		value.SetIterValue(it)
		keyAt := len(e.out) - start
		if err := e.encode(p.key, key); err != nil {
			return elem.Under("[key]", err)
		}
		valueAt := len(e.out) - start
		if err := e.encode(p.elem, value); err != nil {
			return elem.Under("[]", err)
		}
		end := len(e.out) - start
		if uint64(end) > maxTagged {
			return errTooLarge
		}
		if keyAt == 0 && p.key.plain != nil && p.elem.plain != nil { // all entries are as long as the first
			e.out = slices.Grow(e.out, (v.Len()-1)*end)
		}
		entries = append(entries, entry{key: uint32(keyAt), value: uint32(valueAt), end: uint32(end)})
	}
	body := bytes.Clone(e.out[start:])
	sortEntries(entries, body)
	e.out = e.out[:start]
	for i, x := range entries {
		// Plain keys can repeat only as NaNs, which stay distinct.
		if i > 0 && p.key.plain == nil && bytes.Equal(body[entries[i-1].key:entries[i-1].value], body[x.key:x.value]) {
			return fmt.Errorf("two keys of a %v have the same stored form", p.goType)
		}
		e.out = append(e.out, body[x.key:x.end]...)
	}
	return nil
}

// sortEntries orders entries by their bytes in body. No encoded key is a prefix of another,
// so that is the order of the keys, and then of the values.
func sortEntries(entries []entry, body []byte) {
	common := body // what all entries begin with
	for _, x := range entries {
		n, own := 0, body[x.key:x.end]
		for n < min(len(common), len(own)) && common[n] == own[n] {
			n++
		}
		common = common[:n]
	}
	for i, x := range entries {
		var lead [4]byte
		copy(lead[:], body[x.key:x.end][len(common):])
		entries[i].lead = binary.BigEndian.Uint32(lead[:])
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.lead != b.lead {
			return cmp.Compare(a.lead, b.lead)
		}
		return bytes.Compare(body[a.key:a.end], body[b.key:b.end])
	})
}
