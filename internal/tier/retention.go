package tier

import (
	"cmp"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
)

// AbandonedAfter is how long another job's attempt must lie untouched before it is
// deleted without proof that the job is dead.
const AbandonedAfter = 15 * time.Minute

// A Condition is what pruning needs to know of a checkpoint.
type Condition struct {
	Damaged bool
	// Incremental says that it may share files with older checkpoints, back to the one
	// numbered Oldest. Sequence is the number that it was written under.
	Incremental      bool
	Sequence, Oldest int
}

// A Reason says why pruning keeps a checkpoint, or that it does not.
type Reason string

// The reasons.
const (
	Recent    Reason = "recent"    // It is among the newest good ones.
	Pinned    Reason = "pinned"    // It has a PinRecord.
	Milestone Reason = "milestone" // It has a MilestoneRecord.
	// Independent is the one that shares no file with the newest, if that is incremental.
	Independent Reason = "independent"
	Suspect     Reason = "suspect" // It stays for people to look into.
	Unknown     Reason = "unknown" // It cannot be inspected, so it might be good.
	// Outgoing is one that is damaged or abandoned. It stays until enough newer ones are good.
	Outgoing Reason = "outgoing"

	Expired  Reason = "expired"  // It is good, but not needed.
	Replaced Reason = "replaced" // It was Outgoing.
)

// Prunes reports whether a checkpoint with this reason is to go.
func (r Reason) Prunes() bool { return r == Expired || r == Replaced }

// Judge returns the reason for each of the sequence numbers, which are newest first, so that
// the given number of good checkpoints is kept. That may be KeepAll. Damaged, abandoned and suspect
// ones do not count as kept. This is the one rule by which jobs and commands prune.
func (m *Marks) Judge(sequences []int, keep int, inspect func(sequence int) (Condition, error)) []Reason {
	reasons := make([]Reason, len(sequences))
	var newest Condition
	kept, independent := 0, false
	judge := func(sequence int) Reason {
		enough := keep != KeepAll && kept >= keep
		if m.Suspect[sequence] {
			return Suspect
		}
		if enough && independent && m.holds(sequence) != "" {
			return Expired // A long campaign has many of these, and they need no look.
		}
		c, err := inspect(sequence)
		switch unwanted := c.Damaged || m.Abandoned(sequence); {
		case err != nil:
			return Unknown
		case unwanted && enough:
			return Replaced
		case unwanted:
			return Outgoing
		case enough && (independent || c.Sequence >= newest.Oldest):
			return Expired
		}
		if kept == 0 {
			newest = c
		}
		kept++
		independent = independent || !newest.Incremental || c.Sequence < newest.Oldest
		if enough {
			return Independent
		}
		return Recent
	}
	for i, sequence := range sequences {
		reasons[i] = judge(sequence)
		reasons[i] = cmp.Or(m.holds(sequence), reasons[i])
	}
	return reasons
}

// holds returns the mark that keeps a checkpoint for good, if it has one.
func (m *Marks) holds(sequence int) Reason {
	switch {
	case m.Pinned[sequence]:
		return Pinned
	case m.Milestone[sequence]:
		return Milestone
	}
	return ""
}

// Prunable returns those of the sequence numbers that [Marks.Judge] lets go.
func (m *Marks) Prunable(sequences []int, keep int, inspect func(sequence int) (Condition, error)) (list []int) {
	if keep == KeepAll || len(sequences) <= keep {
		return nil
	}
	for i, reason := range m.Judge(sequences, keep, inspect) {
		if reason.Prunes() {
			list = append(list, sequences[i])
		}
	}
	return list
}

// Sequences returns the sequence numbers of entries.
func Sequences(entries []Entry) []int {
	sequences := make([]int, len(entries))
	for i, e := range entries {
		sequences[i] = e.Sequence
	}
	return sequences
}

// ConditionOf returns the condition of a checkpoint that is not known to be damaged.
func ConditionOf(m *format.Manifest) Condition {
	return Condition{Incremental: m.Incremental, Sequence: m.Sequence, Oldest: m.Oldest()}
}
