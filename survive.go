package ckpt

import (
	"errors"
	"time"

	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/mpi"
)

// This file is for jobs that outlive a dead rank. The first call to fail revokes
// all the store's teams. From then on every collective step fails at once, so the
// usual paths of error abort the attempt, end the goroutines and release the store.

// lockPatience is how long a file system may take to drop a dead rank's lock.
const lockPatience = 5 * time.Second

// noticeDeath comes first in Close. The program may have met the death in a call
// of its own, while other ranks are in a save, whose messages Close must not join.
func (s *Store) noticeDeath() {
	if !s.team.Probe() {
		return
	}
	s.loaded = 0 // to the guard, this is a crash
	if s.tiers != nil {
		s.tiers.flushes.hurry.Store(true)
	}
}

// openWriter locks the store. Survivors may hear of rank 0's death before the
// file system does.
func (s *Store) openWriter() (*directory.Writer, error) {
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		w, err := s.catalog.OpenWriter(s.log)
		if !errors.Is(err, ErrLocked) || !mpi.FaultTolerant() || time.Since(began) > lockPatience {
			return w, err
		}
	}
}
