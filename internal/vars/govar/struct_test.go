package govar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

func TestStructRefusesWhatItCannotSave(t *testing.T) {
	type endless struct {
		Next *endless `ckpt:",struct"`
	}
	loop := new(endless)
	loop.Next = loop
	for want, list := range map[string][]vars.Var{
		"the pointer is nil":  Struct((*endless)(nil)),
		"int is not a struct": Struct(new(int)),
		"nest without end":    Struct(loop),
		`"hook"`:              Struct(&struct{ hook func() }{func() {}}),
		`unknown option "row"`: Struct(&struct {
			A []int `ckpt:",row"`
		}{}),
		"both rows and local": Struct(&struct {
			A []int `ckpt:",rows,local"`
		}{}),
		"rows needs a slice": Struct(&struct {
			A int `ckpt:",rows"`
		}{}),
		"needs a map[int64][]T": Struct(&struct {
			A map[int][]int `ckpt:",blocks"`
		}{}),
		"keyed needs ids=FIELD": Struct(&struct {
			A []int `ckpt:",keyed"`
		}{}),
		"rows has no option ids=": Struct(&struct {
			A []int `ckpt:",rows,ids=A"`
		}{}),
		"no such field": Struct(&struct {
			A []int `ckpt:",keyed,ids=B"`
		}{}),
		"that field needs a tag": Struct(&struct {
			A []int `ckpt:",keyed,ids=B"`
			B []int64
		}{}),
		"func(int) int, not func(*int) int": Struct(&struct {
			A []int         `ckpt:",rows,owner=B"`
			B func(int) int `ckpt:"-"`
		}{}),
		"the only modifier of a struct is optional": Struct(&struct {
			A struct{} `ckpt:",struct,partial"`
		}{}),
		"tolerance=tiny: it needs a number": Struct(&struct {
			A []float64 `ckpt:",rows,tolerance=tiny"`
		}{}),
		"positive and finite, not 0": Struct(&struct {
			A []float64 `ckpt:",rows,relative_tolerance=0"`
		}{}),
		"has a tolerance already": Struct(&struct {
			A []float64 `ckpt:",rows,tolerance=1,relative_tolerance=1"`
		}{}),
		"A: the only modifier of a struct": Struct(&struct {
			A struct{} `ckpt:",struct,tolerance=1"`
		}{}),
		"the owner function is nil": Struct(&struct {
			A []int          `ckpt:",rows,owner=B"`
			B func(*int) int `ckpt:"-"`
		}{}),
		`both stored as "A"`: Struct(&struct {
			A int
			B int `ckpt:"A"`
		}{}),
	} {
		if _, err := vars.Agree(team.Solo, 1, list); !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestStructLeavesNoFieldOut(t *testing.T) {
	type inner struct{ N int }
	state := struct {
		layout.Box
		hidden  []string
		Skipped int    `ckpt:"-"`
		Rows    []byte `ckpt:"r,rows"`
		Inner   inner  `ckpt:"in,struct,optional"`
	}{}
	requests, err := vars.Requests(Struct(&state))
	var got []string
	for _, r := range requests {
		got = append(got, fmt.Sprint(r.Name, " ", r.Kind, " ", r.Optional))
	}
	want := []string{"Box value false", "hidden value false", "r rows false", "in/N value true"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v: %v", got, want, err)
	}
}
