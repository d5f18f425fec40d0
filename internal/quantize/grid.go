package quantize

import "math"

// A Grid is the multiples of a quantum. Its methods convert between numbers of a given width, 4 or
// 8 bytes, and the integers by which the quantum is multiplied to give them.
//
// Each conversion is one multiplication and one rounding to nearest, so all processors agree on it.
type Grid struct{ quantum, inverse float64 }

// NewGrid returns the grid of a quantum.
func NewGrid(quantum float64) Grid { return Grid{quantum, 1 / quantum} }

// nearest returns how many quanta are nearest to x, if that is below 2^51. It is never -0.
func (g Grid) nearest(x float64) float64 {
	const shifter = 3 << 51 // so large that a sum with it has no room for a fraction
	// The conversion keeps the compiler from fusing two roundings into one on some processors.
	return float64(x*g.inverse) + shifter - shifter
}

// Number returns the bits of k times the quantum.
func (g Grid) Number(k int64, width int) uint64 {
	x := float64(k) * g.quantum
	if width == 4 {
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}

// Multiple returns a k for which [Grid.Number] gives the very same bits, if it finds one.
func (g Grid) Multiple(bits uint64, width int) (k int64, ok bool) {
	x := math.Float64frombits(bits)
	if width == 4 {
		x = float64(math.Float32frombits(uint32(bits)))
	}
	if nearest := g.nearest(x); math.Abs(nearest) < maxMultiple {
		return int64(nearest), g.Number(int64(nearest), width) == bits
	}
	return 0, false
}

// Numbers fills data with the [Grid.Number] of each multiple.
func (g Grid) Numbers(data []byte, multiples []int32, width int) {
	done := numbersVector(data, multiples, width, &g)
	if width == 4 {
		numbers(view[float32](data)[done:], multiples[done:], g)
	} else {
		numbers(view[float64](data)[done:], multiples[done:], g)
	}
}

func numbers[F float](dst []F, multiples []int32, g Grid) {
	for i, k := range multiples[:len(dst)] {
		dst[i] = F(float64(k) * g.quantum)
	}
}

// Multiples is the inverse of [Grid.Numbers]. It sets bit i%8 of found[i/8] if number i is a multiple
// that fits 32 bits. If not, it clears that bit, and the entry of multiples is undefined.
func (g Grid) Multiples(multiples []int32, found, data []byte, width int) {
	done := multiplesVector(multiples, found, data, width, &g)
	if width == 4 {
		findMultiples(multiples[done:], found[done/8:], view[float32](data)[done:], g)
	} else {
		findMultiples(multiples[done:], found[done/8:], view[float64](data)[done:], g)
	}
}

func findMultiples[F float](multiples []int32, found []byte, src []F, g Grid) {
	clear(found[:(len(src)+7)/8])
	for i, x := range src {
		k := g.nearest(float64(x))
		if k >= math.MinInt32 && k <= math.MaxInt32 && F(k*g.quantum) == x && (k != 0 || !math.Signbit(float64(x))) {
			multiples[i] = int32(k)
			found[i/8] |= 1 << (i % 8)
		}
	}
}
