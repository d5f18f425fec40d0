// Package restart reads checkpoints without MPI or cgo, for analysis and for
// tools.
//
//	c, err := restart.Open("run/checkpoints")
//	...
//	plane := make([]float64, 64*64)
//	err = restart.Read(plane, c, "u", layout.Box{Offset: []int{10, 0, 0}, Size: []int{1, 64, 64}})
//
// A [Checkpoint] runs the reader of a job's restore in one process. So it checks all that
// it reads against the same checksums, and converts types by the same rules.
//
// A directory may be a URL such as s3://bucket/run, if the program imports
// [github.com/ckpt-go/ckpt/s3].
package restart

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// These are the errors of the same names in package ckpt.
var (
	ErrNoCheckpoint = errs.ErrNoCheckpoint
	ErrCorrupt      = errs.ErrCorrupt
	ErrMismatch     = errs.ErrMismatch
	ErrVersion      = errs.ErrVersion
)

// List returns the directories of the committed checkpoints in a store, newest first.
func List(store string) ([]string, error) {
	store, err := vfs.Clean(store)
	if err != nil {
		return nil, err
	}
	s := directory.Store{FS: vfs.Default, Dir: store}
	if _, err := s.FS.Stat(store); err != nil {
		return nil, err
	}
	sequences, err := s.List()
	dirs := make([]string, len(sequences))
	for i, sequence := range sequences {
		dirs[i] = s.Path(sequence)
	}
	return dirs, err
}

// A Checkpoint is one checkpoint, open for reading. It holds no descriptors, and
// serves one goroutine at a time. All calls on it are local.
type Checkpoint struct {
	source fetch.Source
	reader fetch.Reader // opened by the first read
}

// Open opens the checkpoint in dir or, if dir is a store, its newest one that is not
// abandoned. It reads only the manifest, and never falls back to an older checkpoint.
func Open(dir string) (*Checkpoint, error) {
	dir, err := vfs.Clean(dir)
	if err != nil {
		return nil, err
	}
	names, err := vfs.Default.ReadDir(dir)
	if err != nil { // A checkpoint can be read even if it cannot be listed.
		if _, absent := vfs.Default.Stat(vfs.Join(dir, directory.ManifestName)); absent != nil {
			return nil, err
		}
	} else if !directory.IsCheckpoint(dir, names) {
		dirs, err := List(dir)
		if err != nil {
			return nil, err
		}
		store := directory.Store{FS: vfs.Default, Dir: dir}
		if local, _ := store.Restorable(); len(dirs) == 0 && len(local) > 0 {
			return nil, fmt.Errorf("the checkpoints of %s are all in a node-local tier; ckscavenge brings the newest here", dir)
		}
		if len(dirs) == 0 {
			if err := store.Absence(); err != nil {
				return nil, fmt.Errorf("%s: %w", dir, err)
			}
			return Open(dir) // a running job has just committed its first
		}
		marks, err := store.Marks()
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(dirs, func(dir string) bool {
			e, _ := directory.ParseName(filepath.Base(dir))
			return !marks.Abandoned(e.Sequence)
		})
		if i < 0 {
			return nil, errs.Corrupt("%s holds only abandoned checkpoints; name one of them", dir)
		}
		dir = dirs[i]
	}
	if _, err := vfs.Default.Stat(dir); err != nil {
		return nil, err
	}
	m, _, err := directory.ReadManifest(vfs.Default, dir)
	if err != nil {
		return nil, err
	}
	return &Checkpoint{source: fetch.Source{FS: vfs.Default, Dir: dir, Manifest: m}}, nil
}

// Dir returns the checkpoint's directory.
func (c *Checkpoint) Dir() string { return c.source.Dir }

// Step returns the step that was saved.
func (c *Checkpoint) Step() int { return c.source.Manifest.Step }

// Ranks returns the number of ranks that saved the checkpoint.
func (c *Checkpoint) Ranks() int { return c.source.Manifest.Ranks }

// Arrays describes the stored arrays: the data of each variable, and the
// companions of those that have any.
func (c *Checkpoint) Arrays() []layout.Array {
	arrays := slices.Clone(c.source.Manifest.Arrays)
	for i := range arrays {
		arrays[i] = format.CloneArray(arrays[i])
	}
	return arrays
}

// Verify reads every chunk and checks it against its checksum.
func (c *Checkpoint) Verify() error {
	if err := c.open(); err != nil {
		return err
	}
	return c.reader.Verify()
}

func (c *Checkpoint) open() (err error) {
	if c.reader == nil {
		c.reader, err = fetch.NewReader(team.Solo, &c.source, 0)
	}
	return err
}
