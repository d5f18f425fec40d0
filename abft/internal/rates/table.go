package main

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
)

// A tally sums up some flips.
type tally struct {
	flips, detected, corrected int
	// worst is the largest error that an undetected flip has left in a product,
	// as a share of the root mean square of the product's elements.
	worst float64
}

// outcomes holds a tally for each bit.
type outcomes [64]tally

// add notes what a call has made of a flip. It counts as corrected only if the product then has Gonum's bits.
func (o *outcomes) add(bit int, done abft.Repairs, err error, got, want mat.Matrix) error {
	t := &o[bit]
	t.flips++
	switch {
	case errors.Is(err, abft.ErrCorrupt):
		t.detected++
	case err != nil:
		return err
	case done.Total() > 0:
		t.detected++
		if mat.Equal(got, want) {
			t.corrected++
		}
	default:
		var diff mat.Dense
		diff.Sub(got, want)
		rows, cols := want.Dims()
		t.worst = max(t.worst, mat.Norm(&diff, 2)/mat.Norm(want, 2)*math.Sqrt(float64(rows*cols)))
	}
	return nil
}

func sum(tallies []tally) (s tally) {
	for _, t := range tallies {
		s = tally{s.flips + t.flips, s.detected + t.detected, s.corrected + t.corrected, max(s.worst, t.worst)}
	}
	return s
}

func (t tally) rates() string {
	return fmt.Sprintf("%.1f / %.1f", 100*float64(t.detected)/float64(t.flips), 100*float64(t.corrected)/float64(t.flips))
}

// flipTable returns a table in Markdown. Neighbouring bits with the same rates share a row.
func flipTable(columns [3]outcomes) string {
	cells := func(from, to int) (text string) {
		for _, o := range columns {
			t := sum(o[from:to])
			text += fmt.Sprintf(" %s |", t.rates())
		}
		return text
	}
	var b strings.Builder
	b.WriteString("| Bit | Flip in C = A·B | Flip in y = A·x | Flip in A before A·x |\n|---|---|---|---|\n")
	for from, to := 0, 1; from < 64; from, to = to, to+1 {
		for to < 64 && cells(to, to+1) == cells(from, from+1) {
			to++
		}
		name := fmt.Sprint(from)
		if to > from+1 {
			name += fmt.Sprint("–", to-1)
		}
		fmt.Fprintf(&b, "| %s |%s\n", name, cells(from, to))
	}
	fmt.Fprintf(&b, "| All |%s\n| Largest undetected error |", cells(0, 64))
	for _, o := range columns {
		fmt.Fprintf(&b, " %.1e |", sum(o[:]).worst)
	}
	return b.String() + "\n"
}
