package vars_test

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

func emptyCheckpoint(t *testing.T) *checkpoint {
	return saveOn(t, 1, func(rank) []vars.Var { return nil })
}

// readAndSkip reads from c, which the last rank then rejects. It is collective.
func (r rank) readAndSkip(c, older *checkpoint, list ...vars.Var) error {
	return r.open(c, older).Offer(func(reader *vars.Reader) error {
		if err := reader.Read(list); err != nil || r.ID < r.ranks-1 {
			return err
		}
		return errs.ErrSkip
	})
}

// extras are variables that an older checkpoint lacks.
type extras struct {
	Nodes   []int           `ckpt:",keyed,ids=IDs,optional"`
	Patches map[int64][]int `ckpt:",blocks,optional"`
	X       []int           `ckpt:",rows,owner=Owner,optional"`
	V       []int           `ckpt:",rows,follow=X,optional"`

	IDs   []int64        `ckpt:"-"`
	Owner func(*int) int `ckpt:"-"`
}

func extrasOf(rank int, values ...int) *extras {
	return &extras{
		[]int{values[0]}, map[int64][]int{int64(rank): slices.Clone(values)}, slices.Clone(values), slices.Clone(values),
		[]int64{int64(rank)}, func(*int) int { return 0 },
	}
}

func TestRejectedCheckpointLeavesNothingBehind(t *testing.T) {
	c := saveOn(t, 2, func(r rank) []vars.Var {
		return append(govar.Struct(extrasOf(r.ID, 2, 2, 2)), arrayOf("u", 3*r.ID, 3*r.ID+1).Sparse())
	})
	older := emptyCheckpoint(t)
	on(t, 2, func(r rank) {
		got, want := extrasOf(1-r.ID, 7), extrasOf(1-r.ID, 7)
		u, absent := []float64{1, 2, 3, 4, 5, 6}, []int{8, 9}
		all := append(govar.Struct(got), govar.Array("u", u, []int{6}, grid.Span(0, 6)).Sparse(), govar.Rows("new", &absent).Follow("X").Optional())
		r.fails(r.readAndSkip(c, older, all...), errs.ErrSkip)
		got.Owner, want.Owner = nil, nil
		if !reflect.DeepEqual(got, want) || !slices.Equal(u, []float64{1, 2, 3, 4, 5, 6}) || !slices.Equal(absent, []int{8, 9}) {
			r.Fatalf("it left %+v, %v and %v", got, u, absent)
		}
	})
}

func TestLargeOptionalVariableIsReadOnlyIfItNeedsNoUndo(t *testing.T) {
	const length = 17 << 20 // more than a rank backs up
	large := func(r rank, data []byte) vars.Var {
		return govar.Blocks("large", map[int64][]byte{int64(r.ID): data[:r.ID*length]}).Optional()
	}
	ones := bytes.Repeat([]byte{1}, length)
	c, empty := saveOn(t, 2, func(r rank) []vars.Var { return list(large(r, ones)) }), emptyCheckpoint(t)
	holey := &checkpoint{manifest: &format.Manifest{Arrays: []layout.Array{{Name: "large", Sparse: true}}}}
	on(t, 2, func(r rank) {
		r.mismatch(r.readAndSkip(c, holey, large(r, make([]byte, length))), "an older checkpoint would not overwrite")
		r.mismatch(r.readAndSkip(c, empty, large(r, make([]byte, length))), "an older checkpoint would not overwrite")
		r.fails(r.readAndSkip(c, c, large(r, make([]byte, length))), errs.ErrSkip)
	})
	c.damaged = true
	on(t, 2, func(r rank) {
		got := make([]byte, length)
		r.fails(r.readAndSkip(c, empty, large(r, got)), errs.ErrCorrupt)
		if bytes.Contains(got, []byte{1}) {
			r.Fatalf("the variable was read before the checkpoint was verified")
		}
	})
}

