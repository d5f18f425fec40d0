// Package drill finds out whether restarts change a program's results. It sees the program only from
// outside: its processes, and the checkpoints and launch records in its store.
//
//	survey -> reference -> repeat -> kills -> signals -> ranks
//
// Each of these is a run, which begins with an empty store. The checkpoints of the runs after the
// reference are compared with the reference's, launch by launch, and the first finding ends the drill.
package drill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/diff"
	"github.com/ckpt-go/ckpt/internal/errs"
)

// Options describe a drill. They are the flags of ckpt drill, which checks them.
type Options struct {
	Command []string
	Work    string // where the drill makes its directory
	Keep    bool   // that directory, even after a pass

	Seed           uint64
	Kills, Signals int
	At             []int // the steps to restart from, in place of seeded kills
	Ranks          []int // for RanksMark, if the command has it; the first is the reference's
	Every          int   // the interval in steps, or 0 to find one

	// The reference run ends at the first of these. Until and Space may be 0.
	Until int
	Limit time.Duration
	Space int64
	// Timeout is how long a restart may go without a save, or 0 to derive that from the reference.
	Timeout time.Duration

	Tolerance   diff.Tolerance
	IDs, Ignore []string

	Logf func(format string, args ...any)
}

// A drill is the state of [Options.Run].
type drill struct {
	Options
	root   string
	random *rand.Rand
	report Report
	// milestones makes every checkpoint a milestone, which even the program's own Keep does not prune.
	milestones bool
	ref        *reference
}

// Run carries out the drill. An error means that it came to no verdict. No process of the command
// outlives the call.
func (o Options) Run(ctx context.Context) (Report, error) {
	work, err := filepath.Abs(o.Work)
	if err != nil {
		return Report{}, err
	}
	root, err := os.MkdirTemp(work, "ckpt-drill-")
	if err != nil {
		return Report{}, err
	}
	d := &drill{Options: o, root: root, random: rand.New(rand.NewPCG(o.Seed, 0))}
	d.report = Report{Verdict: Pass, Seed: o.Seed, Steps: []int{}, Notes: []string{}}
	d.Logf("working in %s, with seed %d", root, o.Seed)
	err = d.conduct(ctx)
	if f, ok := errors.AsType[*Finding](err); ok {
		d.report.Verdict, d.report.Finding, err = f.Reason.verdict(), *f, nil
	}
	// An interruption or a mistaken flag leaves nothing to look into, but a damaged checkpoint does.
	broken := err != nil && ctx.Err() == nil && !errors.Is(err, errs.ErrMismatch) && !errors.Is(err, errors.ErrUnsupported)
	if o.Keep || broken || d.report.Verdict != Pass {
		d.report.Evidence = root
		return d.report, err
	}
	return d.report, errors.Join(err, os.RemoveAll(root))
}

func (d *drill) conduct(ctx context.Context) error {
	for _, stage := range []func(context.Context) error{d.establish, d.repeat, d.kill, d.signal, d.resize, d.checkChange} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	d.conclude()
	return nil
}

// repeat finds out whether the program agrees with itself.
func (d *drill) repeat(ctx context.Context) error {
	return d.inRun("undisturbed", func(r *run) error {
		l, err := d.launch(ctx, r, d.baseRanks(), nil)
		if err != nil {
			return err
		}
		d.ref.regular = slices.Equal(d.ref.steps, slices.DeleteFunc(l.steps(), func(step int) bool { return step > d.ref.last() }))
		d.ref.sameEnd = l.Ending == Exited && l.reached() == d.ref.end
		return d.judgeLast(ctx, l)
	})
}

func (d *drill) kill(ctx context.Context) error {
	aims, err := d.planKills()
	if err != nil {
		return err
	}
	if err := d.disturb(ctx, "kills", aims); err != nil {
		return err
	}
	if !slices.ContainsFunc(aims, func(a aim) bool { return a.blow == KillInSave }) {
		return nil
	}
	for try := 1; d.endings(KilledInSave) == 0; try++ {
		if try == maxTries {
			d.note("No kill landed during a save, since the saves are too short.")
			break
		}
		if err := d.disturb(ctx, "kills", []aim{{blow: KillInSave, step: aims[0].step, ranks: d.baseRanks()}}); err != nil {
			return err
		}
	}
	return nil
}

