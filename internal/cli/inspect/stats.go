package inspect

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// maxLeaves is the most numbers in an element that are listed one by one. In a larger
// element, each vector counts as one field.
const maxLeaves = 64

// Stats sum up a variable's numbers, or those of one field of its elements. Min, Max and
// Mean leave out NaN, and are empty if nothing else was saved.
type Stats struct {
	Field string `json:"field,omitempty"`
	Count int64  `json:"count"` // of the saved numbers, NaN included
	NaN   int64  `json:"nan"`
	Min   Number `json:"min,omitempty"`
	Max   Number `json:"max,omitempty"`
	Mean  Number `json:"mean,omitempty"`
}

// A Number is the text of a number, which keeps all digits of an integer.
type Number string

// MarshalJSON writes a number, or a string for those that JSON lacks: +Inf, -Inf and NaN.
func (n Number) MarshalJSON() ([]byte, error) {
	if json.Valid([]byte(n)) {
		return []byte(n), nil
	}
	return json.Marshal(string(n))
}

// AddStats reads the checkpoint a window at a time, and gives Stats to those of its variables
// that consist of numbers. It calls progress with the bytes of each window.
func (c Checkpoint) AddStats(variables []Variable, progress func(bytes int64)) error {
	src, err := c.Open()
	if err != nil {
		return err
	}
	x, err := window.Open(src, func(a *layout.Array) bool {
		return a.Part == layout.PartData && (a.Form == "" || value.Form(a.Form) == value.Plain)
	})
	if err != nil {
		return c.Explain(err)
	}
	defer x.Close()
	for i := 0; i < len(variables) && err == nil; i++ {
		if a := x.Array(variables[i].Name, layout.PartData); a != nil {
			variables[i].Stats, err = statsOf(a, progress)
		}
	}
	return c.Explain(err)
}

func statsOf(a *window.Array, progress func(int64)) (stats []Stats, err error) {
	tallies, box := talliesOf(a.Type), layout.Whole(a.Shape)
	if a.Len() > 0 {
		err = a.Each(box, window.Tile(box, window.Size, a), func(w *window.Window) error {
			for n := range w.Box.Len() {
				for i := 0; i < len(tallies) && w.Has(n); i++ {
					tallies[i].add(w.Cell(n))
				}
			}
			progress(int64(len(w.Data)))
			return nil
		})
	}
	for i := range tallies {
		stats = append(stats, tallies[i].stats())
	}
	return stats, err
}

// A tally gathers the Stats of some leaves of one type.
type tally struct {
	field      string
	leaves     []window.Leaf
	count, nan int64
	low, high  uint64 // as ordinal returns them
	// The sum is sum+lost. If that overflows, it is small*2^64.
	sum, lost, small float64
}

var vectorIndex = regexp.MustCompile(`\[\d+\]`)

func talliesOf(t *layout.Type) (tallies []tally) {
	type key struct {
		field string
		kind  window.Leaf // without its offset
	}
	leaves, places := window.Leaves(t), map[key]int{}
	for _, leaf := range leaves {
		k := key{leaf.Name(t), window.Leaf{Class: leaf.Class, Size: leaf.Size}}
		if len(leaves) > maxLeaves {
			k.field = vectorIndex.ReplaceAllLiteralString(k.field, "[:]")
		}
		if _, ok := places[k]; !ok {
			places[k], tallies = len(tallies), append(tallies, tally{field: k.field, low: math.MaxUint64})
		}
		tallies[places[k]].leaves = append(tallies[places[k]].leaves, leaf)
	}
	return tallies
}

const signBit = 1 << 63

func (t *tally) add(element []byte) {
	t.count += int64(len(t.leaves))
	for _, leaf := range t.leaves {
		x := leaf.Float(element)
		if math.IsNaN(x) {
			t.nan++
			continue
		}
		n := ordinal(leaf, element, x)
		t.low, t.high = min(t.low, n), max(t.high, n)
		// Knuth's two-sum finds what the addition has rounded away.
		sum := t.sum + x
		added := sum - t.sum
		t.sum, t.lost, t.small = sum, t.lost+((t.sum-(sum-added))+(x-added)), t.small+x*0x1p-64
	}
}

// ordinal maps a leaf's value, which is about x, to an integer of the same order without loss.
func ordinal(leaf window.Leaf, element []byte, x float64) uint64 {
	switch {
	case leaf.Class == layout.Int:
		return leaf.Bits(element) ^ signBit
	case leaf.Class != layout.Float:
		return leaf.Bits(element)
	case math.Signbit(x):
		return ^math.Float64bits(x)
	}
	return math.Float64bits(x) ^ signBit
}

// number is the inverse of ordinal.
func (t *tally) number(n uint64) Number {
	switch leaf := t.leaves[0]; {
	case leaf.Class == layout.Int:
		return Number(strconv.FormatInt(int64(n^signBit), 10))
	case leaf.Class != layout.Float:
		return Number(strconv.FormatUint(n, 10))
	case n < signBit:
		return floatNumber(math.Float64frombits(^n), int(leaf.Size))
	default:
		return floatNumber(math.Float64frombits(n^signBit), int(leaf.Size))
	}
}

func floatNumber(x float64, size int) Number { return Number(strconv.FormatFloat(x, 'g', -1, 8*size)) }

func (t *tally) stats() Stats {
	s := Stats{Field: t.field, Count: t.count, NaN: t.nan}
	if n := float64(t.count - t.nan); n > 0 {
		mean := (t.sum + t.lost) / n
		if math.IsNaN(mean) || math.IsInf(mean, 0) {
			mean = t.small / n * 0x1p64
		}
		s.Min, s.Max, s.Mean = t.number(t.low), t.number(t.high), floatNumber(mean, 8)
	}
	return s
}
