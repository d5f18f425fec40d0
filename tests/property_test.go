package tests

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of the property test")
	seedCount = flag.Uint64("seeds", 8, "seeds of the property test, at each thread level")
)

// A block is one box of a random array in memory, with its halo.
type block struct {
	variable ckpt.Var
	view     grid.View
	box      layout.Box
}

type particle struct {
	X   [3]float32
	ID  int32
	Age uint64
}

func blockOf[T any](name string, shape []int, box layout.Box, low, high []int) block {
	outer := layout.Box{Offset: slices.Clone(box.Offset), Size: slices.Clone(box.Size)}
	for i := range shape {
		outer.Offset[i] -= low[i]
		outer.Size[i] += low[i] + high[i]
	}
	data := make([]T, outer.Len())
	size := int(reflect.TypeFor[T]().Size())
	memory := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*size)
	for i := range memory {
		memory[i] = 0xff // NaN, in a float
	}
	return block{ckpt.Array(name, data, shape, box).Halo(low, high), grid.View{Data: memory, Box: outer, Elem: size}, box}
}

var elementTypes = []func(string, []int, layout.Box, []int, []int) block{
	blockOf[float64], blockOf[float32], blockOf[uint8], blockOf[int16], blockOf[int],
	blockOf[complex128], blockOf[[3]uint8], blockOf[particle],
}

// fill writes the values of a step, leaving the halo. They are computed cell by
// cell, without the library's copying. Half of each array never changes.
func (b block) fill(shape []int, step int) {
	inner := layout.Box{Offset: make([]int, len(shape)), Size: b.box.Size}
	for i := range shape {
		inner.Offset[i] = b.box.Offset[i] - b.view.Box.Offset[i]
	}
	places := make([]int, b.box.Len())
	testkit.Indexes(b.view.Box.Size, inner, func(local, place int) { places[local] = place })
	half := layout.Whole(shape).Len() / 2
	testkit.Indexes(shape, b.box, func(local, global int) {
		cell := b.view.Data[places[local]*b.view.Elem:][:b.view.Elem]
		noise := grid.Mix(uint64(global<<8 | step*min(global/(half+1), 1)))
		for i := range cell {
			cell[i] = byte(global >> (i % 4 * 8))
		}
		cell[0] = byte(noise)
	})
}

// cut tiles box with random planes.
func cut(rng *rand.Rand, box layout.Box, depth int) []layout.Box {
	if depth == 0 {
		return []layout.Box{box}
	}
	axis := rng.IntN(len(box.Size))
	at := rng.IntN(box.Size[axis] + 1)
	low, high := box.Intersect(box), box.Intersect(box)
	low.Size[axis] = at
	high.Offset[axis], high.Size[axis] = box.Offset[axis]+at, box.Size[axis]-at
	return append(cut(rng, low, rng.IntN(depth)), cut(rng, high, depth-1)...)
}

type randomArray struct {
	name  string
	shape []int
	typ   int
}

func randomArrays(rng *rand.Rand) []randomArray {
	arrays := make([]randomArray, 1+rng.IntN(3))
	for i := range arrays {
		shape := make([]int, 1+rng.IntN(4))
		for axis := range shape {
			shape[axis] = 1 + rng.IntN([]int{200_000, 500, 70, 24}[len(shape)-1])
		}
		arrays[i] = randomArray{fmt.Sprint("group/a", i), shape, rng.IntN(len(elementTypes))}
	}
	return arrays
}

// blocks deals random boxes of the array to ranks, and returns the caller's.
// Every rank draws the same numbers.
func (a randomArray) blocks(rng *rand.Rand, comm *mpi.Comm, overlapping bool) (mine []block) {
	boxes := cut(rng, layout.Whole(a.shape), rng.IntN(6))
	balanced := rng.IntN(3) == 0
	if balanced {
		boxes = nil
		for part := range comm.Size() {
			boxes = append(boxes, layout.Split(a.shape, comm.Size(), part))
		}
	}
	if overlapping {
		boxes = append(boxes, cut(rng, layout.Whole(a.shape), 2)[0])
	}
	for i, box := range boxes {
		low, high := make([]int, len(a.shape)), make([]int, len(a.shape))
		for axis := range low {
			low[axis], high[axis] = rng.IntN(3)*rng.IntN(2), rng.IntN(3)*rng.IntN(2)
		}
		if !balanced {
			i = rng.IntN(comm.Size())
		}
		if i%comm.Size() == comm.Rank() {
			mine = append(mine, elementTypes[a.typ](a.name, a.shape, box, low, high))
		}
	}
	return mine
}

