package bucket

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// An attempt implements tier.Attempt.
type attempt struct {
	tier     *Tier
	manifest *format.Manifest // on rank 0, once its marker exists
}

// Begin implements tier.Tier. A bucket always has room.
func (t *Tier) Begin(int, int64) (tier.Attempt, error) { return &attempt{tier: t}, nil }

func (at *attempt) Reserve(a *stage.Attempt) error {
	t, m := at.tier, a.Manifest
	previous, err := tier.Reserve(t.config.Team, t, a, t.config.FullEvery, func() error {
		reserve := t.reserveNew
		if m.Sequence > 0 {
			reserve = t.reserveCopy
		}
		err := reserve(m, reservation{a.Group.Leaders().Size()})
		if err == nil {
			at.manifest = m
		}
		return err
	})
	if err != nil {
		return err
	}
	a.FS, a.Dir, m.Incremental = t.FS, t.Path(m.Sequence), t.config.Incremental
	return a.Group.Link(a, t.Path(previous))
}

// reserveNew gives m the next sequence number, and puts the marker of its attempt.
func (t *Tier) reserveNew(m *format.Manifest, r reservation) error {
	for {
		t.mu.Lock()
		t.last++
		sequence := t.last
		t.active[sequence] = true
		t.mu.Unlock()
		err := t.claim(sequence, r)
		if err == nil {
			m.Sequence, m.Attempt = sequence, rand.Text()
			return nil
		}
		t.end(sequence, true)
		if !errors.Is(err, fs.ErrExist) { // Only a writer that has lost its lease can have been faster.
			return err
		}
	}
}

// claim puts the marker of an attempt. If the lease still holds after that, no other job has used the number since.
func (t *Tier) claim(sequence int, r reservation) error {
	if t.lease.lost.Load() { // The marker would be debris.
		return cmp.Or(t.lease.check(), errs.ErrLocked)
	}
	data, _ := json.Marshal(r) // It has only a number.
	marker := t.entry(sequence, directory.Partial)
	err := create(marker, marker.key, data)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return failure("reserve", t.Path(sequence), err)
	}
	return cmp.Or(t.lease.check(), err)
}

// reserveCopy puts the marker for a copy of another tier's checkpoint. Both share their keys with
// whatever an earlier attempt has left, or a damaged copy, so that goes first.
func (t *Tier) reserveCopy(m *format.Manifest, r reservation) error {
	<-t.Idle()
	t.mu.Lock()
	t.last, t.active[m.Sequence] = max(t.last, m.Sequence), true
	t.mu.Unlock()
	err := t.clear(m.Sequence)
	if err == nil {
		err = t.claim(m.Sequence, r)
	}
	if err != nil {
		t.end(m.Sequence, true)
	}
	return err
}

// clear removes all traces of a checkpoint, unless it is whole.
func (t *Tier) clear(sequence int) error {
	names, err := t.root.names(tier.Name(sequence))
	if err != nil {
		return failure("list", t.Dir, err)
	}
	if c := (census{names: names}); !c.marked(sequence, directory.Partial) && !c.marked(sequence, directory.Pruned) && !c.hasObjects(sequence) {
		return nil
	}
	c, err := t.census()
	if err = cmp.Or(err, t.lease.check()); err != nil {
		return err
	}
	if slices.Contains(c.entries, directory.Entry{Sequence: sequence, State: directory.Committed}) {
		if condition, err := t.Inspect(sequence); err != nil || !condition.Damaged {
			return cmp.Or(err, fmt.Errorf("%w: it has flushed %s", errs.ErrLocked, t.Path(sequence)))
		}
	}
	if err := t.retire(sequence); err != nil {
		return err
	}
	lent := t.loansFrom(c, sequence)
	empty, err := t.erase(c, lent, sequence)
	if err == nil && !empty {
		err = errors.New("it holds objects that are not the library's")
		if len(lent.names[sequence]) > 0 {
			err = errors.New("a later checkpoint shares objects that a new copy would overwrite")
		}
	}
	if err != nil {
		return failure("replace", t.Path(sequence), err)
	}
	t.mu.Lock()
	delete(t.damaged, sequence)
	t.mu.Unlock()
	return failure("replace", t.Path(sequence), t.root.Delete(t.entry(sequence, directory.Pruned).key))
}

// end notes that an attempt is over, and whether it may have left debris.
func (t *Tier) end(sequence int, untidy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.active, sequence)
	t.untidy = t.untidy || untidy
}

// Seal has nothing to add: an object is durable once it exists.
func (at *attempt) Seal(err error) error { return err }

func (at *attempt) Commit() error {
	t, m := at.tier, at.manifest
	if err := t.commit(m, t.entry(m.Sequence, directory.Committed).child(directory.ManifestName)); err != nil {
		return err
	}
	t.note(m.Sequence, m)
	return nil
}

// commit puts a manifest, and ends its attempt.
func (t *Tier) commit(m *format.Manifest, at place) error {
	data, err := format.EncodeManifest(m)
	if err != nil {
		return err
	}
	err = create(at, at.key, data)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w: it has committed %s", errs.ErrLocked, t.Path(m.Sequence))
	}
	if err != nil {
		return failure("commit", t.Path(m.Sequence), err)
	}
	// A writer that has taken over may have cleared the attempt away, or gone on from an older checkpoint.
	if err := t.lease.check(); err != nil {
		return err
	}
	err = t.root.Delete(t.entry(m.Sequence, directory.Partial).key)
	t.warn("cannot remove the marker of a committed checkpoint", err)
	t.end(m.Sequence, err != nil)
	return nil
}

func (at *attempt) Source(m *format.Manifest) *fetch.Source { return at.tier.Source(m.Sequence, m) }

// Abort leaves the checkpoint if its manifest has arrived after all, since it is then whole and durable.
func (at *attempt) Abort() {
	if at.manifest != nil {
		at.tier.abort(at.manifest.Sequence)
	}
}

func (t *Tier) abort(sequence int) {
	t.end(sequence, true)
	t.sweep()
	<-t.Idle()
}
