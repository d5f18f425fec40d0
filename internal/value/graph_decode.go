package value

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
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
	// Finish, unless it is nil, must be called once Data is filled.
	Finish func() error
}

// DecodeGraph sets *ptr to a stored graph, but for the holes, or fails and leaves it unchanged.
// Undo brings back the old graph.
// An error other than [ErrMalformed] means that the graph does not fit the type.
func DecodeGraph(ptr any, data []byte, lists map[string]StoredList, claims Claims) (_ []Hole, undo func(), _ error) {
	root, err := pointee(ptr)
	if err != nil {
		return nil, nil, err
	}
	g := &graphDecoder{
		decoder: newDecoder(), lists: lists, unread: map[string]int{}, memory: &adopter{claims: claims},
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
	inList      bool                  // the object at hand is a list of pointers or interfaces
	inBox       bool
	postponed   [turns][]postponement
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

// A postponement is a reference to an object that is not made yet, and that another reference may
// be better suited to make. See [graphDecoder.postpone].
type postponement struct {
	slot  *plan // of the pointer, the slice, or an interface that is to hold one
	held  *plan
	at    unsafe.Pointer
	tag   Tag
	index int
	data  []byte
}

func malformed(why string) error { return fmt.Errorf("%w: %s", ErrMalformed, why) }

func (g *graphDecoder) run(root reflect.Value) (err error) {
	n := len(g.offsets)
	g.starts, g.kinds, g.queue = make([]unsafe.Pointer, n), make([]uint32, n), make([]uint32, 1, n)
	if o, err := g.object(0); err != nil || o.list {
		return malformed("the root is no single value")
	}
	g.starts[0], g.kinds[0] = elem.Address(root), g.graphTypes.root.id
	g.memory.claims.take(g.starts[0], root.Type().Size())
	g.memory.adopt(root)
	g.findKeepers()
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
		default:
			turn := slices.IndexFunc(g.postponed[:], func(waiting []postponement) bool { return len(waiting) > 0 })
			if turn < 0 {
				return nil
			}
			err = g.resume(&g.postponed[turn])
		}
	}
	return err
}

func (g *graphDecoder) resume(waiting *[]postponement) error {
	p := (*waiting)[0]
	*waiting = (*waiting)[1:]
	n := Node{Tag: p.tag, index: p.index, Data: p.data}
	if p.held != nil {
		return g.hold(valueAt(p.slot, p.at), p.held, n)
	}
	return g.view(p.slot, p.at, n)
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
		return g.iface(p, v, n)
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

func (g *graphDecoder) iface(slot *plan, v reflect.Value, n Node) error {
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
	if (p.kind == reflect.Pointer || p.kind == reflect.Slice) && p.marshaler == nil && (held.Tag == TagReference || held.Tag == TagView) {
		var to view
		want, replaced := p.wanted(elem.Address(p.unbox(v)))
		if g.parseView(&to, &held) == nil && g.postpone(postponement{slot: slot, held: p, at: elem.Address(v)}, &held, &to, want, replaced) {
			return nil
		}
	}
	return g.hold(v, p, held)
}

// hold makes an interface hold a value that is no box.
func (g *graphDecoder) hold(v reflect.Value, p *plan, n Node) error {
	value, was := p.unbox(v), g.mayPostpone
	if p.nests { // The type has gained an interface, so this call may recur.
		p.scratch = reflect.Value{}
	}
	g.mayPostpone = false
	err := g.decode(p, value, n)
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
