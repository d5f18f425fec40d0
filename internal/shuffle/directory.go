package shuffle

import (
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/ckpt-go/ckpt/internal/team"
)

// homes gives each id a home rank by its hash. A rank is home to about as many
// claims as it makes, so one that asks for little holds little.
type homes struct {
	last  []uint64 // the highest hash of each rank
	guide []int32  // the first rank in each of some equal ranges of hashes
	// skew is the largest home over the mean.
	skew float64
}

// baseWeight spreads the work when few ids are asked for.
const baseWeight = 1024

func newHomes(asked []int64) homes {
	total := uint64(baseWeight * len(asked))
	for _, n := range asked {
		total += uint64(n)
	}
	h := homes{last: make([]uint64, len(asked)), guide: make([]int32, max(1024, 4*len(asked)))}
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

// address sets p.to to the homes of ids.
func (h *homes) address(p *post, ids []int64) {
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
// million times would otherwise swamp one home.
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
	homes
	table
	ids      []int64  // what the caller asks for
	repeated []uint64 // a bit for each of those that is a repeat, or nil
}

// claimed returns the ids from lo up to hi that are no repeats, and their indexes.
// It takes the memory of h.
func (d *directory) claimed(h *held, lo, hi int) (ids, indexes []int64) {
	h.claims = resize(h.claims, hi-lo)
	indexes = viewAs[int64](bytesOf(h.claims))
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

// enlist makes r.directory that of the given ids. Asked has the number of each
// rank's.
func (r *Reader) enlist(ids, asked []int64) error {
	if stale, err := anyRank(r.team, r.directory == nil || !sameSlice(r.directory.ids, ids)); err != nil || !stale {
		return err
	}
	r.Close()
	d := &directory{homes: newHomes(asked), ids: ids}
	r.directory = d
	for i := range repeats(ids) {
		if d.repeated == nil {
			d.repeated = make([]uint64, ceilDiv(len(ids), 64))
		}
		d.repeated[i/64] |= 1 << (i % 64)
	}
	claims := make([]int64, r.team.Size())
	for lo, batch := 0, r.batch(16); lo < len(ids); lo += batch {
		some, _ := d.claimed(&r.held, lo, min(lo+batch, len(ids)))
		d.address(&r.post, some)
		for _, rank := range r.to {
			claims[rank]++
		}
	}
	if err := r.team.Allreduce(claims, team.Sum); err != nil {
		return err
	}
	if err := team.Agree(r.team, d.allocate(int(claims[r.team.Rank()]))); err != nil {
		return err
	}
	next := 0
	return r.rounds(func() bool {
		lo := next
		next = min(lo+r.batch(16), len(ids))
		some, indexes := d.claimed(&r.held, lo, next)
		d.address(&r.post, some)
		r.arrangePairs(some, bytesOf(indexes), 8)
		return next < len(ids)
	}, d.add)
}
