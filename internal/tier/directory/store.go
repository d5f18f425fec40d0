// Package directory is the tier that keeps checkpoints in a directory which all nodes
// see. [Tier] is what the engine uses. [Store] lists and reads such a directory without
// a job, as the commands do.
//
// The name of a checkpoint's directory is its state. The directory is reserved as
// ckpt-N.partial, committed by the rename to ckpt-N, and retired by the rename to
// ckpt-N.pruned. So a committed checkpoint that lacks a file, even its manifest, is
// known to be damaged, and never looks like an attempt that did not finish.
package directory

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Names in a checkpoint's directory.
const (
	ManifestName = "manifest.json"
	damagedName  = "damaged.txt"
)

// A State is the suffix of a checkpoint directory's name.
type State string

// The states.
const (
	Partial   State = ".partial"
	Committed State = ""
	Pruned    State = ".pruned"
	// Local is not a directory, but an entry of the ledger: the manifest of a checkpoint
	// whose files lie in a node-local tier.
	Local State = ".local"
)

// An Entry is a checkpoint directory.
type Entry struct {
	Sequence int
	State    State
}

// Name returns the name of the directory.
func (e Entry) Name() string { return tier.Name(e.Sequence) + string(e.State) }

// A Store is a directory of checkpoints.
type Store struct {
	FS  vfs.FS
	Dir string
	// locked says that this job holds the lock file, so the directory cannot be empty.
	locked bool
}

// Path returns the directory of a committed checkpoint.
func (s Store) Path(sequence int) string { return s.PathOf(Entry{sequence, Committed}) }

// PathOf returns the directory of an entry.
func (s Store) PathOf(e Entry) string { return vfs.Join(s.Dir, e.Name()) }

// Places implements tier.Tier for both kinds of home.
func (Store) Places() []string { return []string{format.MainTier} }

// Open implements tier.Tier. A home has no redundancy of its own, so it has nothing to verify.
func (s Store) Open(sequence int, m *format.Manifest, _ bool) (*tier.Checkpoint, error) {
	return &tier.Checkpoint{Source: s.Source(sequence, m)}, nil
}

// Source implements tier.Home.
func (s Store) Source(sequence int, m *format.Manifest) *fetch.Source {
	return &fetch.Source{FS: s.FS, Dir: s.Path(sequence), Manifest: m}
}

// Entries lists the checkpoint directories in every state, newest first. A store
// that does not exist has none, unless it has vanished under its writer.
func (s Store) Entries() ([]Entry, error) {
	names, err := s.FS.ReadDir(s.Dir)
	if errors.Is(err, fs.ErrNotExist) && !s.locked {
		return nil, nil
	}
	if err == nil && len(names) == 0 && s.locked {
		err = fmt.Errorf("%s is no longer mounted, or was emptied", s.Dir)
	}
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range slices.Backward(names) { // which leaves the sort little to do
		if e, ok := ParseName(name); ok {
			entries = append(entries, e)
		}
	}
	if _, own := ParseName(filepath.Base(s.Dir)); own && slices.Contains(names, ManifestName) {
		return nil, fmt.Errorf("%s is one checkpoint; the store is the directory above it", s.Dir)
	}
	slices.SortFunc(entries, newestFirst)
	return entries, nil
}

// newestFirst is the order of Entries.
func newestFirst(a, b Entry) int {
	if a.Sequence != b.Sequence {
		return b.Sequence - a.Sequence
	}
	return cmp.Compare(a.State, b.State)
}

// listed reports whether the result of Entries holds e.
func listed(entries []Entry, e Entry) bool {
	_, found := slices.BinarySearchFunc(entries, e, newestFirst)
	return found
}

// ParseName is the inverse of Entry.Name.
func ParseName(name string) (Entry, bool) {
	rest, ok := strings.CutPrefix(name, "ckpt-")
	sequence, digits := 0, 0
	for ; digits < min(len(rest), 18) && '0' <= rest[digits] && rest[digits] <= '9'; digits++ {
		sequence = 10*sequence + int(rest[digits]-'0')
	}
	if !ok || digits < 8 || digits > 8 && rest[0] == '0' {
		return Entry{}, false
	}
	switch state := State(rest[digits:]); state {
	case Partial, Committed, Pruned, Local:
		return Entry{sequence, state}, true
	}
	return Entry{}, false
}

// List returns the sequence numbers of the committed checkpoints, newest first.
func (s Store) List() ([]int, error) {
	entries, err := s.Entries()
	var sequences []int
	for _, e := range entries {
		if e.State == Committed {
			sequences = append(sequences, e.Sequence)
		}
	}
	return sequences, err
}

// Listed returns the entries in one state as a tier lists them.
func (s Store) Listed(state State) (list []tier.Entry, _ error) {
	entries, err := s.Entries()
	for _, e := range entries {
		if e.State == state {
			list = append(list, tier.Entry{Sequence: e.Sequence, Name: s.PathOf(e)})
		}
	}
	return list, err
}

// Restorable returns the committed checkpoints and those of the ledger, newest first.
// Where a checkpoint is in both, the ledger's entry comes first.
func (s Store) Restorable() ([]Entry, error) {
	entries, err := s.Entries()
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.State != Committed && e.State != Local })
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.Sequence-a.Sequence, cmp.Compare(b.State, a.State)) })
	return entries, err
}

// Manifest returns the manifest of a restorable entry, and its bytes.
func (s Store) Manifest(e Entry) (*format.Manifest, []byte, error) {
	if e.State != Local {
		return ReadManifest(s.FS, s.PathOf(e))
	}
	return readManifest(s.FS, s.PathOf(e), true)
}

// ReadManifest returns the manifest in a checkpoint's directory, and its bytes.
func ReadManifest(fsys vfs.FS, dir string) (*format.Manifest, []byte, error) {
	return readManifest(fsys, vfs.Join(dir, ManifestName), false)
}

func readManifest(fsys vfs.FS, path string, local bool) (*format.Manifest, []byte, error) {
	data, err := vfs.ReadFile(fsys, path, format.MaxManifest)
	for _, damage := range [...]error{fs.ErrNotExist, vfs.ErrTooLarge, syscall.EISDIR, syscall.ENOTDIR} {
		if errors.Is(err, damage) {
			return nil, nil, errs.Corrupt("%w", err)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	m, err := format.DecodeManifest(data, path)
	if err == nil && (local != (m.Local != nil) || local && len(m.Local.Sums) != len(m.Files)) {
		return nil, nil, errs.Corrupt("%s: the manifest belongs to another tier", path)
	}
	return m, data, err
}

// MarkDamaged records in a checkpoint's directory why it is damaged. A marked
// checkpoint does not count as kept, and no later one shares its files.
func MarkDamaged(fsys vfs.FS, dir string, cause error) error {
	err := vfs.WriteFile(fsys, vfs.Join(dir, damagedName), []byte(cause.Error()+"\n"))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(dir)
}

// ClearDamage removes the mark of MarkDamaged, if there is one.
func ClearDamage(fsys vfs.FS, dir string) error {
	if err := fsys.Remove(vfs.Join(dir, damagedName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Damage returns the mark of MarkDamaged, if there is one.
func Damage(fsys vfs.FS, dir string) (cause string, marked bool, _ error) {
	data, err := vfs.ReadFile(fsys, vfs.Join(dir, damagedName), 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	return strings.TrimSpace(string(data)), err == nil, err
}
