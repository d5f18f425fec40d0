package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// A longer string is stored once, however many values have it.
	maxInlineString = 32
	// An object without pointers that has this many bytes goes to a List.
	minBulk = 4 << 10
)

// A List is the large objects of a graph that have one type of element, and no pointers.
type List struct {
	Name   string // starts with "[]"
	Type   *layout.Type
	Blocks [][]byte // which are the program's own memory
	length int
}

// EncodeGraph returns the stored form of all that *ptr reaches. Graphs of one type have the same
// lists, and equal graphs give equal bytes wherever they lie in memory.
func EncodeGraph(ptr any) (Encoded, []*List, error) {
	root, err := pointee(ptr)
	if err != nil {
		return Encoded{}, nil, err
	}
	types, err := newGraphTypes(root.Type())
	if err != nil {
		return Encoded{}, nil, err
	}
	lists := types.lists()
	g := &graphEncoder{survey: surveyOf(types, elem.Address(root))}
	g.graph, g.atlas = g, g.survey.atlas()
	if err := g.start(root); err != nil {
		return Encoded{}, nil, err
	}
	if err := g.objects(); err != nil {
		return Encoded{}, nil, err
	}
	return Encoded{Graph, elem.Byte, g.out}, lists, nil
}

// A graphEncoder numbers the objects as it meets them, breadth first, and gives each to its encoder.
type graphEncoder struct {
	encoder
	*survey
	atlas
	numbered []unsafe.Pointer // the start of each object
	shaped   []uint32         // and its shape; that of a map has a count of 0

	types   table[*layout.Type]
	texts   table[string]
	records table[*plan]

	// While the path to an error is traced, a reference to the object sought fails with the fault.
	sought int
	fault  error
}

// A table numbers its entries in the order of their first use.
type table[T comparable] struct {
	entries []T
	indexes map[T]int
}

func (t *table[T]) index(entry T) int {
	i, ok := t.indexes[entry]
	if !ok {
		if t.indexes == nil {
			t.indexes = map[T]int{}
		}
		i, t.entries = len(t.entries), append(t.entries, entry)
		t.indexes[entry] = i
	}
	return i
}

// indexOf is index for a caller that has a place for the result, plus one.
func (t *table[T]) indexOf(entry T, note *int) int {
	if *note == 0 {
		*note = t.index(entry) + 1
	}
	return *note - 1
}

// start makes the root object 0, and room for the others.
func (g *graphEncoder) start(root reflect.Value) error {
	at, whole := elem.Address(root), shape{g.root, 1}
	if s := g.find(at); s != nil && whole.size > 0 {
		if outer := g.shapes.entries[s.shape]; outer.count > 1 || !alike(outer.plan, g.root) {
			return fmt.Errorf("the root is part of a larger value that it reaches (%d of %v); make that the root", outer.count, outer.goType)
		}
		s.number, s.shape = 1, g.intern(whole)
	}
	count, room := len(g.sites)+len(g.closed)+1, g.estimate
	for _, s := range g.sites {
		if sh := g.shapes.entries[s.shape]; !sh.bulk() {
			room += sh.count * sh.estimate
		}
	}
	if count > math.MaxInt32 {
		return errTooLarge
	}
	g.numbered, g.shaped = append(make([]unsafe.Pointer, 0, count), at), append(make([]uint32, 0, count), g.intern(whole))
	g.out = make([]byte, 0, min(room+3*count+4<<10, math.MaxInt32))
	return nil
}

func (s shape) bulk() bool { return s.list != nil && s.bytes() >= minBulk }

func (g *graphEncoder) shapeOf(number int) shape { return g.shapes.entries[g.shaped[number]] }

// objects appends all objects, and then the tables.
func (g *graphEncoder) objects() error {
	var late []int
	for next, previous := 0, -1; next < len(g.numbered) || len(late) > 0; {
		number, inTurn := next, next < len(g.numbered)
		if inTurn {
			next++
			if next%batch == 0 {
				g.lookAhead(next, min(next+batch, len(g.numbered)))
			}
		} else {
			number, late = late[0], late[1:]
		}
		sh := g.shapeOf(number)
		// Keys that are pointers can be sorted only by the numbers of their targets, so those come first.
		if inTurn && sh.count == 0 && sh.key.refers && sh.key.goType.Kind() != reflect.String {
			late = append(late, number)
			continue
		}
		if number == previous+1 {
			g.out = append(g.out, 0)
		} else {
			g.out = format.AppendInt(g.out, number)
		}
		previous = number
		if err := g.sized(func() error { return g.object(number, sh) }); err != nil {
			return g.trace(number, err)
		}
	}
	return g.tables()
}

