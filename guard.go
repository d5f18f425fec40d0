package ckpt

import (
	"fmt"

	"github.com/ckpt-go/ckpt/internal/team"
)

// guard counts the load of a checkpoint, or returns ErrSkip if the program has
// crashed too often after loading it. It is collective.
func (s *Store) guard(sequence int) error {
	if s.opts.MaxCrashes == Never || s.opts.ReadOnly {
		return nil
	}
	s.outlive()
	_, err := team.Decide(s.team, func() (struct{}, error) {
		allowed, err := s.writer.NoteLoad(sequence, s.opts.MaxCrashes)
		switch {
		case allowed:
			s.loaded = sequence
		case err != nil:
			// A full disk must not prevent a restore.
			s.log.Warn("ckpt: cannot count this load", "err", err)
		default:
			return struct{}{}, fmt.Errorf("%w: it crashed %d times after loading it; remove %s.suspect to try again",
				ErrSkip, s.opts.MaxCrashes, s.catalog.Path(sequence))
		}
		return struct{}{}, nil
	})
	return err
}

// outlive tells the guard that the program has not crashed on what it loaded.
func (s *Store) outlive() {
	if s.loaded != 0 {
		s.writer.ForgetLoads(s.loaded)
		s.loaded = 0
	}
}