func TestVariableThatCannotBeBackedUpWaitsForVerification(t *testing.T) {
	c, older := saveOn(t, 1, func(rank) []vars.Var { return list(govar.Rows("x", &[]byte{1, 2})) }), emptyCheckpoint(t)
	c.damaged = true
	on(t, 1, func(r rank) {
		d := &device{data: []byte{9}, size: 1, fails: "CopyOut"}
		r.fails(r.readAndSkip(c, older, vars.Rows("x", byteCell, d).Optional()), errs.ErrCorrupt)
		if !bytes.Equal(d.data, []byte{9}) {
			r.Fatalf("it left %v", d.data)
		}
	})
}

func TestUndoOfSeveralReadsReturnsToTheFirstMemory(t *testing.T) {
	c, older := saveOn(t, 1, func(rank) []vars.Var { return list(blocksOf("b", 7), rowsOf("x", 2)) }), emptyCheckpoint(t)
	on(t, 1, func(r rank) {
		block, absent := []float64{5, 6}, []int{7, 8, 9}
		blocks := map[int64][]float64{7: block}
		all := list(govar.Blocks("b", blocks).Optional(), rowsOf("x", 0), govar.Rows("new", &absent).Follow("x").Optional())
		r.fails(r.open(c, older).Offer(func(reader *vars.Reader) error {
			r.Check(errors.Join(reader.Read(all), reader.Read(all)))
			if !slices.Equal(blocks[7], []float64{1}) || !slices.Equal(absent, []int{0, 0}) {
				r.Errorf("read %v and %v", blocks, absent)
			}
			return errs.ErrSkip
		}), errs.ErrSkip)
		if &blocks[7][0] != &block[0] || !slices.Equal(blocks[7], []float64{5, 6}) || !slices.Equal(absent, []int{7, 8, 9}) {
			r.Errorf("it left %v and %v, or moved the block", blocks, absent)
		}
	})
}

// A program may pass views of its own memory, and never look at them again.
func TestOptionalBlocksAndRowsAreReadInPlace(t *testing.T) {
	views := func(memory []int) []vars.Var {
		return list(
			govar.Blocks("b", map[int64][]int{7: memory[:2], 8: memory[2:3]}).Optional(),
			govar.Rows("r", new(memory[3:])).Optional(),
		)
	}
	saved, got := []int{1, 2, 3, 4, 5}, []int{9, 8, 7, 6, 5}
	c, older := saveOn(t, 1, func(rank) []vars.Var { return views(saved) }), emptyCheckpoint(t)
	on(t, 1, func(r rank) { r.fails(r.readAndSkip(c, older, views(got)...), errs.ErrSkip) })
	if !slices.Equal(got, []int{9, 8, 7, 6, 5}) {
		t.Errorf("a rejected checkpoint left %v", got)
	}
	on(t, 1, func(r rank) { r.Check(r.read(c, views(got)...)) })
	if !slices.Equal(got, saved) {
		t.Errorf("got %v, want %v", got, saved)
	}
}

// A seal cannot be marshaled until it is set.
type seal struct{ mark byte }

func (s *seal) MarshalBinary() ([]byte, error) {
	if s.mark == 0 {
		return nil, errors.New("not set")
	}
	return []byte{s.mark}, nil
}

func (s *seal) UnmarshalBinary(data []byte) error {
	s.mark = data[0]
	return nil
}

func TestRejectedCheckpointLeavesOptionalValuesAsTheyWere(t *testing.T) {
	type values struct {
		Unset seal      `ckpt:",optional"`
		Held  *seal     `ckpt:",optional"`
		View  []int     `ckpt:",optional"`
		When  time.Time `ckpt:",optional"`
	}
	c := saveOn(t, 1, func(rank) []vars.Var { return govar.Struct(&values{seal{1}, &seal{2}, []int{3}, time.Unix(4, 0)}) })
	older := emptyCheckpoint(t)
	want := values{seal{}, &seal{5}, []int{6}, time.Unix(7, 0).In(time.FixedZone("named", 60))}
	got := want
	on(t, 1, func(r rank) { r.fails(r.readAndSkip(c, older, govar.Struct(&got)...), errs.ErrSkip) })
	if got.Unset != want.Unset || got.Held != want.Held || got.Held.mark != 5 || &got.View[0] != &want.View[0] || got.When.Location() != want.When.Location() {
		t.Errorf("got %+v, want the very same as %+v", got, want)
	}
}
