package value

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/format"
)

// A view is a parsed reference to some of an object's values.
type view struct {
	number int
	object
	len, cap int
	path     format.Reader // as appendPath writes it
}

// wanted returns what the pointer or slice at an address is to lead to, and what it leads to now. Only
// the stored reference can tell the count of a slice.
func (p *plan) wanted(at unsafe.Pointer) (want shape, replaced sliceHeader) {
	if p.kind == reflect.Slice {
		return shape{plan: p.elem}, *(*sliceHeader)(at)
	}
	want.plan, want.count = p.target()
	return want, sliceHeader{data: *(*unsafe.Pointer)(at), cap: want.count}
}

// Postponed references make their objects in this order.
const (
	turnOfLone = iota // a pointer that is no item, and may be a cursor among the items of a slice or map
	turnOfNil         // it replaces nothing
	turnOfPart        // it tells neither the type of its object, nor which old one that replaces
	turns
)

// postpone queues a reference, and reports true, if others may know better how to make its object.
// Which old object that replaces matters only for skipped fields.
func (g *graphDecoder) postpone(p postponement, n *Node, v *view, want shape, replaced sliceHeader) bool {
	var turn int
	switch {
	case !g.mayPostpone || g.starts[v.number] != nil:
		return false
	case v.path.More() && !v.whole():
		turn = turnOfPart
	case want.keeps && replaced.data == nil:
		turn = turnOfNil
	case want.keeps && want.listed && want.count > 0 && !g.inList:
		turn = turnOfLone
	default:
		return false
	}
	p.tag, p.index, p.data = n.Tag, n.index, n.Data
	g.postponed[turn] = append(g.postponed[turn], p)
	return true
}

// view sets the pointer or slice that lies at an address.
func (g *graphDecoder) view(p *plan, at unsafe.Pointer, n Node) error {
	pointer := p.kind == reflect.Pointer
	want, replaced := p.wanted(at)
	var v view
	err := g.parseView(&v, &n)
	if err != nil {
		return err
	}
	if pointer && v.len != want.count || n.Tag == TagEmpty && v.cap > 0 && want.size > 0 {
		return fmt.Errorf("saved as a reference to %d values of some size, which does not convert to %v", v.len, p.goType)
	}
	if n.Tag != TagEmpty && g.postpone(postponement{slot: p, at: at}, &n, &v, want, replaced) {
		return nil
	}
	want.count = v.cap
	target := unsafe.Pointer(&struct{}{})
	if n.Tag != TagEmpty {
		if target, err = g.follow(&v, want, replaced); err != nil {
			return err
		}
	}
	if pointer {
		*(*unsafe.Pointer)(at) = target
	} else {
		*(*sliceHeader)(at) = sliceHeader{target, v.len, v.cap}
	}
	return nil
}

func (g *graphDecoder) parseView(v *view, n *Node) (err error) {
	if n.Tag == TagReference {
		v.number = n.index
		v.object, err = g.object(v.number)
		v.len, v.cap = v.count, v.count
		return err
	}
	v.path = *format.NewReader(n.Data)
	r := &v.path
	if n.Tag == TagView {
		v.number = r.Int()
		v.object, err = g.object(v.number)
	}
	v.len, v.cap = r.Int(), r.Int()
	if r.Err() != nil || v.len > v.cap || n.Tag == TagView && (v.cap == 0 || !r.More()) {
		return malformed("a reference is out of range")
	}
	return err
}

// whole reports whether a view covers all of its object, as a slice with spare capacity does.
func (v *view) whole() bool {
	path := v.path
	return v.cap == v.count && path.Int() == 0 && !path.More()
}

// follow returns the address of the values that a view leads to, which must be those that are wanted.
func (g *graphDecoder) follow(v *view, want shape, replaced sliceHeader) (unsafe.Pointer, error) {
	if g.starts[v.number] == nil {
		if err := g.make(v, want, replaced); err != nil {
			return nil, err
		}
	}
	in, at := shape{g.byID[g.kinds[v.number]], v.count}, g.starts[v.number]
	for first := true; v.path.More(); first = false {
		step := v.path.Int()
		index, toField := step/2, step%2 == 1
		if !first && !toField {
			if in.marshaler != nil || in.goType.Kind() != reflect.Array {
				return nil, fmt.Errorf("it led to an item of what is now a %v", in.goType)
			}
			in = shape{in.elem, in.goType.Len()}
		}
		switch {
		case v.path.Err() != nil || toField && index >= len(g.texts):
			return nil, malformed("a path is out of range")
		case toField:
			i := slices.IndexFunc(in.fields, func(f field) bool { return f.Name == g.texts[index] })
			if i < 0 || in.fields[i].plan.size == 0 {
				return nil, fmt.Errorf("it led to the field %.200q, which %v does not store", g.texts[index], in.goType)
			}
			in, at = shape{in.fields[i].plan, 1}, unsafe.Add(at, in.fields[i].Field.Offset)
		case index >= in.count:
			return nil, fmt.Errorf("it led to item %d, of what now has %d", index, in.count)
		default:
			in.count, at = in.count-index, unsafe.Add(at, uintptr(index)*in.size)
		}
	}
	if !alike(in.plan, want.plan) || want.count > in.count {
		return nil, fmt.Errorf("it leads to %d of %v, and not to %d of %v", in.count, in.goType, want.count, want.goType)
	}
	return at, nil
}

// make gives an object its memory, and queues it.
func (g *graphDecoder) make(v *view, want shape, replaced sliceHeader) (err error) {
	o := &v.object
	whole := shape{want.plan, o.count}
	inner := v.path
	if inner.More() && inner.Int() != 0 || inner.More() {
		replaced = sliceHeader{}
	}
	if inner.More() {
		if whole.plan, err = g.named(g.texts[o.name]); err != nil {
			return err
		}
	}
	if o.tag == TagBulk {
		l := g.lists[o.bulk]
		g.unread[o.bulk] -= o.count
		if l.Type == nil {
			return fmt.Errorf("the checkpoint lacks the variable with its slices of %s", o.bulk)
		}
		if o.first > l.Len-o.count || g.unread[o.bulk] < 0 {
			return malformed("a slice lies outside its list")
		}
	}
	g.starts[v.number], g.kinds[v.number] = g.memory.place(whole, replaced), whole.id
	g.queue = append(g.queue, uint32(v.number))
	return nil
}
