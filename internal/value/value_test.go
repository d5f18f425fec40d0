package value

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ckpt-go/ckpt/internal/elem"
)

func encode(t rapid.TB, ptr any) Encoded {
	t.Helper()
	e, err := Encode(ptr)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// restore saves *src and restores it into *dst.
func restore(t rapid.TB, dst, src any) {
	t.Helper()
	if err := Decode(dst, encode(t, src)); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

type point struct {
	Kind int8
	X    float64
}

type state struct {
	Name   string
	Points []point
	Lists  map[string][]int32
	ByKey  map[point]*string
	Pair   [2][]string
	Twice  **bool
	Empty  []struct{}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		src, dst := rapid.Make[state]().Draw(t, "src"), rapid.Make[state]().Draw(t, "dst")
		alias := dst
		before := encode(t, &alias)
		restore(t, &dst, &src)
		if !reflect.DeepEqual(dst, src) || !bytes.Equal(encode(t, &dst).Data, encode(t, &src).Data) {
			t.Fatalf("got %+v", dst)
		}
		if !bytes.Equal(encode(t, &alias).Data, before.Data) {
			t.Fatal("Decode wrote through the old value")
		}
	})
}

type stamped struct {
	time.Time
	Step int
}

type rounded struct{ Xs []float64 }

func (rounded) MarshalText() ([]byte, error) { return []byte("roughly"), nil }
func (*rounded) UnmarshalText([]byte) error  { return nil }

type label struct{ text string }

func (l label) MarshalText() ([]byte, error)     { return []byte(l.text), nil }
func (l *label) UnmarshalText(text []byte) error { l.text = string(text); return nil }

func TestExactValues(t *testing.T) {
	when := time.Date(1850, 1, 2, 3, 4, 5, 6, time.FixedZone("", -17762))
	for _, v := range []any{
		0, "", "\xff\x00", struct{}{}, 1 + 2i, []int(nil), []int{}, map[int]int(nil), map[int]int{}, (*int)(nil),
		[][]string{nil, {}}, &[1 << 18]int64{7: 1}, time.Time{}, when, stamped{when, 3}, map[time.Time]int{{}: 1},
		big.NewInt(-77), []big.Rat{*big.NewRat(1, 3)}, netip.MustParseAddr("::1"), net.IP{1, 2, 3, 4},
		rounded{[]float64{0.1}}, label{"a"}, map[int]rand.PCG{1: *rand.NewPCG(1, 2)}, struct{ state }{state{Name: "a"}},
	} {
		src, dst := reflect.New(reflect.TypeOf(v)), reflect.New(reflect.TypeOf(v))
		src.Elem().Set(reflect.ValueOf(v))
		restore(t, dst.Interface(), src.Interface())
		if !reflect.DeepEqual(dst.Elem().Interface(), v) {
			t.Errorf("%T came back as %v", v, dst.Elem())
		}
	}
}

func TestFloatBits(t *testing.T) {
	type floats struct {
		F float32
		M map[float32]float32
	}
	for _, bits := range []uint32{0x7fa00001, 0xffc12345, 0x80000000} {
		f := math.Float32frombits(bits)
		var dst floats
		restore(t, &dst, &floats{f, map[float32]float32{f: f}})
		for k, v := range dst.M {
			if math.Float32bits(k) != bits || math.Float32bits(v) != bits {
				t.Errorf("%x came back as %x: %x", bits, math.Float32bits(k), math.Float32bits(v))
			}
		}
		if math.Float32bits(dst.F) != bits || len(dst.M) != 1 {
			t.Errorf("%x came back as %v", bits, dst)
		}
	}
}

func TestStoredBytes(t *testing.T) {
	padded := point{}
	copy(elem.Memory(reflect.ValueOf(&padded).Elem()), "\x01padding")
	record := struct {
		A []uint16
		M map[string]*uint16
	}{[]uint16{1, 2}, map[string]*uint16{"b": nil, "a": new(uint16(3))}}
	for _, c := range []struct {
		ptr  any
		form Form
		data string
	}{
		{&padded, Plain, "\x01" + strings.Repeat("\x00", 15)},
		{new(int16(-2)), Plain, "\xfe\xff"},
		{new("a\n"), Text, "a\n"},
		{new(time.Unix(1, 2).UTC()), Tagged, "\x00\x08\x11\x01\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x01"},
		{
			&record, Tagged,
			"\x01\x08\"uint16\"\x06\x02\x01A\x03\x00\x02\x01\x00\x02\x00\x01M\x05\x02\x02\x01a\x07\x01\x00\x03\x00\x02\x01b\x00",
		},
	} {
		e := encode(t, c.ptr)
		if e.Form != c.form || string(e.Data) != c.data {
			t.Errorf("%T: got %s %q", c.ptr, e.Form, e.Data)
		}
	}
}

func TestGeneratorsContinue(t *testing.T) {
	type wrapped struct {
		Source rand.PCG
		Rand   *rand.Rand `ckpt:"-"`
	}
	type generators struct {
		Field   *rand.PCG
		List    []*rand.ChaCha8
		Map     map[int]*rand.PCG
		Wrapped *wrapped
	}
	build := func(seed byte) (*generators, []*rand.Rand) {
		n := uint64(seed)
		g := &generators{rand.NewPCG(n, 1), []*rand.ChaCha8{rand.NewChaCha8([32]byte{seed})}, map[int]*rand.PCG{4: rand.NewPCG(n, 2)}, &wrapped{Source: *rand.NewPCG(n, 3)}}
		g.Wrapped.Rand = rand.New(&g.Wrapped.Source)
		return g, []*rand.Rand{rand.New(g.Field), rand.New(g.List[0]), rand.New(g.Map[4]), g.Wrapped.Rand}
	}
	src, want := build(1)
	dst, got := build(2)
	restore(t, dst, src)
	for i := range want {
		if got[i].Uint64() != want[i].Uint64() {
			t.Errorf("generator %d does not continue", i)
		}
	}
	if dst.Wrapped.Rand != got[3] {
		t.Error("the skipped field changed")
	}
}

