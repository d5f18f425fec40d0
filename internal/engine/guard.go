package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// A guard ends a loop of restarts from a checkpoint that crashes the program. It counts
// each load of a checkpoint in a record, and deletes that record once the program has
// reached its next save or Close.
type guard struct {
	records tier.Records
	store   string
	log     *slog.Logger
	limit   int // of crashes; negative if the guard is off
	loaded  int // on rank 0, the checkpoint whose load is counted, or 0
}

// admit counts the load of a checkpoint, and returns an error if the program has crashed too often
// after loading it. That error matches errSuspect and ErrSkip. It is collective.
func (g *guard) admit(t team.Team, sequence int) error {
	if g.limit < 0 {
		return nil
	}
	suspect, err := team.Decide(t, func() (bool, error) {
		if g.loaded == sequence {
			return false, nil // another tier's copy of it has been tried
		}
		g.survived()
		suspect, err := g.count(sequence)
		if err != nil {
			g.log.Warn("ckpt: cannot count this load", "err", err) // a full disk must not prevent a restore
		}
		return suspect, nil
	})
	if suspect {
		return fmt.Errorf("%w %d times after loading it; remove %s/%s to try again", errSuspect, g.limit, g.store, tier.SuspectRecord(sequence))
	}
	return err
}

var errSuspect = fmt.Errorf("%w: it crashed", errs.ErrSkip)

// count adds a load to the record of a checkpoint or, at the limit, sets the checkpoint aside.
func (g *guard) count(sequence int) (suspect bool, _ error) {
	if g.records.Has(tier.SuspectRecord(sequence)) {
		return true, nil
	}
	loads, err := g.records.Get(tier.LoadsRecord(sequence))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if len(loads) < g.limit {
		g.loaded = sequence
		return false, g.records.Put(tier.LoadsRecord(sequence), append(loads, '\n'))
	}
	if err := g.records.Put(tier.SuspectRecord(sequence), nil); err != nil {
		return true, err // the count stays, and sets the checkpoint aside again
	}
	g.loaded = sequence
	g.survived() // the count starts anew if someone removes the record
	return true, nil
}

// survived notes that the program has not crashed on what it loaded. It is local.
func (g *guard) survived() {
	if g.loaded == 0 {
		return
	}
	if err := g.records.Delete(tier.LoadsRecord(g.loaded)); err != nil {
		g.log.Warn("ckpt: cannot clear a count of loads", "err", err)
	}
	g.loaded = 0
}

// crashed leaves the load counted, although this rank goes on. It is local.
func (g *guard) crashed() { g.loaded = 0 }
