package directory

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Config describes the directory of a store, as one rank sees it.
type Config struct {
	Team     team.Team
	FS       vfs.FS
	Clock    clock.Clock
	Log      *slog.Logger
	Dir      string
	ReadOnly bool
	// Incremental lets a checkpoint share files with the one before, except that every
	// FullEvery-th is written in full.
	Incremental bool
	FullEvery   int
}

// A Tier is a directory that a job has open. It implements tier.Home.
type Tier struct {
	Store
	*Journal // nil unless this is rank 0 of a job that writes the store
	config   Config

	// These are set only on rank 0, and only if the job writes the store.
	lock      *lock
	fence     *fence // which is also the Store's FS
	token     []byte // tells this job's attempts from those of another
	inherited int    // the highest sequence number when the store was opened
	eraser    task.Runner

	// A flush goes on beside the next saves, which use the ledger.
	mu     sync.Mutex
	last   int                    // the highest sequence number that was seen or reserved
	active map[int]ownership      // this job's attempts that are in progress
	failed map[int]ownership      // this job's attempts that may have left debris
	known  map[int]tier.Condition // cached from the manifests; also damage that could not be marked on disk
	// tidy says that the last reservation saw no debris, and that this job has retired nothing
	// since. It spares a store that keeps everything the listing of a sweep.
	tidy bool
}

func newTier(c Config) *Tier {
	return &Tier{
		Store: Store{FS: c.FS, Dir: c.Dir}, config: c,
		active: map[int]ownership{}, failed: map[int]ownership{}, known: map[int]tier.Condition{},
	}
}

// Open returns the tier of a directory. Unless that is read-only, it creates the directory
// if needed, locks it, and clears the debris of dead jobs. It is collective.
func Open(c Config) (*Tier, error) {
	t := newTier(c)
	if c.ReadOnly {
		return t, nil
	}
	if err := team.OnFirst(c.Team, t.openForWriting); err != nil {
		_ = t.Close() // all ranks must return the same error
		return nil, err
	}
	return t, nil
}

func (t *Tier) openForWriting() (err error) {
	if err := vfs.MkdirAll(t.FS, t.Dir); err != nil {
		return err
	}
	if _, err := t.Entries(); err != nil { // before the lock file lands in a wrong place
		return err
	}
	if t.lock, err = t.awaitLock(); err != nil {
		return err
	}
	if t.fence, err = newFence(t.Store, t.lock.file); err != nil {
		return err
	}
	t.FS, t.locked, t.token = t.fence, true, []byte(rand.Text())
	t.Journal = NewJournal(t.Store)
	entries, err := t.Entries()
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		t.inherited = entries[0].Sequence
	}
	if t.last, err = t.ResumeNumbering(entries); err != nil {
		return err
	}
	t.sweep()
	return nil
}

// Close implements tier.Tier.
func (t *Tier) Close() error {
	<-t.Idle()
	t.Journal.Close()
	if t.lock == nil {
		return nil
	}
	return t.lock.release()
}

// List implements tier.Catalog.
func (t *Tier) List() ([]tier.Entry, error) { return t.Listed(Committed) }

// Manifest implements tier.Catalog.
func (t *Tier) Manifest(sequence int) (*format.Manifest, error) {
	if t.fence != nil {
		if err := t.fence.check(); err != nil {
			return nil, err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.loadManifest(sequence)
}

// loadManifest reads a manifest, and brings what is known of its checkpoint up to date.
func (t *Tier) loadManifest(sequence int) (*format.Manifest, error) {
	m, _, err := ReadManifest(t.FS, t.Path(sequence))
	switch {
	case errors.Is(err, errs.ErrCorrupt):
		delete(t.known, sequence)
	case err == nil && !t.known[sequence].Damaged:
		t.known[sequence] = tier.ConditionOf(m)
	}
	return m, err
}

// Inspect implements tier.Catalog.
func (t *Tier) Inspect(sequence int) (tier.Condition, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inspect(sequence)
}

func (t *Tier) inspect(sequence int) (tier.Condition, error) {
	if _, ok := t.known[sequence]; !ok {
		if _, err := t.loadManifest(sequence); errors.Is(err, errs.ErrCorrupt) {
			return tier.Condition{Damaged: true}, nil
		} else if err != nil {
			return tier.Condition{}, err
		}
	}
	c := t.known[sequence]
	_, marked, err := Damage(t.FS, t.Path(sequence))
	c.Damaged = c.Damaged || marked
	return c, err
}

// Mark implements tier.Catalog.
func (t *Tier) Mark(sequence int, damage error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.lock == nil:
	case damage != nil:
		t.known[sequence] = tier.Condition{Damaged: true} // the mark may not fit on the disk
		t.warn("cannot mark a damaged checkpoint", MarkDamaged(t.FS, t.Path(sequence), damage))
	case t.failed[sequence] != exclusive: // a checkpoint whose commit failed may be whole and yet not durable
		delete(t.known, sequence)
		t.warn("cannot clear a mark of damage", ClearDamage(t.FS, t.Path(sequence)))
	}
}

// warn logs a failure that costs only space or time.
func (t *Tier) warn(what string, err error) {
	if err != nil {
		t.config.Log.Warn("ckpt: "+what, "err", err)
	}
}