func TestAliasedDestination(t *testing.T) {
	type sources struct {
		Own     rand.PCG
		A, B, C *rand.PCG
	}
	src := sources{*rand.NewPCG(0, 0), rand.NewPCG(1, 1), rand.NewPCG(2, 2), rand.NewPCG(3, 3)}
	dst := sources{A: new(rand.PCG)}
	dst.B, dst.C = dst.A, &dst.Own
	restore(t, &dst, &src)
	if !reflect.DeepEqual(dst, src) {
		t.Errorf("got %+v", dst)
	}
}

type chain struct{ Next *chain }

func TestRefused(t *testing.T) {
	type loop map[int]loop
	ring, table, long := &chain{}, loop{}, &chain{}
	ring.Next, table[0] = ring, table
	for range maxDepth {
		long = &chain{long}
	}
	for _, c := range []struct {
		ptr  any
		want string
	}{
		{new(struct{ R *rand.Rand }), "field R: a rand.Rand hides its state; save its source"},
		{new(struct{ A []struct{ name string } }), "field A[].name: an unexported string"},
		{new(struct{ W io.Writer }), "field W: io.Writer"},
		{new(map[int]func()), "func"}, {new(chan int), "chan"},
		{ring, "cycle"}, {&table, "cycle"}, {long, "deep"},
		{3, "pointer"}, {(*int)(nil), "pointer"},
	} {
		_, err := Encode(c.ptr)
		wantError(t, err, c.want)
	}
}

func TestChangedProgram(t *testing.T) {
	type plain struct {
		Gone bool
		N    int16
		V    [2]float32
	}
	type tagged struct {
		V     [2]float64
		Count int64  `ckpt:"N"`
		Note  string `ckpt:",optional"`
		Cache int    `ckpt:"-"`
	}
	one := tagged{Note: "old", Cache: 9}
	restore(t, &one, &plain{true, -3, [2]float32{1, 2}})
	if one != (tagged{[2]float64{1, 2}, -3, "", 9}) {
		t.Errorf("plain to tagged: got %+v", one)
	}
	var many []tagged
	restore(t, &many, &[]plain{{N: 1}, {N: 2}})
	if len(many) != 2 || many[1].Count != 2 {
		t.Errorf("packed to list: got %+v", many)
	}
	var back []struct{ N int64 }
	restore(t, &back, &many)
	if len(back) != 2 || back[1].N != 2 {
		t.Errorf("tagged to plain: got %+v", back)
	}
	wantError(t, Decode(new(plain), encode(t, &one)), `field Gone: not among the saved fields ["V" "N" "Note"]`)
	wantError(t, Decode(new(struct{ N int32 }), encode(t, &one)), "field N: saved as int64, which does not convert to int32")
	wantError(t, Decode(new(rand.ChaCha8), encode(t, rand.NewPCG(1, 2))), "ChaCha8")
}

func TestFailedDecodeChangesNothing(t *testing.T) {
	type pair[T any] struct {
		Source *rand.PCG
		Last   []T
	}
	dst := pair[int8]{rand.NewPCG(1, 1), []int8{1}}
	wantError(t, Decode(&dst, encode(t, &pair[int64]{rand.NewPCG(2, 2), []int64{2}})), "field Last")
	if !reflect.DeepEqual(dst, pair[int8]{rand.NewPCG(1, 1), []int8{1}}) {
		t.Errorf("got %+v", dst)
	}
}

type everything struct {
	State  state
	When   time.Time
	Source *rand.ChaCha8
	Big    *big.Int
	Chain  *chain
}

func sample() *everything {
	s := state{Name: "a", Points: []point{{1, 2}}, Lists: map[string][]int32{"k": {1}}, ByKey: map[point]*string{{}: new("v")}}
	return &everything{s, time.Unix(5, 6), rand.NewChaCha8([32]byte{}), big.NewInt(7), &chain{}}
}

func TestMalformed(t *testing.T) {
	data := encode(t, sample()).Data
	bad := []Encoded{
		{Form: "other"}, {Form: Plain}, {Form: Plain, Type: encode(t, new(int32)).Type, Data: []byte{1}},
		{Form: Tagged, Data: append(bytes.Clone(data), 0)},
		{Form: Tagged, Data: append([]byte{0}, bytes.Repeat([]byte{byte(TagPointer)}, 1<<20)...)},
		{Form: Tagged, Data: []byte("\x00\x04\xff\xff\xff\xff\x0f")},
	}
	for n := range data {
		bad = append(bad, Encoded{Form: Tagged, Data: data[:n]})
	}
	for i, e := range bad {
		if err := Decode(new(everything), e); !errors.Is(err, ErrMalformed) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(f, sample()).Data)
	before := encode(f, sample()).Data
	f.Fuzz(func(t *testing.T, data []byte) {
		e, dst := Encoded{Form: Tagged, Data: data}, sample()
		err := Decode(dst, e)
		if _, parseErr := Parse(e); errors.Is(err, ErrMalformed) != (parseErr != nil) {
			t.Fatalf("Decode says %v, Parse %v", err, parseErr)
		}
		if after := encode(t, dst).Data; err != nil && !bytes.Equal(after, before) {
			t.Fatalf("the destination changed despite %v", err)
		}
	})
}
