package nodelocal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/format"
)

// survey returns the paths of the usable pieces on the caller's node, in the fastest place
// that has each. Without verify it goes by their sizes alone. A piece that cannot be read
// counts as missing, but survey also returns any obstacle that may pass, such as an I/O error.
func (t *Tier) survey(g *geometry, verify bool) (paths map[piece]string, obstacle error) {
	paths = map[piece]string{}
	if t.Leaders == nil {
		return paths, nil
	}
	pieces := map[string]piece{}
	for p, size := range g.sizes {
		if size >= 0 {
			pieces[g.name(piece(p))] = piece(p)
		}
	}
	for place := range t.roots {
		for _, dir := range t.candidates(place, g.m) {
			obstacle = cmp.Or(obstacle, t.surveyDir(g, place, dir, pieces, paths, verify))
		}
	}
	return paths, obstacle
}

// candidates returns the directories of a place in which a checkpoint may lie. One that
// came with a copy of the store lies in the directory of the original, or of an
// earlier copy.
func (t *Tier) candidates(place int, m *format.Manifest) []string {
	own := t.dirOf(place, m)
	dirs := []string{own}
	if m.Local.Store == t.identity && !t.ReadOnly {
		return dirs
	}
	names, _ := t.FS.ReadDir(t.Base(place)) // surveyDir meets the same error in the store's own directory
	for _, name := range names {
		dir := filepath.Join(t.Base(place), name, filepath.Base(own))
		if !strings.HasPrefix(name, RootPrefix()) || dir == own {
			continue
		}
		if _, err := t.FS.Stat(dir); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// surveyDir adds the usable pieces in dir to paths.
func (t *Tier) surveyDir(g *geometry, place int, dir string, pieces map[string]piece, paths map[piece]string, verify bool) (obstacle error) {
	names, err := t.FS.ReadDir(dir)
	obstacle = transient(err)
	own, found := t.dirOf(place, g.m), false
	for _, name := range names {
		p, known := pieces[name]
		if !known || paths[p] != "" || !t.reads(place, p) {
			continue
		}
		path := filepath.Join(dir, name)
		if damage := t.check(g, p, path, verify); damage != nil {
			err, obstacle = errors.Join(err, damage), cmp.Or(obstacle, transient(damage))
			continue
		}
		if dir != own && !t.ReadOnly {
			path = t.adopt(place, path, own)
		}
		paths[p], found = path, found || filepath.Dir(path) == own
	}
	if found && !t.ReadOnly {
		err = errors.Join(err, t.syncNames(own)) // a rebuild may have died before it could
	}
	if verify && err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Log.Warn("ckpt: a local piece is unusable", "node", t.nodes[t.node].Host, "err", err)
	}
	return obstacle
}

// reads reports whether the caller's node is the one that reads a piece in a place, among
// the nodes that see it.
func (t *Tier) reads(place int, p piece) bool {
	viewers := t.viewers[place]
	if _, writerSeesIt := slices.BinarySearch(viewers, p.file()); writerSeesIt {
		return p.file() == t.node
	}
	return viewers[p.file()%len(viewers)] == t.node
}

// adopt gives another store's piece a name in dir, so that it survives that
// store's pruning. It returns where to read the piece.
func (t *Tier) adopt(place int, path, dir string) string {
	own := filepath.Join(dir, filepath.Base(path))
	err := t.makeDir(place, dir)
	if err == nil {
		_ = t.FS.Remove(own) // it is damaged; if it stays, linking fails
		err = t.FS.Link(path, own)
	}
	if err != nil {
		t.Log.Warn("ckpt: reading a piece where the store that this one was copied from keeps it", "err", err)
		return path
	}
	return own
}

// transient returns err if it is a failure of the system that proves no piece lost.
func transient(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok || errno == syscall.ENOENT || errno == syscall.ENOTDIR || errno == syscall.EISDIR {
		return nil
	}
	return err
}

// check returns an error if a piece has the wrong size or, with verify, the wrong checksum.
func (t *Tier) check(g *geometry, p piece, path string, verify bool) error {
	if info, err := t.FS.Stat(path); err != nil || info.Size() != g.sizes[p] {
		return cmp.Or(err, fmt.Errorf("%s has the wrong size", path))
	}
	if !verify {
		return nil
	}
	sum, err := t.checksum(path, g.sizes[p])
	if err == nil && sum != g.m.Local.Sums[p.file()][p%2] {
		err = fmt.Errorf("%s: checksum mismatch", path)
	}
	return err
}
