package drill

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/cli/diff"
	"github.com/dustin/go-humanize/english"
)

// A Verdict answers whether restarts leave a program's results as they are.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
)

// A Reason says why a drill has not passed. docs/drill.md explains each.
type Reason string

// The reasons for which a drill fails.
const (
	Differs       Reason = "differs"
	StartsAfresh  Reason = "starts_afresh"
	RestartFails  Reason = "restart_fails"
	RestartHangs  Reason = "restart_hangs"
	EndsElsewhere Reason = "ends_elsewhere"
)

// The reasons for which it is inconclusive.
const (
	NotDeterministic Reason = "not_deterministic"
	DependsOnRanks   Reason = "depends_on_ranks"
	ProgramFails     Reason = "program_fails"
	NeverSaves       Reason = "never_saves"
	EndsEarly        Reason = "ends_early"
	NoCommonStep     Reason = "no_common_step"
	NeedsIDs         Reason = "needs_ids"
	NeverChanges     Reason = "never_changes"
	Unsuitable       Reason = "unsuitable"
)

func (r Reason) verdict() Verdict {
	if slices.Contains([]Reason{Differs, StartsAfresh, RestartFails, RestartHangs, EndsElsewhere}, r) {
		return Fail
	}
	return Inconclusive
}

// A Report is the outcome of a drill. Its JSON form is promised to users.
type Report struct {
	Verdict Verdict `json:"verdict"`
	Finding
	Seed uint64 `json:"seed"`
	// Interval is the CKPT_INTERVAL that held, which may be the program's own.
	Interval string `json:"interval,omitempty"`
	// Steps are those of the reference run's checkpoints.
	Steps []int `json:"steps"`
	// Compared counts the checkpoints after a restart that agree with the reference.
	Compared int   `json:"compared"`
	Runs     []Run `json:"runs"`
	// Notes say what the drill has left untested.
	Notes []string `json:"notes"`
	// Evidence is the drill's directory, if that was kept.
	Evidence string `json:"evidence,omitempty"`
}

// A Finding is what ends a drill. As an error, it travels up to [Options.Run].
type Finding struct {
	Reason     Reason      `json:"reason,omitempty"`
	Summary    string      `json:"summary"`
	Advice     string      `json:"advice,omitempty"`
	Difference *Difference `json:"difference,omitempty"`
	// Log is the file with the output of the launch that is to blame, and Output its last lines.
	Log    string   `json:"log,omitempty"`
	Output []string `json:"output,omitempty"`
}

func (f *Finding) Error() string { return f.Summary }

func found(reason Reason, format string, args ...any) *Finding {
	return &Finding{Reason: reason, Summary: fmt.Sprintf(format, args...)}
}

func (f *Finding) advise(advice string) *Finding {
	f.Advice = advice
	return f
}

// A Difference is the first pair of checkpoints that do not agree.
type Difference struct {
	Step int `json:"step"`
	// Restart is the step of the last restart before it.
	Restart *int  `json:"restart,omitempty"`
	Cause   Cause `json:"cause,omitempty"`
	// A is the reference's checkpoint, and B the other run's.
	A         string        `json:"a"`
	B         string        `json:"b"`
	Variables []diff.Result `json:"variables"` // only those that differ
}

// A Run takes the program from an empty store to its end, in one launch or several.
type Run struct {
	Name     string   `json:"name"`
	Launches []Launch `json:"launches"`
}

// A Launch is one execution of the command.
type Launch struct {
	Ranks    int    `json:"ranks"`              // 0 if it never opened the store
	Restored *int   `json:"restored,omitempty"` // the step
	Saved    *int   `json:"saved,omitempty"`    // the step of its last checkpoint
	Aim      Blow   `json:"aim,omitempty"`
	Ending   Ending `json:"ending"`
	Status   *int   `json:"status,omitempty"` // unless the drill has killed it
	// Signal and Recipient say which stop signal went to which program.
	Signal    string `json:"signal,omitempty"`
	Recipient string `json:"recipient,omitempty"`
	// RolledBack is the step to which the store was rolled back after a kill that came late.
	RolledBack *int `json:"rolled_back,omitempty"`
}

// A Blow is a way to interrupt a launch.
type Blow string

// The blows.
const (
	Kill       Blow = "kill"
	KillInSave Blow = "kill_in_save"
	Signal     Blow = "signal"
)

// An Ending is what really ended a launch.
type Ending string

// The endings.
const (
	Exited        Ending = "exited"
	Killed        Ending = "killed" // between saves
	KilledInSave  Ending = "killed_in_save"
	Stopped       Ending = "stopped"
	DiedOfSignal  Ending = "died_of_signal"
	IgnoredSignal Ending = "ignored_signal" // and was killed
	TooLate       Ending = "too_late"       // the blow came after the last save
	Cut           Ending = "cut"            // the drill had seen enough
	Hung          Ending = "hung"
)

// interrupts reports whether a restart follows.
func (e Ending) interrupts() bool {
	return slices.Contains([]Ending{Killed, KilledInSave, Stopped, DiedOfSignal, IgnoredSignal}, e)
}

// String tells the story of a launch in a line.
func (l Launch) String() string {
	text := "started"
	if l.Restored != nil {
		text = fmt.Sprint("restored step ", *l.Restored)
	}
	if l.Ranks > 0 {
		text += " on " + count(l.Ranks, "rank")
	}
	if l.Saved != nil {
		text += fmt.Sprint(", saved up to step ", *l.Saved)
	}
	signal := fmt.Sprintf("SIG%s to %s", l.Signal, l.Recipient)
	switch l.Ending {
	case Exited:
		text += fmt.Sprint(", exited with status ", *l.Status)
	case Killed:
		text += ", killed between saves"
	case KilledInSave:
		text += ", killed during the next save"
	case Stopped:
		text += ", stopped by " + signal
	case DiedOfSignal:
		text += ", died of " + signal
	case IgnoredSignal:
		text += ", went on after " + signal + ", killed"
	case TooLate:
		text += ", ended before it could be interrupted"
	case Cut:
		text += ", ended by the drill"
	case Hung:
		text += ", hung"
	}
	if l.RolledBack != nil {
		text += fmt.Sprint(", rolled back to step ", *l.RolledBack)
	}
	return text
}

func count(n int, noun string) string { return fmt.Sprint(n, " ", english.PluralWord(n, noun, "")) }
