package drill

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/ckpt-go/ckpt/internal/cli/diff"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A Cause is the likely reason for a difference after a restart.
type Cause string

// The causes. docs/drill.md says from what each is inferred.
const (
	StepCount    Cause = "step_count"
	NotRestored  Cause = "not_restored"
	Lossy        Cause = "lossy"
	Rounding     Cause = "rounding"
	Halo         Cause = "halo"
	TiedToRanks  Cause = "tied_to_ranks"
	UnsavedState Cause = "unsaved_state"
)

// diagnose infers a cause from the shape of a difference, and explains it. A clue that cannot be read
// is no clue, so there are no errors.
func (d *drill) diagnose(p pair, restart int, moved bool) (Cause, string) {
	for _, r := range p.different {
		switch lead := d.lead(p.a, r); lead {
		case 0:
		case 1, -1:
			return StepCount, fmt.Sprintf("The step count is likely off by one: %s is one step %s. A restart must go on with the step after the saved one.",
				r.Name, map[int]string{1: "ahead", -1: "behind"}[lead])
		case -restart:
			return NotRestored, fmt.Sprintf("Likely, %s is saved, but is not restored or is reset afterwards: it has counted only the steps since the restart.", r.Name)
		}
	}
	for _, a := range p.b.Manifest.Arrays {
		if a.Tolerance > 0 || a.Rounded {
			return Lossy, fmt.Sprintf("Likely, the cause is that %s is saved with fewer digits than it has. Drill with exact saves, or allow for the loss with --atol or --rtol.", a.Name)
		}
	}
	if !slices.ContainsFunc(p.different, func(r diff.Result) bool { return !tiny(r) }) {
		return Rounding, "Only the last digits differ. Likely, a restart computes something anew or in another order, which an undisturbed run carries along. " +
			"Save that too, or allow for it with --rtol."
	}
	for _, r := range p.different {
		if atEdge(p.b, r, p.b.Manifest.Step-restart) {
			return Halo, fmt.Sprintf("The likely cause is state that is not saved, and a stale halo above all: %s differs only in part, and most near the edge of a rank's box. "+
				"Fill the halo after the restore.", r.Name)
		}
	}
	if moved {
		return TiedToRanks, "Restarts on the same number of ranks changed nothing. Likely, some state is saved by rank, or is not rebuilt for the new division of the problem."
	}
	return UnsavedState, "The likely cause is state that is not saved, or not restored. Look at what these variables are computed from: " +
		"a random generator, an older time level, a step size, a counter, a halo, or a list that is rebuilt only now and then."
}

// values returns the two numbers of a result's largest difference.
func values(r diff.Result) (a, b float64, ok bool) {
	if r.Largest == nil || r.Largest.Size == nil {
		return 0, 0, false
	}
	a, errA := strconv.ParseFloat(r.Largest.A, 64)
	b, errB := strconv.ParseFloat(r.Largest.B, 64)
	return a, b, errA == nil && errB == nil
}

// tiny reports whether a difference could be a few roundings of a float64.
func tiny(r diff.Result) bool {
	a, b, ok := values(r)
	return ok && r.OnlyA+r.OnlyB == 0 && *r.Largest.Size < 1e-11*max(math.Abs(a), math.Abs(b))
}

// lead returns by how many whole steps a Value that grows evenly, as the time does, is ahead of the
// reference's. It returns 0 for any other difference.
func (d *drill) lead(at *fetch.Source, r diff.Result) int {
	a, b, ok := values(r)
	if !ok || variable(at, r.Name).Kind != layout.KindValue {
		return 0
	}
	i := slices.IndexFunc(d.ref.saved, func(c checkpoint) bool { return c.step != at.Manifest.Step })
	other, err := d.ref.run.checkpoint(d.ref.saved[i]).Open()
	if err != nil {
		return 0
	}
	growth, err := diff.Compare(at, other, []string{r.Name}, nil, diff.Tolerance{})
	if err != nil {
		return 0
	}
	_, then, ok := values(growth[0])
	if !ok || growth[0].Largest.Field != r.Largest.Field {
		return 0
	}
	steps := (b - a) / (then - a) * float64(other.Manifest.Step-at.Manifest.Step)
	if whole := math.Round(steps); math.Abs(steps-whole) < 1e-3 {
		return int(whole)
	}
	return 0
}

// atEdge reports whether a difference in an Array looks as if it had spread from the edge of a rank's
// box for so many steps.
func atEdge(src *fetch.Source, r diff.Result, steps int) bool {
	if r.Largest == nil || variable(src, r.Name).Kind != layout.KindArray || 4*r.Differing > 3*r.Compared {
		return false
	}
	at := r.Largest.Index
	for rank := range src.Manifest.Ranks {
		from, to := slices.Repeat([]int{math.MaxInt}, len(at)), make([]int, len(at))
		err := src.ReadIndex(rank, src.Manifest.Ranks, func(chunks []format.Chunk) error {
			for _, c := range chunks {
				for axis := 0; axis < len(at) && src.Manifest.Arrays[c.Array].Name == r.Name; axis++ {
					from[axis], to[axis] = min(from[axis], c.Box.Offset[axis]), max(to[axis], c.Box.Offset[axis]+c.Box.Size[axis])
				}
			}
			return nil
		}, nil)
		inside, near := err == nil, false
		for axis, i := range at {
			inside = inside && from[axis] <= i && i < to[axis]
			near = near || min(i-from[axis], to[axis]-1-i) < min(steps, (to[axis]-from[axis])/6)
		}
		if inside {
			return near
		}
	}
	return false
}
