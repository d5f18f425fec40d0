package bench

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

// layoutSpecs returns the contenders that run ckpt with one layout.
func layoutSpecs(name string, layout ckpt.Layout) []spec {
	with := func(c ckpt.Compression) ckpt.Options {
		return ckpt.Options{Layout: layout, Compress: c, Incremental: ckpt.Off}
	}
	incremental := with(ckpt.CompressAuto)
	incremental.Incremental = ckpt.On
	node := layout == ckpt.LayoutNode
	all := []spec{
		librarySpec(spec{name: name, byDefault: true, restarts: true, reshapes: true}, with(ckpt.CompressAuto)),
		librarySpec(spec{name: name + "-async", byDefault: node, background: true}, with(ckpt.CompressAuto)),
		librarySpec(spec{name: name + "-zstd", restarts: true, compresses: true}, with(ckpt.CompressZstd)),
	}
	if node {
		all = append(all,
			librarySpec(spec{name: name + "-none", restarts: true}, with(ckpt.CompressNone)),
			librarySpec(spec{name: name + "-none-async", background: true}, with(ckpt.CompressNone)),
			librarySpec(spec{name: name + "-incremental"}, incremental))
	}
	return all
}

// librarySpec completes e, so that it runs ckpt with the given options.
func librarySpec(e spec, opts ckpt.Options) spec {
	e.library, e.tolerant = true, true
	e.open = func(s environment) (contender, error) {
		opts := opts
		opts.Comm, opts.Keep = s.world, 1
		store, err := openStore(s.dir, opts)
		return &library{environment: s, store: store, background: e.background}, err
	}
	return e
}

// openStore opens a store that has no local tier, unless opts names one. A tier from the
// environment would be measured in place of dir, and would keep data after the run. An archive
// would keep it for good.
func openStore(dir string, opts ckpt.Options) (*ckpt.Store, error) {
	opts.LocalDir, opts.Redundancy = cmp.Or(opts.LocalDir, "none"), cmp.Or(opts.Redundancy, "none")
	opts.Archive = "none"
	return ckpt.Open(dir, opts)
}

// library is the contender that calls ckpt.
type library struct {
	environment
	store      *ckpt.Store
	background bool
}

func (l *library) save(step int) error {
	if l.background {
		return l.store.SaveAsync(step, l.saved...)
	}
	return l.store.Save(step, l.saved...)
}

func (l *library) wait() error {
	if l.background {
		return l.store.Wait()
	}
	return nil
}

func (l *library) cleanUp(int) (map[measure]float64, error) {
	err := l.store.Wait()
	stats := l.store.Stats()
	figures := map[measure]float64{storedBytes: float64(stats.Stored), writtenBytes: float64(stats.Written)}
	if l.background { // Wait also waits for the old checkpoint's deletion, which is not timed for any contender.
		figures[durableSeconds] = stats.Durable.Seconds()
	}
	return figures, err
}

// restore opens the store anew, as a restarted job would.
func (l *library) restore(comm *mpi.Comm, dst state, step int) error {
	return l.restoreWith(ckpt.Options{Comm: comm, ReadOnly: true}, dst, step)
}

func (l *library) restoreWith(opts ckpt.Options, dst state, step int) error {
	store, err := openStore(l.dir, opts)
	if err != nil {
		return err
	}
	got, err := store.Restore(dst.vars()...)
	if err == nil && got != step {
		err = fmt.Errorf("%w: got step %d, not %d", ErrWrongData, got, step)
	}
	return errors.Join(err, store.Close())
}

func (l *library) close() error { return l.store.Close() }
