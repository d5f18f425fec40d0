package tier

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
)

// Reserve is the part of [Attempt.Reserve] that all homes share. Rank 0 calls number, which gives
// a's manifest its sequence number and attempt, and the other ranks learn those.
//
// It returns the checkpoint whose files the attempt may share. If the attempt has to be written
// in full, as every fullEvery-th is, it makes the group forget that checkpoint. It is collective.
func Reserve(t team.Team, c Catalog, a *stage.Attempt, fullEvery int, number func() error) (previous int, _ error) {
	type reservation struct {
		Sequence int
		Attempt  string
		Full     bool
	}
	m := a.Manifest
	last, oldest, saves := a.Group.Span()
	r, err := team.Decide(t, func() (reservation, error) {
		if err := number(); err != nil {
			return reservation{}, err
		}
		full := saves == 0 || saves >= fullEvery || last >= m.Sequence || !sound(c, last, oldest)
		return reservation{m.Sequence, m.Attempt, full}, nil
	})
	if err != nil {
		return 0, err
	}
	m.Sequence, m.Attempt = r.Sequence, r.Attempt
	if r.Full {
		a.Group.Forget()
	}
	return last, nil
}

// sound reports whether the checkpoint numbered last exists, and neither it nor any since
// the one numbered oldest is known to be damaged. Only then may a new one share its files.
func sound(c Catalog, last, oldest int) bool {
	entries, err := c.List()
	for _, e := range entries {
		if e.Sequence < oldest {
			break
		}
		if condition, err := c.Inspect(e.Sequence); err != nil || condition.Damaged {
			return false
		}
	}
	return err == nil && slices.Contains(Sequences(entries), last)
}
