package value

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A stream is a stored graph, whose objects can be parsed in any order.
type stream struct {
	outline
	data    []byte
	offsets []uint32 // of each object
}

// An object is what the first bytes of a stored object say.
type object struct {
	name    int // of its type, among the texts
	list    bool
	tag     Tag
	count   int    // of its values
	entries int    // of a map
	bulk    string // the list that holds the values, from first on
	first   int
}

func openStream(data []byte) (*stream, error) {
	end := len(data) - 4
	if end < 0 || uint64(end) > maxTagged || uint64(binary.LittleEndian.Uint32(data[end:])) > uint64(end) {
		return nil, malformed("its tables lie outside it")
	}
	tables := int(binary.LittleEndian.Uint32(data[end:]))
	s := &stream{data: data[:tables], outline: outline{ofGraph: true}}
	p := parser{*format.NewReader(data[tables:end]), &s.outline}
	p.table()
	for n := p.count(); n > 0 && p.Err() == nil; n-- {
		s.texts = append(s.texts, string(p.Bytes(p.Int())))
	}
	for n := p.count(); n > 0 && p.Err() == nil; n-- {
		record := new(layout.Type)
		for n := p.count(); n > 0 && p.Err() == nil; n-- {
			if i := p.number(len(s.texts) - 1); p.Err() == nil {
				record.Fields = append(record.Fields, layout.Field{Name: s.texts[i]})
			}
		}
		s.records = append(s.records, record)
	}
	s.offsets = make([]uint32, p.number(tables/4))
	if p.Err() != nil || p.More() || len(s.offsets) == 0 {
		return nil, malformed("its tables are damaged")
	}
	p.Reader = *format.NewReader(s.data)
	for i, number := 0, -1; i < len(s.offsets); i++ {
		if given := p.number(math.MaxInt32); given > 0 {
			number = given - 1
		}
		number++
		if number >= len(s.offsets) || s.offsets[number] != 0 {
			return nil, malformed("its objects are misnumbered")
		}
		s.offsets[number] = uint32(tables - p.Len())
		p.Bytes(p.Int())
	}
	if p.Err() != nil || p.More() {
		return nil, malformed("its objects do not fill it")
	}
	return s, nil
}

// open describes an object, and returns a parser at its node.
func (s *stream) open(number int, o *object) (p parser) {
	p.outline = &s.outline
	if number >= len(s.offsets) {
		p.Fail(errors.New("a reference leads to no object"))
		return p
	}
	r := format.NewReader(s.data[s.offsets[number]:])
	p.Reader = *format.NewReader(r.Bytes(r.Int()))
	kind := p.number(2*len(s.texts) - 1)
	o.name, o.list, o.count = kind/2, kind%2 == 1, 1
	if first := p.Reader; !o.list && Tag(first.Int()) != TagMap {
		return p
	}
	var n Node
	head := p
	head.head(&n)
	o.tag = n.Tag
	switch {
	case head.Err() != nil:
	case !o.list:
		o.entries = n.Len
	case n.Tag == TagList:
		o.count = n.Len
	case n.Tag == TagPacked:
		o.count = len(n.Data) / n.Type.Size
	case n.Tag == TagBulk:
		head.Reader = *format.NewReader(n.Data)
		if i := head.number(len(s.texts) - 1); head.Err() == nil {
			o.bulk, o.first, o.count = s.texts[i], head.Int(), head.Int()
		}
	default:
		o.count = 0
	}
	if head.Err() != nil || o.count == 0 {
		p.Fail(errors.New("an object is empty or damaged"))
	}
	return p
}

func (s *stream) object(number int) (o object, _ error) {
	p := s.open(number, &o)
	return o, p.failure()
}

// tree returns the node of an object, which is valid until the next call.
func (s *stream) tree(number int) (Node, error) {
	p := s.open(number, new(object))
	n := p.tree()
	p.end()
	return n, p.failure()
}
