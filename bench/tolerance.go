package bench

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/mpi"
)

// hasTolerance reports whether ckpt's contenders round what they save.
func (c Config) hasTolerance() bool { return c.Tolerance != 0 || c.RelativeTolerance != 0 }

func (c Config) validateTolerance() error {
	switch bound := c.Tolerance + c.RelativeTolerance; {
	case !c.hasTolerance():
		return nil
	case c.Tolerance != 0 && c.RelativeTolerance != 0:
		return badConfig("a tolerance is absolute or relative, not both")
	case !(bound > 0 && bound <= math.MaxFloat64):
		return badConfig("a tolerance must be positive and finite, not %v", bound)
	case c.Workload == particlesWorkload:
		return badConfig("a tolerance would round the ids of the %s workload", particlesWorkload)
	}
	return nil
}

// tolerant gives the variables the tolerance of c, if it has one.
func (c Config) tolerant(vars []ckpt.Var) []ckpt.Var {
	for i, v := range vars {
		switch {
		case c.Tolerance > 0:
			vars[i] = v.Tolerance(c.Tolerance)
		case c.RelativeTolerance > 0:
			vars[i] = v.RelativeTolerance(c.RelativeTolerance)
		}
	}
	return vars
}

// checkedWithin erases the state, calls restore, and returns ErrWrongData unless each number is
// then within its bound. It puts the exact numbers back, so that no contender saves rounded ones.
func (j *job) checkedWithin(restore func() error) error {
	memory := j.state.memory()
	j.exact = append(j.exact[:0], memory...)
	defer copy(memory, j.exact)
	j.state.erase()
	err := restore()
	if err != nil {
		return err
	}
	if j.roundedDigest, err = j.digestOf(j.state); err != nil {
		return err
	}
	width, n := 8, len(memory)/j.Vars
	if j.Workload == rawWorkload {
		width = rawSizes[j.Field.Type]
	}
	bounds, err := j.bounds(width)
	for v, bound := range bounds {
		if err == nil && !within(j.exact[v*n:][:n], memory[v*n:][:n], width, bound) {
			err = ErrWrongData
		}
	}
	return agree(j.world, err)
}

// bounds returns the absolute bound of each variable, whose numbers have the given width.
func (j *job) bounds(width int) ([]float64, error) {
	bounds := slices.Repeat([]float64{j.Tolerance}, j.Vars)
	if j.RelativeTolerance == 0 {
		return bounds, nil
	}
	// Each variable has its negated minimum and its maximum here.
	limits, n := slices.Repeat([]float64{-quantize.Fill}, 2*j.Vars), len(j.exact)/j.Vars
	for at := 0; at < len(j.exact); at += width {
		if x, v := numberAt(j.exact[at:], width), at/n; math.Abs(x) < quantize.Fill {
			limits[2*v], limits[2*v+1] = max(limits[2*v], -x), max(limits[2*v+1], x)
		}
	}
	err := mpi.Allreduce(j.world, limits, mpi.Max)
	for v := range bounds {
		bounds[v] = j.RelativeTolerance * max(limits[2*v]+limits[2*v+1], 0)
	}
	return bounds, err
}

// within reports whether the restored numbers keep the guarantee of [ckpt.Var.Tolerance].
func within(exact, restored []byte, width int, bound float64) bool {
	for at := 0; at < len(exact); at += width {
		x, y := numberAt(exact[at:], width), numberAt(restored[at:], width)
		near := x != 0 && math.Abs(x) < quantize.Fill && math.Abs(x-y) <= bound
		if !near && !bytes.Equal(exact[at:at+width], restored[at:at+width]) {
			return false
		}
	}
	return true
}

func numberAt(data []byte, width int) float64 {
	if width == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(data))
}
