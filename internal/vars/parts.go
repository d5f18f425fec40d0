package vars

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/quantize"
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
	// Asked is the tolerance that the program has given, if any. Place turns it into that of the array.
	Asked *quantize.Tolerance

	regions []region // the boxes of an Array, or the one region of a list
	blocks  [][]byte // what Blocks have in place of a region
	numbers []int64  // the contents of a companion
	size    int      // of an element in memory
	narrow  *elem.Narrower
}

// contributions returns what the caller adds to the data of v and to its companions.
func (v *Var) contributions() (_ []contribution, err error) {
	if err := cmp.Or(v.check(), v.err); err != nil {
		return nil, err
	}
	c := contribution{Array: layout.Array{Name: v.name, Kind: v.kind, Sparse: v.sparse, Rounded: v.single}, Asked: v.tolerance}
	if c.Description, err = v.description(); err != nil {
		return nil, err
	}
	if !v.encoded() { // The type of a value is known only once it is encoded.
		c.Type, c.size = v.element.Type, v.element.Size
	}
	if v.single {
		if c.Type, err = elem.Single(c.Type); err != nil {
			return nil, err
		}
		c.narrow = elem.NewNarrower(v.element.Type)
	}
	var companions []contribution
	switch v.kind {
	case layout.KindArray:
		err = c.addArray(v)
	case layout.KindRows:
		err = c.addList(v.rows.Memory())
	case layout.KindKeyed:
		companions, err = []contribution{companionOf(v, layout.PartKeys, v.ids)}, cmp.Or(c.addList(v.memory), v.checkIDs())
	case layout.KindBlocks:
		companions, err = c.addBlocks(v)
	default:
		companions, err = c.addValue(v)
	}
	if hasEnds(v.kind) {
		companions = append(companions, endsOf(v))
	}
	if err == nil && v.kind != layout.KindArray {
		err = c.checkList()
	}
	return append([]contribution{c}, companions...), err
}

// checkList checks the array of a list, whose length is not known yet.
func (c *contribution) checkList() error {
	empty := c.Array
	empty.Shape = []int{0}
	return empty.Check()
}

// endsOf returns the companion in which Place notes where the caller's part of v ends.
func endsOf(v *Var) contribution { return companionOf(v, layout.PartEnds, make([]int64, 1)) }

// addList makes all of m the contribution.
func (c *contribution) addList(m Memory) error {
	_, err := countElements(m, c.size)
	c.regions = []region{listRegion(m, 0, c.size)}
	return err
}

// companionOf returns a contribution to a companion: a list of numbers that is
// stored beside the data of v, under the same name.
func companionOf(v *Var, part layout.Part, numbers []int64) contribution {
	return contribution{
		Array:   layout.Array{Name: v.name, Kind: v.kind, Part: part, Type: elem.Int64},
		regions: []region{listRegion(Host(elem.Bytes(numbers)), 0, 8)}, numbers: numbers, size: 8,
	}
}

// byName orders contributions by name, with a variable's data before its companions.
func byName(a, b contribution) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Part, b.Part))
}

// contributionsOf returns the caller's contributions in order, one for each stored
// array. It is local.
func contributionsOf(list []Var) ([]contribution, error) {
	all := make([]contribution, 0, len(list))
	for i := range list {
		own, err := list[i].contributions()
		if err != nil {
			return nil, list[i].blame(err)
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
		if err := last.checkDescribedAlike(&c, "for another box"); err != nil {
			return nil, err
		}
		last.regions = append(last.regions, c.regions...)
	}
	return merged, cmp.Or(checkColumns(list), checkGraphNames(list))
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
