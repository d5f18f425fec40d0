package vars_test

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

func TestValuesAndLocalsComeBackBitForBit(t *testing.T) {
	type settings struct {
		Name  string
		Table map[string][]float64
	}
	const quietNaN = 0x7ff8_0000_dead_beef
	saved := settings{"run", map[string][]float64{"a": {1, 2}, "b": nil}}
	c := saveOn(t, 3, func(r rank) []vars.Var {
		return list(govar.Value("settings", &saved), govar.Value("nan", new(math.Float64frombits(quietNaN))),
			govar.Local("text", new(strings.Repeat("x", r.ID))))
	})
	on(t, 3, func(r rank) {
		got := "old"
		r.Check(r.read(c, govar.Local("text", &got)))
		if got != strings.Repeat("x", r.ID) {
			r.Fatalf("got %q", got)
		}
	})
	on(t, 2, func(r rank) {
		if r.ID == 0 { // it reads the Values for the others, although it asks for none
			r.Check(r.read(c))
			return
		}
		var got settings
		var nan float64
		first, last := "old", "old"
		r.Check(r.read(c, govar.Value("settings", &got), govar.Value("nan", &nan), govar.Local("text", &last).From(2), govar.Local("text", &first).From(0)))
		if !reflect.DeepEqual(got, saved) || math.Float64bits(nan) != quietNaN || first != "" || last != "xx" {
			r.Fatalf("got %v, %x, %q and %q", got, math.Float64bits(nan), first, last)
		}
	})
}

func TestFloat32RoundsEveryKindOfList(t *testing.T) {
	all := func(data []float64) []vars.Var {
		return each(list(
			govar.Array("a", data[0:1], []int{1}, grid.Span(0, 1)), govar.Keyed("k", []int64{5}, data[1:2]),
			govar.Blocks("b", map[int64][]float64{1: data[2:3], 2: data[3:4]}), govar.Rows("r", new(data[4:])),
		), vars.Var.Float32)
	}
	saved, got := []float64{0.1, 0.2, 0.3, 0.4, 0.6}, make([]float64, 5)
	c := saveOn(t, 1, func(rank) []vars.Var { return all(saved) })
	on(t, 1, func(r rank) {
		r.Check(r.read(c, all(got)...))
		for i := range saved {
			huge := make([]float64, 5)
			huge[i] = 1e300
			r.fails(r.save(new(checkpoint), 1, false, all(huge)...), nil, "too large for float32")
		}
	})
	if want := each(saved, func(x float64) float64 { return float64(float32(x)) }); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCheckFiniteRefusesDataButNotValues(t *testing.T) {
	on(t, 1, func(r rank) {
		nan := []float64{math.NaN()}
		for _, v := range list(
			govar.Array("x", nan, []int{1}, grid.Span(0, 1)), govar.Rows("x", &nan),
			govar.Keyed("x", []int64{1}, nan), govar.Blocks("x", map[int64][]float64{1: nan, 2: {1}}),
		) {
			r.fails(r.save(new(checkpoint), 1, true, v), nil, "NaN")
			r.Check(r.save(new(checkpoint), 1, false, v))
		}
		r.Check(r.save(new(checkpoint), 1, true, govar.Value("x", &nan[0]), govar.Local("y", &nan[0])))
	})
}

func TestSmallBlocksAreJoinedInTheOrderOfTheirKeys(t *testing.T) {
	blocks := map[int64][]byte{}
	var want []byte
	for key := range 512 {
		blocks[int64(key)] = bytes.Repeat([]byte{byte(key)}, 1024)
		want = append(want, blocks[int64(key)]...)
	}
	c := saveOn(t, 1, func(rank) []vars.Var { return list(govar.Blocks("b", blocks)) })
	if !bytes.Equal(c.data[c.array("b", layout.PartData)].Data, want) {
		t.Error("the blocks are not stored in order")
	}
	if c.boxes != 4 {
		t.Errorf("got %d boxes, want two of data, one of keys and one of lengths", c.boxes)
	}
}

func TestIdsAreReadBeforeTheirOwnSliceIsRestored(t *testing.T) {
	c := saveOn(t, 1, func(rank) []vars.Var {
		ids := []int64{1, 2}
		return list(govar.Rows("ids", &ids), govar.Keyed("u", ids, []int{10, 20}))
	})
	on(t, 1, func(r rank) {
		ids, u := []int64{2, 1}, make([]int, 2)
		r.Check(r.read(c, govar.Rows("ids", &ids), govar.Keyed("u", ids, u)))
		if !slices.Equal(u, []int{20, 10}) || !slices.Equal(ids, []int64{1, 2}) {
			r.Fatalf("got the ids %v and the values %v", ids, u)
		}
	})
}

func TestBytesCountsWhatARankStores(t *testing.T) {
	all := list(arrayOf("a", 0, 3).Float32(), rowsOf("x", 2), blocksOf("b", 1), govar.Value("v", new(int16)))
	const lists = 3*4 + (2+1)*8 + 3*8
	got := []int64{vars.Bytes(all, 0), vars.Bytes(all, 1), vars.Bytes(append(all, vars.Var{}), 0)}
	if want := []int64{lists + 2, lists, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRequestsDescribeOnlyWhatCanBeImported(t *testing.T) {
	got, err := vars.Requests(list(arrayOf("a", 0, 1), rowsOf("x", 0).Optional()))
	want := []vars.Request{{Name: "a", Kind: layout.KindArray, Axes: 1, Numbers: 6}, {Name: "x", Kind: layout.KindRows, Numbers: -1, Optional: true}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v: %v", got, want, err)
	}
	for text, v := range map[string]vars.Var{
		"can be imported": keyedOf("u"), "the zero Var": {}, "not a number": govar.Array("a", []string{}, nil, layout.Box{}),
	} {
		if _, err := vars.Requests(list(v)); !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %s", err, text)
		}
	}
}

func TestStructTagsDescribeArraysAndLocals(t *testing.T) {
	type state struct {
		U    []float64 `ckpt:"u,array,shape=Shape,box=Box,halo=Low,float32"`
		V    []int     `ckpt:"v,array,shape=Shape,box=Box,low=Low,high=High,partial"`
		Seed int       `ckpt:",local"`

		Shape, Low, High []int      `ckpt:"-"`
		Box              layout.Box `ckpt:"-"`
	}
	stateOf := func(r rank, u float64, n int) *state {
		return &state{[]float64{-1, u, -1}, []int{-1, n, -1, -1}, n, []int{2}, []int{1}, []int{2}, grid.Span(r.ID, r.ID+1)}
	}
	c := saveOn(t, 2, func(r rank) []vars.Var { return govar.Struct(stateOf(r, 0.1, 5+r.ID)) })
	on(t, 2, func(r rank) {
		got, want := stateOf(r, 0, 0), stateOf(r, float64(float32(0.1)), 5+r.ID)
		r.Check(r.read(c, govar.Struct(got)...))
		if !reflect.DeepEqual(got, want) {
			r.Fatalf("got %v, want %v", got, want)
		}
	})
}