func (d *drill) signal(ctx context.Context) error {
	switch {
	case d.Signals == 0:
	case !d.ref.ticks:
		d.note("No stop signal was sent, since the program calls neither Tick nor Due.")
	case d.ref.counted:
		d.note("No stop signal was sent, since SCR's steps count checkpoints, and one more would shift all later ones.")
	case d.ref.signal == "":
		d.note("No stop signal was sent, since the program has turned them off.")
	default:
		return d.disturb(ctx, "signals", d.planSignals())
	}
	return nil
}

func (d *drill) resize(ctx context.Context) error {
	if len(d.Ranks) < 2 {
		return nil
	}
	return d.disturb(ctx, "ranks", d.planRanks())
}

func (d *drill) baseRanks() int {
	if len(d.Ranks) == 0 {
		return 0
	}
	return d.Ranks[0]
}

// disturb makes runs until each aim has interrupted one. Mostly, one run takes them all.
func (d *drill) disturb(ctx context.Context, name string, aims []aim) (err error) {
	for err == nil && len(aims) > 0 {
		slices.SortStableFunc(aims, func(a, b aim) int { return a.step - b.step })
		var last *run
		err = d.inRun(name, func(r *run) (err error) {
			last = r
			aims, err = d.chain(ctx, r, aims)
			return err
		})
		if f, ok := errors.AsType[*Finding](err); ok && last.moved != 0 {
			return d.control(ctx, f, last.moved)
		}
	}
	return err
}

// chain interrupts and restarts a run until it ends, and returns the aims that are left for another.
func (d *drill) chain(ctx context.Context, r *run, aims []aim) (left []aim, _ error) {
	for ranks := d.baseRanks(); ; {
		// A stop comes some steps after its signal, and so may have passed an aim.
		for len(aims) > 0 && r.resume != nil && aims[0].step <= *r.resume {
			left, aims = append(left, aims[0]), aims[1:]
		}
		var next *aim
		if len(aims) > 0 {
			next, aims = &aims[0], aims[1:]
		}
		l, err := d.launch(ctx, r, ranks, next)
		if err != nil {
			return nil, err
		}
		if l.Ending.interrupts() {
			if err := d.judge(ctx, l); err != nil {
				return nil, err
			}
			ranks = next.ranks
			continue
		}
		if err := d.judgeLast(ctx, l); err != nil || next == nil {
			return left, err
		}
		again, err := d.aimAgain(*next)
		return append(append(left, again), aims...), err
	}
}

// control checks a finding on another number of ranks: that number may be to blame, and not the restart.
func (d *drill) control(ctx context.Context, suspicion *Finding, ranks int) error {
	if !slices.Contains([]Reason{Differs, RestartFails, RestartHangs, EndsElsewhere}, suspicion.Reason) {
		return suspicion
	}
	err := d.inRun("control", func(r *run) error {
		l, err := d.launch(ctx, r, ranks, nil)
		if err != nil {
			return err
		}
		return d.judgeLast(ctx, l)
	})
	f, ok := errors.AsType[*Finding](err)
	switch {
	case !ok && err != nil:
		return err
	case ok && (f.Reason == ProgramFails || suspicion.Reason == Differs || suspicion.Reason == EndsElsewhere):
		return f
	}
	return suspicion
}

// conclude sums up a pass, and says what it does not cover.
func (d *drill) conclude() {
	restarts, period := 0, 0
	for _, r := range d.report.Runs {
		for _, l := range r.Launches[1:] {
			restarts++
			for rest := *l.Restored; rest != 0; {
				period, rest = rest, period%rest
			}
		}
	}
	if restarts > 1 && (period%2 == 0 || period%5 == 0) {
		d.note("Every restart was from a multiple of %d steps. That hides unsaved state which the program rebuilds at such steps.", period)
	}
	if d.endings(DiedOfSignal) > 0 {
		d.note("A stop signal ended the job before it had saved. If a script starts each rank, it must exec the program.")
	}
	if d.endings(IgnoredSignal) > 0 {
		d.note("The program went on after a stop signal. It must end when Tick says so.")
	}
	d.report.Summary = fmt.Sprintf("%s changed nothing in %s, up to step %d",
		count(restarts, "restart"), count(d.report.Compared, "checkpoint"), d.ref.last())
}

// endings counts the launches that have ended in one way.
func (d *drill) endings(e Ending) (n int) {
	for _, r := range d.report.Runs {
		for _, l := range r.Launches {
			if l.Ending == e {
				n++
			}
		}
	}
	return n
}

func (d *drill) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.report.Notes, text) {
		d.report.Notes = append(d.report.Notes, text)
	}
}

// list joins the first few of some names.
func list(names []string) string {
	const few = 8
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
