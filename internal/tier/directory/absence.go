package directory

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// IsStore reports whether a directory that holds the given names is a store.
func IsStore(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, ok := ParseName(name)
		return ok || name == LockName // an empty store has that
	})
}

// IsCheckpoint reports whether dir, which holds the given names, is one checkpoint rather
// than a store. It recognizes a checkpoint that has been renamed or has lost its manifest.
func IsCheckpoint(dir string, names []string) bool {
	absolute, _ := vfs.Abs(dir) // Without a name, the manifest decides.
	_, named := ParseName(filepath.Base(absolute))
	return !IsStore(names) && (named || slices.Contains(names, ManifestName))
}

// Absence explains why a store has nothing to restore. It is ErrNoCheckpoint only
// if no trace of a commit is left, and ErrCorrupt if checkpoints have been renamed
// or removed. It is nil if a running job has committed one meanwhile.
func (s Store) Absence() error {
	reason := s.explainAbsence()
	if entries, err := s.Restorable(); err != nil || len(entries) > 0 {
		return err
	}
	return reason
}

func (s Store) explainAbsence() error {
	names, err := s.FS.ReadDir(s.Dir)
	if errors.Is(err, fs.ErrNotExist) && !s.locked {
		return fmt.Errorf("%w: %w", errs.ErrNoCheckpoint, err)
	}
	if err != nil {
		return err
	}
	anew := fmt.Sprintf("delete %s, or set Options.Fresh", vfs.Join(s.Dir, HistoryPattern))
	var newest *format.Manifest
	var newestName string
	for _, name := range names {
		if _, own := ParseName(name); own {
			continue
		}
		if m, _, err := ReadManifest(s.FS, vfs.Join(s.Dir, name)); err == nil && (newest == nil || m.Time.After(newest.Time)) {
			newest, newestName = m, name
		}
	}
	if newest != nil {
		return errs.Corrupt("every checkpoint has been renamed, and the newest, of step %d, is %s; to restore it, rename it to %s; "+
			"to start anew, move them out of the store and %s", newest.Step, vfs.Join(s.Dir, newestName), Entry{newest.Sequence, Committed}.Name(), anew)
	}
	records, err := ReadHistory(s.FS, s.Dir)
	if err != nil {
		return err
	}
	for _, r := range slices.Backward(records) {
		if r.Outcome == format.OK {
			return errs.Corrupt("the store held step %d on %s, but all its checkpoints have been removed; to start anew, %s",
				r.Step, r.Time.Format("2006-01-02 15:04 MST"), anew)
		}
	}
	return errs.ErrNoCheckpoint
}
