package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file plays the part of bad hardware. A real solver needs none of it.

// A target is where a flip strikes.
type target string

const (
	inProduct target = "product" // A·p, before it is verified
	inMatrix  target = "matrix"
	inTwoRows target = "rows" // two rows of one block of A, which is beyond repair
	inX       target = "x"
	inR       target = "r"
	inP       target = "p"
)

var allTargets = []target{inProduct, inMatrix, inTwoRows, inX, inR, inP}

// An injector decides on flips by the seed and the step, so they are the same on any number of ranks.
type injector struct {
	chance  float64
	seed    uint64
	targets []target
	bit     int
	from    int
	persist bool

	reached int // the highest step so far
}

// newInjector defines the flags that set the injector.
func newInjector() *injector {
	in := &injector{targets: allTargets}
	flag.Float64Var(&in.chance, "flips", 0, "`chance` that a bit flips in a step, from 0 to 1")
	flag.Uint64Var(&in.seed, "flip-seed", 1, "`seed` of the flips")
	flag.IntVar(&in.bit, "flip-bit", -1, "`bit` to flip, from 0 to 63; -1 is any")
	flag.IntVar(&in.from, "flip-from", 1, "first `step` that can have a flip")
	flag.BoolVar(&in.persist, "flip-again", false, "repeat a flip when its step is repeated, as broken hardware would")
	flag.Func("flip-in", fmt.Sprintf("`targets` of the flips, separated by commas (default all of %v)", allTargets), func(list string) error {
		in.targets = nil
		for name := range strings.SplitSeq(list, ",") {
			if !slices.Contains(allTargets, target(name)) {
				return fmt.Errorf("%q is none of %v", name, allTargets)
			}
			in.targets = append(in.targets, target(name))
		}
		return nil
	})
	return in
}

func (in *injector) validate() error {
	if in.chance >= 0 && in.chance <= 1 && in.bit >= -1 && in.bit < 64 {
		return nil
	}
	return errors.New("-flips must be from 0 to 1, and -flip-bit from -1 to 63")
}

// A flip is the fault of one step. The zero flip strikes nowhere.
type flip struct {
	s                *solver
	target           target
	row, column, bit int
}

func (in *injector) draw(s *solver) flip {
	repeated := s.step <= in.reached
	in.reached = max(in.reached, s.step)
	rng := rand.New(rand.NewPCG(in.seed, uint64(s.step)))
	if rng.Float64() >= in.chance || s.step < in.from || repeated && !in.persist {
		return flip{}
	}
	f := flip{s, in.targets[rng.IntN(len(in.targets))], rng.IntN(s.n), rng.IntN(s.n), rng.IntN(64)}
	if in.bit >= 0 {
		f.bit = in.bit
	}
	return f
}

// strike flips the bit if its target is among those given, and this rank owns it.
func (f flip) strike(targets ...target) {
	if !slices.Contains(targets, f.target) {
		return
	}
	s := f.s
	s.say("step %d: flipping bit %d in %s", s.step, f.bit, f.target)
	i := f.row - s.box.Offset[0]
	if i < 0 || i >= len(s.x) {
		return
	}
	invert := func(v *float64) { *v = math.Float64frombits(math.Float64bits(*v) ^ 1<<f.bit) }
	switch b := s.blocks[i/blockRows]; f.target {
	case inTwoRows:
		invert(&b.rows.RawRowView((i + 1 - b.from) % (b.to - b.from))[(f.column+1)%s.n])
		fallthrough
	case inMatrix:
		invert(&b.rows.RawRowView(i - b.from)[f.column])
	default:
		invert(&map[target][]float64{inProduct: s.q, inX: s.x, inR: s.r, inP: s.p}[f.target][i])
	}
}
