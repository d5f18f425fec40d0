// Package tolerance takes variables with a tolerance through whole jobs, without MPI.
package tolerance

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// All data is lines of this many cells. The ranks hold consecutive lines.
const width = 50

// A part is one rank's memory for a variable called "u".
type part[T any] struct {
	vars   []vars.Var
	memory []T        // with any halo
	cells  func() []T // without
}

var kinds = []string{"halo", "sparse", "lone", "rows", "keyed", "blocks"}

// partOf copies a rank's share of all cells into variables of one of the kinds.
func partOf[T any](kind string, all []T, ranks, rank int) part[T] {
	lines := len(all) / width
	first, end := lines*rank/ranks, lines*(rank+1)/ranks
	if kind == "lone" { // Only the last rank passes it.
		first, end = 0, lines*((rank+1)/ranks)
	}
	mine := slices.Clone(all[first*width : end*width])
	p := part[T]{memory: mine, cells: func() []T { return mine }}
	shape, box := []int{lines, width}, layout.Box{Offset: []int{first, 0}, Size: []int{end - first, width}}
	switch kind {
	case "halo":
		padded := make([]T, (end-first)*(1+width))
		copy(elem.Bytes(padded), bytes.Repeat([]byte{0x42}, len(elem.Bytes(padded)))) // outside every range
		for i := range end - first {
			copy(padded[i*(1+width)+1:], mine[i*width:][:width])
		}
		p.memory, p.vars = padded, []vars.Var{govar.Array("u", padded, shape, box).Halo([]int{0, 1}, nil)}
		p.cells = func() (cells []T) {
			for line := range slices.Chunk(padded, 1+width) {
				cells = append(cells, line[1:]...)
			}
			return cells
		}
	case "sparse":
		for i := first; i < end; i++ {
			line := layout.Box{Offset: []int{2 * i, 0}, Size: []int{1, width}}
			p.vars = append(p.vars, govar.Array("u", mine[(i-first)*width:][:width], []int{2 * lines, width}, line).Sparse())
		}
	case "lone":
		if end > 0 {
			p.vars = []vars.Var{govar.Array("u", mine, shape, box)}
		}
	case "rows":
		p.vars = []vars.Var{govar.Rows("u", &mine)}
	case "keyed":
		ids := make([]int64, len(mine))
		for i := range ids {
			ids[i] = -7 * int64(first*width+i)
		}
		p.vars = []vars.Var{govar.Keyed("u", ids, mine)}
	case "blocks":
		blocks := map[int64][]T{}
		for i := first; i < end; i++ {
			line := mine[(i-first)*width:][:width]
			blocks[int64(2*i)], blocks[int64(2*i+1)] = line[:i%width], line[i%width:]
		}
		p.vars = []vars.Var{govar.Blocks("u", blocks)}
	}
	return p
}

func absolute(bound float64) *quantize.Tolerance { return &quantize.Tolerance{Bound: bound} }

func relative(share float64) *quantize.Tolerance {
	return &quantize.Tolerance{Bound: share, Relative: true}
}

// save saves all cells with a tolerance, unless that is nil. It fails the test if the save changes the
// program's memory. At odd steps it saves in the background, and overwrites that memory meanwhile.
func save[T any](j *simjob.Job, step int, kind string, all []T, tol *quantize.Tolerance) {
	j.T.Helper()
	j.Must(j.Do(func(r *simjob.Rank) error {
		p := partOf(kind, all, len(j.Ranks), r.ID)
		for i := 0; tol != nil && i < len(p.vars); i++ {
			p.vars[i] = p.vars[i].Tolerance(*tol)
		}
		before, call := slices.Clone(p.memory), r.Engine.Save
		if step%2 == 1 {
			call = r.Engine.SaveAsync
		}
		err := call(step, p.vars)
		if !same(p.memory, before) {
			j.T.Errorf("the save has changed the memory of rank %d", r.ID)
		}
		clear(p.memory)
		return errors.Join(err, r.Engine.Wait())
	}))
}

// restore returns all n cells of the newest checkpoint, and the bound that it records.
func restore[T any](j *simjob.Job, kind string, n int) (all []T, bound float64) {
	j.T.Helper()
	parts := make([][]T, len(j.Ranks))
	j.Must(j.Do(func(r *simjob.Rank) error {
		p := partOf(kind, make([]T, n), len(j.Ranks), r.ID)
		_, err := r.Engine.Restore(func(c *vars.Reader) error {
			if a, _ := c.Var("u"); r.ID == 0 {
				bound = a.Tolerance
			}
			return c.Read(p.vars)
		})
		parts[r.ID] = p.cells()
		return err
	}))
	return slices.Concat(parts...), bound
}

func same[T any](a, b []T) bool { return bytes.Equal(elem.Bytes(a), elem.Bytes(b)) }

// wave returns lines of a noisy wave between -3.1 and 3.1.
func wave(lines int) []float64 {
	rng, all := rand.New(rand.NewPCG(1, 2)), make([]float64, lines*width)
	for i := range all {
		all[i] = 3*math.Sin(float64(i/width)/9)*math.Cos(float64(i%width)/7) + rng.Float64()/100
	}
	return all
}

// eachNumber calls visit with the type and the offset of each scalar in a value of type t.
func eachNumber(t reflect.Type, offset int, visit func(t reflect.Type, offset int)) {
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			eachNumber(f.Type, offset+int(f.Offset), visit)
		}
	case reflect.Array:
		for i := range t.Len() {
			eachNumber(t.Elem(), offset+i*int(t.Elem().Size()), visit)
		}
	default:
		visit(t, offset)
	}
}

// distance returns how far a number has moved, as computed in its own type. That is infinite if it
// had to stay bit for bit.
func distance[F float32 | float64](from, to []byte) float64 {
	x, y := *(*F)(unsafe.Pointer(&from[0])), *(*F)(unsafe.Pointer(&to[0]))
	switch {
	case bytes.Equal(from, to):
		return 0
	case x != 0 && math.Abs(float64(x)) < 1e20 && !math.IsNaN(float64(y)):
		return math.Abs(float64(x - y))
	}
	return math.Inf(1)
}

// checkRounded returns an error unless got keeps the guarantee, and uses a fair part of the bound.
func checkRounded[T any](got, saved []T, bound float64) error {
	if len(got) != len(saved) {
		return fmt.Errorf("%d cells of %d have come back", len(got), len(saved))
	}
	worst := 0.0
	for i := range saved {
		eachNumber(reflect.TypeFor[T](), 0, func(t reflect.Type, offset int) {
			from, to := elem.Bytes(saved[i:])[offset:][:t.Size()], elem.Bytes(got[i:])[offset:][:t.Size()]
			switch kind := t.Kind(); {
			case kind == reflect.Float32:
				worst = max(worst, distance[float32](from, to))
			case kind == reflect.Float64:
				worst = max(worst, distance[float64](from, to))
			case kind == reflect.Complex64:
				worst = max(worst, math.Hypot(distance[float32](from[:4], to[:4]), distance[float32](from[4:], to[4:])))
			case kind == reflect.Complex128:
				worst = max(worst, math.Hypot(distance[float64](from[:8], to[:8]), distance[float64](from[8:], to[8:])))
			case !bytes.Equal(from, to):
				worst = math.Inf(1)
			}
		})
		if worst > bound {
			return fmt.Errorf("cell %d was %v and is %v, with a bound of %v", i, saved[i], got[i], bound)
		}
	}
	if worst < bound/4 {
		return fmt.Errorf("the largest error is %v, with a bound of %v", worst, bound)
	}
	return nil
}
