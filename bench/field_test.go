package bench

import (
	"math"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/layout"
)

// gathered returns the parts of a field as one, by way of their places.
func gathered(c Config, parts int, prepare func(state)) (whole *field, digest int64) {
	shape := fieldShape(c, parts)
	whole = emptyField(shape, layout.Whole(shape), c.Vars)
	for part := range parts {
		s, _ := newField(c, parts, part, true) // It never fails.
		f := s.(*field)
		prepare(f)
		digest += f.digest()
		for place, row := range f.rows(f.box) {
			copy(whole.data[place:], row)
		}
	}
	return whole, digest
}

func TestDigestCoversEveryValueAndPlace(t *testing.T) {
	whole, want := gathered(Config{Size: 2000, Vars: 2}, 6, func(state) {})
	if whole.digest() != want {
		t.Fatal("the digest depends on the decomposition")
	}
	for i, x := range whole.data {
		whole.data[i] = math.Nextafter(x, 0)
		flipped := whole.digest()
		next := (i + 1) % len(whole.data)
		whole.data[i], whole.data[next] = whole.data[next], x
		if flipped == want || whole.digest() == want {
			t.Fatalf("the digest misses a change or a swap at %d", i)
		}
		whole.data[i], whole.data[next] = x, whole.data[i]
	}
}

func TestChangeAltersFivePercent(t *testing.T) {
	c := Config{Size: 256 << 10, Vars: 1}
	before, _ := gathered(c, 8, func(state) {})
	after, _ := gathered(c, 8, state.change)
	changed := 0
	for i, x := range before.data {
		if after.data[i] != x {
			changed++
		}
	}
	if fraction := float64(changed) / float64(len(before.data)); math.Abs(fraction-changedFraction) > 0.005 {
		t.Errorf("%.1f%% changed", 100*fraction)
	}
}

func TestDiffuseSpreadsAndConservesHeat(t *testing.T) {
	block := make([]float64, 27)
	block[13] = 8
	diffuse(block, []int{3, 3, 3}, 1)
	want := []float64{4: 1, 10: 1, 12: 1, 13: 2, 14: 1, 16: 1, 22: 1, 26: 0}
	if !slices.Equal(block, want) {
		t.Fatalf("one step gives %v, want %v", block, want)
	}
	diffuse(block, []int{3, 3, 3}, 300)
	if slices.ContainsFunc(block, func(x float64) bool { return math.Abs(x-8.0/27) > 1e-9 }) {
		t.Errorf("the block settles at %v", block)
	}
}
