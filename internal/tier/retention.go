package tier

import "time"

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

// Expired returns those of the sequence numbers, which are newest first, that are not
// needed in order to keep the given number of good checkpoints.
//
// If the newest is incremental, one checkpoint that shares no file with it stays too. A
// damaged checkpoint does not count as kept, and expires once enough newer ones are
// good. One that inspect returns an error for does not count either, and never expires.
func Expired(sequences []int, keep int, inspect func(sequence int) (Condition, error)) (expired []int) {
	if len(sequences) <= keep {
		return nil
	}
	var newest Condition
	kept, independent := 0, false
	for _, sequence := range sequences {
		c, err := inspect(sequence)
		switch {
		case err != nil:
		case c.Damaged:
			if kept >= keep {
				expired = append(expired, sequence)
			}
		case kept < keep, !independent && c.Sequence < newest.Oldest:
			if kept == 0 {
				newest = c
			}
			kept++
			independent = independent || !newest.Incremental || c.Sequence < newest.Oldest
		default:
			expired = append(expired, sequence)
		}
	}
	return expired
}

// Sequences returns the sequence numbers of entries.
func Sequences(entries []Entry) []int {
	sequences := make([]int, len(entries))
	for i, e := range entries {
		sequences[i] = e.Sequence
	}
	return sequences
}