func randomOptions(rng *rand.Rand, comm *mpi.Comm) (testkit.Mode, ckpt.Options) {
	modes := testkit.AllModes()
	m := modes[rng.IntN(len(modes))]
	opts := m.Options()
	opts.Comm, opts.GroupSize = comm, rng.IntN(3)
	opts.Buffer = []int64{0, 64 << 10, 100_000, 1 << 20}[rng.IntN(4)]
	opts.Collective = ckpt.Switch(rng.IntN(3))
	opts.StripeSize = 64 << 10
	if m.Layout != ckpt.LayoutHDF5 {
		opts.Incremental = ckpt.Switch(rng.IntN(3))
	}
	return m, opts
}

type propertyParams struct {
	Root        string
	First, Last uint64
}

var propertyJob = mpitest.Define("property", func(r *mpitest.Rank, p propertyParams) {
	for seed := p.First; seed < p.Last; seed++ {
		rng := rand.New(rand.NewPCG(seed, 0))
		arrays, dir := randomArrays(rng), filepath.Join(p.Root, fmt.Sprint(seed))
		savers, readers, last := 1+rng.IntN(r.World.Size()), 1+rng.IntN(r.World.Size()), 1+rng.IntN(3)
		testkit.Once(r, func() { r.Logf("seed %d: %v from %d ranks onto %d", seed, arrays, savers, readers) })
		testkit.OnFirst(r, savers, func(comm *mpi.Comm) { saveRandomly(r, rand.New(rand.NewPCG(seed, 1)), comm, dir, arrays, last) })
		testkit.OnFirst(r, readers, func(comm *mpi.Comm) { restoreRandomly(r, rand.New(rand.NewPCG(seed, 2)), comm, dir, arrays, last) })
	}
})

func saveRandomly(r *mpitest.Rank, rng *rand.Rand, comm *mpi.Comm, dir string, arrays []randomArray, last int) {
	m, opts := randomOptions(rng, comm)
	s := testkit.Open(r, dir, opts)
	blocks := make([][]block, len(arrays))
	for i, a := range arrays {
		blocks[i] = a.blocks(rng, comm, false)
	}
	for step := 1; step <= last; step++ {
		var vars []ckpt.Var
		for i, a := range arrays {
			for _, b := range blocks[i] {
				b.fill(a.shape, step)
				vars = append(vars, b.variable)
			}
		}
		r.Check(m.Save(s, step, vars...))
	}
	r.Check(s.Close())
}

func restoreRandomly(r *mpitest.Rank, rng *rand.Rand, comm *mpi.Comm, dir string, arrays []randomArray, last int) {
	_, opts := randomOptions(rng, comm)
	s := testkit.Open(r, dir, opts)
	var vars []ckpt.Var
	var got, want []block
	for _, a := range arrays {
		for _, b := range a.blocks(rng, comm, true) {
			expected := b
			expected.view.Data = bytes.Clone(b.view.Data)
			expected.fill(a.shape, last)
			vars, got, want = append(vars, b.variable), append(got, b), append(want, expected)
		}
	}
	step, err := s.Restore(vars...)
	r.Check(err)
	if step != last {
		r.Fatalf("restored step %d, want %d", step, last)
	}
	for i := range got {
		if !bytes.Equal(got[i].view.Data, want[i].view.Data) {
			r.Fatalf("box %v, or its halo, is not as it should be", got[i].box)
		}
	}
	r.Check(s.Close())
}

// The halos are uneven and full of NaN, and the reader's must stay untouched.
func TestAnySaveRestoresExactlyOnAnyDecomposition(t *testing.T) {
	for i, plain := range []bool{false, true} {
		first := *firstSeed + uint64(i)**seedCount
		propertyJob.Run(t, mpitest.Cluster{Nodes: []int{3, 2}, RoundRobin: plain, PlainInit: plain}, propertyParams{t.TempDir(), first, first + mpitest.Scale(*seedCount)})
	}
}
