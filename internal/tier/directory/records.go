package directory

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// maxRecord bounds what Get reads.
const maxRecord = 1 << 20

// Names implements tier.Records.
func (s Store) Names() ([]string, error) {
	names, err := s.FS.ReadDir(s.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// Marks returns what the store's records say of its checkpoints.
func (s Store) Marks() (*tier.Marks, error) {
	entries, err := s.Restorable()
	if err != nil || len(entries) == 0 {
		return new(tier.Marks), err
	}
	return tier.ReadMarks(s, entries[0].Sequence)
}

// Has implements tier.Records.
func (s Store) Has(name string) bool {
	_, err := s.FS.Stat(vfs.Join(s.Dir, name))
	return err == nil
}

// Get implements tier.Records.
func (s Store) Get(name string) ([]byte, error) {
	return vfs.ReadFile(s.FS, vfs.Join(s.Dir, name), maxRecord)
}

// Put implements tier.Records.
func (s Store) Put(name string, data []byte) error {
	f, err := s.openOrCreate(name)
	if err != nil {
		return err
	}
	err = vfs.WriteFull(f, data, 0)
	if err == nil {
		err = f.Truncate(int64(len(data)))
	}
	if err := vfs.Seal(f, err); err != nil {
		return err
	}
	return s.FS.SyncDir(s.Dir)
}

// Delete implements tier.Records.
func (s Store) Delete(name string) error {
	switch err := s.FS.Remove(vfs.Join(s.Dir, name)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return s.FS.SyncDir(s.Dir)
}

func (s Store) openOrCreate(name string) (vfs.File, error) {
	path := vfs.Join(s.Dir, name)
	f, err := s.FS.Open(path, vfs.Create)
	if errors.Is(err, fs.ErrExist) {
		return s.FS.Open(path, vfs.Write)
	}
	return f, err
}

// ResumeNumbering returns the highest sequence number that a new checkpoint must not have, given the
// result of Entries. It deletes the records of higher ones, so it is for a writer that has just opened the store.
func (s Store) ResumeNumbering(entries []Entry) (last int, _ error) {
	newest := append(entries, Entry{})[0].Sequence
	if err := s.deleteRecordsBeyond(newest); err != nil {
		return 0, err
	}
	marks, err := tier.ReadMarks(s, newest)
	return marks.Last(), err
}

// deleteRecordsBeyond deletes the records of checkpoints that were deleted
// by hand, and whose sequence numbers are going to be used again.
func (s Store) deleteRecordsBeyond(last int) error {
	names, err := s.FS.ReadDir(s.Dir)
	for _, name := range names {
		e, ok := ParseName(strings.TrimSuffix(name, filepath.Ext(name)))
		if ok && e.Sequence > last && slices.Contains(tier.RecordsOf(e.Sequence), name) {
			err = errors.Join(err, s.Delete(name))
		}
	}
	return err
}
