package directory

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Judge returns why a job that keeps the given number of good checkpoints would keep or prune
// each of the committed ones. It does not inspect those whose condition is known.
func (s Store) Judge(keep int, known map[int]tier.Condition) (map[int]tier.Reason, error) {
	sequences, err := s.List()
	if err != nil {
		return nil, err
	}
	marks, err := s.Marks()
	if err != nil {
		return nil, err
	}
	t := newTier(Config{FS: s.FS, Dir: s.Dir})
	inspect := func(sequence int) (tier.Condition, error) {
		if c, ok := known[sequence]; ok {
			return c, nil
		}
		return t.Inspect(sequence)
	}
	reasons := make(map[int]tier.Reason, len(sequences))
	for i, reason := range marks.Judge(sequences, keep, inspect) {
		reasons[sequences[i]] = reason
	}
	return reasons, nil
}

// Prune retires a committed checkpoint, unless it has been pinned since it was judged. Pinning
// takes no lock: it puts its record, and then looks whether the checkpoint is still there. So
// either it learns that it came too late, or its record is seen here.
func (s Store) Prune(sequence int) (retired bool, _ error) {
	if err := s.Retire(Entry{sequence, Committed}); err != nil {
		return false, err
	}
	err := s.statPin(sequence)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return false, errors.Join(err, s.FS.Rename(s.PathOf(Entry{sequence, Pruned}), s.Path(sequence)), s.FS.SyncDir(s.Dir))
}

func (s Store) statPin(sequence int) error {
	_, err := s.FS.Stat(vfs.Join(s.Dir, tier.PinRecord(sequence)))
	return err
}

// spared reports whether a retired directory may be the only copy of a pinned checkpoint. A crash in
// Prune can leave one.
func (t *Tier) spared(sequence int, entries []Entry) bool {
	retired, pin := Entry{sequence, Pruned}, t.statPin(sequence)
	if errors.Is(pin, fs.ErrNotExist) || listed(entries, Entry{sequence, Committed}) {
		return false
	}
	_, _, err := t.Store.Manifest(retired)
	if err == nil && pin == nil {
		t.config.Log.Warn("ckpt: a checkpoint was pinned while it was pruned; rename it, or delete its pin", "from", t.PathOf(retired), "to", t.Path(sequence))
	}
	return !errors.Is(err, errs.ErrCorrupt)
}

// Remove implements tier.Tier. It needs no communication.
func (t *Tier) Remove(expired, _ []int) error {
	if t.lock == nil {
		return nil
	}
	t.lockWhenIdle()
	defer t.mu.Unlock()
	for _, sequence := range expired {
		_, err := t.Prune(sequence)
		t.warn("cannot prune", err)
		delete(t.known, sequence)
	}
	if len(expired) > 0 || len(t.failed) > 0 || !t.tidy {
		t.sweep()
	}
	return nil
}

// Idle implements tier.Tier.
func (t *Tier) Idle() <-chan struct{} { return t.eraser.Idle() }

// lockWhenIdle locks the mutex at a time when nothing is being deleted. It waits
// without the mutex, since deleting can take minutes, and saves to a faster tier go on.
func (t *Tier) lockWhenIdle() {
	for t.mu.Lock(); !t.eraser.Ready(); t.mu.Lock() {
		t.mu.Unlock()
		<-t.Idle()
	}
}

