package drill

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
)

const (
	// The drill chooses an interval that gives about wanted checkpoints. It needs fewest, and takes most.
	wanted, fewest, most = 20, 3, 1000
	// A launch hangs if it goes without a save for slack, and for so many times the reference's longest wait.
	slack, slower = 30 * time.Second, 10
)

// A reference is the undisturbed run with which all others are compared.
type reference struct {
	run   *run
	saved []checkpoint
	steps []int // rising, and each once
	ranks int

	complete bool // the program has ended by itself
	end      int  // the last step that it is known to have reached
	// The repeat has saved the same steps, and has ended at the same step.
	regular, sameEnd bool

	ticks   bool
	counted bool   // its steps only count its checkpoints
	signal  string // that stops it, if any does

	save, pause time.Duration // typical times for a save, and from its end to the next
	timeout     time.Duration
}

func (r *reference) last() int { return r.steps[len(r.steps)-1] }

// establish makes the reference run. If the first run shows that it needs other settings, it was only a survey.
func (d *drill) establish(ctx context.Context) error {
	if d.Space == 0 {
		d.Space = freeSpace(d.root) / 3 // There are two stores at a time, and three after a failure.
	}
	for first := true; d.ref == nil; first = false {
		err := d.inRun("undisturbed", func(r *run) error {
			l, err := d.launch(ctx, r, d.baseRanks(), nil)
			if err != nil {
				return err
			}
			if err := cmp.Or(l.failure(), d.checkStore(l)); err != nil || first && d.adapt(l) {
				return err
			}
			return d.adopt(l)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkStore makes sure that a launch has opened one store in the drill's directory.
func (d *drill) checkStore(l *launch) error {
	if stores := l.run.findStores(); len(stores) > 1 {
		return found(Unsuitable, "the program has %d stores, and a drill follows one: %s", len(stores), list(stores)).
			advise("Give " + DirMark + " only to the store that the program restarts from.")
	}
	if len(l.records) == 0 {
		return l.blame(found(NeverSaves, "the program never opened a store for writing in %s", DirMark)).
			advise("The command must pass " + DirMark + " to the program as its store, and must wait for the program." + l.cutAdvice())
	}
	return nil
}

// adapt changes the drill's settings to suit the program, and reports whether there was any need.
func (d *drill) adapt(l *launch) (changed bool) {
	record := l.record()
	if record.Settings[keepSetting] != "all" && record.Settings[milestoneSetting] == "" {
		d.Logf("the program has its own Keep, so every checkpoint will be a milestone")
		d.milestones, changed = true, true
	}
	if d.Every == 0 && record.First != nil && record.Settings[intervalSetting] == d.interval() {
		checkpoints := int64(wanted)
		if len(l.saved) > 0 {
			checkpoints = min(max(d.Space/max(l.saved[0].stored, 1)-1, fewest+1), wanted)
		}
		last := min(l.reached(), cmp.Or(d.Until, l.reached()))
		d.Every, changed = chooseInterval(last-record.First.Step+1, int(checkpoints)), true
		d.Logf("asking for a save every %s", count(d.Every, "step"))
	}
	return changed
}

// chooseInterval returns an interval for about so many checkpoints. It is 1 or a prime above 5, because a
// round number would hide state that is rebuilt every 2, 10 or 100 steps.
func chooseInterval(steps, checkpoints int) int {
	if steps < 3*checkpoints {
		return 1
	}
	n := max(steps/checkpoints, 7)
	for !big.NewInt(int64(n)).ProbablyPrime(0) {
		n++
	}
	if steps/n <= fewest {
		return steps / checkpoints
	}
	return n
}

// adopt makes a launch the reference, if it can serve.
func (d *drill) adopt(l *launch) error {
	record := l.record()
	ref := &reference{
		run: l.run, saved: l.saved, steps: l.steps(), ranks: record.Ranks, complete: l.Ending == Exited, end: l.reached(),
		ticks: record.First != nil, signal: stopSignal(record.Settings[signalsSetting]), timeout: slack + slower*l.longestWait,
	}
	if i := slices.IndexFunc(ref.steps, func(step int) bool { return step >= d.Until }); d.Until > 0 && i >= 0 {
		ref.steps, ref.complete = ref.steps[:i+1], false
	}
	d.report.Steps = ref.steps
	if ref.ticks {
		d.report.Interval = cmp.Or(record.Settings[intervalSetting], "auto")
	}
	switch {
	case len(ref.steps) == 0:
		return l.blame(found(NeverSaves, "the program never saved a checkpoint")).advise(d.saveAdvice(l))
	case !slices.IsSorted(ref.steps):
		return found(Unsuitable, "the steps of the program's checkpoints do not rise, so runs cannot be compared step by step")
	case len(ref.steps) < fewest:
		return found(EndsEarly, "the program saved only %s, and a drill needs %d", count(len(ref.steps), "step"), fewest).advise(d.saveAdvice(l))
	case l.Ending == Cut:
		d.note("The runs end at step %d, because of %s.", ref.last(), l.cutBy)
	}
	events, err := l.run.store().History()
	ref.save, ref.pause = pace(events)
	d.ref = ref
	return cmp.Or(err, d.checkVariables())
}

// saveAdvice says how to get more checkpoints out of a program.
func (d *drill) saveAdvice(l *launch) string {
	record := l.record()
	switch own := cmp.Or(record.Settings[intervalSetting], "auto"); {
	case record.First == nil && !record.Closed:
		return "It has not closed its store, so the drill cannot tell whether it calls Tick. Call Close, or pass --every." + l.cutAdvice()
	case record.First == nil:
		return "It calls neither Tick nor Due, so only its own options can make it save more often." + l.cutAdvice()
	case own != d.interval():
		return fmt.Sprintf("Its interval is %s whatever the drill sets in the environment of rank 0. Make it shorter, or leave it unset.", own) + l.cutAdvice()
	}
	return "Give it more steps, or lower --every." + l.cutAdvice()
}

// stopSignal chooses among the signals that a launch has recorded.
func stopSignal(recorded string) string {
	names := strings.Split(recorded, ",")
	switch {
	case recorded == "none":
		return ""
	case recorded == "" || slices.Contains(names, "USR1"):
		return "USR1"
	}
	return names[0]
}

// pace returns the median time of a save, and that between two.
func pace(events []format.Event) (save, pause time.Duration) {
	var saves, pauses []time.Duration
	events = slices.DeleteFunc(events, func(e format.Event) bool { return e.Op != format.OpSave })
	for i := 1; i < len(events); i++ {
		e := events[i]
		saves, pauses = append(saves, e.Duration), append(pauses, e.Time.Sub(events[i-1].Time)-e.Duration)
	}
	if len(saves) == 0 {
		return 0, 0
	}
	slices.Sort(saves)
	slices.Sort(pauses)
	return saves[len(saves)/2], max(pauses[len(pauses)/2], 0)
}
