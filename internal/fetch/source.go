package fetch

import (
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Source is the files of a checkpoint. Its methods are local.
type Source struct {
	FS       vfs.FS
	Dir      string
	Manifest *format.Manifest
	// Holders, if not nil, says which ranks can open each file.
	Holders Holders
	// Paths has the paths of the files that do not lie in Dir.
	Paths map[int]string
}

// Holders returns the ranks that can open a file, or nil if all can.
type Holders func(file int) []int

func (h Holders) of(file int) []int {
	if h == nil {
		return nil
	}
	return h(file)
}

// Path returns the path of a file of the manifest.
func (s *Source) Path(file int) string {
	if path, elsewhere := s.Paths[file]; elsewhere {
		return path
	}
	return vfs.Join(s.Dir, s.Manifest.Files[file].Name)
}

// Distant reports whether a request costs far more than on a file system, in time or in money.
func (s *Source) Distant() bool { return vfs.IsURL(s.Dir) }

// classify turns err into ErrCorrupt if it shows damage, from which a restore falls back
// to an older checkpoint. Any other I/O error may be temporary, and so ends the restore.
func (s *Source) classify(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if _, dirErr := s.FS.Stat(s.Dir); dirErr != nil {
			return dirErr // the checkpoint is not mounted here, or was just pruned
		}
		return errs.Corrupt("%w", err)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ESPIPE) {
		return errs.Corrupt("%w", err)
	}
	return err
}

// CheckFile returns an error if a file is missing or has the wrong size.
func (s *Source) CheckFile(file int) error {
	path, want := s.Path(file), s.Manifest.Files[file].Size
	info, err := s.FS.Stat(path)
	if err == nil && info.Mode().IsRegular() && info.Size() != want {
		info, err = statAfresh(s.FS, path)
	}
	if err != nil {
		return s.classify(err)
	}
	if info.Size() != want || !info.Mode().IsRegular() {
		return errs.Corrupt("%s has %d bytes, not %d", path, info.Size(), want)
	}
	return nil
}

// statAfresh opens the file first, which makes NFS forget a size that it cached
// while another node was still writing.
func statAfresh(fsys vfs.FS, path string) (fs.FileInfo, error) {
	f, err := fsys.Open(path, vfs.Read)
	if err != nil {
		return nil, err
	}
	info, err := fsys.Stat(path)
	return info, errors.Join(err, f.Close())
}

// CheckFiles is [Source.CheckFile] for each file.
func (s *Source) CheckFiles() error {
	for file := range s.Manifest.Files {
		if err := s.CheckFile(file); err != nil {
			return err
		}
	}
	return nil
}
