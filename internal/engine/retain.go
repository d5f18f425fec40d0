package engine

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/tier"
)

// prune removes from each level the checkpoints that it no longer has to keep. It is
// collective over the teams of those levels, none of which may have an attempt in progress.
func (e *Engine) prune(levels []*Level) (err error) {
	for _, level := range levels {
		if level.Layout == nil {
			continue
		}
		var expired, spare []int
		switch {
		case e.team.Rank() != 0 || level.Keep <= 0:
		case level == e.home:
			expired = e.expiredAtHome()
		default:
			expired, spare = e.expired(level)
		}
		err = cmp.Or(err, level.Remove(expired, spare))
	}
	return err
}

// listHome returns the home's checkpoints, newest first, and their marks. Only rank 0 calls it.
func (e *Engine) listHome() ([]int, *tier.Marks, error) {
	entries, err := e.home.List()
	if err != nil || len(entries) == 0 {
		return nil, new(tier.Marks), err
	}
	marks, err := tier.ReadMarks(e.config.Home, entries[0].Sequence)
	return tier.Sequences(entries), marks, err
}

// expiredAtHome returns the checkpoints that the home need not keep. Only rank 0 calls it.
func (e *Engine) expiredAtHome() []int {
	sequences, marks, err := e.listHome()
	if err != nil {
		e.log.Warn("ckpt: cannot prune", "err", err)
		return nil
	}
	return marks.Prunable(sequences, e.home.Keep, e.home.Inspect)
}

// expired returns the checkpoints that a faster level need not keep at all, and those that it
// keeps only as spares. Only rank 0 calls it.
func (e *Engine) expired(level *Level) (expired, spare []int) {
	// If a flush ends after this line, its checkpoint merely stays until the next pruning.
	flushing := e.flusher.held()
	holders := map[int][]*Level{}
	var sequences, own []int
	marks := new(tier.Marks)
	for _, l := range e.config.Levels[slices.Index(e.config.Levels, level):] {
		entries, err := l.List()
		if err != nil {
			e.log.Warn("ckpt: cannot prune", "err", err)
			return nil, nil
		}
		for _, entry := range entries {
			if l != level && entry.Sequence < own[len(own)-1] {
				break // only newer checkpoints can make one of the level's expire
			}
			if holders[entry.Sequence] == nil {
				sequences = append(sequences, entry.Sequence)
			}
			holders[entry.Sequence] = append(holders[entry.Sequence], l)
		}
		if l != level {
			continue
		}
		own = tier.Sequences(entries)
		if len(own) == 0 {
			return nil, nil
		}
		if e.holdsNewest(level, own) {
			break // the slower levels and the marks, whose lists may be very long, cannot change the outcome
		}
		if marks, err = tier.ReadMarks(e.config.Home, own[0]); err != nil {
			e.log.Warn("ckpt: cannot prune", "err", err)
			return nil, nil
		}
	}
	slices.SortFunc(sequences, func(a, b int) int { return b - a })
	// Only the home keeps a checkpoint for the sake of its marks.
	beyond := func(keep int) []int {
		list := new(tier.Marks).Prunable(sequences, keep, func(sequence int) (tier.Condition, error) {
			return tier.Condition{Damaged: marks.Abandoned(sequence) || !e.isGood(holders[sequence], sequence)}, nil
		})
		return slices.DeleteFunc(list, func(n int) bool { return holders[n][0] != level || slices.Contains(flushing, n) })
	}
	if level.Spare == 0 {
		return beyond(level.Keep), nil
	}
	return beyond(level.Keep + level.Spare), beyond(level.Keep)
}

// holdsNewest reports whether a faster level, which lists the given checkpoints, has good copies
// of all the newest ones that it is to keep.
func (e *Engine) holdsNewest(level *Level, sequences []int) bool {
	if e.flusher.newest.level != level {
		return false
	}
	for age, sequence := range sequences[:min(len(sequences), level.Keep+level.Spare)] {
		if sequence != e.flusher.newest.sequence-age || !e.isGood([]*Level{level}, sequence) {
			return false
		}
	}
	return true
}

// isGood reports whether a restore could use a checkpoint, of which the given levels have a copy.
func (e *Engine) isGood(holders []*Level, sequence int) bool {
	return !e.config.Home.Has(tier.SuspectRecord(sequence)) && slices.ContainsFunc(holders, func(l *Level) bool {
		c, err := l.Inspect(sequence)
		return err == nil && !c.Damaged
	})
}
