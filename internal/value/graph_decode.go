package value

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A StoredList describes what was saved of a [List].
type StoredList struct {
	Type *layout.Type
	Len  int
}

// A Hole is memory of a decoded graph that some elements of a list must fill.
type Hole struct {
	List    string
	First   int
	Data    []byte
	Size    int             // of an element in Data
	Convert *elem.Converter // from the stored type; nil if it is the same
}

// DecodeGraph sets *ptr to a stored graph, but for the holes, or fails and leaves it unchanged.
// With reuse, a hole may be a slice that *ptr has reached before. Undo brings back all else.
// An error other than [ErrMalformed] means that the graph does not fit the type.
func DecodeGraph(ptr any, data []byte, lists map[string]StoredList, reuse bool) (_ []Hole, undo func(), _ error) {
	root, err := pointee(ptr)
	if err != nil {
		return nil, nil, err
	}
	g := &graphDecoder{
		decoder: newDecoder(), lists: lists, unread: map[string]int{}, memory: newAdopter(reuse),
		maps: map[int]reflect.Value{}, boxes: map[int]reflect.Value{},
	}
	g.graph = g
	for name, l := range lists {
		g.unread[name] = l.Len
	}
	if g.graphTypes, err = newGraphTypes(root.Type()); err != nil {
		return nil, nil, err
	}
	if g.stream, err = openStream(data); err != nil {
		return nil, nil, err
	}
	if err := g.run(root); err != nil {
		g.memory.undo()
		return nil, nil, err
	}
	return g.holes, g.memory.undo, nil
}

// A graphDecoder makes an object when it first meets a reference to it, and fills it later. The
// types of the program alone say what a reference may lead to, so no stream can forge a pointer.
type graphDecoder struct {
	decoder
	*graphTypes
	*stream
	memory *adopter

	starts []unsafe.Pointer // of each object that is made
	kinds  []uint32         // the id of its plan
	queue  []uint32         // the objects in the order in which they were made

	maps        map[int]reflect.Value
	unfilled    []unfilledMap
	boxes       map[int]reflect.Value // invalid while one is being built
	missing     []box                 // those that the box at hand needs
	inBox       bool
	postponed   []postponement
	mayPostpone bool // the value at hand will stay at its address

	lists  map[string]StoredList
	unread map[string]int // elements of each list
	holes  []Hole
}

type unfilledMap struct {
	plan     *plan
	number   int
	replaced reflect.Value
}

// A box is a value within interfaces that may hold further interfaces.
type box struct {
	plan     *plan
	number   int
	replaced reflect.Value // an interface
}

// A postponement is a reference into an object that is not made yet. A reference to all of that
// would tell its type, and which old object it replaces.
type postponement struct {
	plan *plan
	at   unsafe.Pointer
	view []byte
}

func malformed(why string) error { return fmt.Errorf("%w: %s", ErrMalformed, why) }

func (g *graphDecoder) run(root reflect.Value) (err error) {
	n := len(g.offsets)
	g.starts, g.kinds, g.queue = make([]unsafe.Pointer, n), make([]uint32, n), make([]uint32, 1, n)
	if o, err := g.object(0); err != nil || o.list {
		return malformed("the root is no single value")
	}
	g.starts[0], g.kinds[0] = elem.Address(root), g.graphTypes.root.id
	g.memory.adopt(root)
	for next := 0; err == nil; {
		g.mayPostpone = next < len(g.queue)
		switch {
		case next < len(g.queue):
			err = g.fillObject(int(g.queue[next]))
			next++
		case len(g.unfilled) > 0:
			m := g.unfilled[0]
			g.unfilled = g.unfilled[1:]
			err = g.fillEntries(m)
		case len(g.postponed) > 0:
			p := g.postponed[0]
			g.postponed = g.postponed[1:]
			err = g.view(p.plan, p.at, Node{Tag: TagView, Data: p.view})
		default:
			return nil
		}
	}
	return err
}

func (g *graphDecoder) fillEntries(m unfilledMap) error {
	n, err := g.tree(m.number)
	if err != nil {
		return err
	}
	return within(m.plan, g.fillMap(m.plan, g.maps[m.number], m.replaced, n))
}

// reference sets a pointer, slice, map or interface from a node that is not nil.
func (g *graphDecoder) reference(p *plan, v reflect.Value, n Node) error {
	switch k := v.Kind(); {
	case k == reflect.Interface && n.Tag == TagInterface:
		return g.iface(v, n)
	case k == reflect.Map && n.Tag == TagReference:
		return g.mapOf(p, v, n.index)
	case (k == reflect.Pointer || k == reflect.Slice) && (n.Tag == TagReference || n.Tag == TagView || n.Tag == TagEmpty):
		return g.view(p, elem.Address(v), n)
	}
	return mismatch(p, n)
}

