package shuffle

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
)

// IDs are one rank's ids or keys of a variable.
type IDs struct {
	Name string // of the variable
	Noun string // what errors call one
	IDs  []int64
}

// A digest is the count of some ids and the sum of their hashes. It stays the
// same while they move between ranks.
type digest [2]int64

// proven remembers digests of ids without duplicates. That is a fact about the
// numbers alone, so it holds for every store of the process.
var proven = memo{digests: map[digest]bool{}}

type memo struct {
	sync.Mutex
	digests map[digest]bool
}

func (m *memo) has(d digest) bool {
	m.Lock()
	defer m.Unlock()
	return m.digests[d]
}

func (m *memo) add(d digest) {
	m.Lock()
	defer m.Unlock()
	if len(m.digests) >= 1<<14 {
		clear(m.digests)
	}
	m.digests[d] = true
}

// CheckUnique returns an error that names an id if a variable has it twice, on
// one rank or two. Ids that have passed before cost two reductions in all. The collectives
// for the others grow with the number of ids, and not with that of the variables.
func CheckUnique(t team.Team, vars []IDs) error {
	if len(vars) == 0 {
		return nil
	}
	sums, known := digestsOf(vars), make([]int64, len(vars))
	if err := t.Allreduce(sums, team.Sum); err != nil {
		return err
	}
	for i := range vars {
		if proven.has(digest(sums[2*i:])) {
			known[i] = 1
		}
	}
	if err := t.Allreduce(known, team.Min); err != nil {
		return err
	}
	var open []claim
	listed := map[digest]bool{}
	for i, v := range vars {
		if d := digest(sums[2*i:]); known[i] == 0 && !listed[d] {
			open, listed[d] = append(open, claim{v.Name, v.Noun, v.IDs, int(d[0])}), true
		}
	}
	open, err := dropSortedApart(t, open)
	for len(open) > 0 && err == nil {
		n, total := 1, open[0].total
		for ; n < len(open) && total+open[n].total <= idsPerClass*t.Size(); n++ {
			total += open[n].total
		}
		open, err = open[n:], checkTogether(t, open[:n], total)
	}
	if err != nil {
		return err
	}
	for d := range listed {
		proven.add(d)
	}
	return nil
}

// A claim is ids that have yet to be proven unique.
type claim struct {
	name, noun string
	ids        []int64
	total      int // on all ranks
}

// appendSalted appends the ids of variable number i, moved far from those of other variables.
// Distinct ids of one variable stay distinct, and those of two variables very seldom meet.
func appendSalted(dst, ids []int64, i int) []int64 {
	salt := int64(grid.Mix(uint64(i)))
	for _, id := range ids {
		dst = append(dst, id+salt)
	}
	return dst
}

// checkTogether searches several variables for duplicates at once. If that finds any, it
// searches them one by one, to tell whether it is a true one and to name it.
func checkTogether(t team.Team, claims []claim, total int) error {
	if len(claims) > 1 {
		var all []int64
		for i, c := range claims {
			all = appendSalted(all, c.ids, i)
		}
		if twice, err := findDuplicate(t, all, total); err != nil || twice == nil {
			return err
		}
	}
	for _, c := range claims {
		if err := c.check(t); err != nil {
			return err
		}
	}
	return nil
}

func digestsOf(vars []IDs) []int64 {
	sums := make([]int64, 2*len(vars))
	for i, v := range vars {
		if i > 0 && sameSlice(v.IDs, vars[i-1].IDs) {
			copy(sums[2*i:], sums[2*i-2:2*i])
			continue
		}
		var sum uint64
		for _, id := range v.IDs {
			sum += grid.Mix(uint64(id))
		}
		sums[2*i], sums[2*i+1] = int64(len(v.IDs)), int64(sum)
	}
	return sums
}

func (c claim) check(t team.Team) error {
	twice, err := findDuplicate(t, c.ids, c.total)
	if err != nil || twice == nil {
		return err
	}
	first, last := int64(math.MaxInt64), int64(-1)
	if slices.Contains(c.ids, twice[0]) {
		first, last = int64(t.Rank()), int64(t.Rank())
	}
	ranks := []int64{first, -last}
	if err := t.Allreduce(ranks, team.Min); err != nil {
		return err
	}
	if ranks[0] == -ranks[1] {
		return errs.Mismatch("variable %q: rank %d saves %s %d twice", c.name, ranks[0], c.noun, twice[0])
	}
	return errs.Mismatch("variable %q: rank %d and rank %d both save %s %d; only its owner may, so leave ghosts out", c.name, ranks[0], -ranks[1], c.noun, twice[0])
}