// lookAhead prefetches some objects, and then the sites that they refer to.
func (g *graphEncoder) lookAhead(first, end int) {
	prefetch(g.numbered[first:end])
	sites := make([]unsafe.Pointer, 0, batch*maxLinks)
	for number := first; number < end; number++ {
		sh := g.shapeOf(number)
		for _, offset := range sh.links {
			if at := *(*uintptr)(unsafe.Add(g.numbered[number], offset)); at != 0 && len(g.sites) > 0 {
				sites = append(sites, unsafe.Pointer(&g.sites[g.guess(at)]))
			}
		}
	}
	prefetch(sites)
}

// sized appends what write appends, as bytes with a length.
func (g *graphEncoder) sized(write func() error) error {
	start := len(g.out)
	g.out = append(g.out, 0)
	err := write()
	if n := len(g.out) - start - 1; n < 0x80 {
		g.out[start] = byte(n)
	} else {
		g.out = slices.Replace(g.out, start, start+1, format.AppendInt(nil, n)...)
	}
	if uint64(len(g.out)) > maxTagged {
		return errTooLarge
	}
	return err
}

func (g *graphEncoder) object(number int, sh shape) error {
	if sh.nameIndex == 0 {
		g.texts.indexOf(typeName(sh.goType), &sh.nameIndex)
	}
	at, kind := g.numbered[number], 2*(sh.nameIndex-1)
	bulk := sh.bulk() && number > 0
	if !bulk && sh.count <= 1 {
		g.out = format.AppendInt(g.out, kind)
		if sh.count == 0 {
			return g.mapEntries(sh.plan, mapAt(sh.plan, at))
		}
		return g.write(sh.plan, at)
	}
	g.out = format.AppendInt(g.out, kind+1)
	if !bulk {
		return g.items(sh.plan, reflect.SliceAt(sh.goType, at, sh.count))
	}
	l := sh.list
	g.numbers(TagBulk, g.texts.index(l.Name), l.length, sh.count)
	l.Blocks, l.length = append(l.Blocks, unsafe.Slice((*byte)(at), sh.bytes())), l.length+sh.count
	return nil
}

// write appends the value at an address. Most of a graph is records of numbers and pointers, which
// it takes without reflection.
func (g *graphEncoder) write(p *plan, at unsafe.Pointer) error {
	switch {
	case p.plain != nil:
		g.begin(TagPlain, g.index(p))
		g.out = appendRaw(g.out, p.plain, unsafe.Slice((*byte)(at), p.size))
	case p.kind == reflect.Pointer && *(*unsafe.Pointer)(at) == nil:
		g.begin(TagNil)
	case p.kind == reflect.Pointer:
		item, count := p.target()
		return g.view(shape{item, count}, count, *(*unsafe.Pointer)(at))
	case p.kind == reflect.Struct && p.marshaler == nil:
		g.begin(TagRecord, g.records.indexOf(p, &p.recordIndex))
		for i := range p.fields {
			f := &p.fields[i]
			if err := g.write(f.plan, unsafe.Add(at, f.Field.Offset)); err != nil {
				return elem.Under("."+f.Field.Name, err)
			}
		}
	default:
		return g.encode(p, valueAt(p, at))
	}
	return nil
}

// numbers appends a node whose bytes are varints.
func (g *graphEncoder) numbers(t Tag, numbers ...int) {
	g.begin(t)
	_ = g.sized(func() error { // The caller's own call notices a stream that is too large.
		for _, n := range numbers {
			g.out = format.AppendInt(g.out, n)
		}
		return nil
	})
}

func (g *graphEncoder) tables() (err error) {
	start, records := len(g.out), format.AppendInt(nil, len(g.records.entries))
	for _, p := range g.records.entries {
		records = format.AppendInt(records, len(p.fields))
		for _, f := range p.fields {
			records = format.AppendInt(records, g.texts.index(f.Name))
		}
	}
	if g.out, err = appendTable(g.out, g.types.entries); err != nil {
		return err
	}
	g.out = format.AppendInt(g.out, len(g.texts.entries))
	for _, text := range g.texts.entries {
		g.out = appendSized(g.out, text)
	}
	g.out = binary.LittleEndian.AppendUint32(format.AppendInt(append(g.out, records...), len(g.numbered)), uint32(start))
	return nil
}

