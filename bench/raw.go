package bench

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

const rawWorkload = "raw"

func init() { workloads[rawWorkload] = newRaw }

// A RawField describes a file of little-endian numbers in row-major order.
type RawField struct {
	Path  string
	Shape []int
	Type  string // float32 or float64
}

var rawSizes = map[string]int{"float32": 4, "float64": 8}

// planeBytes returns the size of one index of the first axis.
func (f RawField) planeBytes() int { return layout.Box{Size: f.Shape[1:]}.Len() * rawSizes[f.Type] }

func (f RawField) validate() error {
	if f.Path == "" {
		return badConfig("the %s workload needs a file", rawWorkload)
	}
	if rawSizes[f.Type] == 0 {
		return badConfig("unknown type %q: choose from float32, float64", f.Type)
	}
	if len(f.Shape) == 0 || len(f.Shape) > layout.MaxAxes || slices.Min(f.Shape) < 1 {
		return badConfig("the shape of %s needs 1 to %d positive sizes, not %v", f.Path, layout.MaxAxes, f.Shape)
	}
	info, err := os.Stat(f.Path)
	if err != nil {
		return badConfig("%v", err)
	}
	bytes := float64(rawSizes[f.Type]) // a float, so that an absurd shape cannot overflow into a match
	for _, n := range f.Shape {
		bytes *= float64(n)
	}
	if bytes != float64(info.Size()) {
		return badConfig("%s has %d bytes, but %v %s would have %.0f", f.Path, info.Size(), f.Shape, f.Type, bytes)
	}
	return nil
}

// rawTiling returns how many of the file's leading planes make a tile, and how many tiles of
// each variable a rank has.
func rawTiling(c Config) (planes, tiles int) {
	planes = max(1, int(c.Size)/c.Vars/c.Field.planeBytes())
	if whole := c.Field.Shape[0]; planes > whole {
		return whole, (planes + whole/2) / whole
	}
	return planes, 1
}

// rawShape returns the shape of each variable, in which the tiles of all ranks follow each
// other along the first axis.
func rawShape(c Config, parts int) []int {
	planes, tiles := rawTiling(c)
	return append([]int{planes * tiles * parts}, c.Field.Shape[1:]...)
}

// raw is one rank's part of several arrays that are filled with copies of a user's field. Each
// copy is a box of its own, so that no chunk holds the same values twice.
type raw struct {
	shape []int
	boxes []layout.Box // of each variable, and of one size
	count int          // of variables
	size  int          // of an element
	data  []byte       // the boxes of each variable in turn
}

func newRaw(c Config, parts, part int, _ bool) (state, error) {
	planes, tiles := rawTiling(c)
	r := &raw{shape: rawShape(c, parts), count: c.Vars, size: rawSizes[c.Field.Type]}
	for i := range tiles {
		box := layout.Whole(r.shape)
		box.Offset[0], box.Size[0] = (part*tiles+i)*planes, planes
		r.boxes = append(r.boxes, box)
	}
	r.allocate()
	f, err := os.Open(c.Field.Path)
	if err != nil {
		return nil, err
	}
	tile := r.data[:planes*c.Field.planeBytes()]
	_, err = io.ReadFull(f, tile)
	for copied := range slices.Chunk(r.data, len(tile)) {
		copy(copied, tile)
	}
	return r, errors.Join(err, f.Close())
}

func (r *raw) allocate() { r.data = make([]byte, r.count*len(r.boxes)*r.boxes[0].Len()*r.size) }

// each calls visit with each box of each variable, and its bytes.
func (r *raw) each(visit func(variable int, box layout.Box, data []byte)) {
	n := r.boxes[0].Len() * r.size
	for i := range r.count * len(r.boxes) {
		visit(i/len(r.boxes), r.boxes[i%len(r.boxes)], r.data[i*n:][:n])
	}
}

func (r *raw) vars() (vars []ckpt.Var) {
	r.each(func(v int, box layout.Box, data []byte) {
		name, first := "v"+strconv.Itoa(v), unsafe.Pointer(unsafe.SliceData(data))
		if r.size == 4 {
			vars = append(vars, ckpt.Array(name, unsafe.Slice((*float32)(first), box.Len()), r.shape, box))
		} else {
			vars = append(vars, ckpt.Array(name, unsafe.Slice((*float64)(first), box.Len()), r.shape, box))
		}
	})
	return vars
}

func (r *raw) memory() []byte { return r.data }

// change alters only the lowest byte of one value, since more would change how the field compresses.
func (r *raw) change() { r.data[0]++ }

func (r *raw) erase() { clear(r.data) }

func (r *raw) digest() int64 {
	var sum uint64
	whole := layout.Whole(r.shape)
	r.each(func(v int, box layout.Box, data []byte) {
		run := grid.RunLength(r.shape, box)
		for n := 0; n < box.Len(); n += run {
			// A place counts words of four bytes.
			place := uint64((v*whole.Len()+grid.Ordinal(whole, grid.Position(box, n)))*r.size/4) * golden
			for row := data[n*r.size:][:run*r.size]; len(row) > 0; row = row[4:] {
				sum += mix(uint64(binary.LittleEndian.Uint32(row)) ^ place)
				place += golden
			}
		}
	})
	return int64(sum)
}

// reshaped divides the last axis into slabs, so that each reader needs data from every writer.
func (r *raw) reshaped(parts, part int) state {
	last := len(r.shape) - 1
	box, slab := layout.Whole(r.shape), layout.Split(r.shape[last:], parts, part)
	box.Offset[last], box.Size[last] = slab.Offset[0], slab.Size[0]
	other := &raw{shape: r.shape, boxes: []layout.Box{box}, count: r.count, size: r.size}
	other.allocate()
	return other
}
