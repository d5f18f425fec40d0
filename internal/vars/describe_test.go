package vars_test

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// gridRow returns row i of a 2 by 3 array.
func gridRow(i int, data []float64) vars.Var {
	return govar.Array("u", data, []int{2, 3}, layout.Box{Offset: []int{i, 0}, Size: []int{1, 3}})
}

func TestDescriptionIsSavedAndNeverHindersARestore(t *testing.T) {
	want := layout.Description{
		Axes: []string{"y", "x"}, Origin: []float64{0.1, -1e300}, Spacing: []float64{-1.0 / 3, 5e-324},
		Attrs: map[string]string{"units": "m/s", "Note": "größe\n"},
	}
	c := saveOn(t, 3, func(r rank) []vars.Var {
		if r.World.Rank() == 0 { // which writes the manifest, and has no box
			return nil
		}
		u := gridRow(r.World.Rank()-1, []float64{1, 2, 3}).Axes("y", "x").Grid(want.Origin, want.Spacing).Attr("units", "old")
		_ = u.Attr("other", "of a copy")
		return list(u.Attr("Note", "größe\n").Attr("units", "m/s"))
	})
	on(t, 2, func(r rank) {
		a, _ := r.open(c).Var("u")
		a.Axes[0], a.Attrs["units"], a.Origin[0], a.Spacing[0] = "changed", "changed", 7, 7
		a, _ = r.open(c).Var("u")
		if !reflect.DeepEqual(a.Description, want) {
			r.Errorf("got %v, want %v", a.Description, want)
		}
		got := make([]float64, 3)
		r.Check(r.read(c, gridRow(r.World.Rank(), got).Axes("too few").Attr("", "invalid")))
		if [3]float64(got) != [3]float64{1, 2, 3} {
			r.Errorf("restored %v", got)
		}
	})
}

func TestBadDescriptionsAreRefusedOnEveryRank(t *testing.T) {
	on(t, 2, func(r rank) {
		u, two := gridRow(r.World.Rank(), make([]float64, 3)), []float64{1, 1}
		many := u
		for i := range 65 {
			many = many.Attr(strconv.Itoa(i), "")
		}
		for _, c := range []struct {
			v    vars.Var
			want string
		}{
			{u.Axes("x"), "2 axes, but 1 names"},
			{u.Axes("x", "x"), `two axes are named "x"`},
			{u.Axes("x", "a/b"), "no slash"},
			{u.Grid(two, nil), "its spacing 0"},
			{u.Grid(two, []float64{1, 0}), "no spacing of 0"},
			{u.Grid([]float64{math.NaN(), 0}, two), "finite"},
			{u.Attr("_FillValue", "1"), "starts with a letter"},
			{u.Attr("scale_factor", "2"), "meaning of its own"},
			{u.Attr("a", "\xff"), "UTF-8"},
			{u.Attr("a", strings.Repeat("x", 16<<10)), "exceed the limit"},
			{many, "65 attributes"},
			{govar.Rows("u", new([]int)).Grid(two[:1], two[:1]), "only an Array"},
			{govar.Value("u", new(1)).Axes("x"), "no Axes"},
		} {
			r.mismatch(r.save(new(checkpoint), 1, false, c.v), `"u"`, c.want)
			r.mismatch(vars.Check(list(c.v)), c.want)
		}
		own := float64(r.World.Rank())
		r.mismatch(r.save(new(checkpoint), 1, false, u.Grid([]float64{own, 0}, two)), "origin [1 0]", "origin [0 0]", "on rank 0")
		r.mismatch(r.save(new(checkpoint), 1, false, u.Attr("rank", strconv.Itoa(r.World.Rank()))), `"rank":"1"`)
		r.mismatch(r.save(new(checkpoint), 1, false, u, u.Axes("y", "x")), "another box")
	})
}

func TestTagsDescribeVariables(t *testing.T) {
	state := struct {
		U      []float64  `ckpt:"u,array,shape=Shape,box=Box, axes=y x, units=m/s,attr.Long_name=a=b c,origin=Lo,spacing=Dx"`
		Shape  []int      `ckpt:"-"`
		Box    layout.Box `ckpt:"-"`
		Lo, Dx []float64  `ckpt:"-"`
	}{[]float64{1}, []int{1, 1}, layout.Whole([]int{1, 1}), []float64{1, 2}, []float64{3, 4}}
	want := layout.Description{
		Axes: []string{"y", "x"}, Origin: state.Lo, Spacing: state.Dx, Attrs: map[string]string{"units": "m/s", "Long_name": "a=b c"},
	}
	c := saveOn(t, 1, func(rank) []vars.Var { return govar.Struct(&state) })
	if got := c.manifest.Arrays[0].Description; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
