package inspect

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/home"
)

// Pin keeps a checkpoint from being pruned, under a label that replaces any earlier one.
func (c Checkpoint) Pin(label string) error {
	if err := c.inMain(); err != nil {
		return err
	}
	if err := c.store().Put(tier.PinRecord(c.Sequence), []byte(label)); err != nil {
		return err
	}
	if _, err := c.FS.Stat(c.Dir); err != nil { // A running job may have been faster.
		return errors.Join(c.Explain(err), c.store().Delete(tier.PinRecord(c.Sequence)))
	}
	return nil
}

// Unpin lets a pinned checkpoint, or a milestone, be pruned like any other.
func (c Checkpoint) Unpin() error {
	store := c.store()
	pin, milestone := tier.PinRecord(c.Sequence), tier.MilestoneRecord(c.Sequence)
	names, err := store.Names()
	if err != nil {
		return err
	}
	if !slices.Contains(names, pin) && !slices.Contains(names, milestone) {
		return errs.Mismatch("%s is neither pinned nor a milestone", c.Dir)
	}
	return errors.Join(store.Delete(pin), store.Delete(milestone))
}

// inMain returns an error unless the checkpoint lies in a store's own directory, where marks keep it.
func (c Checkpoint) inMain() error {
	if c.Sequence == 0 {
		return fmt.Errorf("%s is not in a store", c.Dir)
	}
	if c.State == directory.Local {
		return fmt.Errorf("%s %w", c.Dir, errLocal)
	}
	return nil
}

// Rollback makes a checkpoint the one that the next job restores. It pins it, and abandons the
// newer ones. It fails while a job writes the store, whose next save would undo it.
func (c Checkpoint) Rollback() (err error) {
	if err := c.inMain(); err != nil {
		return err
	}
	store, err := home.Open(directory.Config{
		Team: team.Solo, FS: c.FS, Clock: clock.System{}, Log: slog.New(slog.DiscardHandler), Dir: c.store().Dir,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	src, err := c.Open()
	if err == nil {
		err = errors.Join(c.mark(), src.CheckFiles())
	}
	if err != nil {
		return err
	}
	marks, err := store.Marks()
	if err != nil {
		return err
	}
	if marks.Suspect[c.Sequence] {
		return fmt.Errorf("the crash guard has set %s aside; remove %s first", c.Dir, tier.SuspectRecord(c.Sequence))
	}
	return marks.GoBack(store, c.Sequence, false)
}

// A Standing is a checkpoint's place in its store's campaign.
type Standing struct {
	// Kept is why the store's policy keeps it. It is empty outside a store's own directory.
	Kept      tier.Reason `json:"kept,omitempty"`
	Label     string      `json:"label,omitempty"` // of its pin
	Abandoned bool        `json:"abandoned,omitempty"`
}

// standings returns the standing of the target's checkpoints, as far as the store can be read.
func (t *Target) standings(known map[int]tier.Condition) func(Checkpoint) Standing {
	policy, _ := tier.ReadPolicy(t.Store) // Without one, a launch keeps or pins them all.
	reasons, _ := t.Store.Judge(policy.Keep, known)
	return func(c Checkpoint) (s Standing) {
		s.Abandoned = t.marks.Abandoned(c.Sequence)
		if c.State == directory.Committed {
			s.Kept = reasons[c.Sequence]
		}
		if s.Kept == tier.Pinned {
			label, _ := t.Store.Get(tier.PinRecord(c.Sequence)) // The pin holds even so.
			s.Label = string(label)
		}
		return s
	}
}
