package stage

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Tolerate has the sources of some arrays round their numbers, and records that in the arrays.
// The tolerances, by the index of their array, have passed their Check and are the same on all
// ranks. An array that has been rounded before gets the sum of both bounds.
//
// It is collective, with two reductions unless there are no tolerances.
func Tolerate(t team.Team, arrays []layout.Array, sources []Source, tolerances map[int]quantize.Tolerance) error {
	if len(tolerances) == 0 {
		return nil
	}
	surveys := make(map[int]*quantize.Survey, len(tolerances))
	for i, tol := range tolerances {
		surveys[i] = quantize.NewSurvey(arrays[i].Type, tol)
	}
	if err := team.Agree(t, survey(arrays, sources, surveys)); err != nil {
		return err
	}
	order := slices.Sorted(maps.Keys(surveys))
	var extents []int64
	for _, i := range order {
		extents = surveys[i].Append(extents)
	}
	if err := t.Allreduce(extents, team.Max); err != nil {
		return err
	}
	rounders := make(map[int]*quantize.Rounder, len(order))
	for k, i := range order {
		a := &arrays[i]
		bound, quantum := tolerances[i].Resolve(a.Type, quantize.ReadExtent(extents[k*quantize.ExtentWords:]))
		if a.Tolerance > 0 && (quantum <= a.Quantum || quantum > 2*bound) {
			continue // The numbers are at least as coarse as this bound would make them.
		}
		a.Tolerance, a.Quantum = min(a.Tolerance+bound, math.MaxFloat64), quantum
		if quantum > 0 {
			rounders[i] = quantize.NewRounder(a.Type, bound, quantum)
		}
	}
	for i := range sources {
		if s := &sources[i]; rounders[s.Array] != nil {
			s.Round, s.Encoded = rounders[s.Array], nil
		}
	}
	return nil
}

// survey adds each source to the survey of its array, if that has one.
func survey(arrays []layout.Array, sources []Source, surveys map[int]*quantize.Survey) error {
	for i := range sources {
		src := &sources[i]
		if s := surveys[src.Array]; s != nil && !s.Done() {
			view, err := src.loaded()
			if err != nil {
				return fmt.Errorf("variable %q: %w", arrays[src.Array].Name, err)
			}
			grid.Runs(view, view, src.Box, func(_, run []byte) { s.Add(run) })
		}
	}
	return nil
}
