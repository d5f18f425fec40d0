package bucket

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// NewLedger returns the ledger that the bucket keeps for a faster tier. It is local.
func (t *Tier) NewLedger() tier.Ledger {
	return directory.NewLedger(t.Store.Store, t.config.Log, t.lease != nil, bookkeeper{t})
}

// A bookkeeper implements directory.Bookkeeper. An attempt has a marker, as any other does.
type bookkeeper struct{ *Tier }

func (b bookkeeper) Reserve(m *format.Manifest) error { return b.reserveNew(m, reservation{}) }

func (b bookkeeper) Commit(m *format.Manifest) error {
	return b.commit(m, b.entry(m.Sequence, directory.Local))
}

// Abort does not sweep, because a flush may be reserving its number just now.
func (b bookkeeper) Abort(sequence int) { b.end(sequence, true) }

// Census leaves out the attempts that are over, whose markers stay until the next sweep.
func (b bookkeeper) Census() ([]directory.Entry, int, error) {
	last, running := b.attempts()
	entries, err := b.Entries()
	if b.lease != nil {
		entries = slices.DeleteFunc(entries, func(e directory.Entry) bool { return e.State == directory.Partial && !running(e.Sequence) })
	}
	// A writer that has lost its lease must not have the files of the next one deleted.
	if err == nil && b.lease != nil {
		err = b.lease.check()
	}
	return entries, last, err
}
