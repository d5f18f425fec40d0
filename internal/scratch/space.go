package scratch

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Config says where a [Space] makes its directories.
type Config struct {
	Team team.Team
	FS   vfs.FS // only measures free room; the files are always the operating system's
	// Log is the caller's own log, and not only that of rank 0.
	Log *slog.Logger
	// Scratch directories go into the first of Local that has room, or else into the
	// system's temporary directory, or else into Shared, which all nodes see. Shared may be empty.
	Local  []string
	Shared string
	// RanksOnNode is how many ranks fill the bases of the caller's node.
	RanksOnNode int
}

// A Space makes and removes the scratch directories of one store.
type Space struct {
	Config
	restored []*Dir
	swept    map[string]bool
	// expected is about how many bytes of files the ranks of the caller's node have.
	expected int64
}

// nearlyFull is the free room below which a failed write is put down to a lack of room.
const nearlyFull = 1 << 20

// NewSpace returns a space that has no directories yet. It is local.
func NewSpace(c Config) *Space { return &Space{Config: c, swept: map[string]bool{}} }

// Expect notes the size of the caller's files, and assumes the same of the other
// ranks on its node. It is local.
func (s *Space) Expect(bytes int) { s.expected = int64(bytes) * int64(s.RanksOnNode) }

// Fill calls fill with a new directory on every rank. While any rank runs out of
// room, all try again in the next base. The function must return the same error on
// all ranks. Fill is collective.
func (s *Space) Fill(fill func(dir string) error) (*Dir, error) {
	bases := append(slices.Clone(s.Local), os.TempDir())
	if s.Shared != "" {
		bases = append(bases, s.Shared)
	}
	for ; ; bases = bases[1:] {
		dir, err := s.newDir(bases)
		// A rank that skipped fill could leave the others in a collective call of theirs.
		if err := team.Agree(s.Team, err); err != nil {
			s.Remove(dir)
			return nil, err
		}
		err = fill(dir.Path)
		if err == nil {
			return dir, nil
		}
		roomy, failure := team.All(s.Team, !s.lacksRoom(dir, err))
		s.Remove(dir)
		if failure != nil || roomy || len(bases) == 1 {
			return nil, err
		}
		if s.Team.Rank() == 0 {
			s.Log.Warn("ckpt: no room for the program's files; trying the next directory", "dir", bases[0], "err", err)
		}
	}
}

// lacksRoom reports whether a write in dir has failed for lack of room. It looks at
// the free room too, since libraries in other languages do not pass on errno.
func (s *Space) lacksRoom(dir *Dir, cause error) bool {
	free, err := s.FS.Free(dir.Path)
	return err == nil && free < nearlyFull || errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT)
}

// newDir makes a directory in the first base that allows it and has room for the
// files that are expected.
func (s *Space) newDir(bases []string) (dir *Dir, err error) {
	for i, base := range bases {
		// Every rank would list the shared base, so that waits until the base is needed.
		if dir == nil || base != s.Shared {
			s.sweepOnce(base)
		}
		if dir != nil {
			continue
		}
		if free, unknown := s.FS.Free(base); unknown != nil || free >= s.expected || i == len(bases)-1 {
			dir, err = createDir(base)
		}
	}
	return dir, err
}

func (s *Space) sweepOnce(base string) {
	if s.swept[base] {
		return
	}
	s.swept[base] = true
	if err := sweep(base); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Log.Warn("ckpt: cannot clear the scratch files of dead jobs", "err", err)
	}
}

// Remove deletes a directory and all in it, unless it is nil or deleted already. It
// only logs a failure, which costs nothing but room. It is local.
func (s *Space) Remove(dir *Dir) {
	if dir == nil || dir.lock == nil {
		return
	}
	if err := errors.Join(os.RemoveAll(dir.Path), dir.lock.Close()); err != nil {
		s.Log.Warn("ckpt: cannot remove scratch files", "err", err)
	}
	dir.lock = nil
}

// KeepRestored keeps a directory of restored files until [Space.RemoveRestored]. It is local.
func (s *Space) KeepRestored(dir *Dir) { s.restored = append(s.restored, dir) }

// RemoveRestored deletes the directories of restored files. It is local.
func (s *Space) RemoveRestored() {
	for _, dir := range s.restored {
		s.Remove(dir)
	}
	s.restored = nil
}
