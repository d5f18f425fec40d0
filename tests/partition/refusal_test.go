package partition

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func keyedOf(name string, ids ...int64) ckpt.Var {
	return ckpt.Keyed(name, ids, make([]float64, len(ids)))
}

func blocksOf(name string, keys ...int64) ckpt.Var {
	blocks := map[int64][]float64{}
	for _, key := range keys {
		blocks[key] = []float64{1}
	}
	return ckpt.Blocks(name, blocks)
}

func rowsOf(name string, n int) ckpt.Var { return ckpt.Rows(name, new(make([]int, n))) }

func wrongSaves(s site) {
	r := int64(s.rank)
	refused := func(v []ckpt.Var, parts ...string) {
		s.Helper()
		s.mismatch(s.Save(2, v...), parts...)
		s.mismatch(s.SaveAsync(2, v...), parts...)
	}
	refused(list(keyedOf("u", 2*r, 2*r+1, 2*r+2)), `"u"`, "rank 0 and rank 1 both save id 2")
	refused(list(keyedOf("u", 10+r, r, []int64{-1, -2, 12}[r], 20+r)), "rank 2 saves id 12 twice")
	refused(list(keyedOf("t", r), keyedOf("u", r%2*7)), `"u"`, "rank 0 and rank 2 both save id 0")
	refused(list(blocksOf("b", -9, r)), `"b"`, "both save key -9")
	refused(list(ckpt.Keyed("u", []int64{r}, make([]int, 1+r/2))), "rank 2", "1 ids but 2 values")
	refused(list(keyedOf("u", r), keyedOf("u", r+5)), "passed twice")
	refused(list(ckpt.Keyed("u", nil, []*int{})), "*int")
	refused(list(rowsOf("x", 2), rowsOf("v", 2+s.rank%2).Follow("x")), "rank 1", `"v"`, `3 rows, but follows "x", which has 2`)
	refused(list(rowsOf("v", 2).Follow("x")), `follows "x"`)
	refused(list(rowsOf("x", 2), keyedOf("u", r).Follow("x")), "only Rows")
	refused(list(ckpt.RowsBy("x", new([]int), nil)), "owner function is nil")

	// Enough ids for several classes of hashes. They pass, and then one changes.
	ids := make([]int64, 150_000)
	for i := range ids {
		ids[i] = int64(grid.Mix(uint64(3*i + s.rank)))
	}
	ids[77] = 123 + r
	s.Check(s.Save(1, keyedOf("u", ids...)))
	ids[149_000] += (123 - ids[149_000]) * (r / 2)
	refused(list(keyedOf("u", ids...)), "rank 0 and rank 2 both save id 123")
}

func wrongRestores(s site) {
	r := int64(s.rank)
	s.Check(s.Save(3, keyedOf("u", r, r-10), blocksOf("b", r, r-10), rowsOf("x", 4), rowsOf("short", 3), rowsOf("uneven", 3+s.rank)))
	for _, of := range []struct {
		make       func(string, ...int64) ckpt.Var
		name, noun string
	}{{keyedOf, "u", "id"}, {blocksOf, "b", "key"}} {
		s.refuses(list(of.make(of.name, r, r-10, r/2*42)), of.name, "rank 2 asks for "+of.noun+" 42")
		s.refuses(list(of.make(of.name, r+r%2*98, r-10).Partial()), "rank 1 asks for "+of.noun+" 99")
		s.refuses(list(of.make(of.name, r, max(r-10, -9))), "no rank asks for the stored "+of.noun+" -10", "Partial")
		s.refuses(list(of.make(of.name)), "no rank asks")
		s.refuses(list(of.make(of.name, r), of.make(of.name, r-10)), "passed twice")
		s.restore(of.make(of.name).Partial())
	}
	s.refuses(list(blocksOf("u", r)), "saved as keyed")
	s.refuses(list(ckpt.Keyed("u", []int64{r, r - 10}, make([]float32, 2))), "float64", "float32")
	s.refuses(list(ckpt.Keyed("u", []int64{r, r - 10}, make([]float64, 1))), "2 ids but 1 values")

	to := func(owner func() int) ckpt.Var {
		return ckpt.RowsBy("x", new([]int), func(*int) int { return owner() })
	}
	first, calls := to(func() int { return 0 }), 0
	s.refuses(list(to(func() int { return s.rank + 1 })), "the owner of row 8 is 3, but the ranks are 0 to 2")
	s.refuses(list(to(func() int { return -1 })), "is -1")
	s.refuses(list(to(func() int { calls++; return calls / 5 % 2 })), "must depend on the row alone")
	s.refuses(list(first, rowsOf("short", 0).Follow("x")), "saved with 9 rows", "has 12")
	s.refuses(list(first, rowsOf("uneven", 0).Follow("x")), `"uneven"`, "another number of rows")
	s.refuses(list(rowsOf("x", 0), rowsOf("uneven", 0).Follow("x")), `"uneven"`, "another number of rows")
	s.refuses(list(rowsOf("gone", 0).Optional(), rowsOf("x", 0).Follow("gone")), "not in the checkpoint")
	s.refuses([][]ckpt.Var{list(first), list(first), nil}[r], "rank 2", "every rank must pass it alike")
	s.refuses([][]ckpt.Var{list(first), list(rowsOf("x", 0)), list(first)}[r], "rank 1", "every rank must pass it alike")
}

func wrongListings(s site) {
	listing := func(name string) error {
		_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) (err error) {
			if name != "" {
				_, _, err = c.Keys(name)
			}
			return err
		})
		return err
	}
	s.mismatch(listing("gone"), `"b" (blocks float64`)
	s.mismatch(listing("x"), "has no keys")
	s.mismatch(listing([]string{"u", "b", "u"}[s.rank]), "another call")
	s.mismatch(listing([]string{"u", "", "u"}[s.rank]), "have returned")

	// A mismatch leaves the checkpoint usable.
	_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
		s.mismatch(c.Read(keyedOf("u", 42)), "id 42")
		ids, lengths, err := c.Keys("u")
		if !slices.Equal(ids, []int64{int64(s.rank), int64(s.rank - 10)}) || lengths != nil {
			s.Errorf("the share is %v, %v", ids, lengths)
		}
		return errors.Join(err, c.Read(keyedOf("u", ids...)))
	})
	s.Check(err)
}

var refusalJob = mpitest.Define("refusals", func(r *mpitest.Rank, root string) {
	on(r, 3, filepath.Join(root, "store"), ckpt.Options{}, func(s site) {
		wrongSaves(s)
		if step, err := s.Restore(); step != 1 || err != nil {
			s.Fatalf("after refused saves, a restore gives step %d, %v", step, err)
		}
		wrongRestores(s)
		wrongListings(s)
	})
})

func TestWrongInputGivesEveryRankOneError(t *testing.T) {
	refusalJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, t.TempDir())
}
