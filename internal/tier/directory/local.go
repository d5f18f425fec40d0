package directory

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
)

// Restorable returns the committed checkpoints and the records of local ones,
// newest first. Where a checkpoint is both, the record comes first.
func (s Store) Restorable() ([]Entry, error) {
	entries, err := s.Entries()
	return restorable(entries), err
}

func restorable(entries []Entry) []Entry {
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.State != Committed && e.State != Local })
	slices.SortFunc(entries, func(a, b Entry) int {
		if a.Sequence != b.Sequence {
			return b.Sequence - a.Sequence
		}
		return strings.Compare(string(b.State), string(a.State))
	})
	return entries
}

// Manifest returns the manifest of a restorable entry, and its bytes.
func (s Store) Manifest(e Entry) (*format.Manifest, []byte, error) {
	if e.State != Local {
		return ReadManifest(s.FS, s.PathOf(e))
	}
	return readManifest(s.FS, s.PathOf(e), true)
}

// CommitLocal makes a claimed attempt, which is safe in a local tier, the newest
// checkpoint: its manifest becomes the record. After an error, Abort it.
func (w *Writer) CommitLocal(m *format.Manifest) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	partial, record := w.PathOf(Entry{m.Sequence, Partial}), Entry{m.Sequence, Local}
	w.active[m.Sequence] = common // whoever sees the record may flush it
	head, err := w.writeManifest(m, partial)
	if err == nil {
		err = w.publish(head, filepath.Join(partial, ManifestName), record)
	}
	if err != nil {
		w.lost[m.Sequence] = true
		_ = w.FS.Remove(w.PathOf(record)) // it may be there, and not durable
		return err
	}
	if delete(w.active, m.Sequence); w.FS.Remove(partial) != nil {
		w.failed[m.Sequence] = common
	}
	return nil
}

// Reclaim creates the directory into which a local checkpoint is flushed, in place
// of any that an earlier flush has left. A damaged copy stays until the commit.
func (w *Writer) Reclaim(sequence int) error {
	w.lockAtRest()
	defer w.mu.Unlock()
	if _, err := w.replaceable(sequence); err != nil {
		return err
	}
	dir := w.PathOf(Entry{sequence, Partial})
	err := w.FS.Mkdir(dir)
	if errors.Is(err, fs.ErrExist) {
		w.discard(sequence)
		err = w.FS.Mkdir(dir)
	}
	if err == nil {
		err = w.stake(dir)
	}
	if err != nil {
		w.discard(sequence)
		return err
	}
	delete(w.failed, sequence)
	w.active[sequence] = common
	return nil
}

// Flushed reports whether the main directory holds a copy of a local checkpoint that
// is not known to be damaged. It goes by the disk, which people may have changed.
func (w *Writer) Flushed(sequence int) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.fence.check(); err != nil {
		return false, err
	}
	flushed, _, err := ReadManifest(w.FS, w.Path(sequence))
	if errors.Is(err, errs.ErrCorrupt) { // or absent
		delete(w.known, sequence)
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if record, _, err := w.Manifest(Entry{sequence, Local}); err == nil && record.Attempt != flushed.Attempt {
		return false, fmt.Errorf("%s holds another save, of step %d; move it out of the store to make way for step %d",
			w.Path(sequence), flushed.Step, record.Step)
	}
	c, err := w.inspect(sequence, w.known)
	return err == nil && !c.damaged, err
}

// A Retention says which local checkpoints keep their pieces.
type Retention struct {
	// Fast are those that stay in the first tier, and Slow those in the others.
	Fast, Slow []int
	// Last is the highest sequence number that was in use. Higher ones are left
	// over from checkpoints that were deleted by hand, or have been claimed since.
	Last int
}

// PruneLocal removes the records of local checkpoints that are not pinned, nor among
// the newest keep good checkpoints of any tier. Slower tiers keep spare more.
func (w *Writer) PruneLocal(keep, spare int, pinned []int) (kept Retention, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entries, err := w.Entries()
	// A job that no lock keeps out may be writing its pieces just now.
	for _, e := range entries {
		if kept.Last = max(kept.Last, e.Sequence); e.State == Committed || e.State == Local {
			break
		}
		if e.State == Partial {
			kept.Fast, kept.Slow = append(kept.Fast, e.Sequence), append(kept.Slow, e.Sequence)
		}
	}
	kept.Last = max(kept.Last, w.last)
	newer, last := 0, 0 // good checkpoints so far, and the oldest of them
	for _, e := range restorable(entries) {
		if e.State == Local {
			switch {
			case newer < keep || slices.Contains(pinned, e.Sequence):
				kept.Fast, kept.Slow = append(kept.Fast, e.Sequence), append(kept.Slow, e.Sequence)
			case newer < keep+spare:
				kept.Slow = append(kept.Slow, e.Sequence)
			default:
				w.warn("cannot prune", w.FS.Remove(w.PathOf(e)))
				delete(w.lost, e.Sequence)
			}
		}
		if e.Sequence != last && w.counts(e) {
			newer, last = newer+1, e.Sequence
		}
	}
	return kept, err
}

// counts reports whether nothing is known against a checkpoint.
func (w *Writer) counts(e Entry) bool {
	if w.Suspect(e.Sequence) {
		return false
	}
	if e.State == Local {
		return !w.lost[e.Sequence]
	}
	c, err := w.inspect(e.Sequence, w.known)
	return err == nil && !c.damaged
}
