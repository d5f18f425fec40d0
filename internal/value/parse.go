package value

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A Tag opens each node of a Tagged value. The numbers are part of the format.
type Tag byte

// These are the tags.
const (
	TagNil Tag = iota
	TagPlain
	TagString
	TagPacked
	TagList
	TagMap
	TagStruct
	TagPointer
	TagTime
	TagBinary
	TagGob
	TagText
)

var tagNames = [...]string{
	"nil", "a plain value", "a string", "a list", "a list", "a map", "a struct", "a pointer",
	"a time.Time", "the bytes of MarshalBinary", "the bytes of GobEncode", "the bytes of MarshalText",
}

// A Node is a well-formed part of a stored value.
type Node struct {
	Tag      Tag
	Type     *layout.Type // of TagPlain, or of the items of TagPacked
	Data     []byte       // the payload, or the encoding of the children
	Children []Node       // keys or names alternate with their values
}

func (n Node) String() string {
	switch n.Tag {
	case TagPlain:
		return n.Type.String()
	case TagPacked:
		return "[]" + n.Type.String()
	default:
		return tagNames[n.Tag]
	}
}

func (n Node) is(class layout.Class) bool { return n.Tag == TagPlain && n.Type.Class == class }

// List returns the items of n, if it is any kind of list.
func (n Node) List() (length int, item func(int) Node, ok bool) {
	t := n.Type
	switch {
	case n.Tag == TagList:
		return len(n.Children), func(i int) Node { return n.Children[i] }, true
	case n.Tag == TagPacked:
		length = len(n.Data) / t.Size
	case n.is(layout.Vector):
		length, t = t.Len, t.Elem
	default:
		return 0, nil, false
	}
	return length, func(i int) Node { return plainNode(t, n.Data[i*t.Size:]) }, true
}

// Record returns the fields of n, if it is any kind of struct.
func (n Node) Record() (count int, field func(int) (string, Node), ok bool) {
	switch {
	case n.Tag == TagStruct:
		return len(n.Children) / 2, func(i int) (string, Node) { return string(n.Children[2*i].Data), n.Children[2*i+1] }, true
	case n.is(layout.Struct):
		return len(n.Type.Fields), func(i int) (string, Node) {
			f := n.Type.Fields[i]
			return f.Name, plainNode(f.Type, n.Data[f.Offset:])
		}, true
	default:
		return 0, nil, false
	}
}

// Time returns the value of a node with [TagTime].
func (n Node) Time() (t time.Time, _ error) {
	err := unmarshalTime(&t, n.Data)
	return t, err
}

func plainNode(t *layout.Type, data []byte) Node {
	return Node{Tag: TagPlain, Type: t, Data: data[:t.Size]}
}

// Parse checks a stored value, and returns it as a tree. It needs no Go type.
func Parse(e Encoded) (n Node, err error) {
	p := parser{Reader: format.NewReader(e.Data), data: e.Data}
	switch e.Form {
	case Text:
		n = Node{Tag: TagString, Data: p.Rest()}
	case Plain:
		if err := e.Type.Validate(); err != nil {
			p.Fail(err)
		} else {
			n = Node{Tag: TagPlain, Type: e.Type, Data: p.Bytes(e.Type.Size)}
		}
	case Tagged:
		p.table()
		n = p.node(0)
	default:
		p.Fail(fmt.Errorf("unknown form %q", e.Form))
	}
	if p.More() {
		p.Fail(fmt.Errorf("%d bytes follow its end", p.Len()))
	}
	if p.Err() != nil {
		return Node{}, fmt.Errorf("%w: %w", ErrMalformed, p.Err())
	}
	return n, nil
}

// A parser keeps its first error, after which its results are meaningless.
type parser struct {
	*format.Reader
	data  []byte // all that it reads
	types []*layout.Type
}

// number reads a varint that may not exceed limit.
func (p *parser) number(limit int) int {
	if n := p.Int(); n <= limit {
		return n
	}
	p.Fail(errors.New("a tag, count or index is out of range"))
	return 0
}

// count reads a number of things that each take at least a byte.
func (p *parser) count() int { return p.number(p.Len()) }

func (p *parser) table() {
	for n := p.count(); n > 0 && p.Err() == nil; n-- {
		t := new(layout.Type)
		if err := json.Unmarshal(p.Bytes(p.Int()), t); err != nil {
			p.Fail(err)
		}
		p.types = append(p.types, t)
	}
}

func (p *parser) node(depth int) Node {
	if depth > maxDepth {
		p.Fail(fmt.Errorf("it nests more than %d deep", maxDepth))
	}
	n := Node{Tag: Tag(p.number(int(TagText)))}
	switch n.Tag {
	case TagNil:
	case TagPlain, TagPacked:
		p.elements(&n)
	case TagString, TagBinary, TagGob, TagText:
		n.Data = p.Bytes(p.Int())
	case TagTime:
		n.Data = p.Bytes(p.Int())
		if _, err := n.Time(); err != nil {
			p.Fail(err)
		}
	case TagPointer:
		p.children(&n, 1, depth)
	case TagList:
		p.children(&n, p.count(), depth)
	case TagMap, TagStruct:
		p.children(&n, 2*p.count(), depth)
	}
	return n
}

func (p *parser) elements(n *Node) {
	index := p.number(len(p.types) - 1)
	if p.Err() != nil {
		return
	}
	n.Type = p.types[index]
	count := 1
	if n.Tag == TagPacked {
		count = p.number(p.Len() / n.Type.Size)
	}
	n.Data = p.Bytes(count * n.Type.Size)
}

func (p *parser) children(n *Node, count, depth int) {
	rest := p.data[len(p.data)-p.Len():]
	// The list grows as children arrive: nested counts could each ask for as many as there are bytes.
	for i := 0; i < count && p.Err() == nil; i++ {
		if n.Tag == TagStruct && i%2 == 0 {
			n.Children = append(n.Children, Node{Tag: TagString, Data: p.Bytes(p.Int())})
		} else {
			n.Children = append(n.Children, p.node(depth+1))
		}
	}
	n.Data = rest[:len(rest)-p.Len()]
}