// dropSortedApart returns the claims but for those in which each rank's ids ascend, in a range of its own.
func dropSortedApart(t team.Team, claims []claim) (rest []claim, _ error) {
	if len(claims) == 0 {
		return nil, nil
	}
	proved := make([]int64, len(claims))
	for i, c := range claims {
		proved[i] = int64(bit(ascending(c.ids)))
	}
	if err := t.Allreduce(proved, team.Min); err != nil {
		return nil, err
	}
	var sorted []int
	for i := range claims {
		if proved[i] == 1 {
			sorted = append(sorted, i)
		}
	}
	ranges := make([][2]int64, t.Size())
	for some := range slices.Chunk(sorted, max(1, searchBatch/16/t.Size())) {
		mine := slices.Repeat([][2]int64{{1, 0}}, len(some)) // the first id and the last, or an empty range
		for k, i := range some {
			if ids := claims[i].ids; len(ids) > 0 {
				mine[k] = [2]int64{ids[0], ids[len(ids)-1]}
			}
		}
		all, err := allgather(t, viewAs[int64](elem.Bytes(mine))...)
		if err != nil {
			return nil, err
		}
		for k, i := range some {
			for rank := range ranges {
				ranges[rank] = [2]int64(all[2*(rank*len(some)+k):])
			}
			proved[i] = int64(bit(apart(ranges)))
		}
	}
	for i, c := range claims {
		if proved[i] == 0 {
			rest = append(rest, c)
		}
	}
	return rest, nil
}

func ascending(ids []int64) bool {
	for i := 1; i < len(ids); i++ {
		if ids[i-1] >= ids[i] {
			return false
		}
	}
	return true
}

// apart reports whether no two ranges, each from a first id to a last, overlap. It overwrites them.
func apart(ranges [][2]int64) bool {
	ranges = slices.DeleteFunc(ranges, func(r [2]int64) bool { return r[0] > r[1] })
	slices.SortFunc(ranges, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	for i := 1; i < len(ranges); i++ {
		if ranges[i-1][1] >= ranges[i][0] {
			return false
		}
	}
	return true
}

// A search for duplicates takes one class of hashes at a time. More classes
// need less memory, and each scans all ids.
const (
	idsPerClass = 1 << 17
	maxClasses  = 8
	searchBatch = 1 << 20 // bytes
)

// findDuplicate returns an id that occurs twice among those of all ranks, or nil.
func findDuplicate(t team.Team, ids []int64, total int) (twice []int64, _ error) {
	classes := 1
	for classes < maxClasses && total/t.Size() > classes*idsPerClass {
		classes *= 2
	}
	p := router{team: t, limit: searchBatch}
	seen, picked := newSet(total/t.Size()/classes), make([]int64, min(p.batch(8), len(ids)))
	for class := range classes {
		seen.clear()
		rest := ids
		err := p.rounds(func() bool {
			n, unseen := pick(picked, rest, uint64(class), uint64(classes-1))
			rest = unseen
			p.to = resize(p.to, n)
			for i, id := range picked[:n] {
				p.to[i] = int32(scale(hash(id), t.Size()))
			}
			out := p.arrange(8)
			for i, rank := range p.to {
				putInt(out.take(rank, 8), picked[i])
			}
			return len(rest) > 0
		}, func(_ int, records []byte) { seen.add(records) })
		if err != nil {
			return nil, err
		}
	}
	if unique, err := team.All(t, seen.twice == nil); err != nil || unique {
		return nil, err
	}
	twice = keepLeast(seen.twice, math.MaxInt64)
	return twice, t.Allreduce(twice, team.Min)
}

// pick fills dst with the first ids of a class. The class comes from bits of the hash that
// choose neither rank nor place. It returns how many ids it found, and those it has not looked at.
func pick(dst, ids []int64, class, mask uint64) (n int, rest []int64) {
	for i, id := range ids {
		if n == len(dst) {
			return n, ids[i:]
		}
		dst[n] = id
		n += int(((hash(id)>>40&mask ^ class) - 1) >> 63) // one if they are equal, without a branch
	}
	return n, nil
}
