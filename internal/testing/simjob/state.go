package simjob

import (
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
	"github.com/ckpt-go/ckpt/layout"
)

// ErrInexact is the one unforgivable outcome.
var ErrInexact = errors.New("restored values differ from the saved ones")

// A State is one rank's part of a program's variables. The array "moving" differs in every
// step. The array "fixed" never does, so that incremental checkpoints share files.
type State struct {
	shape         []int
	box           layout.Box
	moving, fixed []uint64
	step          int
}

// NewState returns a rank's part of a state whose arrays have so many cells.
func NewState(cells, ranks, rank int) *State {
	s := &State{shape: []int{cells}}
	s.box = layout.Split(s.shape, ranks, rank)
	s.moving, s.fixed = make([]uint64, s.box.Len()), make([]uint64, s.box.Len())
	return s
}

func (s *State) cell(step, i int) uint64 {
	return grid.Mix(uint64(step)<<32 + uint64(s.box.Offset[0]+i) + 1)
}

// Vars returns the variables as they are.
func (s *State) Vars() []vars.Var {
	return []vars.Var{govar.Array("moving", s.moving, s.shape, s.box), govar.Array("fixed", s.fixed, s.shape, s.box), govar.Value("step", &s.step)}
}

// At gives the variables their values at a step, and returns them.
func (s *State) At(step int) []vars.Var {
	s.step = step
	for i := range s.moving {
		s.moving[i], s.fixed[i] = s.cell(step, i), s.cell(0, i)
	}
	return s.Vars()
}

// Clear overwrites the variables with what no step has, and returns them.
func (s *State) Clear() []vars.Var {
	s.step = -1
	clear(s.moving)
	clear(s.fixed)
	return s.Vars()
}

// Check returns ErrInexact unless the variables have their values at a step, bit for bit.
func (s *State) Check(step int) error {
	for i := range s.moving {
		if s.moving[i] != s.cell(step, i) || s.fixed[i] != s.cell(0, i) {
			return fmt.Errorf("%w: cell %d of step %d", ErrInexact, s.box.Offset[0]+i, step)
		}
	}
	if s.step != step {
		return fmt.Errorf("%w: step %d holds the value %d", ErrInexact, step, s.step)
	}
	return nil
}