func (g *graphDecoder) mapOf(p *plan, v reflect.Value, number int) error {
	m, made := g.maps[number]
	if !made {
		o, err := g.object(number)
		if err != nil {
			return err
		}
		if o.tag != TagMap {
			return mismatch(p, Node{Tag: TagPointer})
		}
		m = reflect.MakeMapWithSize(p.goType, o.entries)
		g.maps[number], g.unfilled = m, append(g.unfilled, unfilledMap{p, number, reflect.ValueOf(v.Interface())})
	}
	if !m.CanConvert(p.goType) {
		return fmt.Errorf("one saved map cannot be both a %v and a %v", m.Type(), p.goType)
	}
	v.Set(m.Convert(p.goType))
	return nil
}

func (g *graphDecoder) iface(v reflect.Value, n Node) error {
	p, err := g.named(g.texts[n.index])
	if err != nil {
		return err
	}
	if p.goType.Kind() == reflect.Interface || !p.implements(v.Type()) {
		return fmt.Errorf("saved as a %v, which is no %v", p.goType, v.Type())
	}
	children := n.Children()
	held := children.Next()
	if held.Tag == TagReference && !nilable(p.goType.Kind()) {
		return g.unpack(box{p, held.index, v})
	}
	value, was := p.unbox(v), g.mayPostpone
	if p.nests { // The type has gained an interface, so this call may recur.
		p.scratch = reflect.Value{}
	}
	g.mayPostpone = false
	err = g.decode(p, value, held)
	g.mayPostpone = was
	v.Set(value)
	return err
}

func (p *plan) implements(iface reflect.Type) bool {
	if p.implemented != iface && p.goType.Implements(iface) {
		p.implemented = iface
	}
	return p.implemented == iface
}

// unpack sets an interface to a box. A box cannot change once an interface holds it, so those
// within it must be built first. They can nest to any depth, which rules out recursion: a box that
// misses others is decoded again after them.
func (g *graphDecoder) unpack(b box) error {
	if _, begun := g.boxes[b.number]; !begun && g.inBox {
		g.missing = append(g.missing, b)
		return nil
	}
	if !g.inBox {
		if err := g.build(b); err != nil {
			return err
		}
	}
	built := g.boxes[b.number]
	if !built.IsValid() || built.Type() != b.plan.goType {
		return malformed("a value within an interface holds itself, or has two types")
	}
	b.replaced.Set(built)
	return nil
}

func (g *graphDecoder) build(first box) error {
	outer, was := g.containers, g.mayPostpone // The caller is in the midst of an object.
	g.containers, g.mayPostpone, g.inBox = nil, false, true
	defer func() { g.containers, g.mayPostpone, g.inBox = outer, was, false }()
	for stack := []box{first}; len(stack) > 0; {
		b := stack[len(stack)-1]
		if g.boxes[b.number].IsValid() {
			stack = stack[:len(stack)-1]
			continue
		}
		g.boxes[b.number], g.missing = reflect.Value{}, g.missing[:0]
		n, err := g.tree(b.number)
		if err != nil {
			return err
		}
		value := b.plan.unbox(b.replaced)
		b.plan.scratch = reflect.Value{} // The missing boxes refer to it.
		if err := g.decode(b.plan, value, n); err != nil {
			return within(b.plan, err)
		}
		if len(g.missing) == 0 {
			g.boxes[b.number] = reflect.ValueOf(value.Interface())
		}
		stack = append(stack, g.missing...)
	}
	return nil
}

// A view is a parsed reference to some of an object's values.
type view struct {
	number int
	object
	len, cap int
	path     format.Reader // as appendPath writes it
}

// view sets the pointer or slice that lies at an address.
func (g *graphDecoder) view(p *plan, at unsafe.Pointer, n Node) error {
	pointer, want := p.kind == reflect.Pointer, shape{plan: p.elem}
	replaced := sliceHeader{data: *(*unsafe.Pointer)(at)}
	if pointer {
		want.plan, want.count = p.target()
		replaced.cap = want.count
	} else {
		replaced = *(*sliceHeader)(at)
	}
	var v view
	err := g.parseView(&v, &n)
	if err != nil {
		return err
	}
	if pointer && v.len != want.count || n.Tag == TagEmpty && v.cap > 0 && want.size > 0 {
		return fmt.Errorf("saved as a reference to %d values of some size, which does not convert to %v", v.len, p.goType)
	}
	want.count = v.cap
	target := unsafe.Pointer(&struct{}{})
	if n.Tag == TagView && g.mayPostpone && g.starts[v.number] == nil && !v.whole() {
		g.postponed = append(g.postponed, postponement{p, at, n.Data})
		return nil
	}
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
	g.starts[v.number], g.kinds[v.number] = g.memory.place(whole, replaced, o.tag == TagBulk), whole.id
	g.queue = append(g.queue, uint32(v.number))
	return nil
}
