package grid

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/layout"
)

var shape = []int{4, 5, 3}

func randomBox(rng *rand.Rand) layout.Box {
	b := layout.Whole(shape)
	for i, n := range shape {
		if rng.IntN(2) == 0 {
			b.Offset[i] = rng.IntN(n)
			b.Size[i] = 1 + rng.IntN(n-b.Offset[i])
		}
	}
	return b
}

// cells lists the cells of a box, as the model that the tests compare with.
func cells(b layout.Box) (list []byte) {
	for x := range b.Size[0] {
		for y := range b.Size[1] {
			for z := range b.Size[2] {
				list = append(list, byte(((b.Offset[0]+x)*shape[1]+b.Offset[1]+y)*shape[2]+b.Offset[2]+z))
			}
		}
	}
	return list
}

func TestCopyAndContiguous(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		from, to := randomBox(rng), randomBox(rng)
		region := from.Intersect(to).Intersect(randomBox(rng))
		src, dst := View{cells(from), from, 1}, View{slices.Repeat([]byte{255}, to.Len()), to, 1}
		Copy(dst, src, region)
		for i, cell := range cells(to) {
			if slices.Contains(cells(region), cell) != (dst.Data[i] == cell) || dst.Data[i] != cell && dst.Data[i] != 255 {
				t.Fatalf("copying %v from %v to %v gave %v", region, from, to, dst.Data)
			}
		}
		if region.Len() == 0 {
			continue
		}
		if run, ok := src.Contiguous(region); ok && !slices.Equal(run, cells(region)) {
			t.Fatalf("%v of %v is not the run %v", region, from, run)
		}
	}
}

func TestStreamCopiesRunsOfAnyLengthAndAlignment(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	box := layout.Whole([]int{3, 1500})
	src := View{make([]byte, box.Len()), box, 1}
	_, _ = rand.NewChaCha8([32]byte{}).Read(src.Data) // It never fails.
	for range 2000 {
		region := layout.Box{Offset: []int{rng.IntN(2), rng.IntN(200)}, Size: []int{2, 1 + rng.IntN(1300)}}
		got, want := View{make([]byte, box.Len()), box, 1}, View{make([]byte, box.Len()), box, 1}
		Stream(got, src, region)
		Copy(want, src, region)
		if !slices.Equal(got.Data, want.Data) {
			t.Fatalf("%v is copied wrongly", region)
		}
	}
}

func TestHolesOverlapsAndSearch(t *testing.T) {
	rng, whole := rand.New(rand.NewPCG(2, 2)), layout.Whole(shape)
	for range 3000 {
		boxes, times := make([]layout.Box, rng.IntN(20)), make([]int, whole.Len())
		var measure Measure
		for i := range boxes {
			boxes[i] = randomBox(rng).Intersect(randomBox(rng))
			measure.Add(boxes[i])
			for _, cell := range cells(boxes[i]) {
				times[cell]++
			}
		}
		hole, found := Hole(whole, boxes)
		if found != slices.Contains(times, 0) || found && slices.ContainsFunc(cells(hole), func(c byte) bool { return times[c] > 0 }) {
			t.Fatalf("the hole of %v is %v, %v", boxes, hole, found)
		}
		if once := slices.Min(times) == 1 && slices.Max(times) == 1; measure.Tiles(shape) != once {
			t.Fatalf("%v tile the shape: %v", boxes, once)
		}
		probe, hit := randomBox(rng), make([]bool, len(boxes))
		NewTree(boxes).Search(probe, func(i int) { hit[i] = true })
		for i, b := range boxes {
			if hit[i] != (b.Intersect(probe).Len() > 0) {
				t.Fatalf("searching %v for %v gave %v", boxes, probe, hit)
			}
		}
	}
}

func TestTilesCoverTheirBoxWithinTheLimit(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 2000 {
		box, limit := randomBox(rng), 1+rng.IntN(70)
		for _, tile := range [][]int{Slab(box.Size, limit), Brick(box.Size, limit, 1), Brick(box.Size, limit, 4)} {
			var got []byte
			for b := range Tiles(box, tile) {
				got = append(got, cells(b)...)
				if b.Len() > limit {
					t.Fatalf("tile %v exceeds %d cells", b, limit)
				}
			}
			slices.Sort(got)
			if !slices.Equal(got, cells(box)) {
				t.Fatalf("tiles of %v do not cover %v", tile, box)
			}
		}
	}
}

func TestTilingAgreesWithItsTiles(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for range 500 {
		tiling := Tiling{Region: randomBox(rng), Tile: randomBox(rng).Size}
		box := tiling.Region.Intersect(randomBox(rng))
		touched := map[int]layout.Box{}
		for number, overlap := range tiling.Touching(box) {
			touched[number] = overlap
		}
		for number := range tiling.Count() {
			got, ok := touched[number]
			if want := cells(tiling.Box(number).Intersect(box)); ok != (len(want) > 0) || ok && !slices.Equal(cells(got), want) {
				t.Fatalf("tile %d of %v meets %v in %v", number, tiling, box, got)
			}
		}
		for n := range tiling.Region.Len() {
			cell := layout.Box{Offset: Position(tiling.Region, n), Size: []int{1, 1, 1}}
			if Ordinal(tiling.Region, cell.Offset) != n || !tiling.Box(tiling.Holding(n)).Overlaps(cell) {
				t.Fatalf("cell %d of %v is not at %v, or not in tile %d", n, tiling, cell, tiling.Holding(n))
			}
		}
	}
}
