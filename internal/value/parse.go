package value

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/layout"
)

// A tag opens each node of a Tagged value. The numbers are part of the format.
type tag byte

const (
	tagNil tag = iota
	tagPlain
	tagString
	tagPacked
	tagList
	tagMap
	tagStruct
	tagPointer
	tagTime
	tagBinary
	tagGob
	tagText
)

var tagNames = [...]string{
	"nil", "a plain value", "a string", "a list", "a list", "a map", "a struct", "a pointer",
	"a time.Time", "the bytes of MarshalBinary", "the bytes of GobEncode", "the bytes of MarshalText",
}

// A node is a well-formed part of a stored value.
type node struct {
	tag      tag
	typ      *layout.Type // of tagPlain, or of the items of tagPacked
	data     []byte       // the payload, or the encoding of the children
	children []node       // keys or names alternate with their values
}

func (n node) String() string {
	switch n.tag {
	case tagPlain:
		return n.typ.String()
	case tagPacked:
		return "[]" + n.typ.String()
	default:
		return tagNames[n.tag]
	}
}

func (n node) is(class layout.Class) bool { return n.tag == tagPlain && n.typ.Class == class }

// list returns the items of n, if it is any kind of list.
func (n node) list() (length int, item func(int) node, ok bool) {
	t := n.typ
	switch {
	case n.tag == tagList:
		return len(n.children), func(i int) node { return n.children[i] }, true
	case n.tag == tagPacked:
		length = len(n.data) / t.Size
	case n.is(layout.Vector):
		length, t = t.Len, t.Elem
	default:
		return 0, nil, false
	}
	return length, func(i int) node { return plainNode(t, n.data[i*t.Size:]) }, true
}

// record returns the fields of n, if it is any kind of struct.
func (n node) record() (count int, field func(int) (string, node), ok bool) {
	switch {
	case n.tag == tagStruct:
		return len(n.children) / 2, func(i int) (string, node) { return string(n.children[2*i].data), n.children[2*i+1] }, true
	case n.is(layout.Struct):
		return len(n.typ.Fields), func(i int) (string, node) {
			f := n.typ.Fields[i]
			return f.Name, plainNode(f.Type, n.data[f.Offset:])
		}, true
	default:
		return 0, nil, false
	}
}

func plainNode(t *layout.Type, data []byte) node {
	return node{tag: tagPlain, typ: t, data: data[:t.Size]}
}

func parse(e Encoded) (n node, err error) {
	p := parser{rest: e.Data}
	switch e.Form {
	case Text:
		n = node{tag: tagString, data: p.take(len(p.rest))}
	case Plain:
		if p.err = e.Type.Validate(); p.err == nil {
			n = node{tag: tagPlain, typ: e.Type, data: p.take(e.Type.Size)}
		}
	case Tagged:
		p.table()
		n = p.node(0)
	default:
		p.fail("unknown form %q", e.Form)
	}
	if len(p.rest) > 0 {
		p.fail("%d bytes follow its end", len(p.rest))
	}
	if p.err != nil {
		return node{}, fmt.Errorf("%w: %w", ErrMalformed, p.err)
	}
	return n, nil
}

// A parser keeps its first error, after which its results are meaningless.
type parser struct {
	rest  []byte
	types []*layout.Type
	err   error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

func (p *parser) take(n int) []byte {
	if n > len(p.rest) {
		p.fail("it ends early")
		return nil
	}
	data := p.rest[:n]
	p.rest = p.rest[n:]
	return data
}

// number reads a varint that may not exceed limit.
func (p *parser) number(limit int) int {
	n, size := binary.Uvarint(p.rest)
	if size <= 0 || limit < 0 || n > uint64(limit) {
		p.fail("a tag, count or index is missing or out of range")
		return 0
	}
	p.rest = p.rest[size:]
	return int(n)
}

// count reads a number of things that each take at least a byte.
func (p *parser) count() int { return p.number(len(p.rest)) }

func (p *parser) table() {
	for n := p.count(); n > 0 && p.err == nil; n-- {
		t := new(layout.Type)
		if err := json.Unmarshal(p.take(p.count()), t); err != nil {
			p.fail("%w", err)
		}
		p.types = append(p.types, t)
	}
}

func (p *parser) node(depth int) node {
	if depth > maxDepth {
		p.fail("it nests more than %d deep", maxDepth)
	}
	n := node{tag: tag(p.number(int(tagText)))}
	switch n.tag {
	case tagNil:
	case tagPlain, tagPacked:
		p.elements(&n)
	case tagString, tagBinary, tagGob, tagText:
		n.data = p.take(p.count())
	case tagTime:
		n.data = p.take(p.count())
		if err := unmarshalTime(new(time.Time), n.data); err != nil {
			p.fail("%w", err)
		}
	case tagPointer:
		p.children(&n, 1, depth)
	case tagList:
		p.children(&n, p.count(), depth)
	case tagMap, tagStruct:
		p.children(&n, 2*p.count(), depth)
	}
	return n
}

func (p *parser) elements(n *node) {
	index := p.number(len(p.types) - 1)
	if p.err != nil {
		return
	}
	n.typ = p.types[index]
	count := 1
	if n.tag == tagPacked {
		count = p.number(len(p.rest) / n.typ.Size)
	}
	n.data = p.take(count * n.typ.Size)
}

func (p *parser) children(n *node, count, depth int) {
	start := p.rest
	// The list grows as children arrive: nested counts could each ask for as many as there are bytes.
	for i := 0; i < count && p.err == nil; i++ {
		if n.tag == tagStruct && i%2 == 0 {
			n.children = append(n.children, node{tag: tagString, data: p.take(p.count())})
		} else {
			n.children = append(n.children, p.node(depth+1))
		}
	}
	n.data = start[:len(start)-len(p.rest)]
}
