package testkit

import (
	"fmt"
	"math"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// Cell returns the value of the cell with the given row-major index at a step.
// It is smooth in its high bits and noisy in its low ones, like a solver's.
func Cell(index, step int) float64 {
	return float64(index) + float64(step)/8 + float64(grid.Mix(uint64(index)<<20^uint64(step))>>44)/(1<<24)
}

// Indexes calls visit with the place in box and in shape of each cell of box.
func Indexes(shape []int, box layout.Box, visit func(local, global int)) {
	width := 1 // of a row of the box, whose cells have consecutive indexes
	if len(shape) > 0 {
		width = box.Size[len(shape)-1]
	}
	for local := 0; local < box.Len(); local += width {
		global, stride, rest := 0, 1, local
		for i := len(shape) - 1; i >= 0; i-- {
			global += (box.Offset[i] + rest%box.Size[i]) * stride
			rest /= box.Size[i]
			stride *= shape[i]
		}
		for k := range width {
			visit(local+k, global+k)
		}
	}
}

// A Field is a rank's box of a global array of Cell values.
type Field struct {
	Name  string
	Shape []int
	Box   layout.Box
	Data  []float64
}

// NewField returns a field of zeros.
func NewField(name string, shape []int, box layout.Box) *Field {
	return &Field{name, shape, box, make([]float64, box.Len())}
}

// SplitField returns the caller's part of a field that is split over comm.
func SplitField(name string, comm *mpi.Comm, shape ...int) *Field {
	return NewField(name, shape, layout.Split(shape, comm.Size(), comm.Rank()))
}

// Var returns the field as a variable.
func (f *Field) Var() ckpt.Var { return ckpt.Array(f.Name, f.Data, f.Shape, f.Box) }

// At fills the field with its values at a step.
func (f *Field) At(step int) *Field {
	Indexes(f.Shape, f.Box, func(local, global int) { f.Data[local] = Cell(global, step) })
	return f
}

// Check returns an error unless the field holds, bit for bit, its values at a step.
func (f *Field) Check(step int) (err error) {
	Indexes(f.Shape, f.Box, func(local, global int) {
		if got, want := f.Data[local], Cell(global, step); err == nil && math.Float64bits(got) != math.Float64bits(want) {
			err = fmt.Errorf("%s: cell %d of box %v is %v, want %v of step %d", f.Name, global, f.Box, got, want, step)
		}
	})
	return err
}

// Restores returns an error unless the store restores exactly the given step into f.
func (f *Field) Restores(s *ckpt.Store, want int) error {
	clear(f.Data)
	step, err := s.Restore(f.Var())
	if err != nil {
		return err
	}
	if step != want {
		return fmt.Errorf("restored step %d, want %d", step, want)
	}
	return f.Check(step)
}
