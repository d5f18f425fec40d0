package vars

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A contribution is what one rank adds to one stored array. To an Array it adds
// boxes. Every other kind is stored as lists: the elements of all ranks, end to
// end, so the shape is known only once all ranks have counted theirs.
//
// The exported fields describe the array, and travel between ranks as JSON.
type contribution struct {
	layout.Array
	// Digest is the checksum of a Value, which must be the same on all ranks.
	Digest format.Sum

	regions []region // the boxes of an Array, or the one region of a list
	blocks  [][]byte // what Blocks have in place of a region
	numbers []int64  // the contents of a companion
	size    int      // of an element in memory
	narrow  *elem.Narrower
}

// dataOf returns an empty contribution to the data of v.
func dataOf(v *Var, t elem.Native) (c contribution, err error) {
	c.Array = layout.Array{Name: v.name, Kind: v.kind, Type: t.Type, Sparse: v.sparse, Rounded: v.single}
	c.size = t.Size
	if v.single {
		if c.Type, err = elem.Single(t.Type); err == nil {
			c.narrow = elem.NewNarrower(t.Type)
		}
	}
	return c, err
}

// listOf returns the contribution of all of m to the data of v.
func listOf(v *Var, t elem.Native, m Memory) (contribution, error) {
	if _, err := countElements(t, m.Size()); err != nil {
		return contribution{}, err
	}
	c, err := dataOf(v, t)
	c.regions = []region{listRegion(m, 0, t.Size)}
	return c, err
}

// companionOf returns a contribution to a companion: a list of numbers that is
// stored beside the data of v, under the same name.
func companionOf(v *Var, part layout.Part, numbers []int64) contribution {
	return contribution{
		Array:   layout.Array{Name: v.name, Kind: v.kind, Part: part, Type: elem.Int64},
		regions: []region{listRegion(int64Bytes(numbers), 0, 8)}, numbers: numbers, size: 8,
	}
}

// endsOf returns the companion that records where each rank's part of v ends.
// Place fills in the caller's number.
func endsOf(v *Var) contribution { return companionOf(v, layout.PartEnds, make([]int64, 1)) }

// byName orders contributions by name, with a variable's data before its companions.
func byName(a, b contribution) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Part, b.Part))
}

// contributionsOf returns the caller's contributions in order, one for each stored
// array. It is local.
func contributionsOf(list []Var) ([]contribution, error) {
	all := make([]contribution, 0, len(list))
	for i := range list {
		v := &list[i]
		if err := v.check(); err != nil {
			return nil, v.blame(err)
		}
		own, err := v.state.contributions(v)
		if err == nil && v.kind != layout.KindArray {
			empty := own[0].Array
			empty.Shape = []int{0}
			err = empty.Check()
		}
		if err != nil {
			return nil, v.blame(err)
		}
		all = append(all, own...)
	}
	slices.SortStableFunc(all, byName)
	merged := all[:0]
	for _, c := range all {
		if len(merged) == 0 || byName(merged[len(merged)-1], c) != 0 {
			merged = append(merged, c)
			continue
		}
		last := &merged[len(merged)-1]
		if c.Kind != layout.KindArray || !last.agrees(&c) {
			return nil, errs.Mismatch("variable %q is passed twice, as %v and as %v; only the boxes of one Array share a name", c.Name, &last.Array, &c.Array)
		}
		last.regions = append(last.regions, c.regions...)
	}
	return merged, checkColumns(list)
}

// agrees reports whether two contributions describe their array alike.
func (c *contribution) agrees(other *contribution) bool {
	return c.Kind == other.Kind && c.Type.Equal(other.Type) && slices.Equal(c.Shape, other.Shape) &&
		c.Sparse == other.Sparse && c.Rounded == other.Rounded && c.Form == other.Form
}

// count returns how many elements the caller, which has the given rank, stores.
func (c *contribution) count(rank int) (n int) {
	if c.Kind == layout.KindValue && rank != 0 {
		return 0
	}
	for _, r := range c.regions {
		n += r.box.Len()
	}
	for _, block := range c.blocks {
		n += len(block) / c.size
	}
	return n
}

// Bytes returns the size of the caller's part of the state, before compression.
// It is 0 if a variable is wrong, which the save will report. It is local.
func Bytes(list []Var, rank int) (bytes int64) {
	all, err := contributionsOf(list)
	if err != nil {
		return 0
	}
	for i := range all {
		bytes += int64(all[i].count(rank) * all[i].Type.Size)
	}
	return bytes
}
