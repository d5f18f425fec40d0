package ckpt

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/team"
)

// scratchDirs is what a store knows of the directories in which the program
// writes and reads its own files.
type scratchDirs struct {
	restored []*scratch.Dir
	swept    map[string]bool
	// expected is about how many bytes of files the ranks of the caller's node have.
	expected int64
}

// nearlyFull is the room below which a failed write is taken to have lacked it.
const nearlyFull = 1 << 20

// scratchBases returns where scratch directories may go, best first.
func (s *Store) scratchBases() (bases []string) {
	if s.tiers != nil {
		for tier := range s.tiers.site.Tiers {
			bases = append(bases, s.tiers.site.Base(tier))
		}
	}
	if bases = append(bases, os.TempDir()); !s.opts.ReadOnly {
		bases = append(bases, s.catalog.Dir)
	}
	return bases
}

// expectFiles notes the size of the caller's files, and takes the others' on its
// node to be the same.
func (s *Store) expectFiles(bytes int) {
	if s.scratch.expected = int64(bytes); s.tiers != nil {
		s.scratch.expected *= int64(s.tiers.group.Members().Size())
	}
}

// inScratch calls fill with a new directory on every rank. While any rank runs out
// of room, all try again in the next place. Fill must return the same error on all
// ranks. It is collective.
func (s *Store) inScratch(fill func(dir string) error) (*scratch.Dir, error) {
	for bases := s.scratchBases(); ; bases = bases[1:] {
		dir, err := s.newScratch(bases)
		// A rank that skipped fill could leave the others in a collective call of theirs.
		if err := team.Agree(s.team, err); err != nil {
			s.removeScratch(dir)
			return nil, err
		}
		if err = fill(dir.Path); err == nil {
			return dir, nil
		}
		// Libraries in other languages do not pass on errno.
		full := []int64{0}
		if free, unknown := s.catalog.FS.Free(dir.Path); unknown == nil && free < nearlyFull || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			full[0] = 1
		}
		failure := s.team.Allreduce(full, team.Max)
		if s.removeScratch(dir); failure != nil || full[0] == 0 || len(bases) == 1 {
			return nil, err
		}
		s.log.Warn("ckpt: no room for the program's files; trying the next directory", "dir", bases[0], "err", err)
	}
}

// newScratch makes a directory in the first base that allows it and has room for
// the files that are expected.
func (s *Store) newScratch(bases []string) (dir *scratch.Dir, err error) {
	for i, base := range bases {
		// The main directory is spared a listing by every rank until it is needed.
		if dir == nil || base != s.catalog.Dir {
			s.sweepScratch(base)
		}
		if dir != nil {
			continue
		}
		if free, unknown := s.catalog.FS.Free(base); unknown != nil || free >= s.scratch.expected || i == len(bases)-1 {
			dir, err = scratch.New(base)
		}
	}
	return dir, err
}

func (s *Store) sweepScratch(base string) {
	if s.scratch.swept[base] {
		return
	}
	if s.scratch.swept == nil {
		s.scratch.swept = map[string]bool{}
	}
	s.scratch.swept[base] = true
	if err := scratch.Sweep(base); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.ownLog.Warn("ckpt: cannot clear the scratch files of dead jobs", "err", err)
	}
}

// removeScratch logs a failure, which costs only space.
func (s *Store) removeScratch(dirs ...*scratch.Dir) {
	for _, dir := range dirs {
		if dir == nil {
			continue
		}
		if err := dir.Remove(); err != nil {
			s.ownLog.Warn("ckpt: cannot remove scratch files", "err", err)
		}
	}
}

func (s *Store) removeRestoredFiles() {
	s.removeScratch(s.scratch.restored...)
	s.scratch.restored = nil
}
