package drill

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// judge returns what is wrong with a launch, or nil. What explains the most comes first.
func (d *drill) judge(ctx context.Context, l *launch) error {
	if err := d.checkRestore(l); err != nil {
		return err
	}
	if err := d.compareAll(ctx, l); err != nil {
		return err
	}
	if l.Ending == Hung {
		what := fmt.Sprintf("neither saved nor ended for %v", d.timeout(l).Round(pollPeriod))
		return l.fault(RestartHangs, what).advise("If it is only slow, raise --timeout.")
	}
	if err := l.failure(); err != nil {
		return err
	}
	if l.run.moved != 0 && l.from != nil && len(l.run.Launches) == 2 && l.Ranks == d.ref.ranks {
		return found(Unsuitable, "the job has %s whether %s is %d or %d", count(l.Ranks, "rank"), RanksMark, d.baseRanks(), l.run.moved).
			advise("Pass " + RanksMark + " to the launcher of the MPI that the program was built with.")
	}
	return nil
}

// judgeLast is judge for the last launch of a run, which must have shown something and ended as the reference did.
func (d *drill) judgeLast(ctx context.Context, l *launch) error {
	if err := d.judge(ctx, l); err != nil {
		return err
	}
	if l.common == 0 {
		return d.nothingInCommon(l)
	}
	// A launch that is cut short by its own signal tells nothing about the end.
	ended := l.Status != nil && l.Signal == "" || l.Ending == Cut
	switch {
	case !ended:
	case d.ref.complete && d.ref.sameEnd && l.reached() != d.ref.end:
		return l.fault(EndsElsewhere, fmt.Sprintf("reached step %d, but the reference ended at step %d", l.reached(), d.ref.end)).
			advise("The end of the loop must not depend on where it began. If each launch is meant to do a number of further steps, pass --until.")
	case d.ref.regular && l.reached() < d.ref.last():
		return l.fault(EndsElsewhere, fmt.Sprintf("ended at step %d, but the reference reached step %d", l.reached(), d.ref.last()))
	}
	return nil
}

// checkRestore makes sure that a restart has gone on from a checkpoint.
func (d *drill) checkRestore(l *launch) error {
	if l.from == nil {
		return nil
	}
	const advice = "It must call Restore before its loop, go on from the step that Restore returns, and leave the store in place."
	switch first := l.record().First; {
	case l.wiped:
		return l.fault(StartsAfresh, "removed its checkpoints and started afresh").advise(advice)
	case l.Restored == nil && len(l.saved) > 0 && l.saved[0].step > *l.from:
		return l.blame(found(Unsuitable, "the program went on from step %d, but the store has no record of a restore", *l.from)).
			advise("It must restore through the store that it saves to, and not through a read-only one.")
	case l.Restored == nil && (len(l.saved) > 0 || first != nil):
		return l.fault(StartsAfresh, "restored nothing and started afresh").advise(advice)
	case l.Restored == nil:
	case len(l.saved) > 0 && l.saved[0].step < *l.Restored:
		return l.fault(StartsAfresh, fmt.Sprintf("restored it, but started afresh and saved step %d", l.saved[0].step)).advise(advice)
	case *l.Restored != *l.from:
		d.note("The program passed over the checkpoint of step %d, and restored step %d.", *l.from, *l.Restored)
	}
	return nil
}

// failure returns a finding if the launch has ended with an error of its own.
func (l *launch) failure() error {
	// Launchers have been seen to exit with 0 after their ranks have failed.
	recorded := l.record().Error
	if l.Status == nil || recorded == "" && (l.Ending != Exited || *l.Status == 0) {
		return nil
	}
	what := fmt.Sprint("exited with status ", *l.Status)
	if recorded != "" {
		what += ", after this error: " + recorded
	}
	return l.fault(RestartFails, what)
}

// fault returns the finding that the program has done something. If it was undisturbed, the drill is inconclusive.
func (l *launch) fault(reason Reason, what string) *Finding {
	var ranks string
	if l.run.moved != 0 {
		ranks = " on " + count(cmp.Or(l.Ranks, l.run.moved), "rank")
	}
	if l.Signal != "" && reason != StartsAfresh {
		return l.blame(found(reason, "after SIG%s to %s, the program %s", l.Signal, l.Recipient, what))
	}
	if l.from != nil {
		return l.blame(found(reason, "after a restart from step %d%s, the program %s", *l.from, ranks, what))
	}
	switch {
	case reason != EndsElsewhere:
		reason = ProgramFails
	case l.run.moved != 0:
		reason = DependsOnRanks
	default:
		reason = NotDeterministic
	}
	return l.blame(found(reason, "undisturbed%s, the program %s", ranks, what))
}

func (d *drill) nothingInCommon(l *launch) error {
	what := "saved nothing"
	if steps := l.steps(); len(steps) > 0 {
		what = fmt.Sprintf("saved none of the reference's steps, but such as %v", steps[:min(len(steps), 5)])
	}
	if l.from == nil {
		return l.blame(found(NoCommonStep, "a second undisturbed run %s", what)).
			advise("The program must save by steps, and not by the clock. The drill sets such an interval if the program leaves its own unset.")
	}
	return l.blame(found(NoCommonStep, "after a restart from step %d, the program %s", *l.from, what)).
		advise("It must save the same steps wherever it began. Check that it goes on from exactly the step that Restore returns.")
}

func (l *launch) cutAdvice() string {
	if l.cutBy == "" {
		return ""
	}
	return " The drill ended the run because of " + l.cutBy + "."
}

// blame adds the end of the launch's output to a finding.
func (l *launch) blame(f *Finding) *Finding {
	const bytes, lines = 4096, 12
	f.Log = l.run.kept(l.log)
	file, err := os.Open(l.log)
	if err != nil {
		return f
	}
	defer func() { _ = file.Close() }()  // only read
	_, _ = file.Seek(-bytes, io.SeekEnd) // A shorter file is read from its start.
	tail, _ := io.ReadAll(file)          // The finding stands without it.
	f.Output = slices.DeleteFunc(strings.Split(string(tail), "\n"), func(line string) bool { return strings.Trim(line, "- \r") == "" })
	f.Output = f.Output[max(len(f.Output)-lines, 0):]
	return f
}
