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

// survey returns the paths of the whole pieces on the caller's node, in the
// fastest tier that has each. One that cannot be read is to be rebuilt, but it
// also returns any obstacle that may pass, such as an I/O error.
func (s *Site) survey(g *geometry) (paths map[piece]string, obstacle error) {
	if paths = map[piece]string{}; s.leaders == nil {
		return paths, nil
	}
	pieces := map[string]piece{}
	for p, size := range g.sizes {
		if size >= 0 {
			pieces[g.name(piece(p))] = piece(p)
		}
	}
	for tier := range s.roots {
		for _, dir := range s.haunts(tier, g.m) {
			obstacle = cmp.Or(obstacle, s.surveyDir(g, tier, dir, pieces, paths))
		}
	}
	return paths, obstacle
}

// haunts returns the directories of a tier in which a checkpoint may lie. One that
// came with a copy of the store lies in the directory of the original, or of an
// earlier copy.
func (s *Site) haunts(tier int, m *format.Manifest) []string {
	own := s.Dir(tier, m)
	dirs := []string{own}
	if m.Local.Store == s.Store && !s.ReadOnly {
		return dirs
	}
	names, _ := s.FS.ReadDir(s.Base(tier)) // then the own directory tells why not
	for _, name := range names {
		dir := filepath.Join(s.Base(tier), name, filepath.Base(own))
		if !strings.HasPrefix(name, rootPrefix()) || dir == own {
			continue
		}
		if _, err := s.FS.Stat(dir); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// surveyDir adds the whole pieces in dir to paths.
func (s *Site) surveyDir(g *geometry, tier int, dir string, pieces map[string]piece, paths map[piece]string) (obstacle error) {
	names, err := s.FS.ReadDir(dir)
	obstacle = passing(err)
	own, found := s.Dir(tier, g.m), false
	for _, name := range names {
		p, known := pieces[name]
		if !known || paths[p] != "" || !s.answersFor(tier, p) {
			continue
		}
		path := filepath.Join(dir, name)
		if damage := s.check(g, p, path); damage != nil {
			err, obstacle = errors.Join(err, damage), cmp.Or(obstacle, passing(damage))
			continue
		}
		if dir != own && !s.ReadOnly {
			path = s.adopt(tier, path, own)
		}
		paths[p], found = path, found || filepath.Dir(path) == own
	}
	if found && !s.ReadOnly {
		err = errors.Join(err, s.syncNames(own)) // a rebuild may have died before it could
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Log.Warn("ckpt: a local piece is unusable", "node", s.nodes[s.node].Host, "err", err)
	}
	return obstacle
}

// answersFor reports whether a piece in a tier is the caller's to read, among the
// nodes that see it.
func (s *Site) answersFor(tier int, p piece) bool {
	sharers := s.sharers[tier]
	if _, writerSeesIt := slices.BinarySearch(sharers, p.file()); writerSeesIt {
		return p.file() == s.node
	}
	return sharers[p.file()%len(sharers)] == s.node
}

// adopt gives another store's piece a name in dir, so that it outlives that
// store's pruning. It returns where to read the piece.
func (s *Site) adopt(tier int, path, dir string) string {
	own := filepath.Join(dir, filepath.Base(path))
	err := s.makeDir(tier, dir)
	if err == nil {
		_ = s.FS.Remove(own) // it is damaged; if it stays, linking fails
		err = s.FS.Link(path, own)
	}
	if err != nil {
		s.Log.Warn("ckpt: reading a piece where the store that this one was copied from keeps it", "err", err)
		return path
	}
	return own
}

// passing returns err if it is a failure of the system that proves no piece lost.
func passing(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok || errno == syscall.ENOENT || errno == syscall.ENOTDIR || errno == syscall.EISDIR {
		return nil
	}
	return err
}

func (s *Site) check(g *geometry, p piece, path string) error {
	if info, err := s.FS.Stat(path); err != nil || info.Size() != g.sizes[p] {
		return cmp.Or(err, fmt.Errorf("%s has the wrong size", path))
	}
	sum, err := s.checksum(path, g.sizes[p])
	if err == nil && sum != g.m.Local.Sums[p.file()][p%2] {
		err = fmt.Errorf("%s: checksum mismatch", path)
	}
	return err
}
