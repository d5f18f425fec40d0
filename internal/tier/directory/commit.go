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
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// errReplaced says that an attempt's directory is no longer its own.
var errReplaced = fmt.Errorf("%w: it has cleared or replaced this attempt", errs.ErrLocked)

// openOwn opens a manifest that must begin with the given bytes.
func (t *Tier) openOwn(path string, mode vfs.Mode, want []byte) (vfs.File, error) {
	f, err := t.FS.Open(path, mode)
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

func (at *attempt) Commit() error {
	t, m := at.tier, at.manifest
	partial := t.PathOf(Entry{m.Sequence, Partial})
	head, err := t.writeManifest(m, partial)
	if err != nil {
		return err
	}
	if err := t.FS.SyncDir(partial); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.active[m.Sequence] == shared {
		if err := t.retireDamagedCopy(m.Sequence); err != nil {
			return err
		}
	}
	if err := t.publish(head, partial, Entry{m.Sequence, Committed}); err != nil {
		t.known[m.Sequence] = tier.Condition{Damaged: true} // it may have its name, and not be durable
		return err
	}
	t.known[m.Sequence] = tier.ConditionOf(m)
	delete(t.active, m.Sequence)
	return nil
}

// retireDamagedCopy makes way for a new copy of a checkpoint.
func (t *Tier) retireDamagedCopy(sequence int) error {
	if exists, err := t.replaceable(sequence); !exists || err != nil {
		return err
	}
	t.tidy = false
	return t.Retire(Entry{sequence, Committed})
}

// replaceable reports whether the directory holds a checkpoint of that number, and
// returns an error if it does, unless that checkpoint is known to be damaged.
func (t *Tier) replaceable(sequence int) (exists bool, _ error) {
	if _, err := t.FS.Stat(t.Path(sequence)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	c, err := t.inspect(sequence)
	if err == nil && !c.Damaged {
		err = fmt.Errorf("%w: it has flushed %s", errs.ErrLocked, t.Path(sequence))
	}
	return true, err
}

// headSize is enough of a manifest to hold its checksum.
const headSize = 64

// writeManifest writes m over the token in dir, and returns the manifest's first bytes.
func (t *Tier) writeManifest(m *format.Manifest, dir string) (head []byte, _ error) {
	data, err := format.EncodeManifest(m)
	if err != nil {
		return nil, err
	}
	f, err := t.openOwn(filepath.Join(dir, ManifestName), vfs.Write, t.token)
	if err != nil {
		return nil, err
	}
	return data[:headSize], vfs.Seal(f, vfs.WriteFull(f, data, 0))
}

// publish renames a directory or a manifest to its entry, durably. It also checks that the
// entry's manifest begins with head, and so is the one that this job has written.
func (t *Tier) publish(head []byte, from string, e Entry) error {
	path := t.PathOf(e)
	manifest := path
	if e.State == Committed {
		manifest = filepath.Join(path, ManifestName)
	}
	if err := t.FS.Rename(from, path); err != nil {
		// NFS can report the failure of a rename that took place.
		if _, left := t.FS.Stat(from); !errors.Is(left, fs.ErrNotExist) {
			return err
		}
		f, unread := t.openOwn(manifest, vfs.Read, head)
		if unread != nil || f.Close() != nil {
			return err
		}
	}
	f, err := t.openOwn(manifest, vfs.Read, head)
	if err != nil {
		return err
	}
	// Lustre 2.16 ignores the fsync of a directory. That of a file commits the
	// metadata server's journal, but only if the file's metadata has changed.
	err = f.Touch()
	if vfs.Unsupported(err) || errors.Is(err, fs.ErrPermission) {
		err = nil // this file system has no modes, so it is not Lustre
	}
	if err == nil {
		err = t.FS.SyncDir(t.Dir) // after the touch, so that one commit of a journal serves both syncs
	}
	return vfs.Seal(f, err)
}
