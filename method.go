package ckpt

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/registry"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
	"github.com/ckpt-go/ckpt/shared"
)

// This file settles how a store writes to its main directory. Open turns off the
// options that the site rules out, and saves follow the options that are left.

// A site is what bears on that choice. It is the same on every rank.
type site struct {
	FileSystem string
	Can        vfs.Abilities
	Unprobed   string // why Can is unknown, if it is

	leaders           int
	aggregationForced bool
}

// chooseMethod narrows the options to the site, and logs the outcome. It is collective.
func (s *Store) chooseMethod() error {
	if s.opts.ReadOnly {
		return nil
	}
	at, err := s.survey()
	if err != nil {
		return err
	}
	noMPIIO := s.whyNoMPIIO(at)
	s.log.Info("ckpt: store opened", "dir", s.catalog.Dir, "layout", s.opts.Layout, "fs", at.FileSystem, "leaders", at.leaders,
		"io", s.describeDirect(at), "writes", s.chooseWrites(at, noMPIIO), "striping", s.chooseStriping(at, noMPIIO))
	return nil
}

// survey is collective.
func (s *Store) survey() (site, error) {
	fsys, dir := s.catalog.FS, s.catalog.Dir
	at, err := team.Decide(s.team, func() (site, error) {
		can, err := fsys.Probe(dir)
		at := site{FileSystem: fsys.Kind(dir), Can: can}
		if err != nil { // a full disk must not prevent a restore
			at.Unprobed = err.Error()
		}
		return at, nil
	})
	if err != nil {
		return at, err
	}
	// Every leader looks, since rank 0 may run on the very server of the others.
	const leaders, onNFS, forced = 0, 1, 2
	counts := make([]int64, 3)
	if s.group.Leads() {
		if counts[leaders] = 1; fsys.Kind(dir) == vfs.NFS {
			counts[onNFS] = 1
		}
		if onefile.AggregationForced() {
			counts[forced] = 1
		}
	}
	if err = s.team.Allreduce(counts, team.Sum); counts[onNFS] > 0 {
		at.FileSystem = vfs.NFS
	}
	at.leaders, at.aggregationForced = int(counts[leaders]), counts[forced] > 0
	return at, err
}

// whyNoMPIIO returns what keeps MPI-IO from so much as creating a file, or "".
func (s *Store) whyNoMPIIO(at site) string {
	last := directory.Entry{Sequence: math.MaxInt32, State: directory.Partial}
	unfit := team.CheckCollectiveIO(s.team, filepath.Join(s.catalog.PathOf(last), onefile.SharedName(last.Sequence)))
	switch {
	case s.opts.Layout == LayoutNode:
		return "each leader has a file of its own"
	case mpiteam.Comm(s.team) == nil:
		return unfit.Error()
	case at.FileSystem == vfs.NFS:
		return "on NFS, MPI-IO locks each write and may abort the job"
	case mpi.FaultTolerant():
		return "nothing frees a rank that waits inside MPI-IO for a dead one"
	case unfit != nil:
		return unfit.Error()
	}
	return ""
}

// chooseWrites leaves Options.Collective on only where it is safe. With several
// leaders, a collective write that fails returns on all of them only if MPI follows
// our hints against aggregation or, since users may override those, if the space
// was reserved.
func (s *Store) chooseWrites(at site, why string) string {
	switch {
	case why != "":
	case s.opts.Layout == LayoutHDF5:
		why = "the layout hdf5 has no other"
	case s.opts.Collective == Off:
		why = "CKPT_COLLECTIVE is off"
	case at.leaders > 1 && at.aggregationForced:
		why = "with OMPI_MCA_fcoll set, a failed collective write can hang"
	case at.leaders > 1 && !at.Can.Allocate:
		why = "space cannot be reserved, so a full disk could hang a collective write"
	default:
		return "MPI-IO, collective and buffered; plain in background saves and flushes"
	}
	s.opts.Collective = Off
	return "plain: " + why
}

// chooseStriping drops the hints if MPI-IO is not there to take them.
func (s *Store) chooseStriping(at site, noMPIIO string) string {
	switch {
	case noMPIIO != "":
		s.opts.StripeCount, s.opts.Hints = Never, nil
		return "the directory's, and no hints apply: " + noMPIIO
	case slices.ContainsFunc(slices.Collect(maps.Keys(s.opts.Hints)), func(key string) bool { return strings.HasPrefix(key, "strip") }):
		return fmt.Sprint("CKPT_HINTS has the last word: ", s.opts.Hints)
	case s.opts.StripeCount == Never:
		return "the directory's: CKPT_STRIPE_COUNT is off"
	}
	hinted := fmt.Sprintf("hints ask for %d stripes of %d KiB", s.tuning().Stripes(at.leaders), s.opts.StripeSize>>10)
	if at.FileSystem != "lustre" {
		return hinted + ", but are meant for Lustre"
	}
	return hinted
}

// describeDirect tells what vfs does with a large request.
func (s *Store) describeDirect(at site) string {
	switch {
	case s.opts.Direct == Off:
		return "buffered: CKPT_DIRECT is off"
	case at.Unprobed != "":
		return "direct, if the file system allows: " + at.Unprobed
	case !at.Can.Direct:
		return "buffered: the file system refuses direct I/O"
	}
	return fmt.Sprintf("direct, in pages of %d KiB", vfs.NodePageSize>>10)
}

func (s *Store) tuning() onefile.Tuning {
	return onefile.Tuning{StripeSize: s.opts.StripeSize, StripeCount: s.opts.StripeCount, Hints: s.opts.Hints}
}

func (s *Store) layout() stage.Layout {
	switch s.opts.Layout {
	case LayoutShared:
		return shared.OneFile{Tuning: s.tuning(), Independent: s.opts.Collective == Off}
	case LayoutHDF5:
		return registry.HDF5Layout(s.tuning())
	}
	return aggregate.NodeFiles{}
}
