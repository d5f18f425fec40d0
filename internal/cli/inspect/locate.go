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
	// What the listing of its store has shown: an entry in the ledger, and the crash guard's mark.
	inLedger, suspect bool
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
	t := &Target{Path: path, Store: directory.Store{FS: fsys, Dir: path}, Single: directory.IsCheckpoint(path, names)}
	if t.Single {
		t.Store.Dir = vfs.Join(path, "..")
		names, _ = fsys.ReadDir(t.Store.Dir) // One checkpoint can be read even if the directory above it cannot.
	}
	listed := directory.Store{FS: listing{fsys, names}, Dir: t.Store.Dir}
	entries, err := listed.Entries()
	t.marks, _ = listed.Marks() // It has the same error.
	if err != nil && !t.Single {
		return nil, err
	}
	has := make(map[directory.Entry]bool, len(entries))
	for _, e := range entries {
		has[e] = true
	}
	add := func(e directory.Entry, dir string) {
		inLedger := has[directory.Entry{Sequence: e.Sequence, State: directory.Local}]
		t.Checkpoints = append(t.Checkpoints, Checkpoint{e, fsys, dir, inLedger, t.marks.Suspect[e.Sequence]})
	}
	if t.Single {
		add(entry, path)
		return t, nil
	}
	for _, e := range slices.Backward(entries) {
		if flushed := e.State == directory.Local && has[directory.Entry{Sequence: e.Sequence}]; e.State != directory.Pruned && !flushed {
			add(e, t.Store.PathOf(e))
		}
	}
	return t, nil
}

// A listing answers for a store with the names that have been read already.
type listing struct {
	vfs.FS
	names []string
}

func (l listing) ReadDir(string) ([]string, error) { return l.names, nil }

// Newest returns the last of some checkpoints that is not abandoned or, if all are, the last.
func (t *Target) Newest(checkpoints []Checkpoint) Checkpoint {
	for _, c := range slices.Backward(checkpoints) {
		if !t.marks.Abandoned(c.Sequence) {
			return c
		}
	}
	return checkpoints[len(checkpoints)-1]
}

// Committed returns the committed checkpoints of any tier, oldest first, and only those of a
// step unless that is nil. It is ErrNoCheckpoint if there are none.
func (t *Target) Committed(step *int) ([]Checkpoint, error) {
	var found []Checkpoint
	var unread, failure error
	all := slices.DeleteFunc(slices.Clone(t.Checkpoints), func(c Checkpoint) bool {
		return c.State != directory.Committed && c.State != directory.Local
	})
	choose := func(c Checkpoint) error {
		if step == nil {
			return nil
		}
		m, err := c.Manifest()
		if err == nil && m.Step != *step {
			return errOtherStep
		}
		return err
	}
	for c, err := range Survey(all, choose) {
		switch {
		case errors.Is(err, errOtherStep):
		case healthOf(err) == Unreadable:
			failure = err
		case err != nil:
			unread = errors.Join(unread, err)
		default:
			found = append(found, c)
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case failure != nil: // That one may have the step.
		return nil, failure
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
	return directory.Store{FS: c.FS, Dir: vfs.Join(c.Dir, "..")}
}

var (
	errOtherStep = errors.New("has another step")
	errPruned    = errors.New("was pruned while it was being read")
	errLocal     = errors.New("lies only on the nodes' own storage; ckscavenge must bring it here first")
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
	names, _ := c.FS.ReadDir(vfs.Dir(c.Dir))
	return !slices.Contains(names, filepath.Base(c.Dir))
}
