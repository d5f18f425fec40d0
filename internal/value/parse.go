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

	// The rest occur only in a Graph.
	TagRecord
	TagShared
	TagReference
	TagView
	TagEmpty
	TagInterface
	TagBulk
)

var tagNames = [...]string{
	"nil", "a plain value", "a string", "a list", "a list", "a map", "a struct", "a pointer",
	"a time.Time", "the bytes of MarshalBinary", "the bytes of GobEncode", "the bytes of MarshalText",
	"a struct", "a string", "a reference", "a reference", "an empty slice", "an interface", "a list",
}

// A Node is a well-formed part of a stored value. Its children are decoded on demand, so
// that a value with millions of parts takes little memory beyond its bytes.
type Node struct {
	Tag  Tag
	Type *layout.Type // of TagPlain, or of the items of TagPacked; of TagRecord, it has only the names of the fields
	Data []byte       // the payload, or the encoding of the children
	Len  int          // the number of items, entries or fields of TagList, TagMap, TagStruct or TagRecord

	index   int // of the object of TagReference, or of the text of TagShared or TagInterface
	outline *outline
	inner   int // the number of the first container among its descendants
}

// An outline is what Parse notes of a Tagged value, so that a Cursor can step over any node at once.
type outline struct {
	types      []*layout.Type
	ofGraph    bool
	texts      []string       // of a graph
	records    []*layout.Type // likewise
	containers []extent       // of each pointer, list, map and struct, in the order in which they begin
}

// An extent says how far a container reaches.
type extent struct {
	bytes uint32 // in the encoding of its children
	next  uint32 // the number of the first container after it
}

// A Cursor yields the children of a node in order. The keys of a map alternate with their values.
type Cursor struct {
	parser
	container int // the number of the next one
}

// Children returns a cursor before the first child of a pointer, a map or a node with [TagList].
func (n Node) Children() Cursor { return Cursor{parser{*format.NewReader(n.Data), n.outline}, n.inner} }

// Next returns the next child, which must exist.
func (c *Cursor) Next() (n Node) {
	c.next(&n)
	return n
}

func (c *Cursor) next(n *Node) {
	if c.head(n) {
		e := c.containers[c.container]
		n.Data, n.outline, n.inner = c.Bytes(int(e.bytes)), c.outline, c.container+1
		c.container = int(e.next)
	}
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

// List returns the number of items in n, and a function that yields them in order, if n is any kind of list.
func (n Node) List() (length int, next func() Node, ok bool) {
	t, rest := n.Type, n.Data
	switch {
	case n.Tag == TagList:
		items := n.Children()
		return n.Len, items.Next, true
	case n.Tag == TagPacked:
		length = len(n.Data) / t.Size
	case n.is(layout.Vector):
		length, t = t.Len, t.Elem
	default:
		return 0, nil, false
	}
	return length, func() Node {
		item := plainNode(t, rest)
		rest = rest[t.Size:]
		return item
	}, true
}

// Record returns the names and the values of the fields of n, if it is any kind of struct.
func (n Node) Record() (names []string, values []Node, ok bool) {
	if n.Tag == TagStruct {
		names, values = make([]string, n.Len), make([]Node, n.Len)
		fields := n.Children()
		for i := range names {
			names[i] = string(fields.Bytes(fields.Int()))
			values[i] = fields.Next()
		}
		return names, values, true
	}
	if !n.typedStruct() {
		return nil, nil, false
	}
	return fieldNames(n.Type), n.appendFields(nil), true
}

// typedStruct reports whether n is a struct whose Type names its fields.
func (n *Node) typedStruct() bool { return n.Tag == TagRecord || n.is(layout.Struct) }

func fieldNames(t *layout.Type) []string {
	names := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		names[i] = f.Name
	}
	return names
}

// appendFields appends the values of a typed struct.
func (n *Node) appendFields(values []Node) []Node {
	children := n.Children()
	for _, f := range n.Type.Fields {
		if n.Tag == TagRecord {
			values = append(values, Node{})
			children.next(&values[len(values)-1])
		} else {
			values = append(values, plainNode(f.Type, n.Data[f.Offset:]))
		}
	}
	return values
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
	p := parser{*format.NewReader(e.Data), new(outline)}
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
		if uint64(len(e.Data)) > maxTagged {
			p.Fail(errTooLarge)
		}
		p.table()
		n = p.tree()
	case Graph:
		return Node{}, errors.New("it was saved as a Graph")
	default:
		p.Fail(fmt.Errorf("unknown form %q", e.Form))
	}
	p.end()
	if err := p.failure(); err != nil {
		return Node{}, err
	}
	return n, nil
}

// A parser keeps its first error, after which its results are meaningless.
type parser struct {
	format.Reader
	*outline
}

func (p *parser) end() {
	if p.More() {
		p.Fail(fmt.Errorf("%d bytes follow its end", p.Len()))
	}
}

func (p *parser) failure() error {
	if p.Err() == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrMalformed, p.Err())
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

// tree checks a node with all its descendants, and returns it.
func (p *parser) tree() Node {
	p.containers = p.containers[:0]
	root := Cursor{parser: *p}
	p.check(0)
	if p.Err() != nil {
		return Node{}
	}
	return root.Next()
}

// head reads a node up to its children, and reports whether it is a container.
func (p *parser) head(n *Node) (container bool) {
	last := TagText
	if p.ofGraph {
		last = TagBulk
	}
	n.Tag = Tag(p.number(int(last)))
	switch n.Tag {
	case TagNil:
	case TagPlain, TagPacked:
		p.elements(n)
	case TagString, TagTime, TagBinary, TagGob, TagText, TagView, TagEmpty, TagBulk:
		n.Data = p.Bytes(p.Int())
	case TagReference:
		n.index = p.Int()
	case TagShared:
		n.index = p.number(len(p.texts) - 1)
	case TagInterface:
		n.index, n.Len = p.number(len(p.texts)-1), 1
		return true
	case TagRecord:
		if i := p.number(len(p.records) - 1); p.Err() == nil {
			n.Type, n.Len = p.records[i], len(p.records[i].Fields)
		}
		return true
	case TagPointer:
		n.Len = 1
		return true
	case TagList, TagMap, TagStruct:
		n.Len = p.count()
		return true
	}
	return false
}

// check reads a node with all its descendants, and adds the containers to the outline.
func (p *parser) check(depth int) {
	if depth > maxDepth {
		p.Fail(fmt.Errorf("it nests more than %d deep", maxDepth))
	}
	var n Node
	container := p.head(&n)
	if n.Tag == TagTime {
		if _, err := n.Time(); err != nil {
			p.Fail(err)
		}
	}
	if !container {
		return
	}
	number, before := len(p.containers), p.Len()
	p.containers = append(p.containers, extent{})
	for i := 0; i < n.Len && p.Err() == nil; i++ {
		switch n.Tag {
		case TagStruct:
			p.Bytes(p.Int()) // the field's name
		case TagMap:
			p.check(depth + 1)
		default:
		}
		p.check(depth + 1)
	}
	p.containers[number] = extent{uint32(before - p.Len()), uint32(len(p.containers))}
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
