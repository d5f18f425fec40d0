package bench

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/bench/internal/host"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// lostSeconds is the part of a solver's interval in which its thread was not computing.
const lostSeconds measure = "lost_seconds"

// nothing is the contender that takes no checkpoint. It shows what a solver loses anyway.
type nothing struct{ foreground }

const nothingName = "nothing"

var nothingSpec = spec{name: nothingName, open: func(environment) (contender, error) { return nothing{}, nil }, volatile: true}

func (nothing) save(int) error                           { return nil }
func (nothing) cleanUp(int) (map[measure]float64, error) { return nil, nil }
func (nothing) restore(*mpi.Comm, state, int) error      { return nil }

// solverSide makes the solver's grid 2 MiB, so that a step takes about a millisecond.
const solverSide = 64

// solve keeps every rank's core busy with steps of a heat solver until the given time, and returns
// how long those steps would take undisturbed. The ranks meet every few steps, as a solver's do, so
// that what delays one of them delays all. Each such stretch counts with the most processor time
// that any rank has needed for it. It is collective.
func (j *job) solve(until time.Time) (computed time.Duration, _ error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	size := []int{solverSide, solverSide, solverSide}
	block := slices.Repeat([]float64{1}, layout.Box{Size: size}.Len())
	const over, needed = 0, 1
	for most := make([]int64, 2); most[over] == 0; computed += time.Duration(most[needed]) {
		before, errBefore := host.ThreadCPU()
		diffuse(block, size, 8)
		after, errAfter := host.ThreadCPU()
		most[needed] = int64(after - before)
		if time.Now().After(until) {
			most[over] = 1
		}
		if err := errors.Join(errBefore, errAfter, mpi.Allreduce(j.world, most, mpi.Max)); err != nil {
			return 0, err
		}
	}
	return computed, nil
}

// timeSolver measures what one save takes from a solver that goes on computing after it.
func (j *job) timeSolver(p openContender, step int) error {
	before, err := j.files(p)
	if err != nil {
		return err
	}
	if err := j.prepare(); err != nil {
		return err
	}
	start := time.Now()
	saveErr := p.save(step)
	stall := time.Since(start)
	computed, solveErr := j.solve(start.Add(j.Solver))
	waitErr := p.wait()
	lost := time.Since(start) - computed
	if err := agree(j.world, errors.Join(saveErr, solveErr, waitErr)); err != nil {
		return err
	}
	err = errors.Join(j.record(p, stallSeconds, mpi.Max, stall.Seconds()), j.record(p, lostSeconds, mpi.Max, lost.Seconds()))
	if p.volatile {
		return err
	}
	return errors.Join(err, j.cleanUp(p, step, before))
}

// solverFigures returns the table of what checkpoints add to the solver.
func (r *Report) solverFigures() [][]string {
	// ADIOS2 runs in another program, whose solver has a loss of its own.
	floors := map[string]float64{}
	for _, res := range r.Results {
		floors[res.Contender] = res.Median[lostSeconds]
	}
	added := func(res *result, lost float64) float64 {
		if strings.Contains(res.Contender, "adios2") {
			return lost - floors[nothingName+":adios2"]
		}
		return lost - floors[nothingName]
	}
	return r.figures("solver", []column{
		{"lost ms", lostSeconds, milliseconds},
		{"added ms", lostSeconds, func(r *Report, res *result, lost float64) string { return milliseconds(r, res, added(res, lost)) }},
		{"of the run", lostSeconds, func(r *Report, res *result, lost float64) string {
			return fmt.Sprintf("%.2f%%", 100*added(res, lost)/r.Solver)
		}},
	})
}
