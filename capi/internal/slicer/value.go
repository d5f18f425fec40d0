package slicer

import (
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/value"
)

// Tree returns a tagged value in a form that JSON carries without loss. Each node is a list of a
// word and that word's arguments. A pointer is what it points to.
func Tree(tagged []byte) ([]any, error) {
	n, err := value.Parse(value.Encoded{Form: value.Tagged, Data: tagged})
	if err != nil {
		return nil, errs.Corrupt("%w", err)
	}
	return treeOf(n), nil
}

func treeOf(n value.Node) []any {
	children := n.Children()
	trees := func(word string, count int) []any {
		tree := []any{word}
		for range count {
			tree = append(tree, treeOf(children.Next()))
		}
		return tree
	}
	switch n.Tag {
	case value.TagNil:
		return []any{"nil"}
	case value.TagPlain:
		return []any{"element", n.Type, n.Data}
	case value.TagPacked:
		return []any{"elements", n.Type, n.Data}
	case value.TagString, value.TagText:
		return []any{"string", n.Data}
	case value.TagPointer:
		return treeOf(children.Next())
	case value.TagList:
		return trees("list", n.Len)
	case value.TagMap:
		return trees("map", 2*n.Len)
	case value.TagStruct:
		tree := []any{"map"}
		names, fields, _ := n.Record()
		for i, name := range names {
			tree = append(tree, []any{"string", []byte(name)}, treeOf(fields[i]))
		}
		return tree
	case value.TagTime:
		t, _ := n.Time() // Parse has checked it.
		_, east := t.Zone()
		return []any{"time", t.Unix(), t.Nanosecond(), east}
	default:
		return []any{"bytes", n.Data}
	}
}
