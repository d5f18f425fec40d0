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
		if e.team.Rank() == 0 && level.Keep > 0 {
			expired, spare = e.expired(level)
		}
		err = cmp.Or(err, level.Remove(expired, spare))
	}
	return err
}

// expired returns the checkpoints that a level need not keep at all, and those that it
// keeps only as spares. Only rank 0 calls it.
func (e *Engine) expired(level *Level) (expired, spare []int) {
	// If a flush ends after this line, its checkpoint merely stays until the next pruning.
	pinned := e.flusher.pinned()
	holders := map[int][]*Level{}
	var sequences []int
	for _, l := range e.config.Levels[slices.Index(e.config.Levels, level):] {
		entries, err := l.List()
		if err != nil {
			e.log.Warn("ckpt: cannot prune", "err", err)
			return nil, nil
		}
		for _, entry := range entries {
			if holders[entry.Sequence] == nil {
				sequences = append(sequences, entry.Sequence)
			}
			holders[entry.Sequence] = append(holders[entry.Sequence], l)
		}
	}
	slices.SortFunc(sequences, func(a, b int) int { return b - a })
	for len(sequences) > 0 && holders[sequences[len(sequences)-1]][0] != level {
		sequences = sequences[:len(sequences)-1] // only newer checkpoints can make one of the level's expire
	}
	beyond := func(keep int) []int {
		list := tier.Expired(sequences, keep, func(sequence int) (tier.Condition, error) {
			return e.condition(level, holders[sequence], sequence)
		})
		return slices.DeleteFunc(list, func(n int) bool { return holders[n][0] != level || level != e.home && slices.Contains(pinned, n) })
	}
	if level.Spare == 0 {
		return beyond(level.Keep), nil
	}
	return beyond(level.Keep + level.Spare), beyond(level.Keep)
}

// condition tells the pruning of a level whether a checkpoint is good. Holders are the
// levels that have a copy of it.
func (e *Engine) condition(level *Level, holders []*Level, sequence int) (tier.Condition, error) {
	suspect := e.config.Home.Has(tier.SuspectRecord(sequence))
	switch {
	case level == e.home && suspect:
		return tier.Condition{}, tier.ErrSuspect // it stays for people to look into
	case level == e.home:
		return level.Inspect(sequence)
	}
	good := slices.ContainsFunc(holders, func(l *Level) bool {
		c, err := l.Inspect(sequence)
		return err == nil && !c.Damaged
	})
	return tier.Condition{Damaged: suspect || !good}, nil
}
