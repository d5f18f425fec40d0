package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/bench/internal/host"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/nodelocal"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

const (
	flushSeconds measure = "flush_seconds"
	localBytes   measure = "local_bytes"
	theoryBytes  measure = "local_theory_bytes"
)

var tierColumns = []column{
	{"stall ms", stallSeconds, milliseconds},
	{"safe ms", durableSeconds, milliseconds},
	{"flush ms", flushSeconds, milliseconds},
	{"overhead", localBytes, overhead},
	{"theory", theoryBytes, overhead},
}

func overhead(r *Report, res *result, bytes float64) string {
	return percentOfState(r, res, bytes-float64(r.Bytes))
}

func (res *result) isTier() bool { return res.Median[localBytes] > 0 }

// tierFigures returns the table of the contenders that save to a local tier.
func (r *Report) tierFigures() [][]string {
	tiers := *r
	tiers.Results = slices.DeleteFunc(slices.Clone(r.Results), func(res *result) bool { return !res.isTier() })
	return tiers.figures("local tier", tierColumns)
}

func (c Config) validateTiers() error {
	if slices.Contains(c.Tiers, "") {
		return badConfig("a local directory's name is empty")
	}
	for i, name := range c.Schemes {
		if _, err := nodelocal.ParseScheme(name); err != nil || slices.Contains(c.Schemes[:i], name) {
			return badConfig("redundancy %q is unknown or named twice: choose from none, partner, xor, rs:K", name)
		}
	}
	return nil
}

// tierSpecs returns two contenders for each tier and scheme: one saves in the foreground, and the
// other in the background.
func (c Config) tierSpecs() (all []spec) {
	for i, dir := range c.Tiers {
		for _, name := range c.Schemes {
			scheme, _ := nodelocal.ParseScheme(name) // Validate reports it
			for _, suffix := range []string{"", "-async"} {
				e := spec{name: fmt.Sprintf("tier%d-%s%s", i+1, name, suffix), byDefault: true, tolerant: true, background: suffix != "", nodes: scheme.Parity + 1}
				e.open = func(s environment) (contender, error) { return openTiered(s, dir, name, e.background) }
				all = append(all, e)
			}
		}
	}
	return all
}

// tiered is the contender that saves to one local tier. It flushes after the timed save.
type tiered struct {
	library
	local string // its own directory in the tier, with variables that each node expands
}

func openTiered(s environment, dir, scheme string, background bool) (contender, error) {
	run, name := filepath.Base(filepath.Dir(s.dir)), filepath.Base(s.dir)
	t := &tiered{
		library: library{environment: s, background: background},
		local:   dir + "/" + run + "-" + strings.ReplaceAll(name, ":", ""), // a colon would separate tiers
	}
	// Check that the tier exists, because the store would create a missing one, and would skip one
	// that is unusable.
	_, err := os.Stat(os.ExpandEnv(dir))
	if err := agree(s.world, err); err != nil {
		return nil, err
	}
	t.store, err = openStore(s.dir, ckpt.Options{
		Comm: s.world, Layout: ckpt.LayoutNode, Compress: ckpt.CompressAuto, Incremental: ckpt.Off, Keep: 1,
		LocalDir: t.local, LocalKeep: 1, Redundancy: scheme, FlushEvery: ckpt.Never,
	})
	return t, err
}

func (t *tiered) cleanUp(step int) (map[measure]float64, error) {
	figures, err := t.library.cleanUp(step)
	stats := t.store.Stats()
	if err == nil && stats.Tier != t.local {
		err = fmt.Errorf("%s is full or unusable, so the save went to the main directory", filepath.Dir(t.local))
	}
	if err != nil {
		return nil, err
	}
	if !t.background {
		figures[stallSeconds] = stats.Stall.Seconds()
	}
	space, err := t.space()
	if err := agree(t.world, err); err != nil {
		return nil, err
	}
	if err := mpi.Allreduce(t.world, space, mpi.Sum); err != nil {
		return nil, err
	}
	start := time.Now()
	err = t.store.Flush()
	figures[flushSeconds], figures[localBytes], figures[theoryBytes] = time.Since(start).Seconds(), space[0], space[1]
	return figures, errors.Join(err, t.store.Wait())
}

// space returns two numbers to be summed over the ranks: the bytes in the tier, and the bytes that
// theory predicts.
func (t *tiered) space() ([]float64, error) {
	space := []float64{0, 0}
	if t.node.Rank() > 0 {
		return space, nil
	}
	paths, err := host.Files(os.ExpandEnv(t.local))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		space[0] += float64(info.Size())
	}
	if err != nil || t.world.Rank() > 0 {
		return space, err
	}
	store := directory.Store{FS: vfs.Default, Dir: t.dir}
	entries, err := store.Restorable()
	if err != nil {
		return nil, err
	}
	record, _, err := store.Manifest(entries[0])
	if err != nil {
		return nil, err
	}
	space[1] = float64(record.Bytes) * (1 + theoryOf(record.Local))
	return space, nil
}

// theoryOf returns the expected bytes of parity per byte of data, if all nodes hold equal amounts.
func theoryOf(l *format.Local) float64 {
	scheme, _ := nodelocal.ParseScheme(l.Scheme) // the store has just used it
	if scheme.Parity == 0 || scheme.Partner {
		return float64(scheme.Parity)
	}
	var parity, nodes float64
	for _, set := range l.Sets {
		parity += float64(len(set)*scheme.Parity) / float64(len(set)-scheme.Parity)
		nodes += float64(len(set))
	}
	return parity / nodes
}

func (t *tiered) restore(comm *mpi.Comm, dst state, step int) error {
	return t.restoreWith(ckpt.Options{Comm: comm, ReadOnly: true, LocalDir: t.local}, dst, step)
}

func (t *tiered) close() error {
	err := t.store.Close()
	if t.node.Rank() > 0 {
		return err
	}
	return errors.Join(err, os.RemoveAll(os.ExpandEnv(t.local)))
}
