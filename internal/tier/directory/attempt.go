package directory

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Where locks do not work, another job may take an attempt for debris, and make a
// directory of the same name. So an attempt's manifest file holds this job's token from
// the start, and a commit makes sure that the directory it has renamed is its own.

// An ownership says who can commit a checkpoint under an attempt's number.
type ownership int

const (
	shared    ownership = iota + 1 // any job, because any may flush a checkpoint of the ledger
	exclusive                      // only this job
)

// An attempt implements tier.Attempt.
type attempt struct {
	tier     *Tier
	manifest *format.Manifest // on rank 0, once its directory exists
}

// Begin implements tier.Tier. The directory is the last resort, so it is always tried.
func (t *Tier) Begin(int, int64) (tier.Attempt, error) { return &attempt{tier: t}, nil }

func (at *attempt) Reserve(a *stage.Attempt) error {
	t, m := at.tier, a.Manifest
	previous, err := tier.Reserve(t.config.Team, t, a, t.config.FullEvery, func() error {
		t.lockWhenIdle() // the attempt may need the space that is being freed
		defer t.mu.Unlock()
		reserve := t.reserveNew
		if m.Sequence > 0 {
			reserve = t.reserveCopy
		}
		err := reserve(m)
		if err == nil {
			at.manifest = m
		}
		return err
	})
	if err != nil {
		return err
	}
	a.FS, a.Dir, m.Incremental = t.FS, t.PathOf(Entry{m.Sequence, Partial}), t.config.Incremental
	return a.Group.Link(a, t.Path(previous))
}

// reserveNew gives m the next sequence number, and creates the directory of its attempt.
// The caller holds the mutex.
func (t *Tier) reserveNew(m *format.Manifest) error {
	sequence := t.last + 1
	dir := t.PathOf(Entry{sequence, Partial})
	err := t.FS.Mkdir(dir)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w: it has created %s", errs.ErrLocked, dir)
	}
	if errors.Is(err, errs.ErrLocked) {
		return err
	}
	if err == nil {
		err = t.checkAlone(sequence)
	}
	if err == nil {
		err = t.writeToken(dir)
	}
	if err != nil {
		_ = t.FS.Remove(dir) // if it stays, the next attempt takes the number after it
		if !errors.Is(err, errs.ErrLocked) {
			t.last = sequence
			t.discard(sequence)
		}
		return err
	}
	t.last, t.active[sequence] = sequence, exclusive
	m.Sequence, m.Attempt = sequence, rand.Text()
	return nil
}

// reserveCopy creates the directory for a copy of another tier's checkpoint, in place of
// any that an earlier attempt has left. A damaged copy stays until the new one is
// committed. The caller holds the mutex.
func (t *Tier) reserveCopy(m *format.Manifest) error {
	if _, err := t.replaceable(m.Sequence); err != nil {
		return err
	}
	dir := t.PathOf(Entry{m.Sequence, Partial})
	err := t.FS.Mkdir(dir)
	if errors.Is(err, fs.ErrExist) {
		t.discard(m.Sequence)
		err = t.FS.Mkdir(dir)
	}
	if err == nil {
		err = t.writeToken(dir)
	}
	if err != nil {
		t.discard(m.Sequence)
		return err
	}
	delete(t.failed, m.Sequence)
	t.last, t.active[m.Sequence] = max(t.last, m.Sequence), shared
	return nil
}

// checkAlone notices a second writer that the lock did not keep out, and any debris.
func (t *Tier) checkAlone(reserved int) error {
	entries, err := t.Entries()
	t.tidy = err == nil && !slices.ContainsFunc(entries, func(e Entry) bool {
		return e.State == Pruned || e.State == Partial && e.Sequence != reserved && t.active[e.Sequence] == 0
	})
	for _, e := range entries {
		if e.Sequence >= reserved && e != (Entry{reserved, Partial}) {
			return fmt.Errorf("%w: it has created %s", errs.ErrLocked, t.PathOf(e))
		}
	}
	return err
}

// writeToken marks the directory of a new attempt as this job's.
func (t *Tier) writeToken(dir string) error {
	f, err := t.FS.Open(filepath.Join(dir, ManifestName), vfs.Create)
	if err != nil {
		return err
	}
	return cmp.Or(vfs.WriteFull(f, t.token, 0), f.Close())
}

// Seal has nothing to add: the layout has made the files durable.
func (at *attempt) Seal(err error) error { return err }

func (at *attempt) Source(m *format.Manifest) *fetch.Source { return at.tier.Source(m.Sequence, m) }

func (at *attempt) Abort() {
	if at.manifest != nil {
		at.tier.abort(at.manifest.Sequence)
	}
}

// abort removes a failed attempt, and waits for that. What it cannot remove, a later
// sweep does.
func (t *Tier) abort(sequence int) {
	t.lockWhenIdle()
	t.fail(sequence)
	t.mu.Unlock()
	<-t.Idle()
}

// discard is abort for a caller that holds the mutex.
func (t *Tier) discard(sequence int) {
	t.fail(sequence)
	<-t.Idle()
}

func (t *Tier) fail(sequence int) {
	t.failed[sequence] = max(t.active[sequence], shared)
	delete(t.active, sequence)
	t.sweep()
}
