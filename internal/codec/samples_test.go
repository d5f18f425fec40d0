package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
)

// A sample is a chunk like those that programs save.
type sample struct {
	name     string
	shape    Shape
	data     []byte
	id       format.Codec // the format that suits it
	minRatio float64      // what the encoder must reach
}

func bytesOf[T any](values []T) []byte {
	p, err := binary.Append(nil, le, values)
	if err != nil {
		panic(err)
	}
	return p
}

func generate[T any](n int, value func(i int) T) []byte {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return bytesOf(values)
}

func noise(rng *rand.Rand, n int) []byte {
	p := make([]byte, n)
	for i := range p {
		p[i] = byte(rng.Uint32())
	}
	return p
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// diffuse solves the heat equation on a periodic grid, from a hot block in a
// noisy background. A field from a formula would flatter the predictor.
func diffuse(nz, ny, nx, steps int) []float64 {
	rng := seeded(1)
	u, next := make([]float64, nz*ny*nx), make([]float64, nz*ny*nx)
	for i := range u {
		u[i] = 280 + 20*rng.Float64()
		if i%nx < nx/4 && i/nx%ny < ny/2 && i/(nx*ny) < nz/2 {
			u[i] += 500
		}
	}
	row := func(z, y int) []float64 { return u[((z+nz)%nz*ny+(y+ny)%ny)*nx:][:nx] }
	for range steps {
		for r := range nz * ny {
			z, y := r/ny, r%ny
			here, below, above, south, north := row(z, y), row(z-1, y), row(z+1, y), row(z, y-1), row(z, y+1)
			for x, v := range here {
				around := here[(x+nx-1)%nx] + here[(x+1)%nx] + south[x] + north[x] + below[x] + above[x]
				next[r*nx+x] = v + 0.1*(around-6*v)
			}
		}
		u, next = next, u
	}
	return u
}

type particle struct {
	X, Y, Z float32
	ID      int32
}

func logText(rng *rand.Rand, size int) []byte {
	var text []byte
	for step := 0; len(text) < size; step++ {
		text = fmt.Appendf(text, "step %d: the solver converged after %d iterations\n", step, rng.IntN(40))
	}
	return text[:size]
}

var samples = sync.OnceValue(func() []sample {
	const n = 16 * 64 * 128
	rng := seeded(2)
	heat := diffuse(16, 64, 128, 60)
	tile := []int{16, 64, 128}
	list := func(n, elem, word int) Shape { return Shape{Dims: []int{n}, Elem: elem, Word: word} }
	var walk int64
	velocity := func(i int) float64 { return (heat[i] - 290) / math.Pi }
	onLand := func(i int, fill float64) float64 {
		if x, y := float64(i%128), float64(i/128%64); math.Sin(x/9)*math.Cos(y/7)+float64(i>>13)/40 > 0.3 {
			return fill
		}
		return heat[i]
	}
	return []sample{
		{"float64", Shape{Dims: tile, Elem: 8, Word: 8}, bytesOf(heat), Packed, 1.85},
		{"float64-cube", Shape{Dims: []int{32, 32, 32}, Elem: 8, Word: 8}, bytesOf(diffuse(32, 32, 32, 60)), Packed, 1.7},
		{"float64-8KiB", list(1024, 8, 8), bytesOf(heat[:1024]), Packed, 1.5},
		{"float64-one-element", Shape{Dims: nil, Elem: 8 * n, Word: 8}, bytesOf(heat), Packed, 1.6},
		{"float32", Shape{Dims: tile, Elem: 4, Word: 4}, generate(n, func(i int) float32 { return float32(heat[i]) }), Packed, 4.6},
		{"float32-widened", Shape{Dims: tile, Elem: 8, Word: 8}, generate(n, func(i int) float64 { return float64(float32(heat[i])) }), Planes, 4},
		{"complex128", Shape{Dims: []int{8, 64, 128}, Elem: 16, Word: 8}, generate(n/2, func(i int) complex128 { return complex(heat[i], -heat[n/2+i]) }), Packed, 1.85},
		{"float64-vectors", Shape{Dims: []int{16, 64, 32, 3}, Elem: 8, Word: 8}, generate(n/4*3, func(i int) float64 { return heat[i/96*128+i%3*32+i/3%32] }), Packed, 1.75},
		{"velocity", Shape{Dims: tile, Elem: 8, Word: 8}, generate(n, velocity), Packed, 1.43},
		{"velocity-float32", Shape{Dims: tile, Elem: 4, Word: 4}, generate(n, func(i int) float32 { return float32(velocity(i)) }), Packed, 1.7},
		{"land-NaN", Shape{Dims: tile, Elem: 4, Word: 4}, generate(n, func(i int) float32 { return float32(onLand(i, math.NaN())) }), Packed, 3.8},
		{"land-fill", Shape{Dims: tile, Elem: 8, Word: 8}, generate(n, func(i int) float64 { return onLand(i, -1e34) }), Packed, 2.5},
		{"land-structs", Shape{Dims: []int{8, 64, 128}, Elem: 16, Word: 8}, generate(n/2, func(i int) [2]float64 {
			return [2]float64{onLand(i, 0), velocity(i)}
		}), Packed, 1.73},
		{"still-gas", Shape{Dims: tile, Elem: 8, Word: 8}, generate(n, func(i int) float64 { return max(heat[i], 300.1) }), Packed, 6.2},
		{"decimals", list(n, 8, 8), generate(n, func(int) float64 { return float64(rng.IntN(1000)) / 100 }), Zstd, 2.5},
		{"uint16", Shape{Dims: tile, Elem: 2, Word: 2}, generate(n, func(i int) uint16 { return uint16(64 * heat[i]) }), Planes, 3},
		{"sorted-ids", list(n, 8, 8), generate(n, func(int) int64 { walk += 1 + rng.Int64N(16); return walk }), Planes, 14},
		{"particles", list(n/2, 16, 4), generate(n/2, func(i int) particle {
			return particle{rng.Float32(), rng.Float32(), rng.Float32(), int32(i)}
		}), Planes, 1.5},
		{"uniform-float64", list(n, 8, 8), generate(n, func(int) float64 { return rng.Float64() }), Planes, 1.12},
		{"zeros", Shape{Dims: tile, Elem: 8, Word: 8}, make([]byte, 8*n), Planes, 5000},
		{"text", list(8*n, 1, 1), logText(rng, 8*n), Zstd, 8},
		{"text-8KiB", list(8192, 1, 1), logText(rng, 8192), Zstd, 6},
		{"repeats", list(n, 8, 8), bytes.Repeat(noise(rng, 1000), 1049)[:8*n], Zstd, 100},
		{"few-values", list(n, 8, 8), generate(n, func(int) float64 { return math.Sqrt(float64(2 + rng.IntN(50))) }), Zstd, 3},
		{"random", Shape{Dims: tile, Elem: 8, Word: 8}, noise(rng, 8*n), format.Raw, 1},
		{"random-bytes", list(8*n, 1, 1), noise(rng, 8*n), format.Raw, 1},
		{"random-8KiB", list(1024, 8, 8), noise(rng, 8192), format.Raw, 1},
	}
})
