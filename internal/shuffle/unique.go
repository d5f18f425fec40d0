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
// one rank or two. Ids that have passed before cost two reductions in all.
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
	checked := map[digest]bool{}
	for i, v := range vars {
		d := digest(sums[2*i:])
		if known[i] == 1 || checked[d] {
			continue
		}
		if err := v.check(t, int(d[0])); err != nil {
			return err
		}
		checked[d] = true
		proven.add(d)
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

func (v IDs) check(t team.Team, total int) error {
	if sorted, err := sortedApart(t, v.IDs); err != nil || sorted {
		return err
	}
	twice, err := findDuplicate(t, v.IDs, total)
	if err != nil || twice == nil {
		return err
	}
	first, last := int64(math.MaxInt64), int64(-1)
	if slices.Contains(v.IDs, twice[0]) {
		first, last = int64(t.Rank()), int64(t.Rank())
	}
	ranks := []int64{first, -last}
	if err := t.Allreduce(ranks, team.Min); err != nil {
		return err
	}
	if ranks[0] == -ranks[1] {
		return errs.Mismatch("variable %q: rank %d saves %s %d twice", v.Name, ranks[0], v.Noun, twice[0])
	}
	return errs.Mismatch("variable %q: rank %d and rank %d both save %s %d; only its owner may, so leave ghosts out", v.Name, ranks[0], -ranks[1], v.Noun, twice[0])
}

// sortedApart reports whether each rank's ids ascend, in a range of its own.
func sortedApart(t team.Team, ids []int64) (bool, error) {
	ascending := true
	for i := 1; i < len(ids) && ascending; i++ {
		ascending = ids[i-1] < ids[i]
	}
	if sorted, err := team.All(t, ascending); err != nil || !sorted {
		return false, err
	}
	first, last := int64(1), int64(0)
	if len(ids) > 0 {
		first, last = ids[0], ids[len(ids)-1]
	}
	all, err := allgather(t, first, last)
	ranges := slices.DeleteFunc(viewAs[[2]int64](elem.Bytes(all)), func(r [2]int64) bool { return r[0] > r[1] })
	slices.SortFunc(ranges, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	for i := 1; i < len(ranges); i++ {
		if ranges[i-1][1] >= ranges[i][0] {
			return false, err
		}
	}
	return true, err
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
