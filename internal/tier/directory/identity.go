package directory

import (
	"cmp"
	"crypto/rand"
	"encoding/base32"
	"errors"
	"io/fs"
	"regexp"
	"strings"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A store's identity names its directory in each local tier, where it deletes
// whatever it does not need. A copy of the store must therefore have another. So
// the first half is random, and the second is a digest of where the directory
// is. A store that has moved counts as a copy, which costs only space.
const (
	identityName = "ckpt.id"
	identityHalf = 13
)

var validIdentity = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// Identity returns the identity that the store was last written under, or "" if it has none.
func (s Store) Identity() (string, error) {
	data, err := vfs.ReadFile(s.FS, vfs.Join(s.Dir, identityName), 1<<10)
	if id := strings.TrimSpace(string(data)); err == nil && validIdentity.MatchString(id) {
		return id, nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	// Each manifest in the ledger repeats the identity, so the file's loss loses nothing.
	entries, err := s.Restorable()
	for _, e := range entries {
		if e.State == Local {
			if m, _, err := s.Manifest(e); err == nil && validIdentity.MatchString(m.Local.Store) {
				return m.Local.Store, nil
			}
		}
	}
	return "", err
}

// Identity implements tier.Ledger. If the job writes the store, it first gives a new
// store, or a copy of one, an identity of its own.
func (l *ledger) Identity() (string, error) {
	t := l.store
	old, err := t.Identity()
	if err != nil || !l.writes {
		return old, err
	}
	whereabouts, err := t.FS.Whereabouts(t.Dir)
	if err != nil {
		return "", err
	}
	place := format.Checksum([]byte(whereabouts))
	id := cmp.Or(old, rand.Text())[:identityHalf] + base32.StdEncoding.EncodeToString(place[:])[:identityHalf]
	if id == old {
		return id, nil
	}
	path := vfs.Join(t.Dir, identityName)
	_ = t.FS.Remove(path) // if it stays, creating it fails
	if err = vfs.WriteFile(t.FS, path, []byte(id+"\n")); err == nil {
		err = t.FS.SyncDir(t.Dir)
	}
	if old == "" {
		return id, err
	}
	// A full disk must not prevent a restore, and the next job comes to the same identity.
	l.warn("cannot record the identity of a copied store", err)
	return id, nil
}
