package partition

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/mpi"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of the property test")
	seedCount = flag.Uint64("seeds", 48, "seeds of the property test")
)

// A trial is one seed. Every rank draws the same numbers, and so holds the same model.
type trial struct {
	*mpitest.Rank
	*rand.Rand
	dir             string
	mode            testkit.Mode
	savers, readers int
}

// save and restore run body on the savers and the readers, with a random cap on memory.
func (t trial) save(vars func(site) []ckpt.Var) {
	on(t.Rank, t.savers, t.dir, t.options(), func(s site) { s.Check(t.mode.Save(s.Store, 1, vars(s)...)) })
}

func (t trial) restore(body func(site)) { on(t.Rank, t.readers, t.dir, t.options(), body) }

func (t trial) options() ckpt.Options {
	opts := t.mode.Options()
	opts.Buffer = []int64{0, 64 << 10, 64 << 10, 2 << 20}[t.IntN(4)]
	return opts
}

func (t trial) count(most int) int { return t.IntN(1 + []int{3, most / 30, most, most}[t.IntN(4)]) }

// ids returns distinct ids in one of the patterns that programs have.
func (t trial) ids(n int) []int64 {
	pattern := []func(int64) int64{
		func(i int64) int64 { return i },
		func(i int64) int64 { return -i * int64(t.readers) },
		func(i int64) int64 { return (i - 5) << 32 },
		func(i int64) int64 { return math.MaxInt64 - 2 + i }, // which wraps to the least
		func(i int64) int64 { return int64(grid.Mix(uint64(i))) },
	}[t.IntN(5)]
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = pattern(int64(i))
	}
	return ids
}

// split deals items to ranks: in runs or at random, and evenly or nearly all to one.
func split[T any](t trial, items []T, ranks int) [][]T {
	parts, style, favourite := make([][]T, ranks), t.IntN(4), t.IntN(ranks)
	if style > 0 {
		items = slices.Clone(items)
		t.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
	for i, item := range items {
		rank := i * ranks / len(items)
		if style == 2 || style == 3 && t.IntN(100) > 0 {
			rank = favourite
		}
		parts[rank] = append(parts[rank], item)
	}
	return parts
}

// asks returns what each reader asks for, and whether that leaves ids out.
func (t trial) asks(saved [][]int64) (asks [][]int64, partial bool) {
	ids := slices.Concat(saved...)
	if partial = t.IntN(4) == 0; partial {
		ids = ids[:t.IntN(len(ids)+1)]
	}
	asks = split(t, ids, t.readers)
	if len(ids) == 0 || t.IntN(3) == 0 {
		return asks, partial
	}
	for rank := range asks { // ghosts, some of which every rank asks for many times
		for range t.count(len(ids)) {
			asks[rank] = append(asks[rank], ids[t.IntN(len(ids))*t.IntN(2)])
		}
	}
	return asks, partial
}

func partialIf(yes bool, v ckpt.Var) ckpt.Var {
	if yes {
		return v.Partial()
	}
	return v
}

func each[A, B any](in []A, f func(A) B) []B {
	out := make([]B, len(in))
	for i := range in {
		out[i] = f(in[i])
	}
	return out
}

// An element is saved as S and restored as R.
type element[S, R comparable] struct {
	most    int // in a trial
	random  func(uint64) S
	convert func(S) R
}

func same[T any](x T) T { return x }

type (
	oldCell struct {
		Mass    float32
		Dropped uint8
		Level   int16
	}
	newCell struct {
		Level int64
		Added int8 `ckpt:",optional"`
		Mass  float64
	}
)

var elements = []interface {
	keyed(trial)
	blocks(trial)
	rows(trial)
}{
	element[uint64, uint64]{30_000, same[uint64], same[uint64]},
	element[[3]byte, [3]byte]{30_000, func(x uint64) [3]byte { return [3]byte{byte(x), byte(x >> 8), byte(x >> 16)} }, same[[3]byte]},
	element[[9000]uint64, [9000]uint64]{30, func(x uint64) [9000]uint64 { return [9000]uint64{0: x, 8999: ^x} }, same[[9000]uint64]},
	element[oldCell, newCell]{
		20_000,
		func(x uint64) oldCell { return oldCell{float32(x >> 40), 1, int16(x)} },
		func(c oldCell) newCell { return newCell{Level: int64(c.Level), Mass: float64(c.Mass)} },
	},
}

// keyed has two variables on the same ids, which share a directory.
func (e element[S, R]) keyed(t trial) {
	ids, model := t.ids(t.count(e.most)), map[int64]S{}
	for _, id := range ids {
		model[id] = e.random(t.Uint64())
	}
	saved, negate := split(t, ids, t.savers), func(id int64) int64 { return -id }
	t.save(func(s site) []ckpt.Var {
		own := saved[s.rank]
		return list(ckpt.Keyed("a", own, each(own, func(id int64) S { return model[id] })), ckpt.Keyed("b", own, each(own, negate)))
	})
	asks, partial := t.asks(saved)
	t.restore(func(s site) {
		own := asks[s.rank]
		a, b := make([]R, len(own)), make([]int64, len(own))
		vars := list(partialIf(partial, ckpt.Keyed("a", own, a)), partialIf(partial, ckpt.Keyed("b", own, b)))
		if len(own) == 0 && s.rank > 0 {
			vars = nil
		}
		s.restore(vars...)
		for i, id := range own {
			if a[i] != e.convert(model[id]) || b[i] != -id {
				s.Fatalf("id %d, at %d of %d, is wrong", id, i, len(own))
			}
		}
	})
}

func (e element[S, R]) blocks(t trial) {
	keys, model := t.ids(t.count(max(e.most/10, 20))), map[int64][]S{}
	for _, key := range keys {
		model[key] = make([]S, t.IntN(4))
		if t.IntN(len(keys)) < 2 {
			model[key] = make([]S, t.IntN(2*e.most))
		}
		for i := range model[key] {
			model[key][i] = e.random(t.Uint64())
		}
	}
	saved := split(t, keys, t.savers)
	t.save(func(s site) []ckpt.Var {
		own := map[int64][]S{}
		for _, key := range saved[s.rank] {
			own[key] = model[key]
		}
		return list(ckpt.Blocks("b", own))
	})
	asks, partial := t.asks(saved)
	t.restore(func(s site) {
		own := map[int64][]R{}
		for i, key := range asks[s.rank] {
			own[key] = make([]R, i%3)
		}
		asked := len(own)
		_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
			checkListing(s, c, model)
			return c.Read(partialIf(partial, ckpt.Blocks("b", own)))
		})
		if s.Check(err); len(own) != asked {
			s.Fatalf("the map has %d keys, not %d", len(own), asked)
		}
		for key, block := range own {
			if !slices.Equal(block, each(model[key], e.convert)) {
				s.Fatalf("block %d, of length %d, is wrong", key, len(model[key]))
			}
		}
	})
}

