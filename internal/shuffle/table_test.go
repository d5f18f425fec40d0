package shuffle

import (
	"math"
	"testing"
)

// Each pattern must spread over directory ranks in proportion to what they ask for, and
// over a rank's buckets as random ids would.
func TestPatternsDoNotSkew(t *testing.T) {
	asked := []int64{0, 100_000, 100_000, 200_000}
	h, ids := newHashRanges(asked), make([]int64, 400_000)
	for _, stride := range []int64{1, -1, 3, 4, 1000, 1 << 16, 1 << 20, 1 << 32, 1<<32 + 1, 1 << 44} {
		for i := range ids {
			ids[i] = int64(i) * stride
		}
		var p router
		h.address(&p, ids)
		counts, buckets, overflows := make([]int64, len(asked)), make([]int, asked[3]*bytesPerAsker/64), int64(0)
		for i, rank := range p.to {
			counts[rank]++
			if rank == 3 {
				at := placeOf(ids[i], len(buckets))
				buckets[at]++
				overflows += int64(bit(buckets[at] > len(bucket{})))
			}
		}
		for rank, n := range counts {
			if math.Abs(float64(n-asked[rank])) > 3*baseWeight {
				t.Errorf("stride %d: the ranks have %v ids", stride, counts)
			}
		}
		if overflows > counts[3]/10 {
			t.Errorf("stride %d: %d of %d ids overflow their bucket", stride, overflows, counts[3])
		}
	}
}
