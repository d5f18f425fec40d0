package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/index"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// abandonedAfter is how long an attempt must lie untouched before it is cleared
// without proof that its writer is dead.
const abandonedAfter = 15 * time.Minute

// A Writer adds checkpoints to a store. One goroutine uses it at a time.
type Writer struct {
	Store
	log       *slog.Logger
	lock      *lock
	inherited int          // the highest sequence number at opening
	last      int          // the highest that this writer has seen or claimed
	failed    map[int]bool // its own attempts that may have left debris
	known     map[int]summary
	erasing   sync.WaitGroup
}

// OpenWriter creates the store if needed, locks it and clears the debris of dead jobs.
func (s Store) OpenWriter(log *slog.Logger) (*Writer, error) {
	if err := vfs.MkdirAll(s.FS, s.Dir); err != nil {
		return nil, err
	}
	if _, err := s.Entries(); err != nil { // before the lock file lands in a wrong place
		return nil, err
	}
	l, err := s.lock()
	if err != nil {
		return nil, err
	}
	entries, err := s.Entries()
	if err != nil {
		return nil, errors.Join(err, l.release())
	}
	w := &Writer{Store: s, log: log, lock: l, failed: map[int]bool{}, known: map[int]summary{}}
	if len(entries) > 0 {
		w.inherited, w.last = entries[0].Sequence, entries[0].Sequence
	}
	w.sweep()
	return w, nil
}

// Close waits for background deletion and unlocks the store.
func (w *Writer) Close() error {
	w.Wait()
	return w.lock.release()
}

// Wait returns once retired checkpoints are deleted.
func (w *Writer) Wait() { w.erasing.Wait() }

// Claim creates the directory of a new attempt and returns its sequence number.
func (w *Writer) Claim() (int, error) {
	w.Wait()
	sequence := w.last + 1
	dir := w.PathOf(Entry{sequence, Partial})
	err := w.FS.Mkdir(dir)
	if errors.Is(err, fs.ErrExist) {
		return 0, fmt.Errorf("%w: it has created %s", errs.ErrLocked, dir)
	}
	if err == nil {
		err = w.checkAlone(sequence)
	}
	if err != nil {
		_ = w.FS.Remove(dir) // if it stays, the next claim goes past it
		if !errors.Is(err, errs.ErrLocked) {
			w.last, w.failed[sequence] = sequence, true
		}
		return 0, err
	}
	w.last = sequence
	return sequence, nil
}

// checkAlone notices a writer that the lock did not keep out.
func (w *Writer) checkAlone(claimed int) error {
	entries, err := w.Entries()
	for _, e := range entries {
		if e.Sequence >= claimed && e != (Entry{claimed, Partial}) {
			return fmt.Errorf("%w: it has created %s", errs.ErrLocked, w.PathOf(e))
		}
	}
	return err
}

// Commit makes a claimed attempt, whose data files are durable, the newest
// checkpoint. After an error, Abort it.
func (w *Writer) Commit(m *layout.Manifest) error {
	data, err := index.EncodeManifest(m)
	if err != nil {
		return err
	}
	partial, final := w.PathOf(Entry{m.Sequence, Partial}), w.Path(m.Sequence)
	if err := vfs.WriteFile(w.FS, filepath.Join(partial, ManifestName), data); err != nil {
		return err
	}
	if err := w.FS.SyncDir(partial); err != nil {
		return err
	}
	if err := w.FS.Rename(partial, final); err != nil {
		// NFS can report the failure of a rename that took place.
		if found, _, readErr := ReadManifest(w.FS, final); readErr != nil || found.Attempt != m.Attempt {
			return err
		}
	}
	if err := w.FS.SyncDir(w.Dir); err != nil {
		return err
	}
	// Lustre 2.16 ignores the fsync of a directory, but commits the metadata
	// server's journal for that of a file.
	if f, err := w.FS.Open(filepath.Join(final, ManifestName), vfs.Read); err == nil {
		_ = vfs.Seal(f, nil)
	}
	w.known[m.Sequence] = summarize(m)
	return nil
}

// Abort removes a failed attempt. What it cannot remove, a later call clears.
func (w *Writer) Abort(sequence int) {
	w.failed[sequence] = true
	// It is whole, if it got as far as its name, but perhaps not durable.
	w.known[sequence] = summary{damaged: true}
	w.sweep()
	w.Wait()
}

// Condemn marks a checkpoint as damaged.
func (w *Writer) Condemn(sequence int, cause error) {
	w.known[sequence] = summary{damaged: true} // the mark may not fit on the disk
	w.warn("cannot mark a damaged checkpoint", MarkDamaged(w.FS, w.Path(sequence), cause))
}

// Acquit undoes Condemn for a checkpoint that has proved whole.
func (w *Writer) Acquit(sequence int) {
	delete(w.known, sequence)
	w.warn("cannot clear a mark of damage", ClearDamage(w.FS, w.Path(sequence)))
}

// Sound reports whether the checkpoint numbered from exists, and neither it nor
// any since the one numbered oldest is known to be damaged.
func (w *Writer) Sound(from, oldest int) bool {
	sequences, err := w.List()
	found := false
	for _, sequence := range sequences {
		if sequence < oldest {
			break
		}
		if c, err := w.inspect(sequence, w.known); err != nil || c.damaged {
			return false
		}
		found = found || sequence == from
	}
	return err == nil && found
}

// Prune retires what has expired, if keep is positive, and starts to delete it
// and any debris. A failure costs only space, so it is logged.
func (w *Writer) Prune(keep int) {
	if keep > 0 {
		expired, err := w.expired(keep, w.known)
		w.warn("cannot prune", err)
		for _, sequence := range expired {
			w.warn("cannot prune", w.Retire(Entry{sequence, Committed}))
			delete(w.known, sequence)
		}
	}
	w.sweep()
}

// sweep retires failed attempts, and starts to erase all that is retired.
func (w *Writer) sweep() {
	w.Wait()
	entries, err := w.Entries()
	if err != nil {
		w.warn("cannot clear debris", err)
		return
	}
	var retired []int
	stuck := map[int]bool{}
	for _, e := range entries {
		if e.State != Pruned {
			if !w.failed[e.Sequence] && (e.State == Committed || !w.abandoned(e)) {
				continue
			}
			if err := w.Retire(e); err != nil {
				w.warn("cannot clear debris", err)
				stuck[e.Sequence] = true
				continue
			}
		}
		delete(w.known, e.Sequence)
		retired = append(retired, e.Sequence)
	}
	w.failed = stuck
	w.erasing.Go(func() { w.warn("cannot delete an old checkpoint", w.Erase(retired)) })
}

// abandoned reports whether another job's attempt will never be finished.
func (w *Writer) abandoned(e Entry) bool {
	if w.lock.heir && e.Sequence <= w.inherited {
		return true
	}
	dir := w.PathOf(e)
	names, err := w.FS.ReadDir(dir)
	for _, name := range append(names, ".") {
		if info, err := w.FS.Stat(filepath.Join(dir, name)); err != nil || time.Since(info.ModTime()) < abandonedAfter {
			return false
		}
	}
	return err == nil
}

func (w *Writer) warn(what string, err error) {
	if err != nil {
		w.log.Warn("ckpt: "+what, "err", err)
	}
}
