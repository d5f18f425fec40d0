package directory

import (
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
)

// A ledger implements tier.Ledger. It keeps each manifest as the file ckpt-N.local, and
// takes its sequence numbers from the home's.
type ledger struct {
	home *Tier
	// lost has the checkpoints that this job could not put together. That is not noted
	// on disk, since their nodes may yet come back. The home's mutex guards it.
	lost map[int]bool
	// failed has the checkpoints whose commit failed. One that is listed nevertheless may be
	// whole and yet not durable, so it never counts as good. The home's mutex guards it.
	failed map[int]bool
}

// NewLedger returns the ledger that the directory keeps for a faster tier. It is local.
func (t *Tier) NewLedger() tier.Ledger { return &ledger{t, map[int]bool{}, map[int]bool{}} }

func (l *ledger) List() ([]tier.Entry, error) { return l.home.list(Local) }

func (l *ledger) Manifest(sequence int) (*format.Manifest, error) {
	m, _, err := l.home.Store.Manifest(Entry{sequence, Local})
	return m, err
}

func (l *ledger) Inspect(sequence int) (tier.Condition, error) {
	l.home.mu.Lock()
	defer l.home.mu.Unlock()
	return tier.Condition{Damaged: l.lost[sequence] || l.failed[sequence]}, nil
}

func (l *ledger) Mark(sequence int, damage error) {
	l.home.mu.Lock()
	defer l.home.mu.Unlock()
	l.lost[sequence] = damage != nil && l.home.lock != nil
}

// Reserve does not wait for deletions, because the data goes elsewhere.
func (l *ledger) Reserve(m *format.Manifest) error {
	l.home.mu.Lock()
	defer l.home.mu.Unlock()
	return l.home.reserveNew(m)
}

func (l *ledger) Commit(m *format.Manifest) error {
	t := l.home
	t.mu.Lock()
	defer t.mu.Unlock()
	partial, entry := t.PathOf(Entry{m.Sequence, Partial}), Entry{m.Sequence, Local}
	t.active[m.Sequence] = shared // any job that sees the entry may flush the checkpoint
	head, err := t.writeManifest(m, partial)
	if err == nil {
		err = t.publish(head, filepath.Join(partial, ManifestName), entry)
	}
	if err != nil {
		l.failed[m.Sequence] = true
		_ = t.FS.Remove(t.PathOf(entry)) // it may be there, and not be durable
		return err
	}
	delete(t.active, m.Sequence)
	if t.FS.Remove(partial) != nil {
		t.failed[m.Sequence] = shared
	}
	return nil
}

func (l *ledger) Abort(sequence int) { l.home.abort(sequence) }

func (l *ledger) Remove(sequences []int) (u tier.Usage, _ error) {
	t := l.home
	t.mu.Lock()
	defer t.mu.Unlock()
	entries, err := t.Entries()
	u.Last = t.last
	expired := make(map[int]bool, len(sequences))
	for _, sequence := range sequences {
		expired[sequence] = true
	}
	superseded := false // a newer checkpoint is committed
	for _, e := range entries {
		u.Last = max(u.Last, e.Sequence)
		switch {
		case e.State == Local && expired[e.Sequence]:
			t.warn("cannot prune", t.FS.Remove(t.PathOf(e)))
			delete(l.lost, e.Sequence)
			delete(l.failed, e.Sequence)
		case e.State == Local, e.State == Partial && !superseded: // a job that no lock keeps out may be writing it
			u.Live = append(u.Live, e.Sequence)
		}
		superseded = superseded || e.State == Committed || e.State == Local
	}
	return u, err
}
