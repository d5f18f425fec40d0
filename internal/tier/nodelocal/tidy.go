package nodelocal

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const unfinished = ".new"

var (
	ownDir   = regexp.MustCompile(`^(\d{8,18})-[0-9a-f]{32}$`)
	ownPiece = regexp.MustCompile(`^node-\d+\.\d+\.(dat|parity)(\.new)?$`)
)

// Tidy starts to copy the checkpoint m, if it is not nil, from its tier to the
// slower ones, and to delete what is not kept. A failure costs only space or a
// spare copy, so it is logged. It is local.
func (s *Site) Tidy(keep directory.Retention, tier int, m *format.Manifest) {
	if s.leaders == nil {
		return
	}
	s.tidying.Wait()
	s.tidying.Go(func() {
		var err error
		for i, root := range s.roots {
			kept := keep.Slow
			if i == 0 {
				kept = keep.Fast
			}
			if s.sharers[i][0] == s.node {
				err = errors.Join(err, s.clear(root, kept, keep.Last))
			}
		}
		for slower := tier + 1; m != nil && slower < len(s.roots); slower++ {
			err = errors.Join(err, s.copyPieces(m, tier, slower))
		}
		if err != nil {
			s.Log.Warn("ckpt: cannot tidy a local tier", "node", s.nodes[s.node].Host, "err", err)
		}
	})
}

// Wait returns once Tidy has finished. It is local.
func (s *Site) Wait() { s.tidying.Wait() }

func (s *Site) clear(root string, kept []int, last int) error {
	names, err := s.FS.ReadDir(root)
	for _, name := range names {
		dir, match := filepath.Join(root, name), ownDir.FindStringSubmatch(name)
		if strings.HasPrefix(name, markPrefix) {
			err = errors.Join(err, s.removeMark(dir))
		}
		if match == nil {
			continue
		}
		if sequence, _ := strconv.Atoi(match[1]); !slices.Contains(kept, sequence) && (sequence <= last || s.abandoned(dir)) {
			err = errors.Join(err, s.removeDir(dir))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *Site) abandoned(dir string) bool {
	info, err := s.FS.Stat(dir)
	return err == nil && time.Since(info.ModTime()) > directory.AbandonedAfter
}

func (s *Site) removeDir(dir string) error {
	names, err := s.FS.ReadDir(dir)
	for _, name := range names {
		if ownPiece.MatchString(name) {
			err = errors.Join(err, s.FS.Remove(filepath.Join(dir, name)))
		}
	}
	return errors.Join(err, s.FS.Remove(dir))
}

// copyPieces copies the caller's own pieces. It needs no temporary names: a piece
// counts only if its checksum is right.
func (s *Site) copyPieces(m *format.Manifest, fromTier, toTier int) error {
	g, err := newGeometry(m)
	if err != nil {
		return err
	}
	from, to := s.Dir(fromTier, m), s.Dir(toTier, m)
	if err := s.makeDir(toTier, to); err != nil {
		return err
	}
	for _, p := range []piece{dataOf(s.node), parityOf(s.node)} {
		if g.sizes[p] < 0 {
			continue
		}
		// One that exists may be the original: on this node, the two tiers are one.
		path := filepath.Join(to, g.name(p))
		if err := s.copyFile(filepath.Join(from, g.name(p)), path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return s.syncNames(to)
}

func (s *Site) copyFile(from, to string) error {
	info, err := s.FS.Stat(from)
	if err != nil {
		return err
	}
	release, err := vfs.Reserve(s.FS, filepath.Dir(to), info.Size())
	defer release()
	if err != nil {
		return err
	}
	f, err := s.FS.Open(to, vfs.Create|vfs.Direct)
	if err != nil {
		return err
	}
	err = vfs.Seal(f, s.scan(from, info.Size(), func(block []byte, offset int64) error { return vfs.WriteFull(f, block, offset) }))
	if err != nil {
		_ = s.FS.Remove(to) // it only takes space
	}
	return err
}