// trace adds to the error of an object the path by which the root reaches it. Since no parents are
// recorded, it finds each by encoding the earlier objects again.
func (g *graphEncoder) trace(number int, err error) error {
	const maxHops = 8
	for hops := 0; number > 0 && !errors.Is(err, errTooLarge); hops++ {
		if hops == maxHops {
			return elem.Under("…", err)
		}
		g.sought, g.fault = number, err
		for number = 0; g.fault != nil && number < g.sought; number++ {
			g.out = g.out[:0]
			if failure := g.object(number, g.shapeOf(number)); g.fault == nil {
				err = failure
			}
		}
		number--
	}
	return err
}

// meet returns the number of an object, given the place for it plus one.
func (g *graphEncoder) meet(note *uint32, start unsafe.Pointer, shape uint32) (number int, err error) {
	if *note == 0 {
		g.numbered, g.shaped = append(g.numbered, start), append(g.shaped, shape)
		*note = uint32(len(g.numbered))
	}
	number = int(*note - 1)
	if number == g.sought {
		err, g.fault = g.fault, nil
	}
	return number, err
}

// reference appends a pointer, slice, map or interface that is not nil.
func (g *graphEncoder) reference(p *plan, v reflect.Value) error {
	switch v.Kind() {
	case reflect.Pointer:
		return g.write(p, elem.Address(v))
	case reflect.Slice:
		return g.view(shape{p.elem, v.Cap()}, v.Len(), v.UnsafePointer())
	case reflect.Map:
		return g.closedObject(reference{address: v.UnsafePointer()}, shape{p, 0})
	}
	held, err := g.dynamic(v.Elem().Type())
	if err != nil {
		return err
	}
	g.begin(TagInterface, g.texts.indexOf(held.name, &held.nameIndex))
	if held.nests {
		return g.closedObject(reference{plan: held, address: boxOf(elem.Address(v))}, shape{held, 1})
	}
	return g.encode(held, held.unbox(v))
}

func (g *graphEncoder) closedObject(r reference, sh shape) error {
	note := g.closed[r]
	number, err := g.meet(&note, r.address, g.intern(sh))
	g.closed[r] = note
	g.begin(TagReference, number)
	return err
}

// view appends a reference to some values, of which the first length belong to a slice.
func (g *graphEncoder) view(want shape, length int, at unsafe.Pointer) error {
	if want.bytes() == 0 {
		g.numbers(TagEmpty, length, want.count)
		return nil
	}
	s := g.find(at)
	if s == nil {
		return errors.New("the graph has changed while it was saved")
	}
	whole, offset := g.shapes.entries[s.shape], uintptr(at)-s.start
	number, err := g.meet(&s.number, unsafe.Add(at, -int(offset)), s.shape)
	if err != nil {
		return err
	}
	if whole == want && offset == 0 && length == want.count {
		g.begin(TagReference, number)
		return nil
	}
	path, ok := g.appendPath(append(make([]int, 0, 8), number, length, want.count), whole, offset, want)
	if !ok {
		return fmt.Errorf(`it leads into a %v, at a part that is skipped or has another type than %v; tag a field ckpt:"-" to skip it`,
			whole.goType, want.goType)
	}
	if len(path) > 4 && whole.name == "" { // A restore may have no other way to learn the object's type.
		err = g.giveName(whole.plan)
	}
	g.numbers(TagView, path...)
	return err
}

// appendPath appends the steps from the start of some values to a part of them. A step is the index
// of an item, or of the name of a field, and the first is always an item.
func (g *graphEncoder) appendPath(path []int, in shape, offset uintptr, want shape) (_ []int, ok bool) {
	item := int(offset / in.size)
	path, offset = append(path, 2*item), offset%in.size
	for p := in.plan; ; {
		switch {
		case offset == 0 && alike(p, want.plan):
			return path, item+want.count <= in.count
		case p.marshaler == nil && p.goType.Kind() == reflect.Array:
			return g.appendPath(path, shape{p.elem, p.goType.Len()}, offset, want)
		}
		i := slices.IndexFunc(p.fields, func(f field) bool { return offset-f.Field.Offset < f.plan.size })
		if i < 0 {
			return nil, false
		}
		f := &p.fields[i]
		path, offset = append(path, 2*g.texts.index(f.Name)+1), offset-f.Field.Offset
		p, item, in.count = f.plan, 0, 1
	}
}
