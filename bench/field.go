package bench

import (
	"iter"
	"math"
	"slices"
	"strconv"
	"unsafe"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/libc"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	fieldWorkload   = "field"
	smoothingSteps  = 16
	changedFraction = 0.05
)

// A field is one box of each of several 3-D float64 arrays of the same shape.
type field struct {
	shape []int
	box   layout.Box
	count int // of variables
	// data holds the box of each variable, one after another. The C library allocates it, because
	// the MPI-IO and HDF5 contenders pass it directly to MPI.
	data []float64
}

func newField(c Config, parts, part int, realistic bool) (state, error) {
	shape := fieldShape(c, parts)
	f := emptyField(shape, layout.Split(shape, parts, part), c.Vars)
	for place, row := range f.rows(f.box) {
		for k := range row {
			bits := mix((place + uint64(k)) * golden)
			row[k] = math.Float64frombits(bits &^ (1 << 62)) // finite, and no codec can shrink it
			if realistic {
				row[k] = 1 + float64(bits>>11)/(1<<53)
			}
		}
	}
	if realistic && f.box.Len() > 0 {
		for block := range slices.Chunk(f.data, f.box.Len()) {
			diffuse(block, f.box.Size, smoothingSteps)
		}
	}
	return f, nil
}

func emptyField(shape []int, box layout.Box, count int) *field {
	n := count * box.Len()
	memory, err := libc.Map(8 * max(n, 1))
	if err != nil {
		panic(err) // The other workloads use make, which panics too.
	}
	return &field{shape: shape, box: box, count: count, data: unsafe.Slice((*float64)(unsafe.Pointer(&memory[0])), n)}
}

// fieldShape returns a near cube of about the size asked for, and exactly that
// size for powers of two.
func fieldShape(c Config, parts int) []int {
	cells := float64(c.Size/8/int64(c.Vars)) * float64(parts)
	edge := math.Exp2(math.Floor(math.Log2(cells) / 3))
	return []int{int(math.Round(cells / edge / edge)), int(edge), int(edge)}
}

// diffuse takes explicit steps of the heat equation in a block with insulated walls.
func diffuse(block []float64, size []int, steps int) {
	nx, ny, nz := size[0], size[1], size[2]
	plane := func(i int) []float64 { return block[i*ny*nz:][:ny*nz] }
	row := func(plane []float64, j int) []float64 { return plane[min(max(j, 0), ny-1)*nz:][:nz] }
	behind, here := make([]float64, ny*nz), make([]float64, ny*nz) // as they were before the step
	for range steps {
		copy(behind, plane(0))
		for i := range nx {
			copy(here, plane(i))
			ahead := plane(min(i+1, nx-1))
			for j := range ny {
				dst, u := row(plane(i), j), row(here, j)
				a, b, c, d := row(behind, j), row(ahead, j), row(here, j-1), row(here, j+1)
				for k := range u {
					dst[k] = u[k] + (a[k]+b[k]+c[k]+d[k]+u[max(k-1, 0)]+u[min(k+1, nz-1)]-6*u[k])/8
				}
			}
			behind, here = here, behind
		}
	}
}

// rows yields each contiguous run of f's cells within region, together with the global index of
// its first cell, counting through all variables.
func (f *field) rows(region layout.Box) iter.Seq2[uint64, []float64] {
	return func(yield func(uint64, []float64) bool) {
		r, o, n := region.Intersect(f.box), f.box.Offset, f.box.Size
		if r.Len() == 0 {
			return
		}
		for v := range f.count {
			for i := r.Offset[0]; i < r.Offset[0]+r.Size[0]; i++ {
				for j := r.Offset[1]; j < r.Offset[1]+r.Size[1]; j++ {
					place := ((v*f.shape[0]+i)*f.shape[1]+j)*f.shape[2] + r.Offset[2]
					at := ((v*n[0]+i-o[0])*n[1]+j-o[1])*n[2] + r.Offset[2] - o[2]
					if !yield(uint64(place), f.data[at:][:r.Size[2]]) {
						return
					}
				}
			}
		}
	}
}

func (f *field) vars() []ckpt.Var {
	vars, n := make([]ckpt.Var, f.count), f.box.Len()
	for v := range vars {
		vars[v] = ckpt.Array("v"+strconv.Itoa(v), f.data[v*n:][:n], f.shape, f.box)
	}
	return vars
}

func (f *field) memory() []byte { return memoryOf(f.data) }

// change scales the values in a region that has the same proportions as the array. The region
// starts at an odd place, so that it does not line up with chunks.
func (f *field) change() {
	region := layout.Whole(f.shape)
	for i, n := range f.shape {
		region.Offset[i] = n * 3 / 10
		region.Size[i] = max(1, int(math.Round(float64(n)*math.Cbrt(changedFraction))))
	}
	for _, row := range f.rows(region) {
		for k := range row {
			row[k] *= 1.001
		}
	}
}

func (f *field) erase() { clear(f.data) }

func (f *field) digest() int64 {
	var sum uint64
	for place, row := range f.rows(f.box) {
		place *= golden
		for _, x := range row {
			sum += mix(math.Float64bits(x) ^ place)
			place += golden
		}
	}
	return int64(sum)
}

// reshaped divides the last axis into slabs. The writers divide that axis least, so each reader
// needs data from as many writers as possible.
func (f *field) reshaped(parts, part int) state {
	box, slab := layout.Whole(f.shape), layout.Split(f.shape[2:], parts, part)
	box.Offset[2], box.Size[2] = slab.Offset[0], slab.Size[0]
	return emptyField(f.shape, box, f.count)
}