// checkListing requires even shares that list each key once, with its length.
func checkListing[S any](s site, c *ckpt.Checkpoint, model map[int64][]S) {
	keys, lengths, err := c.Keys("b")
	if s.Check(err); len(keys) > len(model)/s.ranks+1 {
		s.Fatalf("a share has %d of %d keys", len(keys), len(model))
	}
	all, listed := slices.Sorted(maps.Keys(model)), make([]int64, len(model))
	for i, key := range keys {
		at, found := slices.BinarySearch(all, key)
		if !found || lengths[i] != len(model[key]) {
			s.Fatalf("key %d is listed with length %d", key, lengths[i])
		}
		listed[at]++
	}
	if s.Check(mpi.Allreduce(s.comm, listed, mpi.Sum)); slices.ContainsFunc(listed, func(n int64) bool { return n != 1 }) {
		s.Fatalf("a key is not listed once")
	}
}

// rows has the element as a column, and again as a lead of its own.
func (e element[S, R]) rows(t trial) {
	type row struct {
		rank  int32
		value S
	}
	var model []row
	for rank, part := range split(t, t.ids(t.count(e.most)), t.readers) {
		for range part {
			model = append(model, row{int32(rank), e.random(t.Uint64())})
		}
	}
	saved := split(t, model, t.savers)
	rankOf, valueOf := func(r row) int32 { return r.rank }, func(r row) S { return r.value }
	t.save(func(s site) []ckpt.Var {
		ranks, values := each(saved[s.rank], rankOf), each(saved[s.rank], valueOf)
		return list(ckpt.Rows("a", &values).Follow("rank"), ckpt.Rows("rank", &ranks), ckpt.Rows("z", &values))
	})
	model = slices.Concat(saved...)
	owners := map[R]int{}
	for _, r := range model {
		owners[e.convert(r.value)] = int(r.rank)
	}
	t.restore(func(s site) {
		ranks, a, z := make([]int64, 7), make([]R, 1), []R(nil)
		s.restore(
			ckpt.RowsBy("z", &z, func(r *R) int { return owners[*r] }),
			ckpt.RowsBy("rank", &ranks, func(rank *int64) int { return int(*rank) }),
			ckpt.Rows("a", &a).Follow("rank"))
		var wantA, wantZ []R
		for _, r := range model {
			if int(r.rank) == s.rank {
				wantA = append(wantA, e.convert(r.value))
			}
			if owners[e.convert(r.value)] == s.rank {
				wantZ = append(wantZ, e.convert(r.value))
			}
		}
		if !slices.Equal(a, wantA) || !slices.Equal(z, wantZ) || !slices.Equal(ranks, slices.Repeat([]int64{int64(s.rank)}, len(a))) {
			s.Fatalf("got %d, %d and %d rows, which are not the %d and %d wanted in order", len(ranks), len(a), len(z), len(wantA), len(wantZ))
		}
	})
}

type modelParams struct {
	Root        string
	First, Last uint64
}

var modelJob = mpitest.Define("model", func(r *mpitest.Rank, p modelParams) {
	modes := testkit.Modes()
	for seed := p.First; seed < p.Last; seed++ {
		rng := rand.New(rand.NewPCG(seed, 0))
		e := elements[rng.IntN(len(elements))]
		for kind, try := range []func(trial){e.keyed, e.blocks, e.rows} {
			t := trial{r, rng, filepath.Join(p.Root, fmt.Sprint(seed, "-", kind)), modes[seed%uint64(len(modes))], 1 + rng.IntN(4), 1 + rng.IntN(4)}
			if r.World.Rank() == 0 {
				r.Logf("seed %d, kind %d, %v: from %d ranks onto %d", seed, kind, t.mode, t.savers, t.readers)
			}
			try(t)
		}
	}
})

func TestAnyPartitionAgreesWithAMap(t *testing.T) {
	modelJob.Run(t, mpitest.Cluster{Nodes: []int{3, 1}}, modelParams{t.TempDir(), *firstSeed, *firstSeed + mpitest.Scale(*seedCount)})
}
