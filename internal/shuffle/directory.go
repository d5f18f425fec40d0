package shuffle

import (
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/team"
)

// hashRanges gives each id a directory rank by its hash. A rank records about as many
// ids as it asks for, so one that asks for little needs little memory.
type hashRanges struct {
	last  []uint64 // the highest hash of each rank
	guide []int32  // the first rank in each of some equal ranges of hashes
	// skew is the width of the widest range over the mean width.
	skew float64
}

// baseWeight spreads the work when few ids are asked for.
const baseWeight = 1024

func newHashRanges(asked []int64) hashRanges {
	total := uint64(baseWeight * len(asked))
	for _, n := range asked {
		total += uint64(n)
	}
	h := hashRanges{last: make([]uint64, len(asked)), guide: make([]int32, max(1024, 4*len(asked)))}
	h.skew = float64(slices.Max(asked)+baseWeight) * float64(len(asked)) / float64(total)
	sum, filled := uint64(0), 0
	for rank, n := range asked {
		h.last[rank] = math.MaxUint64
		sum += uint64(n) + baseWeight
		if sum < total {
			h.last[rank], _ = bits.Div64(sum, 0, total)
		}
		for ; filled <= scale(h.last[rank], len(h.guide)); filled++ {
			h.guide[filled] = int32(rank)
		}
	}
	return h
}

// address sets p.to to the directory ranks of ids.
func (h *hashRanges) address(p *router, ids []int64) {
	to, guide, last := resize(p.to, len(ids)), h.guide, h.last
	for i, id := range ids {
		x := hash(id)
		rank := guide[scale(x, len(guide))]
		for x > last[rank] {
			rank++
		}
		to[i] = rank
	}
	p.to = to
}

// repeats yields the index of each id that occurred shortly before, along with
// that earlier index. A rank copies these itself: an id that it asks for a
// million times would otherwise swamp one directory rank.
func repeats(ids []int64) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		var recent [1024]struct {
			id    int64
			after int // its index plus one
		}
		for i, id := range ids {
			if r := &recent[uint64(id)*0x9e3779b97f4a7c15>>54]; r.id != id || r.after == 0 {
				r.id, r.after = id, i+1
			} else if !yield(i, r.after-1) {
				return
			}
		}
	}
}

// A directory is one rank's part of the record of who asks for which id.
type directory struct {
	hashRanges
	table
	ids      []int64  // what the caller asks for
	repeated []uint64 // a bit for each of those that is a repeat, or nil
}

// unrepeated returns the ids from lo up to hi that are not repeats, and their indexes.
// The results lie in the memory of h.
func (d *directory) unrepeated(h *held, lo, hi int) (ids, indexes []int64) {
	h.askers = resize(h.askers, hi-lo)
	indexes = viewAs[int64](elem.Bytes(h.askers))
	if d.repeated == nil {
		for i := range indexes {
			indexes[i] = int64(lo + i)
		}
		return d.ids[lo:hi], indexes
	}
	h.values = resize(h.values, 8*(hi-lo))
	ids, indexes = viewAs[int64](h.values)[:0], indexes[:0]
	for i := lo; i < hi; i++ {
		if d.repeated[i/64]>>(i%64)&1 == 0 {
			ids, indexes = append(ids, d.ids[i]), append(indexes, int64(i))
		}
	}
	return ids, indexes
}

func sameSlice(a, b []int64) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// buildDirectory records the ids of all ranks in r.directory, unless it has them
// already. Asked has the number of ids of each rank.
func (r *Reader) buildDirectory(ids, asked []int64) error {
	if built, err := team.All(r.team, r.directory != nil && sameSlice(r.directory.ids, ids)); err != nil || built {
		return err
	}
	r.Close()
	d := &directory{hashRanges: newHashRanges(asked), ids: ids}
	r.directory = d
	for i := range repeats(ids) {
		if d.repeated == nil {
			d.repeated = make([]uint64, ceilDiv(len(ids), 64))
		}
		d.repeated[i/64] |= 1 << (i % 64)
	}
	counts := make([]int64, r.team.Size())
	for lo, batch := 0, r.batch(16); lo < len(ids); lo += batch {
		some, _ := d.unrepeated(&r.held, lo, min(lo+batch, len(ids)))
		d.address(&r.router, some)
		for _, rank := range r.to {
			counts[rank]++
		}
	}
	if err := r.team.Allreduce(counts, team.Sum); err != nil {
		return err
	}
	if err := team.Agree(r.team, d.allocate(int(counts[r.team.Rank()]))); err != nil {
		return err
	}
	next := 0
	return r.rounds(func() bool {
		lo := next
		next = min(lo+r.batch(16), len(ids))
		some, indexes := d.unrepeated(&r.held, lo, next)
		d.address(&r.router, some)
		r.arrangePairs(some, elem.Bytes(indexes), 8)
		return next < len(ids)
	}, d.add)
}
