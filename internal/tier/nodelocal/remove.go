package nodelocal

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const unfinished = ".new"

var (
	ownDir   = regexp.MustCompile(`^(\d{8,18})-[0-9a-f]{32}$`)
	ownPiece = regexp.MustCompile(`^node-\d+\.\d+\.(dat|parity)(\.new)?$`)
)

// Remove implements tier.Tier. After deleting, each leader copies its pieces of the
// newest checkpoint to the slower places, in the background too.
func (t *Tier) Remove(expired, spare []int) error {
	type verdict struct {
		tier.Usage
		Spare []int
	}
	v, err := team.Decide(t.All, func() (*verdict, error) {
		usage, err := t.Ledger.Remove(expired)
		if err != nil {
			t.Log.Warn("ckpt: cannot prune", "err", err)
			return nil, nil
		}
		return &verdict{usage, spare}, nil
	})
	sealed := t.sealed
	t.sealed = nil
	if v == nil || t.Leaders == nil {
		return err
	}
	t.cleaner.Go(func() {
		var err error
		slices.Sort(v.Live)
		for place, root := range t.roots {
			needed := func(sequence int) bool {
				_, live := slices.BinarySearch(v.Live, sequence)
				return live && (place > 0 || !slices.Contains(v.Spare, sequence))
			}
			if t.viewers[place][0] == t.node {
				err = errors.Join(err, t.clear(root, needed, v.Last))
			}
		}
		if sealed != nil && slices.Contains(v.Live, sealed.manifest.Sequence) {
			for slower := sealed.place + 1; slower < len(t.roots); slower++ {
				err = errors.Join(err, t.copyPieces(sealed.manifest, sealed.place, slower))
			}
		}
		if err != nil {
			t.Log.Warn("ckpt: cannot tidy a local tier", "node", t.nodes[t.node].Host, "err", err)
		}
	})
	return err
}

// Idle implements tier.Tier.
func (t *Tier) Idle() <-chan struct{} { return t.cleaner.Idle() }

// clear deletes the checkpoints in root that are not needed. One with a higher number than
// last may belong to a newer attempt, so it stays until it is abandoned.
func (t *Tier) clear(root string, needed func(sequence int) bool, last int) error {
	names, err := t.FS.ReadDir(root)
	for _, name := range names {
		dir, match := filepath.Join(root, name), ownDir.FindStringSubmatch(name)
		if strings.HasPrefix(name, tagPrefix) {
			err = errors.Join(err, t.removeTag(dir))
		}
		if match == nil {
			continue
		}
		sequence, _ := strconv.Atoi(match[1])
		if !needed(sequence) && (sequence <= last || t.abandoned(dir)) {
			err = errors.Join(err, t.removeDir(dir))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (t *Tier) abandoned(dir string) bool {
	info, err := t.FS.Stat(dir)
	return err == nil && t.Clock.Now().Sub(info.ModTime()) > tier.AbandonedAfter
}

func (t *Tier) removeDir(dir string) error {
	names, err := t.FS.ReadDir(dir)
	for _, name := range names {
		if ownPiece.MatchString(name) {
			err = errors.Join(err, t.FS.Remove(filepath.Join(dir, name)))
		}
	}
	return errors.Join(err, t.FS.Remove(dir))
}

// copyPieces copies the caller's own pieces. It needs no temporary names: a piece that
// a crash has torn fails its checksum, like any other damage.
func (t *Tier) copyPieces(m *format.Manifest, fromPlace, toPlace int) error {
	g, err := newGeometry(m)
	if err != nil {
		return err
	}
	from, to := t.dirOf(fromPlace, m), t.dirOf(toPlace, m)
	if err := t.makeDir(toPlace, to); err != nil {
		return err
	}
	for _, p := range []piece{dataOf(t.node), parityOf(t.node)} {
		if g.sizes[p] < 0 {
			continue
		}
		// One that exists may be the original: on this node, the two places are one directory.
		path := filepath.Join(to, g.name(p))
		if err := t.copyFile(filepath.Join(from, g.name(p)), path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return t.syncNames(to)
}

func (t *Tier) copyFile(from, to string) error {
	info, err := t.FS.Stat(from)
	if err != nil {
		return err
	}
	release, err := vfs.Reserve(t.FS, filepath.Dir(to), info.Size())
	defer release()
	if err != nil {
		return err
	}
	f, err := t.FS.Open(to, vfs.Create|vfs.Direct)
	if err != nil {
		return err
	}
	err = vfs.Seal(f, t.scan(from, info.Size(), func(block []byte, offset int64) error { return vfs.WriteFull(f, block, offset) }))
	if err != nil {
		_ = t.FS.Remove(to) // it only takes space
	}
	return err
}
