package vars_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of the model test")
	seedCount = flag.Uint64("seeds", 32, "seeds of the model test")
)

// A trial saves one kind of variable on some ranks and restores it on others. Its
// seed chooses the elements, the partitions and the cap on memory.
type trial struct {
	*testing.T
	*rand.Rand
	savers, readers int
}

func (t trial) save(list func(rank) []vars.Var) *checkpoint { return saveOn(t.T, t.savers, list) }

func (t trial) restore(c *checkpoint, body func(rank, *vars.Reader)) {
	buffer := []int64{0, 64 << 10, 64 << 10, 2 << 20}[t.IntN(4)]
	on(t.T, t.readers, func(r rank) {
		config := r.config(c)
		config.Buffer = buffer
		body(r, vars.NewReader(config))
	})
}

// rowsBy is ckpt.RowsBy.
func rowsBy[T any](name string, rows *[]T, owner func(*T) int) vars.Var {
	return govar.RowsBy(name, rows, func(row unsafe.Pointer) int { return owner((*T)(row)) })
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
	partial = t.IntN(4) == 0
	if partial {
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

func partialIf(yes bool, v vars.Var) vars.Var {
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
	array(trial)
	plainRows(trial)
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
	c := t.save(func(r rank) []vars.Var {
		own := saved[r.ID]
		return list(govar.Keyed("a", own, each(own, func(id int64) S { return model[id] })), govar.Keyed("b", own, each(own, negate)))
	})
	asks, partial := t.asks(saved)
	t.restore(c, func(r rank, reader *vars.Reader) {
		own := asks[r.ID]
		a, b := make([]R, len(own)), make([]int64, len(own))
		asked := list(partialIf(partial, govar.Keyed("a", own, a)), partialIf(partial, govar.Keyed("b", own, b)))
		if len(own) == 0 && r.ID > 0 {
			asked = nil
		}
		r.Check(reader.Read(asked))
		for i, id := range own {
			if a[i] != e.convert(model[id]) || b[i] != -id {
				r.Fatalf("id %d, at %d of %d, is wrong", id, i, len(own))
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
	c := t.save(func(r rank) []vars.Var {
		own := map[int64][]S{}
		for _, key := range saved[r.ID] {
			own[key] = model[key]
		}
		return list(govar.Blocks("b", own))
	})
	asks, partial := t.asks(saved)
	t.restore(c, func(r rank, reader *vars.Reader) {
		own := map[int64][]R{}
		for i, key := range asks[r.ID] {
			own[key] = make([]R, i%3)
		}
		asked := len(own)
		checkListing(r, reader, model)
		r.Check(reader.Read(list(partialIf(partial, govar.Blocks("b", own)))))
		if len(own) != asked {
			r.Fatalf("the map has %d keys, not %d", len(own), asked)
		}
		for key, block := range own {
			if !slices.Equal(block, each(model[key], e.convert)) {
				r.Fatalf("block %d, of length %d, is wrong", key, len(model[key]))
			}
		}
	})
}

// checkListing requires even parts that list each key once, with its length.
func checkListing[S any](r rank, c *vars.Reader, model map[int64][]S) {
	keys, lengths, err := c.Keys("b")
	r.Check(err)
	if len(keys) > len(model)/r.ranks+1 {
		r.Fatalf("a part has %d of %d keys", len(keys), len(model))
	}
	all, listed := slices.Sorted(maps.Keys(model)), make([]int64, len(model))
	for i, key := range keys {
		at, found := slices.BinarySearch(all, key)
		if !found || lengths[i] != len(model[key]) {
			r.Fatalf("key %d is listed with length %d", key, lengths[i])
		}
		listed[at]++
	}
	r.Check(r.World.Allreduce(listed, team.Sum))
	if slices.ContainsFunc(listed, func(n int64) bool { return n != 1 }) {
		r.Fatalf("a key is not listed once")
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
	rankOf, valueOf := func(x row) int32 { return x.rank }, func(x row) S { return x.value }
	c := t.save(func(r rank) []vars.Var {
		ranks, values := each(saved[r.ID], rankOf), each(saved[r.ID], valueOf)
		return list(govar.Rows("a", &values).Follow("rank"), govar.Rows("rank", &ranks), govar.Rows("z", &values))
	})
	model = slices.Concat(saved...)
	owners := map[R]int{}
	for _, x := range model {
		owners[e.convert(x.value)] = int(x.rank)
	}
	t.restore(c, func(r rank, reader *vars.Reader) {
		ranks, a, z := make([]int64, 7), make([]R, 1), []R(nil)
		r.Check(reader.Read(list(
			rowsBy("z", &z, func(r *R) int { return owners[*r] }),
			rowsBy("rank", &ranks, func(rank *int64) int { return int(*rank) }),
			govar.Rows("a", &a).Follow("rank"))))
		var wantA, wantZ []R
		for _, x := range model {
			if int(x.rank) == r.ID {
				wantA = append(wantA, e.convert(x.value))
			}
			if owners[e.convert(x.value)] == r.ID {
				wantZ = append(wantZ, e.convert(x.value))
			}
		}
		if !slices.Equal(a, wantA) || !slices.Equal(z, wantZ) || !slices.Equal(ranks, slices.Repeat([]int64{int64(r.ID)}, len(a))) {
			r.Fatalf("got %d, %d and %d rows, which are not the %d and %d wanted in order", len(ranks), len(a), len(z), len(wantA), len(wantZ))
		}
	})
}

// plainRows has no owner, so the rows keep their order.
func (e element[S, R]) plainRows(t trial) {
	saved := split(t, each(t.ids(t.count(e.most)), func(int64) S { return e.random(t.Uint64()) }), t.savers)
	c := t.save(func(r rank) []vars.Var { return list(govar.Rows("x", &saved[r.ID])) })
	all := slices.Concat(saved...)
	t.restore(c, func(r rank, reader *vars.Reader) {
		lo, hi := team.Part(len(all), r.ranks, r.ID)
		got, want := make([]R, r.ID), all[lo:hi]
		if t.savers == t.readers {
			want = saved[r.ID]
		}
		r.Check(reader.Read(list(govar.Rows("x", &got))))
		if !slices.Equal(got, each(want, e.convert)) {
			r.Fatalf("got %d rows, which are not the %d wanted in order", len(got), len(want))
		}
	})
}

// cellsOf returns the memory of a box with a halo of the given width. Cell gives
// the element at each index of the global array, and the halo is zero.
func cellsOf[T any](shape []int, box layout.Box, halo int, cell func(index int) T) (data []T) {
	for i := -halo; i < box.Size[0]+halo; i++ {
		for j := -halo; j < box.Size[1]+halo; j++ {
			data = append(data, *new(T))
			if min(i, j) >= 0 && i < box.Size[0] && j < box.Size[1] {
				data[len(data)-1] = cell((box.Offset[0]+i)*shape[1] + box.Offset[1] + j)
			}
		}
	}
	return data
}

// array saves tiles, of which a rank has any number, and restores one box on each rank.
func (e element[S, R]) array(t trial) {
	shape, halo := []int{1 + t.IntN(5), 1 + t.count(e.most/10)}, t.IntN(2)
	model := each(t.ids(shape[0]*shape[1]), func(int64) S { return e.random(t.Uint64()) })
	tiles := split(t, slices.Collect(grid.Tiles(layout.Whole(shape), []int{2, 1 + shape[1]/3})), t.savers)
	widths := []int{halo, halo}
	c := t.save(func(r rank) []vars.Var {
		return each(tiles[r.ID], func(box layout.Box) vars.Var {
			return govar.Array("u", cellsOf(shape, box, halo, func(i int) S { return model[i] }), shape, box).Halo(widths, widths)
		})
	})
	t.restore(c, func(r rank, reader *vars.Reader) {
		box := layout.Split(shape, r.ranks, r.ID)
		want := cellsOf(shape, box, halo, func(i int) R { return e.convert(model[i]) })
		got := make([]R, len(want))
		r.Check(reader.Read(list(govar.Array("u", got, shape, box).Halo(widths, widths))))
		if !slices.Equal(got, want) {
			r.Fatalf("box %v of shape %v is wrong", box, shape)
		}
	})
}

func TestAnyPartitionAgreesWithAMap(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		e := elements[seed%uint64(len(elements))]
		for kind, try := range []func(trial){e.keyed, e.blocks, e.rows, e.plainRows, e.array} {
			rng := rand.New(rand.NewPCG(seed, uint64(kind)))
			savers, readers := 1+rng.IntN(5), 1+rng.IntN(5)
			t.Run(fmt.Sprintf("seed %d kind %d from %d to %d", seed, kind, savers, readers), func(t *testing.T) {
				try(trial{t, rng, savers, readers})
			})
		}
	}
}
