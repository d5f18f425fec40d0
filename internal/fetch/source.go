// Package fetch reads chunks, verifies and decodes them, and delivers their
// pieces to the ranks that want them. It needs no MPI.
package fetch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/plan"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Source is a checkpoint on disk. Its methods are local.
type Source struct {
	FS       vfs.FS
	Dir      string
	Manifest *format.Manifest
	// Holders, if not nil, says which ranks can open each file.
	Holders plan.Holders
	// Paths has the files that do not lie in Dir.
	Paths map[int]string
}

// Path returns the path of a file of the manifest.
func (s *Source) Path(file int) string {
	if path, elsewhere := s.Paths[file]; elsewhere {
		return path
	}
	return filepath.Join(s.Dir, s.Manifest.Files[file].Name)
}

// classify tells damage, which lets a restore fall back, from an I/O error,
// which may pass and so must not.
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

// damaged describes a chunk that does not match its checksum or does not decode.
func (s *Source) damaged(c *format.Chunk, cause error) error {
	return errs.Corrupt("%s", s.describe(c, cause))
}

func (s *Source) describe(c *format.Chunk, cause error) string {
	return fmt.Sprintf("%s: variable %q, cells %v at offset %d: %v", s.Path(c.File), s.Manifest.Arrays[c.Array].Name, c.Box, c.Offset, cause)
}
