package drill

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// maxTries is how often the drill tries to land one blow.
const maxTries = 3

// An aim is a blow that is to follow the checkpoint of a step.
type aim struct {
	blow  Blow
	step  int
	delay float64 // from 0 to 1: how far into the pause or the save that follows
	ranks int     // of the restart
	fixed bool    // the user has named the step
	tries int     // that have failed
}

// candidates returns the steps for seeded blows. After the first checkpoint, a fresh start can look
// like a restart. The last two leave a blow some time to land.
func (r *reference) candidates() []int { return r.steps[1:max(len(r.steps)-2, 2)] }

// spread returns n aims, with one in each nth of the steps. They go to odd and even checkpoints in turn,
// since many programs swap two buffers.
func (d *drill) spread(steps []int, n int, blows ...Blow) []aim {
	aims, parity := make([]aim, n), d.random.IntN(2)
	for i := range aims {
		from := i * len(steps) / n
		to := max((i+1)*len(steps)/n, from+1)
		at := from + d.random.IntN(to-from)
		if (at+i)%2 != parity && to-from > 1 {
			at++
			if at == to {
				at -= 2
			}
		}
		aims[i] = aim{blow: blows[i%len(blows)], step: steps[at], delay: d.random.Float64(), ranks: d.baseRanks()}
	}
	return aims
}

func (d *drill) planKills() ([]aim, error) {
	if len(d.At) == 0 {
		steps := d.ref.candidates()
		return d.spread(steps, min(d.Kills, max(len(steps), 2)), KillInSave, Kill), nil
	}
	steps := slices.Compact(slices.Sorted(slices.Values(d.At)))
	aims := d.spread(steps, len(steps), KillInSave, Kill)
	for i, step := range steps {
		if step == d.ref.last() || !slices.Contains(d.ref.steps, step) {
			return nil, errs.Mismatch("--at %d: the program must save that step and a later one, but it saves %v; see --every", step, d.ref.steps)
		}
		aims[i].fixed = true
	}
	return aims, nil
}

// planSignals leaves out the last third of the run, because ranks take up to two votes to stop.
func (d *drill) planSignals() []aim {
	steps := d.ref.candidates()
	steps = steps[:len(steps)-len(steps)/3]
	return d.spread(steps, min(d.Signals, len(steps)), Signal)
}

// planRanks takes a run through all counts of ranks, and back to the first.
func (d *drill) planRanks() []aim {
	aims := d.spread(d.ref.candidates(), len(d.Ranks), Kill)
	for i := range aims {
		aims[i].ranks = d.Ranks[(i+1)%len(d.Ranks)]
	}
	return aims
}

// aimAgain moves an aim that came too late towards the start.
func (d *drill) aimAgain(a aim) (aim, error) {
	a.tries++
	if a.tries == maxTries {
		if a.blow == Signal {
			return a, found(EndsEarly, "the program ended %d times before a signal could stop it", maxTries).
				advise("Give it more steps or a larger problem, or pass --signals 0.")
		}
		return a, found(EndsEarly, "the program ended %d times before it could be killed", maxTries).
			advise("Give it more steps or a larger problem.")
	}
	a.delay = 0
	if !a.fixed {
		steps := d.ref.candidates()
		a.step = steps[slices.Index(steps, a.step)/3]
	}
	return a, nil
}
