package directory

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Without working locks, another writer may take an attempt for debris and make a
// directory of the same name. So an attempt's manifest holds its writer's token
// from the claim on, and a commit makes sure that it has renamed its own.

// A tenure says who can commit a checkpoint under an attempt's number.
type tenure int

const (
	common tenure = iota + 1 // other writers too, as when they flush a local one
	sole
)

// Claim creates the directory of a new attempt and returns its sequence number.
// It first waits for deletions, whose space the attempt may need.
func (w *Writer) Claim() (int, error) {
	w.lockAtRest()
	defer w.mu.Unlock()
	return w.claim()
}

// ClaimLocal is Claim for an attempt whose data goes to a local tier, and does not wait.
func (w *Writer) ClaimLocal() (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.claim()
}

func (w *Writer) claim() (int, error) {
	sequence := w.last + 1
	dir := w.PathOf(Entry{sequence, Partial})
	err := w.FS.Mkdir(dir)
	if errors.Is(err, fs.ErrExist) {
		return 0, fmt.Errorf("%w: it has created %s", errs.ErrLocked, dir)
	}
	if errors.Is(err, errs.ErrLocked) {
		return 0, err
	}
	if err == nil {
		err = w.checkAlone(sequence)
	}
	if err == nil {
		err = w.stake(dir)
	}
	if err != nil {
		_ = w.FS.Remove(dir) // if it stays, the next claim goes past it
		if !errors.Is(err, errs.ErrLocked) {
			w.last = sequence
			w.discard(sequence)
		}
		return 0, err
	}
	w.last, w.active[sequence] = sequence, sole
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

// stake marks the directory of a new attempt as this writer's.
func (w *Writer) stake(dir string) error {
	f, err := w.FS.Open(filepath.Join(dir, ManifestName), vfs.Create)
	if err != nil {
		return err
	}
	return cmp.Or(vfs.WriteFull(f, w.token, 0), f.Close())
}

// errReplaced says that an attempt's directory is no longer its own.
var errReplaced = fmt.Errorf("%w: it has cleared or replaced this attempt", errs.ErrLocked)

// openOwn opens a manifest that must begin with the given bytes.
func (w *Writer) openOwn(path string, mode vfs.Mode, want []byte) (vfs.File, error) {
	f, err := w.FS.Open(path, mode)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, errReplaced)
	}
	if err != nil {
		return nil, err
	}
	got := make([]byte, len(want))
	err = vfs.ReadFull(f, got, 0)
	if errors.Is(err, io.ErrUnexpectedEOF) || err == nil && !bytes.Equal(got, want) {
		err = fmt.Errorf("%s: %w", path, errReplaced)
	}
	if err != nil {
		return nil, cmp.Or(err, f.Close())
	}
	return f, nil
}

// Commit makes a claimed attempt, whose data files are durable, the newest
// checkpoint. After an error, Abort it.
func (w *Writer) Commit(m *format.Manifest) error {
	partial := w.PathOf(Entry{m.Sequence, Partial})
	head, err := w.writeManifest(m, partial)
	if err != nil {
		return err
	}
	if err := w.FS.SyncDir(partial); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.active[m.Sequence] == common {
		if err := w.makeWay(m.Sequence); err != nil {
			return err
		}
	}
	if err := w.publish(head, partial, Entry{m.Sequence, Committed}); err != nil {
		w.known[m.Sequence] = summary{damaged: true} // it may have its name, and not be durable
		return err
	}
	w.known[m.Sequence] = summarize(m)
	delete(w.active, m.Sequence)
	return nil
}

// makeWay retires the damaged copy that a flush is to replace.
func (w *Writer) makeWay(sequence int) error {
	if exists, err := w.replaceable(sequence); !exists || err != nil {
		return err
	}
	return w.Retire(Entry{sequence, Committed})
}

// replaceable reports whether the main directory has a copy of a local checkpoint,
// and returns an error unless that is known to be damaged.
func (w *Writer) replaceable(sequence int) (exists bool, _ error) {
	if _, err := w.FS.Stat(w.Path(sequence)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	c, err := w.inspect(sequence, w.known)
	if err == nil && !c.damaged {
		err = fmt.Errorf("%w: it has flushed %s", errs.ErrLocked, w.Path(sequence))
	}
	return true, err
}

// headSize is enough of a manifest to hold its checksum.
const headSize = 64

// writeManifest replaces the token in dir, and returns the manifest's first bytes.
func (w *Writer) writeManifest(m *format.Manifest, dir string) (head []byte, _ error) {
	data, err := format.EncodeManifest(m)
	if err != nil {
		return nil, err
	}
	f, err := w.openOwn(filepath.Join(dir, ManifestName), vfs.Write, w.token)
	if err != nil {
		return nil, err
	}
	return data[:headSize], vfs.Seal(f, vfs.WriteFull(f, data, 0))
}

// publish durably renames what holds the manifest that begins with head to its entry.
func (w *Writer) publish(head []byte, from string, e Entry) error {
	path := w.PathOf(e)
	manifest := path
	if e.State == Committed {
		manifest = filepath.Join(path, ManifestName)
	}
	if err := w.FS.Rename(from, path); err != nil {
		// NFS can report the failure of a rename that took place.
		if _, left := w.FS.Stat(from); !errors.Is(left, fs.ErrNotExist) {
			return err
		}
		f, unread := w.openOwn(manifest, vfs.Read, head)
		if unread != nil || f.Close() != nil {
			return err
		}
	}
	if err := w.FS.SyncDir(w.Dir); err != nil {
		return err
	}
	f, err := w.openOwn(manifest, vfs.Read, head)
	if err != nil {
		return err
	}
	// Lustre 2.16 ignores the fsync of a directory. That of a file commits the
	// metadata server's journal, but only if the file's metadata has changed.
	if err = f.Touch(); vfs.Unsupported(err) || errors.Is(err, fs.ErrPermission) {
		err = nil // this file system has no modes, so it is not Lustre
	}
	return vfs.Seal(f, err)
}

// Abort removes a failed attempt. What it cannot remove, a later call clears.
func (w *Writer) Abort(sequence int) {
	w.lockAtRest()
	w.fail(sequence)
	w.mu.Unlock()
	w.Wait()
}

// discard is Abort for a caller that holds the lock.
func (w *Writer) discard(sequence int) {
	w.fail(sequence)
	<-w.erased
}

func (w *Writer) fail(sequence int) {
	w.failed[sequence] = max(w.active[sequence], common)
	delete(w.active, sequence)
	w.sweep()
}