// sweep retires what failed and abandoned attempts have left, and starts to erase all
// that is retired. The caller holds the mutex.
func (t *Tier) sweep() {
	<-t.Idle()
	t.tidy = false
	entries, err := t.Entries()
	if err != nil {
		t.warn("cannot clear debris", err)
		return
	}
	var retired []int
	stuck := map[int]ownership{}
	// A job that was taken for dead may yet commit or abort its attempt. So that nobody
	// reserves that number again, its empty directory stays until there is a later one.
	placeholder := 0
	for _, e := range entries {
		active, failed := t.active[e.Sequence] != 0, t.failed[e.Sequence]
		own := failed == exclusive || failed == shared && e.State != Committed
		if !own && !active {
			placeholder = max(placeholder, e.Sequence)
		}
		if e.State == Local || active {
			continue
		}
		if e.State != Pruned {
			if !own && (e.State == Committed || !t.abandoned(e)) {
				continue
			}
			if err := t.Retire(e); err != nil {
				t.warn("cannot clear debris", err)
				stuck[e.Sequence] = max(failed, shared)
				continue
			}
		}
		if e.State == Committed || !listed(entries, Entry{e.Sequence, Committed}) {
			delete(t.known, e.Sequence)
		}
		retired = append(retired, e.Sequence)
	}
	if listed(entries, Entry{placeholder, Committed}) {
		placeholder = 0 // that checkpoint holds the number, and needs the name when it is retired
	}
	t.failed = stuck
	t.eraser.Go(func() {
		retired = slices.DeleteFunc(retired, func(sequence int) bool { return t.spared(sequence, entries) })
		t.warn("cannot delete an old checkpoint", t.eraseBut(retired, placeholder))
	})
}

// abandoned reports whether another job's attempt will never be finished.
func (t *Tier) abandoned(e Entry) bool {
	if t.lock.previousGone && e.Sequence <= t.inherited {
		return true
	}
	dir := t.PathOf(e)
	names, err := t.FS.ReadDir(dir)
	for _, name := range append(names, ".") {
		info, err := t.FS.Stat(filepath.Join(dir, name))
		if err != nil || t.config.Clock.Now().Sub(info.ModTime()) < tier.AbandonedAfter {
			return false
		}
	}
	return err == nil
}

// Retire takes a directory out of the store, at once and as a whole. If a writer
// still works in it, that writer's commit fails. Erase frees its space.
func (s Store) Retire(e Entry) error {
	from, to := s.PathOf(e), s.PathOf(Entry{e.Sequence, Pruned})
	err := s.FS.Rename(from, to)
	if errors.Is(err, fs.ErrExist) && s.Erase([]int{e.Sequence}) == nil { // an earlier attempt of that number
		err = s.FS.Rename(from, to)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // someone else was faster
	}
	return err
}

// ownFile matches what the library, or MPI on its behalf, writes in a checkpoint.
var ownFile = regexp.MustCompile(`^(manifest\.json|damaged\.txt|node-\d+\.\d+\.dat|checkpoint\.xdmf|` +
	`(shared\.\d+\.dat|checkpoint\.h5)(\.locktest\.\d+|-[-\d]+\.lock)?|\.(shared\.\d+\.dat|checkpoint\.h5)\.shfp\..*)$`)

// OwnsCheckpointFile reports whether the library may have written a file of that name in a checkpoint.
func OwnsCheckpointFile(name string) bool { return ownFile.MatchString(name) }

// Erase deletes retired directories. A file that the library did not write
// stays, and so does its directory.
func (s Store) Erase(sequences []int) error { return s.eraseBut(sequences, 0) }

// eraseBut is like Erase, but only empties the directory with the placeholder's number.
func (s Store) eraseBut(sequences []int, placeholder int) error {
	if len(sequences) == 0 {
		return nil
	}
	// Otherwise a power cut could bring back a committed name without its files.
	if err := s.FS.SyncDir(s.Dir); err != nil {
		return err
	}
	var failures []error
	for _, sequence := range sequences {
		if err := s.erase(s.PathOf(Entry{sequence, Pruned}), sequence == placeholder); !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (s Store) erase(dir string, keepEmpty bool) error {
	if keepEmpty {
		if names, err := s.FS.ReadDir(dir); len(names) == 0 {
			return err
		}
	}
	// Removing a link to a checkpoint kept elsewhere must leave that one alone.
	err := s.FS.Remove(dir)
	if !errors.Is(err, syscall.ENOTEMPTY) && !errors.Is(err, fs.ErrExist) {
		return err
	}
	names, err := s.FS.ReadDir(dir)
	if err != nil {
		return err
	}
	var removals errgroup.Group
	removals.SetLimit(8)
	foreign := false
	for _, name := range names {
		if !ownFile.MatchString(name) {
			foreign = true
			continue
		}
		removals.Go(func() error { return s.FS.Remove(filepath.Join(dir, name)) })
	}
	if err := removals.Wait(); err != nil || foreign || keepEmpty {
		return err
	}
	return s.FS.Remove(dir)
}
