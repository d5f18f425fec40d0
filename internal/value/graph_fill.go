package value

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// within names the type in the error of an object.
func within(p *plan, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("in a %v: %w", p.goType, err)
}

// fillObject decodes an object that has its memory.
func (g *graphDecoder) fillObject(number int) (err error) {
	p, at := g.byID[g.kinds[number]], g.starts[number]
	var o object
	r := g.open(number, &o)
	g.inList = p.kind == reflect.Pointer || p.kind == reflect.Interface
	switch o.tag {
	case TagBulk:
		return within(p, g.addHole(p, at, &o))
	case TagPacked:
		n := r.tree()
		err = g.fill(p, reflect.SliceAt(p.goType, at, o.count), n)
	default:
		if o.list {
			r.head(new(Node))
		}
		for i := 0; i < o.count && err == nil; i++ {
			err = g.read(&r, p, unsafe.Add(at, uintptr(i)*p.size))
		}
	}
	if err != nil {
		return within(p, err)
	}
	r.end()
	return r.failure()
}

func (g *graphDecoder) addHole(p *plan, at unsafe.Pointer, o *object) (err error) {
	h, stored := Hole{List: o.bulk, First: o.first, Size: int(p.size)}, g.lists[o.bulk].Type
	if p.plain != nil {
		h.Data = unsafe.Slice((*byte)(at), o.count*h.Size)
		h.Convert, err = g.converter(p, stored)
	} else { // The type has gained a field that no element can have.
		h.Data, h.Size = make([]byte, o.count*stored.Size), stored.Size
		items := reflect.SliceAt(p.goType, at, o.count)
		h.Finish = func() error { return within(p, g.fill(p, items, Node{Tag: TagPacked, Type: stored, Data: h.Data})) }
	}
	g.holes = append(g.holes, h)
	return err
}

// read decodes the next node into the value at an address. Most of a graph is records of numbers
// and pointers, which it takes in one pass and without reflection. It leaves the rest to decode.
func (g *graphDecoder) read(r *parser, p *plan, at unsafe.Pointer) error {
	var n Node
	before := r.Reader
	container := r.head(&n)
	switch {
	case r.Err() != nil:
		return r.failure()
	case n.Tag == TagPlain && n.Type == p.storedAs:
		copy(unsafe.Slice((*byte)(at), p.size), n.Data)
		return nil
	case n.Tag == TagNil && p.kind == reflect.Pointer:
		*(*unsafe.Pointer)(at) = nil
		return nil
	case n.Tag == TagReference && p.kind == reflect.Pointer:
		return g.view(p, at, n)
	case n.Tag == TagRecord && p.kind == reflect.Struct && p.marshaler == nil:
		return g.readRecord(r, p, at, n.Type)
	case n.Tag == TagPlain && p.plain != nil:
		if convert, err := g.converter(p, n.Type); convert == nil && err == nil {
			p.storedAs = n.Type
		}
	case container:
		r.Reader = before
		n = r.tree()
		if r.Err() != nil {
			return r.failure()
		}
	}
	return g.decode(p, valueAt(p, at), n)
}

func (g *graphDecoder) readRecord(r *parser, p *plan, at unsafe.Pointer, record *layout.Type) error {
	if p.matched.record != record {
		if err := g.matchRecord(p, record); err != nil {
			return err
		}
	}
	m := p.matched
	for _, f := range m.missing {
		zero(f.plan, valueAt(f.plan, unsafe.Add(at, f.Field.Offset)))
	}
	for _, f := range m.targets {
		if f == nil {
			r.tree()
		} else if err := g.read(r, f.plan, unsafe.Add(at, f.Field.Offset)); err != nil {
			return elem.Under("."+f.Name, err)
		}
	}
	return nil
}

// A recordMatch says which field of a struct takes each of a record's, if any, and which get none.
type recordMatch struct {
	record           *layout.Type
	targets, missing []*field
}

func (g *graphDecoder) matchRecord(p *plan, record *layout.Type) error {
	sources, err := g.match(p, record, nil)
	if err != nil {
		return err
	}
	m := recordMatch{record: record, targets: make([]*field, len(record.Fields))}
	for i, source := range sources {
		if source < 0 {
			m.missing = append(m.missing, &p.fields[i])
		} else {
			m.targets[source] = &p.fields[i]
		}
	}
	p.matched = m
	return nil
}
