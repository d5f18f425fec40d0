package elem

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/layout"
)

func raw[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

func of[T any](t testing.TB) *layout.Type {
	t.Helper()
	d := Of(reflect.TypeFor[T]())
	if err := d.Validate(); err != nil {
		t.Fatal(err)
	}
	return d.Type
}

func between(dst, src *layout.Type) (*Converter, error) { return Native{Type: dst}.ConverterFrom(src) }

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

type site struct {
	W    float64
	Kind int8
}

type oldCell struct {
	ID    int32
	Sites [3]site
	Gone  uint16
	Z     complex64
	flag  bool
}

type newCell struct {
	Z      complex128
	Number int64 `ckpt:"ID"`
	Added  int32 `ckpt:", Optional"`
	flag   bool
	_      [2]byte
	Sites  [3]struct {
		Kind float32
		W    float64
	}
}

func TestOf(t *testing.T) {
	const want = "struct{Z complex128; ID int64; Added int32; flag bool; Sites [3]struct{Kind float32; W float64}}"
	if got := of[newCell](t).String(); got != want {
		t.Errorf("got %s", got)
	}
	for want, v := range map[string]any{
		"field A[].P: *int": struct{ A [2]struct{ P *int } }{},
		"uintptr":           uintptr(0),
		"at least one byte": struct{}{},
		"limit of 1048576":  [1<<20 + 1]byte{},
		"holds a pointer":   struct{ _ *int }{},
		`field A: ckpt:"-"`: struct {
			A int `ckpt:"-"`
		}{},
		"unknown option": struct {
			A int `ckpt:",omitempty"`
		}{},
		"both stored as": struct {
			A, B int `ckpt:"x"`
		}{},
	} {
		wantError(t, Of(reflect.TypeOf(v)).Validate(), want)
	}
}

func TestWord(t *testing.T) {
	got := []int{Word(Byte), Word(of[complex64](t)), Word(of[oldCell](t)), Word(of[struct {
		A int64
		B [9]int16
	}](t))}
	if !slices.Equal(got, []int{1, 4, 8, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestClearPadding(t *testing.T) {
	data := bytes.Repeat([]byte{1}, 3*of[newCell](t).Size)
	ClearPadding(of[newCell](t), data)
	one := slices.Concat(bytes.Repeat([]byte{1}, 29), make([]byte, 3), bytes.Repeat([]byte{1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1}, 3))
	if !bytes.Equal(data, bytes.Repeat(one, 3)) {
		t.Errorf("got %v", data)
	}
}

func TestConvertStructs(t *testing.T) {
	c, err := Of(reflect.TypeFor[newCell]()).ConverterFrom(of[oldCell](t))
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		src := slices.Repeat(rapid.SliceOf(rapid.Custom(func(t *rapid.T) oldCell {
			return oldCell{
				ID: rapid.Int32().Draw(t, "id"), Sites: rapid.Make[[3]site]().Draw(t, "sites"), Gone: 7,
				Z: complex(rapid.Float32().Draw(t, "z"), -2), flag: rapid.Bool().Draw(t, "flag"),
			}
		})).Draw(t, "cells"), rapid.IntRange(1, 300).Draw(t, "copies"))
		want := make([]newCell, len(src))
		for i, s := range src {
			w := &want[i]
			w.Z, w.Number, w.flag = complex128(s.Z), int64(s.ID), s.flag
			for j, site := range s.Sites {
				w.Sites[j].Kind, w.Sites[j].W = float32(site.Kind), site.W
			}
		}
		unaligned := bytes.Repeat([]byte{0xff}, 1+len(raw(want)))[1:]
		c.Convert(unaligned, append([]byte{0}, raw(src)...)[1:])
		if !bytes.Equal(unaligned, raw(want)) {
			t.Fatal("converted bytes differ")
		}
	})
}

// Two real types convert exactly when the extremes of the source survive.
func TestConvertScalars(t *testing.T) {
	extremes := []any{
		[]int8{math.MinInt8, math.MaxInt8}, []int16{math.MinInt16, math.MaxInt16},
		[]int32{math.MinInt32, math.MaxInt32}, []int64{math.MinInt64, math.MaxInt64},
		[]uint8{0, math.MaxUint8}, []uint16{0, math.MaxUint16}, []uint32{0, math.MaxUint32}, []uint64{0, math.MaxUint64},
		[]float32{-0.1, math.MaxFloat32}, []float64{-0.1, math.MaxFloat64},
	}
	exact := func(v reflect.Value) string {
		if v.CanFloat() {
			return strings.TrimSuffix(fmt.Sprintf("%.20f", v.Float()), "."+strings.Repeat("0", 20))
		}
		return fmt.Sprint(v)
	}
	memory := func(v reflect.Value) []byte {
		return unsafe.Slice((*byte)(v.UnsafePointer()), 2*v.Type().Elem().Size())
	}
	for _, from := range extremes {
		for _, to := range extremes {
			src, dst := reflect.ValueOf(from), reflect.MakeSlice(reflect.TypeOf(to), 2, 2)
			survives := true
			for _, v := range src.Seq2() {
				survives = survives && exact(v.Convert(dst.Type().Elem())) == exact(v)
			}
			stored := Of(src.Type().Elem())
			c, err := Of(dst.Type().Elem()).ConverterFrom(stored.Type)
			if (err == nil) != survives || err == nil && (c == nil) != (src.Type() == dst.Type()) {
				t.Fatalf("%T to %T: got %v, %v", from, to, c, err)
			}
			if c == nil {
				continue
			}
			c.Convert(memory(dst), memory(src))
			if exact(dst.Index(0)) != exact(src.Index(0)) || exact(dst.Index(1)) != exact(src.Index(1)) {
				t.Errorf("%T %v became %T %v", from, from, to, dst)
			}
		}
	}
}

func TestConvertRefused(t *testing.T) {
	_, err := between(of[newCell](t), of[oldCell](t))
	wantError(t, err, `field Added: not among the saved fields ["ID" "Sites" "Gone" "Z" "flag"]`)
	_, err = between(of[struct{ Sites [3]struct{ W float32 } }](t), of[oldCell](t))
	wantError(t, err, "field Sites[].W: saved as float64, which does not convert to float32")
	_, err = between(of[[2]int64](t), of[[3]int32](t))
	wantError(t, err, "[3]int32")
	_, err = between(of[complex128](t), Float64)
	wantError(t, err, "complex128")
	_, err = between(of[int16](t), of[bool](t))
	wantError(t, err, "bool")
}

func TestLargeArrayIsOneOp(t *testing.T) {
	c, err := between(of[[100000]int64](t), of[[100000]int8](t))
	if err != nil || len(c.program.ops) != 1 || len(c.program.ops[0].body) != 1 {
		t.Fatalf("got %v, %v", c, err)
	}
}

func TestNarrow(t *testing.T) {
	type double struct {
		B bool
		X [2]float64
		N int64
		Z complex128
	}
	type single struct {
		B bool
		X [2]float32
		N int64
		Z complex64
	}
	if s, err := Single(of[double](t)); err != nil || !s.Equal(of[single](t)) {
		t.Fatalf("got %v, %v", s, err)
	}
	_, err := Single(of[single](t))
	wantError(t, err, "no float64")

	const edge = 0x1p128 - 0x1p103
	src := []double{{true, [2]float64{0.1, math.Inf(-1)}, 5, 1 + 2i}, {X: [2]float64{math.Nextafter(edge, 0), math.NaN()}}}
	dst := make([]single, 2)
	n := NewNarrower(of[double](t))
	if err := n.Narrow(raw(dst), raw(src)); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(dst); got != "[{true [0.1 -Inf] 5 (1+2i)} {false [3.4028235e+38 NaN] 0 (0+0i)}]" {
		t.Errorf("got %s", got)
	}
	src[1].Z = complex(0, -edge)
	wantError(t, n.Narrow(raw(dst), raw(src)), "-3.4028235677973366e+38")
}

func TestFirstNonFinite(t *testing.T) {
	cell, vector := of[oldCell](t), of[[3]float32](t)
	rapid.Check(t, func(t *rapid.T) {
		cells, vectors := make([]oldCell, 20), make([][3]float32, 20)
		for i := range cells {
			cells[i].ID, cells[i].Sites[0].W, vectors[i][1] = -1, math.MaxFloat64, math.MaxFloat32
		}
		want := -1
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, 19), 0, 3).Draw(t, "bad") {
			bad := rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}).Draw(t, "value")
			vectors[i][i%3] = float32(bad)
			if i%2 == 0 {
				cells[i].Sites[i%3].W = bad
			} else {
				cells[i].Z = complex(0, float32(bad))
			}
			if want < 0 || i < want {
				want = i
			}
		}
		if a, b := FirstNonFinite(cell, raw(cells)), FirstNonFinite(vector, raw(vectors)); a != want || b != want {
			t.Fatalf("got %d and %d, want %d", a, b, want)
		}
	})
}

func BenchmarkElements(b *testing.B) {
	src, dst := make([]byte, 4<<20), make([]byte, 8<<20)
	widen, _ := between(Float64, Float32)
	reorder, _ := Of(reflect.TypeFor[newCell]()).ConverterFrom(of[oldCell](b))
	narrower := NewNarrower(Float64)
	for name, run := range map[string]func(){
		"widen":   func() { widen.Convert(dst, src) },
		"reorder": func() { reorder.Convert(dst, src) },
		"narrow":  func() { _ = narrower.Narrow(dst, src) },
		"finite":  func() { FirstNonFinite(Float64, src) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				run()
			}
		})
	}
}
