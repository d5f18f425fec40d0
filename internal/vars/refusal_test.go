package vars_test

import (
	"errors"
	"slices"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

func keyedOf(name string, ids ...int64) vars.Var {
	return govar.Keyed(name, ids, make([]float64, len(ids)))
}

func blocksOf(name string, keys ...int64) vars.Var {
	blocks := map[int64][]float64{}
	for _, key := range keys {
		blocks[key] = []float64{1}
	}
	return govar.Blocks(name, blocks)
}

func rowsOf(name string, n int) vars.Var { return govar.Rows(name, new(make([]int, n))) }

// arrayOf returns the cells from lo up to hi of an array of six.
func arrayOf(name string, lo, hi int) vars.Var {
	return govar.Array(name, make([]float64, hi-lo), []int{6}, grid.Span(lo, hi))
}

func TestWrongSavesGiveEveryRankOneError(t *testing.T) {
	on(t, 3, wrongLists)
	on(t, 3, wrongArrays)
	on(t, 3, wrongDeclarations)
}

func (r rank) refusesSave(list []vars.Var, texts ...string) {
	r.mismatch(r.save(new(checkpoint), 2, false, list...), texts...)
}

func wrongArrays(r rank) {
	lo, refused := 2*r.ID, r.refusesSave
	own := arrayOf("u", lo, lo+2)
	refused(list(arrayOf("u", lo, lo+2+r.ID%2)), `"u"`, "overlap")
	refused(list(arrayOf("u", lo, lo+2+r.ID%2).Sparse()), `"u"`, "overlap")
	refused(list(arrayOf("u", lo, lo+2-r.ID%2)), `"u"`, "[3:4]")
	refused(list(arrayOf("u", lo+1, lo+3)), "rank 2", "box [5:7] lies outside shape [6]")
	refused(list(own.Halo([]int{1}, nil)), "has 2 elements, but box [0:2] and its halo have 3")
	refused(list(own.Halo(nil, []int{-1})), "halo [-1] does not fit")
	refused(list(own.Halo([]int{0, 0}, nil)), "halo [0 0] does not fit")
	refused(list(own, own.Float32()), "passed twice")
	refused(list(arrayOf("g[]u", lo, lo+2), vars.Graph("g", new(int))), `"g[]u"`, "belong to the graph")
	refused(list(govar.Array("u", []int{}, []int{6 + r.ID}, grid.Span(0, 0))), "rank 1", "[7]", "[6]")
	refused(list(govar.Array("u", []int{}, []int{6}, grid.Span(0, 0)).Float32()), "holds no float64")
	refused(list(govar.Array("u", []string{}, []int{6}, grid.Span(0, 0))), "string is not a number")
	// Rank 0 has the most arrays, and lacks the one on which the others differ.
	refused([][]vars.Var{
		list(arrayOf("a", 0, 6), arrayOf("b", 0, 6)), list(arrayOf("u", 0, 3)), list(arrayOf("u", 3, 6).Float32()),
	}[r.ID], "rank 2", `"u"`, "on another rank")
}

func wrongDeclarations(r rank) {
	refused, step := r.refusesSave, govar.Value("step", new(7))
	r.mismatch(r.save(new(checkpoint), r.ID/2, false, step), "the step is 1 here but 0 on rank 0")
	refused(list(govar.Value("v", &r.ID)), "another value here than on rank 0", "use Local")
	refused(list(step)[:r.ID%2], `"step" is passed on rank 1 but not here`)
	refused([][]vars.Var{list(arrayOf("u", 0, 6)), list(step), nil}[r.ID], `"step" is passed here but not on rank 0`)
	refused(list(vars.Var{}), "the zero Var")
	refused(list(rowsOf("", 1)), "name")
	refused(list(rowsOf("ckpt.files", 1)), "reserved for SaveFiles")
	refused(list(rowsOf("x", 1).Sparse()), "only an Array")
	refused(list(step.From(0)), "only a Local")
	refused(list(step.Float32()), "stored exactly")
	refused(list(step.By(func(unsafe.Pointer) int { return 0 })), "only Rows can have an owner")
	refused(list(rowsOf("x", 0), rowsBy("v", new([]int), func(*int) int { return 0 }).Follow("x")), "has an owner, and so cannot Follow")
	refused(list(govar.Value("v", (*int)(nil))), "the pointer is nil")
	refused(list(govar.Local("v", (*int)(nil))), "the pointer is nil")
	refused(list(govar.Rows("v", (*[]int)(nil))), "the pointer is nil")
	refused(list(govar.Local("v", new(chan int))), "cannot be saved")
}

func wrongLists(r rank) {
	id, refused := int64(r.ID), r.refusesSave
	refused(list(keyedOf("u", 2*id, 2*id+1, 2*id+2)), `"u"`, "rank 0 and rank 1 both save id 2")
	refused(list(keyedOf("u", 10+id, id, []int64{-1, -2, 12}[id], 20+id)), "rank 2 saves id 12 twice")
	refused(list(keyedOf("t", id), keyedOf("u", id%2*7)), `"u"`, "rank 0 and rank 2 both save id 0")
	refused(list(blocksOf("b", -9, id)), `"b"`, "both save key -9")
	refused(list(govar.Keyed("u", []int64{id}, make([]int, 1+id/2))), "rank 2", "1 ids but 2 values")
	refused(list(keyedOf("u", id), keyedOf("u", id+5)), "passed twice")
	refused(list(govar.Keyed("u", nil, []*int{})), "*int")
	refused(list(rowsOf("x", 2), rowsOf("v", 2+r.ID%2).Follow("x")), "rank 1", `"v"`, `3 rows, but follows "x", which has 2`)
	refused(list(rowsOf("v", 2).Follow("x")), `follows "x"`)
	refused(list(rowsOf("x", 2), keyedOf("u", id).Follow("x")), "only Rows")
	refused(list(govar.RowsBy("x", new([]int), nil)), "owner function is nil")

	// Enough ids for several classes of hashes. They pass, and then one changes.
	ids := make([]int64, 150_000)
	for i := range ids {
		ids[i] = int64(grid.Mix(uint64(3*i + r.ID)))
	}
	ids[77] = 123 + id
	r.Check(r.save(new(checkpoint), 1, false, keyedOf("u", ids...)))
	ids[149_000] += (123 - ids[149_000]) * (id / 2)
	refused(list(keyedOf("u", ids...)), "rank 0 and rank 2 both save id 123")
}

func TestWrongRestoresGiveEveryRankOneError(t *testing.T) {
	c := saveOn(t, 3, func(r rank) []vars.Var {
		id := int64(r.ID)
		return list(
			keyedOf("u", id, id-10), blocksOf("b", id, id-10), rowsOf("x", 4), rowsOf("short", 3), rowsOf("uneven", 3+r.ID),
			arrayOf("a", 2*r.ID, 2*r.ID+2), govar.Value("v", new(0.5)), govar.Local("l", &id))
	})
	on(t, 3, func(r rank) {
		wrongListReads(r, c)
		wrongListings(r, c)
	})
	on(t, 2, func(r rank) {
		r.mismatch(r.read(c, arrayOf("a", r.ID, 5)), "no rank reads")
		r.Check(r.read(c, arrayOf("a", r.ID, 5).Partial()))
		r.mismatch(r.read(c, govar.Array("a", []float64{}, []int{7}, grid.Span(0, 0))), "shape [7] was saved as [6]")
		r.mismatch(r.read(c, govar.Array("a", make([]float32, 6), []int{6}, grid.Span(0, 6))), "float64", "float32")
		r.mismatch(r.read(c, govar.Array("a", make([]float64, 6-r.ID), []int{6}, grid.Span(0, 6))), "rank 1", "has 5 elements")
		r.mismatch(r.read(c, govar.Value("v", []any{new(0.0), new("")}[r.ID])), "rank 1", `"v"`, "does not convert to string")
		r.mismatch(r.read(c, govar.Local("l", new(int64))), "Local to each of 3 ranks", "From")
		r.mismatch(r.read(c, govar.Local("l", new(int64)).From(2+r.ID)), "no rank 3 among the 3")
		r.mismatch(r.read(c, rowsOf("gone", 0)), "not in the checkpoint of step 1", `"a" (array float64`)
		r.mismatch(r.read(c, rowsOf("x", 0), govar.Rows("gone", (*[]int)(nil)).Follow("x").Optional()), "the pointer is nil")
		r.Check(r.read(c, govar.Value("gone", (*int)(nil)).Optional()))
	})
}

func wrongListReads(r rank, c *checkpoint) {
	id := int64(r.ID)
	refused := func(list []vars.Var, texts ...string) { r.mismatch(r.read(c, list...), texts...) }
	for _, of := range []struct {
		make       func(string, ...int64) vars.Var
		name, noun string
	}{{keyedOf, "u", "id"}, {blocksOf, "b", "key"}} {
		refused(list(of.make(of.name, id, id-10, id/2*42)), of.name, "rank 2 asks for "+of.noun+" 42")
		refused(list(of.make(of.name, id+id%2*98, id-10).Partial()), "rank 1 asks for "+of.noun+" 99")
		refused(list(of.make(of.name, id, max(id-10, -9))), "no rank asks for the stored "+of.noun+" -10", "Partial")
		refused(list(of.make(of.name)), "no rank asks")
		refused(list(of.make(of.name, id), of.make(of.name, id-10)), "passed twice")
		r.Check(r.read(c, of.make(of.name).Partial()))
	}
	refused(list(blocksOf("u", id)), "saved as keyed")
	refused(list(govar.Keyed("u", []int64{id, id - 10}, make([]float32, 2))), "float64", "float32")
	refused(list(govar.Keyed("u", []int64{id, id - 10}, make([]float64, 1))), "2 ids but 1 values")

	to := func(owner func() int) vars.Var {
		return rowsBy("x", new([]int), func(*int) int { return owner() })
	}
	first, calls := to(func() int { return 0 }), 0
	refused(list(to(func() int { return r.ID + 1 })), "the owner of row 8 is 3, but the ranks are 0 to 2")
	refused(list(to(func() int { return -1 })), "is -1")
	refused(list(to(func() int { calls++; return calls / 5 % 2 })), "must depend on the row alone")
	refused(list(first, rowsOf("short", 0).Follow("x")), "saved with 9 rows", "has 12")
	refused(list(first, rowsOf("uneven", 0).Follow("x")), `"uneven"`, "another number of rows")
	refused(list(rowsOf("x", 0), rowsOf("uneven", 0).Follow("x")), `"uneven"`, "another number of rows")
	refused(list(rowsOf("gone", 0).Optional(), rowsOf("x", 0).Follow("gone")), "not in the checkpoint")
	refused([][]vars.Var{list(first), list(first), nil}[id], "rank 2", "every rank must pass it alike")
	refused([][]vars.Var{list(first), list(rowsOf("x", 0)), list(first)}[id], "rank 1", "every rank must pass it alike")
}

func wrongListings(r rank, c *checkpoint) {
	listing := func(name string) error {
		return r.open(c).Offer(func(reader *vars.Reader) (err error) {
			if name != "" {
				_, _, err = reader.Keys(name)
			}
			return err
		})
	}
	r.mismatch(listing("gone"), `"b" (blocks float64`)
	r.mismatch(listing("x"), "has no keys")
	r.mismatch(listing([]string{"u", "b", "u"}[r.ID]), "another call")
	r.mismatch(listing([]string{"u", "", "u"}[r.ID]), "have returned")

	// A mismatch leaves the checkpoint usable.
	err := r.open(c).Offer(func(reader *vars.Reader) error {
		r.mismatch(reader.Read(list(keyedOf("u", 42))), "id 42")
		ids, lengths, err := reader.Keys("u")
		if !slices.Equal(ids, []int64{int64(r.ID), int64(r.ID - 10)}) || lengths != nil {
			r.Errorf("the part is %v, %v", ids, lengths)
		}
		return errors.Join(err, reader.Read(list(keyedOf("u", ids...))))
	})
	r.Check(err)
}

func TestDamagedCompanionsAreCorrupt(t *testing.T) {
	read := func(v vars.Var) func(*vars.Reader) error {
		return func(reader *vars.Reader) error { return reader.Read(list(v)) }
	}
	keys := func(reader *vars.Reader) error {
		_, _, err := reader.Keys("b")
		return err
	}
	overwrite := func(c *checkpoint, i int) { c.data[i].Data[7] = 0x40 }
	drop := func(c *checkpoint, i int) { c.manifest.Arrays[i].Name = "other" }
	for _, test := range []struct {
		name   string
		part   layout.Part
		damage func(*checkpoint, int)
		use    func(*vars.Reader) error
		want   string
	}{
		{"x", layout.PartEnds, overwrite, read(rowsOf("x", 0)), "lies outside its 2 elements"},
		{"l", layout.PartEnds, drop, read(govar.Local("l", new(""))), "not recorded"},
		{"l", layout.PartData, func(c *checkpoint, i int) { c.manifest.Arrays[i].Form = "tagged" }, read(govar.Local("l", new(""))), "malformed"},
		{"b", layout.PartKeys, drop, read(blocksOf("b", 1)), "keys are not recorded"},
		{"b", layout.PartLengths, overwrite, keys, "lengths"},
		{"b", layout.PartLengths, func(c *checkpoint, i int) { c.manifest.Arrays[i].Shape = []int{0} }, keys, "1 keys for 0 entries"},
	} {
		c := saveOn(t, 1, func(rank) []vars.Var { return list(rowsOf("x", 2), blocksOf("b", 1), govar.Local("l", new("text"))) })
		test.damage(c, c.array(test.name, test.part))
		on(t, 1, func(r rank) {
			// The program ignores the damage, and must not get away with it.
			r.fails(r.open(c).Offer(func(reader *vars.Reader) error {
				r.fails(test.use(reader), errs.ErrCorrupt, test.want)
				r.fails(reader.Read(nil), errs.ErrCorrupt, test.want)
				return nil
			}), errs.ErrCorrupt, test.want)
		})
	}
}

func TestReaderEndsWithItsOffer(t *testing.T) {
	c := saveOn(t, 2, func(rank) []vars.Var { return nil })
	on(t, 2, func(r rank) {
		reader := r.open(c)
		r.Check(reader.Offer(func(*vars.Reader) error { return nil }))
		r.fails(reader.Read(nil), nil, "after its function has returned")
	})
}
