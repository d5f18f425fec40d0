package value

import (
	"bytes"
	"fmt"
	"reflect"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/internal/elem"
)

// A storedGraph is what a checkpoint holds of a graph.
type storedGraph struct {
	data  []byte
	lists map[string]StoredList
	bulk  map[string][]byte
}

func saveGraph(t rapid.TB, root any) storedGraph {
	t.Helper()
	e, lists, err := EncodeGraph(root)
	if err != nil {
		t.Fatal(err)
	}
	s := storedGraph{e.Data, map[string]StoredList{}, map[string][]byte{}}
	for _, l := range lists {
		s.lists[l.Name], s.bulk[l.Name] = StoredList{l.Type, l.length}, bytes.Join(l.Blocks, nil)
	}
	return s
}

func (s storedGraph) restore(root any) error {
	holes, _, err := DecodeGraph(root, s.data, s.lists, Claims{})
	for _, h := range holes {
		size := s.lists[h.List].Type.Size
		src := s.bulk[h.List][h.First*size:][:len(h.Data)/h.Size*size]
		if h.Convert == nil {
			copy(h.Data, src)
		} else {
			h.Convert.Convert(h.Data, src)
		}
		if h.Finish != nil && err == nil {
			err = h.Finish()
		}
	}
	return err
}

func restoreGraph(t rapid.TB, dst, src any) {
	t.Helper()
	if err := saveGraph(t, src).restore(dst); err != nil {
		t.Fatal(err)
	}
}

// roundTrip returns a restored copy, which must have the same values, sharing and encoding.
func roundTrip[T any](t rapid.TB, src *T) *T {
	t.Helper()
	dst := new(T)
	restoreGraph(t, dst, src)
	wantSame(t, dst, src)
	if a, b := saveGraph(t, src), saveGraph(t, dst); !bytes.Equal(a.data, b.data) {
		t.Fatalf("the copy has another encoding:\n%x\n%x", a.data, b.data)
	}
	return dst
}

// wantSame walks two graphs together. It shares no code with the encoder. They have the same sharing
// if the addresses that it meets in one map one to one to those in the other.
func wantSame(t rapid.TB, a, b any) {
	t.Helper()
	type place struct {
		at unsafe.Pointer
		t  reflect.Type
	}
	forth, back, seen := map[unsafe.Pointer]unsafe.Pointer{}, map[unsafe.Pointer]unsafe.Pointer{}, map[place]bool{}
	paired := func(x, y unsafe.Pointer) bool {
		if forth[x] == nil && back[y] == nil {
			forth[x], back[y] = y, x
		}
		return forth[x] == y && back[y] == x && x != y
	}
	for pending := [][2]reflect.Value{{reflect.ValueOf(a), reflect.ValueOf(b)}}; len(pending) > 0; {
		x, y := pending[len(pending)-1][0], pending[len(pending)-1][1]
		pending = pending[:len(pending)-1]
		push := func(x, y reflect.Value) { pending = append(pending, [2]reflect.Value{x, y}) }
		k := x.Kind()
		if x.Type() != y.Type() || nilable(k) && x.IsNil() != y.IsNil() {
			t.Fatalf("a %v differs from a %v, or only one is nil", x.Type(), y.Type())
		}
		if x.CanAddr() && x.Type().Size() > 0 {
			if !paired(elem.Address(x), elem.Address(y)) {
				t.Fatalf("a %v is shared in another way", x.Type())
			}
			if seen[place{elem.Address(x), x.Type()}] {
				continue
			}
			seen[place{elem.Address(x), x.Type()}] = true
		}
		switch {
		case nilable(k) && x.IsNil():
		case k == reflect.Pointer || k == reflect.Interface:
			push(x.Elem(), y.Elem())
		case k == reflect.Struct:
			for i := range x.NumField() {
				push(x.Field(i), y.Field(i))
			}
		case k == reflect.Slice || k == reflect.Array:
			if x.Len() != y.Len() || x.Cap() != y.Cap() {
				t.Fatalf("a %v has another length or capacity", x.Type())
			}
			if k == reflect.Slice {
				x, y = x.Slice(0, x.Cap()), y.Slice(0, y.Cap())
			}
			for i := range x.Len() {
				push(x.Index(i), y.Index(i))
			}
		case k == reflect.Map:
			if !paired(x.UnsafePointer(), y.UnsafePointer()) || x.Len() != y.Len() {
				t.Fatalf("a %v is shared in another way, or has another length", x.Type())
			}
			if seen[place{at: x.UnsafePointer()}] {
				continue
			}
			seen[place{at: x.UnsafePointer()}] = true
			others := map[string]reflect.Value{}
			for _, key := range y.MapKeys() {
				others[keyText(key)] = key
			}
			for key, value := range x.Seq2() {
				other, ok := others[keyText(key)]
				if !ok {
					t.Fatalf("the key %s is lost", keyText(key))
				}
				push(key, other)
				push(value, y.MapIndex(other))
			}
		case fmt.Sprintf("%#v", x) != fmt.Sprintf("%#v", y):
			t.Fatalf("%#v differs from %#v", x, y)
		}
	}
}

// keyText knows a pointer by the first field of its target.
func keyText(key reflect.Value) string {
	switch key.Kind() {
	case reflect.Interface:
		return keyText(key.Elem())
	case reflect.Pointer:
		return fmt.Sprint("*", key.Elem().Field(0))
	}
	return fmt.Sprintf("%v %#v", key.Type(), key)
}
