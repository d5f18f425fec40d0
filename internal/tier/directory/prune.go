package directory

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
)

// A summary is what retention needs to know of a checkpoint.
type summary struct {
	damaged          bool
	incremental      bool
	sequence, oldest int // as in its manifest
}

func summarize(m *format.Manifest) summary {
	return summary{incremental: m.Incremental, sequence: m.Sequence, oldest: m.Oldest()}
}

// Expired returns the checkpoints that are not needed to keep the given number
// of good ones. If the newest is incremental, one that shares no file with it
// stays too. A damaged one does not count, and goes once enough newer ones are
// good; one that cannot be read, has a newer format or is suspect stays.
func (s Store) Expired(keep int) ([]int, error) { return s.expired(keep, map[int]summary{}) }

func (s Store) expired(keep int, known map[int]summary) (expired []int, _ error) {
	sequences, err := s.List()
	if err != nil || len(sequences) <= keep {
		return nil, err
	}
	var newest summary
	kept, independent := 0, false
	for _, sequence := range sequences {
		c, err := s.inspect(sequence, known)
		switch {
		case err != nil, s.Suspect(sequence):
		case c.damaged:
			if kept >= keep {
				expired = append(expired, sequence)
			}
		case kept < keep, !independent && c.sequence < newest.oldest:
			if kept == 0 {
				newest = c
			}
			kept++
			independent = independent || !newest.incremental || c.sequence < newest.oldest
		default:
			expired = append(expired, sequence)
		}
	}
	return expired, nil
}

func (s Store) inspect(sequence int, known map[int]summary) (summary, error) {
	c, ok := known[sequence]
	if !ok {
		m, _, err := ReadManifest(s.FS, s.Path(sequence))
		if errors.Is(err, errs.ErrCorrupt) {
			return summary{damaged: true}, nil
		}
		if err != nil {
			return c, err
		}
		c = summarize(m)
		known[sequence] = c
	}
	_, marked, err := Damage(s.FS, s.Path(sequence))
	c.damaged = c.damaged || marked
	return c, err
}

// Retire takes a directory out of the store, at once and as a whole. If a writer
// still works in it, that writer's commit fails. Erase frees its space.
func (s Store) Retire(e Entry) error {
	from, to := s.PathOf(e), s.PathOf(Entry{e.Sequence, Pruned})
	err := s.FS.Rename(from, to)
	if errors.Is(err, fs.ErrExist) && s.Erase([]int{e.Sequence}) == nil { // an earlier attempt of that number
		err = s.FS.Rename(from, to)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // someone else was faster
	}
	return err
}

// ownFile matches what the library, or MPI on its behalf, writes in a checkpoint.
var ownFile = regexp.MustCompile(`^(manifest\.json|damaged\.txt|node-\d+\.\d+\.dat|checkpoint\.xdmf|` +
	`(shared\.\d+\.dat|checkpoint\.h5)(\.locktest\.\d+|-[-\d]+\.lock)?|\.(shared\.\d+\.dat|checkpoint\.h5)\.shfp\..*)$`)

// Erase deletes retired directories. A file that the library did not write
// stays, and so does its directory.
func (s Store) Erase(sequences []int) error { return s.eraseBut(sequences, 0) }

// eraseBut is Erase that only empties the directory numbered reserved.
func (s Store) eraseBut(sequences []int, reserved int) error {
	if len(sequences) == 0 {
		return nil
	}
	// Otherwise a power cut could bring back a committed name without its files.
	if err := s.FS.SyncDir(s.Dir); err != nil {
		return err
	}
	var failures []error
	for _, sequence := range sequences {
		if err := s.erase(s.PathOf(Entry{sequence, Pruned}), sequence == reserved); !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (s Store) erase(dir string, reserved bool) error {
	if reserved {
		if names, err := s.FS.ReadDir(dir); len(names) == 0 {
			return err
		}
	}
	// Removing a link to a checkpoint kept elsewhere must leave that one alone.
	err := s.FS.Remove(dir)
	if !errors.Is(err, syscall.ENOTEMPTY) && !errors.Is(err, fs.ErrExist) {
		return err
	}
	names, err := s.FS.ReadDir(dir)
	if err != nil {
		return err
	}
	var removals errgroup.Group
	removals.SetLimit(8)
	foreign := false
	for _, name := range names {
		if !ownFile.MatchString(name) {
			foreign = true
			continue
		}
		removals.Go(func() error { return s.FS.Remove(filepath.Join(dir, name)) })
	}
	if err := removals.Wait(); err != nil || foreign || reserved {
		return err
	}
	return s.FS.Remove(dir)
}
