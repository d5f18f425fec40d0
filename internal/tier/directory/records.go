package directory

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// maxRecord bounds what Get reads.
const maxRecord = 1 << 20

// Has implements tier.Records.
func (s Store) Has(name string) bool {
	_, err := s.FS.Stat(filepath.Join(s.Dir, name))
	return err == nil
}

// Get implements tier.Records.
func (s Store) Get(name string) ([]byte, error) {
	return vfs.ReadFile(s.FS, filepath.Join(s.Dir, name), maxRecord)
}

// Put implements tier.Records.
func (s Store) Put(name string, data []byte) error {
	f, err := s.openOrCreate(name)
	if err != nil {
		return err
	}
	if err = vfs.WriteFull(f, data, 0); err == nil {
		err = f.Truncate(int64(len(data)))
	}
	if err := vfs.Seal(f, err); err != nil {
		return err
	}
	return s.FS.SyncDir(s.Dir)
}

// Delete implements tier.Records.
func (s Store) Delete(name string) error {
	if err := s.FS.Remove(filepath.Join(s.Dir, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s Store) openOrCreate(name string) (vfs.File, error) {
	path := filepath.Join(s.Dir, name)
	f, err := s.FS.Open(path, vfs.Create)
	if errors.Is(err, fs.ErrExist) {
		return s.FS.Open(path, vfs.Write)
	}
	return f, err
}
