// Package govar builds variables from Go values, by reflection. Package ckpt wraps
// each function in a generic one, whose type parameters guarantee the types that
// are documented here. All functions are local.
package govar

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

var errNilPointer = errors.New("the pointer is nil")

// memoryOf views a slice as bytes. Package vars touches them only if the elements
// are free of pointers.
func memoryOf(slice reflect.Value) vars.Host { return elem.Memory(slice) }

// Array is [vars.Array] for data of type []T.
func Array(name string, data any, shape []int, box layout.Box) vars.Var {
	slice := reflect.ValueOf(data)
	return vars.Array(name, elem.Of(slice.Type().Elem()), memoryOf(slice), shape, box)
}

// Keyed is [vars.Keyed] for data of type []T.
func Keyed(name string, ids []int64, data any) vars.Var {
	slice := reflect.ValueOf(data)
	return vars.Keyed(name, elem.Of(slice.Type().Elem()), ids, memoryOf(slice))
}

// Rows is [vars.Rows] for rows of type *[]T.
func Rows(name string, rows any) vars.Var {
	if reflect.ValueOf(rows).IsNil() {
		return vars.Invalid(name, layout.KindRows, errNilPointer)
	}
	return vars.Rows(name, elem.Of(reflect.TypeOf(rows).Elem().Elem()), sliceList{rows})
}

// An Owner returns the rank of a row. A func(*T) int may be reinterpreted as one,
// since pointers of all types are passed alike. Calling it through reflection
// would cost more than the rest of the restore.
type Owner func(row unsafe.Pointer) int

// RowsBy is [Rows] with an owner, as in [vars.Var.By].
func RowsBy(name string, rows any, owner Owner) vars.Var { return Rows(name, rows).By(owner) }

// A sliceList is a *[]T as a [vars.List].
type sliceList struct{ pointer any }

func (l sliceList) slice() reflect.Value { return reflect.ValueOf(l.pointer).Elem() }

func (l sliceList) Memory() vars.Memory { return memoryOf(l.slice()) }

func (l sliceList) Resize(n int) error {
	if slice := l.slice(); n <= slice.Cap() {
		slice.SetLen(n)
	} else {
		slice.Set(reflect.MakeSlice(slice.Type(), n, n))
	}
	return nil
}

func (l sliceList) Remember() (revert func()) { return remember(l.pointer) }

// remember makes a shallow copy of *pointer, and returns the function that puts it back.
func remember(pointer any) (revert func()) {
	v := reflect.ValueOf(pointer).Elem()
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	return func() { v.Set(old) }
}

// Blocks is [vars.Blocks] for blocks of type map[int64][]T.
func Blocks(name string, blocks any) vars.Var {
	m := reflect.ValueOf(blocks)
	return vars.Blocks(name, elem.Of(m.Type().Elem().Elem()), blockMap{m})
}

// A blockMap is a map[int64][]T as a [vars.BlockSet].
type blockMap struct{ blocks reflect.Value }

func (m blockMap) Blocks() []vars.Block {
	all := make([]vars.Block, 0, m.blocks.Len())
	// Reusing these two values spares two allocations for each block.
	key, block := reflect.New(m.blocks.Type().Key()).Elem(), reflect.New(m.blocks.Type().Elem()).Elem()
	for entries := m.blocks.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		block.SetIterValue(entries)
		all = append(all, vars.Block{Key: key.Int(), Data: memoryOf(block)})
	}
	return all
}

// Resize never uses spare capacity, which may be the next block of one allocation.
func (m blockMap) Resize(key int64, length int) ([]byte, error) {
	block := reflect.MakeSlice(m.blocks.Type().Elem(), length, length)
	m.blocks.SetMapIndex(reflect.ValueOf(key), block)
	return memoryOf(block), nil
}

func (m blockMap) Remember() (revert func()) {
	old := reflect.MakeMapWithSize(m.blocks.Type(), m.blocks.Len())
	copyMap(old, m.blocks)
	return func() { copyMap(m.blocks, old) }
}

func copyMap(dst, src reflect.Value) {
	for key, block := range src.Seq2() {
		dst.SetMapIndex(key, block)
	}
}

// Value is [vars.Value] for a pointer of type *T.
func Value(name string, pointer any) vars.Var {
	if reflect.ValueOf(pointer).IsNil() {
		return vars.Invalid(name, layout.KindValue, errNilPointer)
	}
	return vars.Value(name, goValue{pointer})
}

// Local is [vars.Local] for a pointer of type *T.
func Local(name string, pointer any) vars.Var {
	if reflect.ValueOf(pointer).IsNil() {
		return vars.Invalid(name, layout.KindLocal, errNilPointer)
	}
	return vars.Local(name, goValue{pointer})
}

// Graph is [vars.Graph] for a root of type *T.
func Graph(name string, root any) vars.Var {
	if reflect.ValueOf(root).IsNil() {
		return vars.Invalid(name, layout.KindLocal, errNilPointer)
	}
	return vars.Graph(name, root)
}

// A goValue is a *T as a [vars.Codec].
type goValue struct{ pointer any }

func (v goValue) Encode() (value.Encoded, error) { return value.Encode(v.pointer) }
func (v goValue) Decode(e value.Encoded) error   { return value.Decode(v.pointer, e) }
func (v goValue) Remember() (revert func())      { return remember(v.pointer) }
