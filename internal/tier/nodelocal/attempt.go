package nodelocal

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// An attempt implements tier.Attempt.
type attempt struct {
	*Tier
	place    int
	manifest *format.Manifest
	reserved bool // on rank 0, whether the ledger has given the attempt a number
}

// Begin implements tier.Tier. The place must have room on every node, for the bytes of
// that node's ranks and for parity.
func (t *Tier) Begin(place int, bytes int64) (tier.Attempt, error) {
	<-t.Idle()
	if err := memory.Survey(t.Members); err != nil {
		return nil, err
	}
	mine := []int64{bytes + bytes/512 + 16<<10} // with padding and index
	if err := t.Members.Allreduce(mine, team.Sum); err != nil {
		return nil, err
	}
	most := slices.Clone(mine)
	if err := t.All.Allreduce(most, team.Max); err != nil {
		return nil, err
	}
	need := mine[0]
	if set := t.mySet(); set >= 0 {
		need += most[0] * int64(t.scheme.Parity) / int64(t.scheme.width(len(t.sets[set]))-t.scheme.Parity)
	}
	fits, err := team.All(t.All, !t.unsafe[place] && (t.Leaders == nil || t.fits(place, need*int64(len(t.viewers[place])))))
	if err != nil || !fits {
		return nil, err
	}
	return &attempt{Tier: t, place: place}, nil
}

func (at *attempt) Reserve(a *stage.Attempt) error {
	type reservation struct {
		Sequence int
		Attempt  string
	}
	m := a.Manifest
	r, err := team.Decide(at.All, func() (reservation, error) {
		err := at.Ledger.Reserve(m)
		at.reserved = err == nil
		return reservation{m.Sequence, m.Attempt}, err
	})
	at.manifest = m
	if err != nil {
		return err
	}
	m.Sequence, m.Attempt = r.Sequence, r.Attempt
	a.FS, a.Dir = at.FS, at.dirOf(at.place, m)
	if at.Leaders != nil {
		err = at.makeDir(at.place, a.Dir)
	}
	return team.Agree(at.All, err)
}

func (at *attempt) Commit() error { return at.Ledger.Commit(at.manifest) }

// Abort leaves the files on the nodes to the next Remove.
func (at *attempt) Abort() {
	if at.reserved {
		at.Ledger.Abort(at.manifest.Sequence)
	}
}

func (at *attempt) Source(m *format.Manifest) *fetch.Source {
	holders := func(file int) []int { return at.nodes[file].Ranks }
	return &fetch.Source{FS: at.FS, Dir: at.dirOf(at.place, m), Manifest: m, Holders: holders}
}

// Seal computes the parity, makes it and all names durable, and adds the checksums of
// all pieces to rank 0's manifest.
func (at *attempt) Seal(err error) error {
	t, m := at.Tier, at.manifest
	if m.Files, err = team.Announce(t.All, 0, m.Files, err); err != nil || t.Leaders == nil {
		return err
	}
	m.Local = &format.Local{Store: t.identity, Tier: t.Dirs[at.place], Scheme: t.Scheme, Sets: t.sets}
	t.sealed = at
	var mine struct {
		Sums [2]format.Sum
		Err  *team.Error
	}
	mine.Sums, err = t.encode(t.dirOf(at.place, m), m)
	mine.Err = team.Blame(t.All.Rank(), err)
	reports, err := collect(t, mine)
	for _, r := range reports {
		if r.Err != nil {
			return r.Err
		}
		m.Local.Sums = append(m.Local.Sums, r.Sums)
	}
	return err
}

// encode writes the caller's parity, and returns the checksums of its data and parity.
func (t *Tier) encode(dir string, m *format.Manifest) (sums [2]format.Sum, _ error) {
	g, err := newGeometry(m)
	if err != nil {
		return sums, err
	}
	data, parity := dataOf(t.node), parityOf(t.node)
	if set := t.mySet(); set >= 0 {
		members := slices.Sorted(slices.Values(t.sets[set])) // as the set's team numbers them
		r := rebuild{team: t.set, home: func(p piece) int { return slices.Index(members, p.file()) }}
		r.jobs, _ = jobs(g.stripes[set], func(p piece) bool { return !p.isData() })
		var release func()
		release, r.err = vfs.Reserve(t.FS, dir, g.sizes[parity])
		defer release()
		path := filepath.Join(dir, g.name(parity))
		err = t.runRebuild(&r, map[piece]string{data: filepath.Join(dir, g.name(data))}, map[piece]string{parity: path})
		if err == nil {
			sums[1], err = t.checksum(path, g.sizes[parity])
		}
	}
	if err == nil {
		sums[0], err = t.checksum(filepath.Join(dir, g.name(data)), g.sizes[data])
	}
	return sums, cmp.Or(err, t.syncNames(dir))
}

func (t *Tier) syncNames(dir string) error {
	return cmp.Or(t.FS.SyncDir(dir), t.FS.SyncDir(filepath.Dir(dir)))
}

// runRebuild runs r on the caller's files, and leaves the new ones durable.
func (t *Tier) runRebuild(r *rebuild, held, created map[piece]string) error {
	r.files = map[piece]vfs.File{}
	open := func(paths map[piece]string, mode vfs.Mode) {
		for p, path := range paths {
			if f, err := t.FS.Open(path, mode); err == nil {
				r.files[p] = f
			} else {
				r.err = cmp.Or(r.err, err)
			}
		}
	}
	open(held, vfs.Read)
	open(created, vfs.Create)
	err := r.run(t.Memory)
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
func (t *Tier) scan(path string, size int64, visit func(block []byte, offset int64) error) (err error) {
	f, err := t.FS.Open(path, vfs.Direct)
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

func (t *Tier) checksum(path string, size int64) (format.Sum, error) {
	var h xxh3.Hasher
	err := t.scan(path, size, func(block []byte, _ int64) error {
		_, err := h.Write(block)
		return err
	})
	return h.Sum128().Bytes(), err
}
