package ckpt

import (
	"github.com/ckpt-go/ckpt/internal/engine"
	ivars "github.com/ckpt-go/ckpt/internal/vars"
)

// Tick is called once in each step. When a save is due, it starts one in the
// background. After a signal, near the deadline, or on `ckpt halt`, it saves
// durably in the main directory and returns stop. It also commits background
// saves that cannot commit by themselves, and returns their errors.
//
// Most calls only count. Ranks agree through a non-blocking reduction that lags
// by about a tenth of a second, or by a step or two if steps take longer. It is
// collective, with the same step on all ranks.
func (s *Store) Tick(step int, vars ...Var) (stop bool, err error) {
	return s.engine().Tick(step, func() []ivars.Var { return unwrap(vars) })
}

// Due does the work of [Store.Tick] short of saving, and reports whether Tick
// would save at this step. A program whose variables are costly to build calls it
// in each step, and Tick only if it says so. It is collective.
func (s *Store) Due(step int) (bool, error) { return s.engine().Due(step) }

// A StopReason says why [Store.Tick] has returned stop.
type StopReason int

// The reasons. A job script resubmits after the first two.
const (
	Running StopReason = iota
	StopDeadline
	StopSignal
	StopHalt
)

// String returns the reason as a word.
func (r StopReason) String() string { return engine.StopReason(r).String() }

// Stopped returns why Tick has returned stop, which is the same on all ranks. It is local.
func (s *Store) Stopped() StopReason { return StopReason(s.engine().Stopped()) }
