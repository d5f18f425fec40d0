// Package inspect lists, verifies, measures, pins and prunes checkpoints from outside
// a job. It needs no MPI, and is safe beside a running writer. Only a rollback takes the lock.
package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Target is what a user's path names: a store, or one checkpoint.
type Target struct {
	Path string
	// Store is the path itself or, for one checkpoint, the directory above it.
	Store  directory.Store
	Single bool
	// Checkpoints are the committed, local and partial ones, oldest first. One
	// that is in a local tier and also committed here counts as committed.
	Checkpoints []Checkpoint
	marks       *tier.Marks
}

// A Checkpoint is a directory that may hold one. Its entry is zero if the
// directory has a name of the user's own.
type Checkpoint struct {
	directory.Entry
	FS  vfs.FS
	Dir string
}

// Locate finds the checkpoints at a path.
func Locate(fsys vfs.FS, path string) (*Target, error) {
	path, err := vfs.Clean(path)
	if err != nil {
		return nil, err
	}
	absolute, err := vfs.Abs(path)
	if err != nil {
		return nil, err
	}
	entry, _ := directory.ParseName(filepath.Base(absolute))
	names, err := fsys.ReadDir(path)
	if record := entry.State == directory.Local && errors.Is(err, syscall.ENOTDIR); err != nil && !record {
		return nil, err
	}
	t := &Target{Path: path, Store: directory.Store{FS: fsys, Dir: path}}
	if directory.IsCheckpoint(fsys, path, names) {
		t.Single, t.Store.Dir = true, filepath.Join(path, "..")
		t.Checkpoints = []Checkpoint{{entry, fsys, path}}
		t.marks, _ = t.Store.Marks() // One checkpoint can be read even if the directory above it cannot.
		return t, nil
	}
	if t.marks, err = t.Store.Marks(); err != nil {
		return nil, err
	}
	entries, err := t.Store.Entries()
	for _, e := range slices.Backward(entries) {
		flushed := e.State == directory.Local && slices.Contains(entries, directory.Entry{Sequence: e.Sequence})
		if e.State != directory.Pruned && !flushed {
			t.Checkpoints = append(t.Checkpoints, Checkpoint{e, fsys, t.Store.PathOf(e)})
		}
	}
	return t, err
}

// Committed returns the committed checkpoints of any tier, and only those of a step unless
// that is nil. The last is the one that a job would restore: the abandoned ones come first, and the
// rest follow, oldest first. It is ErrNoCheckpoint if there are none.
func (t *Target) Committed(step *int) ([]Checkpoint, error) {
	var abandoned, found []Checkpoint
	var unread error
	for _, c := range t.Checkpoints {
		if c.State != directory.Committed && c.State != directory.Local {
			continue
		}
		if step != nil {
			m, err := c.Manifest()
			unread = errors.Join(unread, err)
			if err != nil || m.Step != *step {
				continue
			}
		}
		if t.marks.Abandoned(c.Sequence) {
			abandoned = append(abandoned, c)
		} else {
			found = append(found, c)
		}
	}
	found = append(abandoned, found...)
	switch {
	case len(found) > 0:
		return found, nil
	case step != nil:
		return nil, errors.Join(fmt.Errorf("%s: %w of step %d", t.Path, errs.ErrNoCheckpoint, *step), unread)
	}
	return nil, fmt.Errorf("%s: %w has been committed there", t.Path, errs.ErrNoCheckpoint)
}

// Manifest reads the manifest, or the record of a local checkpoint.
func (c Checkpoint) Manifest() (m *format.Manifest, err error) {
	if c.State == directory.Local {
		m, _, err = c.store().Manifest(c.Entry)
	} else {
		m, _, err = directory.ReadManifest(c.FS, c.Dir)
	}
	return m, c.Explain(err)
}

// Open prepares to read the data.
func (c Checkpoint) Open() (*fetch.Source, error) {
	m, err := c.Manifest()
	if err != nil {
		return nil, err
	}
	if m.Local != nil {
		return nil, fmt.Errorf("%s (step %d) %w", c.Dir, m.Step, errLocal)
	}
	return c.source(m), nil
}

func (c Checkpoint) source(m *format.Manifest) *fetch.Source {
	return &fetch.Source{FS: c.FS, Dir: c.Dir, Manifest: m}
}

func (c Checkpoint) store() directory.Store {
	return directory.Store{FS: c.FS, Dir: filepath.Join(c.Dir, "..")}
}

var (
	errPruned = errors.New("was pruned while it was being read")
	errLocal  = errors.New("lies only on the nodes' own storage; ckscavenge must bring it here first")
)

// Explain returns err, unless the checkpoint has been pruned meanwhile. It then reports
// the pruning, which is the true cause even if err looks like damage.
func (c Checkpoint) Explain(err error) error {
	if err != nil && c.gone() {
		return fmt.Errorf("%s %w", c.Dir, errPruned)
	}
	return err
}

func (c Checkpoint) gone() bool {
	if _, err := c.FS.Stat(c.Dir); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	// A link that leads nowhere is still listed, and was not pruned.
	names, _ := c.FS.ReadDir(filepath.Dir(c.Dir))
	return !slices.Contains(names, filepath.Base(c.Dir))
}
