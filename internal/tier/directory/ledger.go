package directory

import (
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// A Bookkeeper is the part of a ledger that each kind of home does in its own way.
type Bookkeeper interface {
	// Reserve, Commit and Abort are those of tier.Ledger. Commit creates the entry ckpt-N.local.
	Reserve(m *format.Manifest) error
	Commit(m *format.Manifest) error
	Abort(sequence int)
	// Census returns the store's entries, and the highest sequence number that the home has given out.
	Census() (entries []Entry, last int, _ error)
}

// A ledger implements tier.Ledger. It keeps each manifest as the file ckpt-N.local, and
// takes its sequence numbers from the home's.
type ledger struct {
	Bookkeeper
	store  Store
	log    *slog.Logger
	writes bool

	mu sync.Mutex
	// lost has the checkpoints that this job could not put together. That is not noted
	// on disk, since their nodes may yet come back.
	lost map[int]bool
	// failed has the checkpoints whose commit failed. One that is listed nevertheless may be
	// whole and yet not durable, so it never counts as good.
	failed map[int]bool
}

// NewLedger returns the ledger of a store, given whether the caller writes that.
func NewLedger(s Store, log *slog.Logger, writes bool, b Bookkeeper) tier.Ledger {
	return &ledger{Bookkeeper: b, store: s, log: log, writes: writes, lost: map[int]bool{}, failed: map[int]bool{}}
}

func (l *ledger) List() ([]tier.Entry, error) { return l.store.Listed(Local) }

func (l *ledger) Manifest(sequence int) (*format.Manifest, error) {
	m, _, err := l.store.Manifest(Entry{sequence, Local})
	return m, err
}

func (l *ledger) Inspect(sequence int) (tier.Condition, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return tier.Condition{Damaged: l.lost[sequence] || l.failed[sequence]}, nil
}

func (l *ledger) Mark(sequence int, damage error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost[sequence] = damage != nil && l.writes
}

func (l *ledger) Commit(m *format.Manifest) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.Bookkeeper.Commit(m)
	if err != nil {
		l.failed[m.Sequence] = true
		_ = l.store.FS.Remove(l.store.PathOf(Entry{m.Sequence, Local})) // it may be there, and not be durable
	}
	return err
}

func (l *ledger) Remove(sequences []int) (u tier.Usage, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var entries []Entry
	if entries, u.Last, err = l.Census(); err != nil {
		return u, err
	}
	expired := make(map[int]bool, len(sequences))
	for _, sequence := range sequences {
		expired[sequence] = true
	}
	superseded := false // a newer checkpoint is committed
	for _, e := range entries {
		u.Last = max(u.Last, e.Sequence)
		switch {
		case e.State == Local && expired[e.Sequence]:
			l.warn("cannot prune", l.store.FS.Remove(l.store.PathOf(e)))
			delete(l.lost, e.Sequence)
			delete(l.failed, e.Sequence)
		case e.State == Local, e.State == Partial && !superseded: // a job that no lock keeps out may be writing it
			u.Live = append(u.Live, e.Sequence)
		}
		superseded = superseded || e.State == Committed || e.State == Local
	}
	return u, nil
}

func (l *ledger) warn(what string, err error) {
	if err != nil {
		l.log.Warn("ckpt: "+what, "err", err)
	}
}

// NewLedger returns the ledger that the directory keeps for a faster tier. It is local.
func (t *Tier) NewLedger() tier.Ledger {
	return NewLedger(t.Store, t.config.Log, t.lock != nil, bookkeeper{t})
}

type bookkeeper struct{ *Tier }

// Reserve does not wait for deletions, because the data goes elsewhere.
func (b bookkeeper) Reserve(m *format.Manifest) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reserveNew(m)
}

func (b bookkeeper) Commit(m *format.Manifest) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	partial := b.PathOf(Entry{m.Sequence, Partial})
	b.active[m.Sequence] = shared // any job that sees the entry may flush the checkpoint
	head, err := b.writeManifest(m, partial)
	if err == nil {
		err = b.publish(head, filepath.Join(partial, ManifestName), Entry{m.Sequence, Local})
	}
	if err != nil {
		return err
	}
	delete(b.active, m.Sequence)
	if b.FS.Remove(partial) != nil {
		b.failed[m.Sequence] = shared
	}
	return nil
}

func (b bookkeeper) Abort(sequence int) { b.abort(sequence) }

func (b bookkeeper) Census() ([]Entry, int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	entries, err := b.Entries()
	return entries, b.last, err
}
