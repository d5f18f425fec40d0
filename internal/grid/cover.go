package grid

import (
	"math/bits"
	"slices"

	"github.com/ckpt-go/ckpt/layout"
)

// Hole returns a part of box that lies in none of the covers. The covers may overlap.
// It reorders them.
func Hole(box layout.Box, covers []layout.Box) (hole layout.Box, found bool) {
	if box.Len() == 0 {
		return box, false
	}
	inside := covers[:0]
	for i, c := range covers {
		if c.Overlaps(box) {
			if Common(c, box) == box.Len() {
				return box, false
			}
			covers[i] = covers[len(inside)] // a swap, since the caller needs all its covers again
			inside = append(inside, c)
		}
	}
	if len(inside) == 0 {
		return box, true
	}
	// Take out one cover and look at what is left on each side of it. It is drawn by lot,
	// because the middle one lies at the edge when boxes are dealt to two ranks in turn.
	pivot := inside[Mix(uint64(len(inside)))%uint64(len(inside))].Intersect(box)
	rest := clone(box)
	for i := range box.Size {
		below, above := clone(rest), clone(rest)
		below.Size[i] = pivot.Offset[i] - box.Offset[i]
		above.Offset[i] = pivot.Offset[i] + pivot.Size[i]
		above.Size[i] = box.Offset[i] + box.Size[i] - above.Offset[i]
		for _, side := range [...]layout.Box{below, above} {
			if hole, found := Hole(side, inside); found {
				return hole, true
			}
		}
		rest.Offset[i], rest.Size[i] = pivot.Offset[i], pivot.Size[i]
	}
	return box, false
}

func clone(b layout.Box) layout.Box {
	return layout.Box{Offset: slices.Clone(b.Offset), Size: slices.Clone(b.Size)}
}

const prime = 1<<61 - 1

// A Measure gives each cell of an array a pseudo-random weight, modulo a prime.
// Boxes that tile the array weigh as much as the whole, and others almost never
// do, so one sum over all ranks finds both overlaps and holes. It is kept in two
// halves, which a billion ranks can add up without overflow.
type Measure [2]int64

// Add adds the weight of a box: the product over the axes of h(end) - h(start).
func (m *Measure) Add(b layout.Box) {
	weight := uint64(1)
	for i := range b.Size {
		edge := (potential(i, b.Offset[i]+b.Size[i]) + prime - potential(i, b.Offset[i])) % prime
		hi, lo := bits.Mul64(weight, edge)
		weight = bits.Rem64(hi, lo, prime)
	}
	total := (m.value() + weight) % prime
	*m = Measure{int64(total >> 32), int64(uint32(total))}
}

// Tiles reports whether the boxes added cover shape exactly once.
func (m Measure) Tiles(shape []int) bool {
	var whole Measure
	whole.Add(layout.Whole(shape))
	return m.value() == whole.value()
}

func (m Measure) value() uint64 {
	high := bits.Rem64(uint64(m[0])>>32, uint64(m[0])<<32, prime)
	return (high + uint64(m[1])) % prime
}

func potential(axis, x int) uint64 { return Mix(Mix(uint64(axis))+uint64(x)) % prime }

// Mix scrambles x, one to one: it is the output function of SplitMix64.
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
