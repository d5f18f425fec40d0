package directory

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The guard against restart loops keeps a file beside a checkpoint, with one byte
// for each load that the program did not outlive. Once it gives up on the
// checkpoint, it renames that file.
const (
	loadsSuffix   = ".loads"
	suspectSuffix = ".suspect"
)

// Suspect reports whether the guard has given up on a checkpoint. Such a one is
// never pruned, and does not count as kept.
func (s Store) Suspect(sequence int) bool {
	_, err := s.FS.Stat(s.Path(sequence) + suspectSuffix)
	return err == nil
}

// NoteLoad durably counts a load of a checkpoint. If limit loads have ended in a
// crash already, it marks the checkpoint instead, and refuses.
func (w *Writer) NoteLoad(sequence, limit int) (allowed bool, _ error) {
	if w.Suspect(sequence) {
		return false, nil
	}
	path, mode, loads := w.Path(sequence)+loadsSuffix, vfs.Create, int64(0)
	info, err := w.FS.Stat(path)
	if err == nil {
		mode, loads = vfs.Write, info.Size()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if loads >= int64(limit) {
		return false, w.FS.Rename(path, w.Path(sequence)+suspectSuffix)
	}
	f, err := w.FS.Open(path, mode)
	if err == nil {
		err = vfs.Seal(f, vfs.WriteFull(f, []byte{'\n'}, loads))
	}
	if err != nil {
		return false, err
	}
	return true, w.FS.SyncDir(filepath.Dir(path))
}

// ForgetLoads clears the count of a checkpoint that the program has outlived.
func (w *Writer) ForgetLoads(sequence int) {
	w.warn("cannot clear a count of loads", w.FS.Remove(w.Path(sequence)+loadsSuffix))
}

// forgetBeyond removes the guard's files of checkpoints that were deleted by hand,
// and whose numbers are going to be used again.
func (w *Writer) forgetBeyond(last int) error {
	names, err := w.FS.ReadDir(w.Dir)
	for _, name := range names {
		suffix := filepath.Ext(name)
		if e, ok := ParseName(strings.TrimSuffix(name, suffix)); ok && e.Sequence > last && (suffix == loadsSuffix || suffix == suspectSuffix) {
			err = errors.Join(err, w.FS.Remove(filepath.Join(w.Dir, name)))
		}
	}
	return err
}
