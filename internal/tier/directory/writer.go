package directory

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// AbandonedAfter is how long an attempt must lie untouched before it is cleared
// without proof that its writer is dead.
const AbandonedAfter = 15 * time.Minute

// A Writer adds checkpoints to a store. Its methods are safe for concurrent use,
// since a flush goes on beside the next saves.
type Writer struct {
	Store
	log       *slog.Logger
	lock      *lock
	fence     *fence // which is also the Store's FS
	token     []byte // tells its attempts from another writer's
	inherited int    // the highest sequence number at opening

	mu     sync.Mutex
	last   int            // the highest sequence number that it has seen or claimed
	active map[int]tenure // its own attempts in progress
	failed map[int]tenure // those that may have left debris
	lost   map[int]bool   // local checkpoints that cannot be put together
	known  map[int]summary
	erased chan struct{} // closed once the last deletion has ended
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
	fence, err := newFence(s, l.file)
	if err != nil {
		return nil, errors.Join(err, l.release())
	}
	s.FS, s.locked = fence, true
	entries, err := s.Entries()
	if err != nil {
		return nil, errors.Join(err, l.release())
	}
	w := &Writer{
		Store: s, log: log, lock: l, fence: fence, token: []byte(rand.Text()), erased: make(chan struct{}),
		active: map[int]tenure{}, failed: map[int]tenure{}, lost: map[int]bool{}, known: map[int]summary{},
	}
	close(w.erased)
	if len(entries) > 0 {
		w.inherited, w.last = entries[0].Sequence, entries[0].Sequence
	}
	if err := w.forgetBeyond(w.last); err != nil {
		return nil, errors.Join(err, l.release())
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
func (w *Writer) Wait() {
	w.lockAtRest()
	defer w.mu.Unlock()
}

// AtRest reports whether Wait would return at once.
func (w *Writer) AtRest() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.atRest()
}

func (w *Writer) atRest() bool {
	select {
	case <-w.erased:
		return true
	default:
		return false
	}
}

// lockAtRest takes the lock at a time when nothing is being deleted. It waits
// without it, since deleting can take minutes, and saves to a local tier go on.
func (w *Writer) lockAtRest() {
	for w.mu.Lock(); !w.atRest(); w.mu.Lock() {
		erased := w.erased
		w.mu.Unlock()
		<-erased
	}
}

// Condemn marks a checkpoint as damaged.
func (w *Writer) Condemn(e Entry, cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.State == Local {
		w.lost[e.Sequence] = true // its nodes may yet come back
		return
	}
	w.known[e.Sequence] = summary{damaged: true} // the mark may not fit on the disk
	w.warn("cannot mark a damaged checkpoint", MarkDamaged(w.FS, w.PathOf(e), cause))
}

// Acquit undoes Condemn for a checkpoint that has proved whole.
func (w *Writer) Acquit(sequence int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.known, sequence)
	w.warn("cannot clear a mark of damage", ClearDamage(w.FS, w.Path(sequence)))
}

// Sound reports whether the checkpoint numbered from exists, and neither it nor
// any since the one numbered oldest is known to be damaged.
func (w *Writer) Sound(from, oldest int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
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
	w.lockAtRest()
	defer w.mu.Unlock()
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
	<-w.erased
	entries, err := w.Entries()
	if err != nil {
		w.warn("cannot clear debris", err)
		return
	}
	var retired []int
	stuck := map[int]tenure{}
	// A job that was taken for dead may yet commit or abort its attempt. So that
	// nobody claims that number again, its directory stays until there is a later one.
	reserved := 0
	for _, e := range entries {
		active, failed := w.active[e.Sequence] != 0, w.failed[e.Sequence]
		own := failed == sole || failed == common && e.State != Committed
		if !own && !active {
			reserved = max(reserved, e.Sequence)
		}
		if e.State == Local || active {
			continue
		}
		if e.State != Pruned {
			if !own && (e.State == Committed || !w.abandoned(e)) {
				continue
			}
			if err := w.Retire(e); err != nil {
				w.warn("cannot clear debris", err)
				stuck[e.Sequence] = max(failed, common)
				continue
			}
		}
		if e.State == Committed || !slices.Contains(entries, Entry{e.Sequence, Committed}) {
			delete(w.known, e.Sequence)
		}
		retired = append(retired, e.Sequence)
	}
	if slices.Contains(entries, Entry{reserved, Committed}) {
		reserved = 0 // that one holds the number, and needs the name when it is retired
	}
	w.failed = stuck
	erased := make(chan struct{})
	w.erased = erased
	go func() {
		defer close(erased)
		w.warn("cannot delete an old checkpoint", w.eraseBut(retired, reserved))
	}()
}

// abandoned reports whether another job's attempt will never be finished.
func (w *Writer) abandoned(e Entry) bool {
	if w.lock.heir && e.Sequence <= w.inherited {
		return true
	}
	dir := w.PathOf(e)
	names, err := w.FS.ReadDir(dir)
	for _, name := range append(names, ".") {
		if info, err := w.FS.Stat(filepath.Join(dir, name)); err != nil || time.Since(info.ModTime()) < AbandonedAfter {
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
