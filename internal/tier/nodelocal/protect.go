package nodelocal

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Protect computes the parity of a checkpoint whose data files are written, and
// makes it and all names durable. It takes the files from rank 0's manifest, along
// with that rank's error so far, and adds the redundancy there. It is collective,
// but only rank 0's error is the verdict.
func (s *Site) Protect(tier int, m *format.Manifest, err error) error {
	if m.Files, err = team.Announce(s.all, 0, m.Files, err); err != nil || s.leaders == nil {
		return err
	}
	m.Local = &format.Local{Store: s.Store, Tier: s.Tiers[tier], Scheme: s.Scheme, Sets: s.sets}
	var mine struct {
		Sums [2]format.Sum
		Err  *team.Error
	}
	mine.Sums, err = s.encode(s.Dir(tier, m), m)
	mine.Err = team.Blame(s.all.Rank(), err)
	reports, err := collect(s, mine)
	for _, r := range reports {
		if r.Err != nil {
			return r.Err
		}
		m.Local.Sums = append(m.Local.Sums, r.Sums)
	}
	return err
}

// encode returns the checksums of the caller's data and parity.
func (s *Site) encode(dir string, m *format.Manifest) (sums [2]format.Sum, _ error) {
	g, err := newGeometry(m)
	if err != nil {
		return sums, err
	}
	data, parity := dataOf(s.node), parityOf(s.node)
	if set := s.mySet(); set >= 0 {
		members := slices.Sorted(slices.Values(s.sets[set])) // as the set's team numbers them
		r := rebuild{team: s.set, home: func(p piece) int { return slices.Index(members, p.file()) }}
		r.jobs, _ = jobs(g.stripes[set], func(p piece) bool { return !p.isData() })
		var release func()
		release, r.err = vfs.Reserve(s.FS, dir, g.sizes[parity])
		defer release()
		path := filepath.Join(dir, g.name(parity))
		err = s.runRebuild(&r, map[piece]string{data: filepath.Join(dir, g.name(data))}, map[piece]string{parity: path})
		if err == nil {
			sums[1], err = s.checksum(path, g.sizes[parity])
		}
	}
	if err == nil {
		sums[0], err = s.checksum(filepath.Join(dir, g.name(data)), g.sizes[data])
	}
	return sums, cmp.Or(err, s.syncNames(dir))
}

func (s *Site) syncNames(dir string) error {
	return cmp.Or(s.FS.SyncDir(dir), s.FS.SyncDir(filepath.Dir(dir)))
}

// runRebuild runs r on the caller's files, and leaves the new ones durable.
func (s *Site) runRebuild(r *rebuild, held, created map[piece]string) error {
	r.files = map[piece]vfs.File{}
	open := func(paths map[piece]string, mode vfs.Mode) {
		for p, path := range paths {
			if f, err := s.FS.Open(path, mode); err == nil {
				r.files[p] = f
			} else {
				r.err = cmp.Or(r.err, err)
			}
		}
	}
	open(held, vfs.Read)
	open(created, vfs.Create)
	err := r.run(s.Memory)
	for p, f := range r.files {
		if _, isNew := created[p]; isNew {
			err = vfs.Seal(f, err)
		} else {
			err = cmp.Or(err, f.Close())
		}
	}
	return err
}

// scan calls visit with the first size bytes of a file, block by block.
func (s *Site) scan(path string, size int64, visit func(block []byte, offset int64) error) (err error) {
	f, err := s.FS.Open(path, vfs.Direct)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	buffer := vfs.AlignedBuffer(int(min(size, maxWindow)))
	for at := int64(0); at < size && err == nil; at += maxWindow {
		block := buffer[:min(size-at, maxWindow)]
		if err = vfs.ReadFull(f, block, at); err == nil {
			err = visit(block, at)
		}
	}
	return err
}

func (s *Site) checksum(path string, size int64) (format.Sum, error) {
	var h xxh3.Hasher
	err := s.scan(path, size, func(block []byte, _ int64) error {
		_, err := h.Write(block)
		return err
	})
	return h.Sum128().Bytes(), err
}
