package cp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// resolveTolerances gives each variable its own tolerance or, if it can have one, that for all.
func (p *Plan) resolveTolerances(changes Changes) error {
	var all *quantize.Tolerance
	for i, text := range slices.Concat(changes.Tolerance, changes.RelativeTolerance) {
		v, tol, err := p.parseTolerance(text, i >= len(changes.Tolerance))
		switch {
		case err != nil:
			return err
		case v == nil && all != nil:
			return refuse("all variables are given a tolerance twice")
		case v == nil:
			all = tol
		case v.tolerance != nil:
			return refuse("variable %q is given a tolerance twice", v.Name)
		default:
			v.tolerance = tol
		}
	}
	if all == nil {
		return nil
	}
	used := false
	for _, v := range p.variables {
		if !v.dropped && v.checkTolerance(*all) == nil {
			v.tolerance, used = cmp.Or(v.tolerance, all), true
		}
	}
	if !used {
		return refuse("no variable of the copy can have a tolerance, which is for floating-point numbers in an Array, Rows, Keyed or Blocks")
	}
	return nil
}

// parseTolerance reads NAME=BOUND, or BOUND alone, for which the variable is nil.
func (p *Plan) parseTolerance(text string, relative bool) (v *variable, _ *quantize.Tolerance, err error) {
	number := text
	if strings.Contains(text, "=") {
		if v, number, err = p.find("round", text, "=", "NAME=BOUND"); err != nil {
			return nil, nil, err
		}
		number = number[1:]
	}
	bound, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(bound > 0 && bound <= math.MaxFloat64) {
		return nil, nil, refuse("the tolerance %q is not BOUND or NAME=BOUND, with a positive and finite number such as 1e-3", text)
	}
	tol := quantize.Tolerance{Bound: bound, Relative: relative}
	if v != nil {
		if err := v.checkTolerance(tol); err != nil {
			return nil, nil, refuse("cannot round %q: %w", v.Name, err)
		}
	}
	return v, &tol, nil
}

func (v *variable) checkTolerance(tol quantize.Tolerance) error {
	switch {
	case v.graph != nil:
		return fmt.Errorf("it is a part of the graph %q, which is always exact", v.graph.Name)
	case v.Kind == layout.KindValue || v.Kind == layout.KindLocal:
		return errors.New("only an Array, Rows, Keyed or Blocks can have a tolerance")
	case v.Rounded:
		return errors.New("it was saved as Float32, so no bound would hold for the program's own numbers")
	}
	return tol.Check(v.Type)
}

// A rounding is an array of the copy that is given a tolerance.
type rounding struct {
	array     int
	tolerance quantize.Tolerance
	from, to  int // its sources
}

// round surveys the arrays that are given a tolerance, and has their sources round them. It takes
// one at a time, because a survey may end early, and leave a stream that holds memory.
func (p *Plan) round() error {
	for _, r := range p.roundings {
		err := stage.Tolerate(team.Solo, p.manifest.Arrays, p.sources[r.from:r.to], map[int]quantize.Tolerance{r.array: r.tolerance})
		if s := p.streams[r.array]; s != nil && s.reader != nil {
			s.close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
