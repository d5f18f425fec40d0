package setup

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/home"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/shared"
)

// This file settles how a store writes to its main directory. It turns off the options
// that the file system or MPI rules out.

// A survey is what bears on that choice. It is the same on every rank.
type survey struct {
	FileSystem string
	Can        vfs.Abilities
	Unprobed   string // why Can is unknown, if it is

	leaders           int
	aggregationForced bool
}

// chooseLayout returns the layout of the main directory, and logs how it will write. It is collective.
func (b *builder) chooseLayout(group stage.Group) (stage.Layout, error) {
	if vfs.IsURL(b.dir) {
		if b.Team.Rank() == 0 {
			b.Log.Info("ckpt: store opened", "layout", b.opts.Layout, "fs", vfs.S3, "leaders", group.Leaders().Size())
		}
		return home.NodeLayout(b.dir, bucket.Dial), nil
	}
	at, err := b.survey(b.FS, group)
	if err != nil {
		return nil, err
	}
	noMPIIO := b.whyNoMPIIO(at)
	writes, striping := b.chooseWrites(at, noMPIIO), b.chooseStriping(at, noMPIIO)
	if b.Team.Rank() == 0 {
		b.Log.Info("ckpt: store opened", "layout", b.opts.Layout, "fs", at.FileSystem, "leaders", at.leaders,
			"io", b.describeDirect(at), "writes", writes, "striping", striping)
	}
	switch b.opts.Layout {
	case LayoutShared:
		return shared.OneFile{Tuning: b.tuning(), Independent: b.opts.Collective == Off}, nil
	case LayoutHDF5:
		return HDF5Layout(b.tuning()), nil
	}
	return aggregate.NodeFiles{}, nil
}

func (b *builder) survey(fsys vfs.FS, group stage.Group) (survey, error) {
	at, err := team.Decide(b.Team, func() (survey, error) {
		can, err := fsys.Probe(b.dir)
		at := survey{FileSystem: fsys.Kind(b.dir), Can: can}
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
	if group.Leads() {
		counts[leaders] = 1
		if fsys.Kind(b.dir) == vfs.NFS {
			counts[onNFS] = 1
		}
		if onefile.AggregationForced() {
			counts[forced] = 1
		}
	}
	err = b.Team.Allreduce(counts, team.Sum)
	if counts[onNFS] > 0 {
		at.FileSystem = vfs.NFS
	}
	at.leaders, at.aggregationForced = int(counts[leaders]), counts[forced] > 0
	return at, err
}

// checkForBucket refuses the settings that need a file system.
func (o *Options) checkForBucket() error {
	changed := o.changed()
	if o.StripeCount == Never {
		delete(changed, "CKPT_STRIPE_COUNT")
	}
	for _, name := range []string{"CKPT_LAYOUT", "CKPT_COLLECTIVE", "CKPT_STRIPE_SIZE", "CKPT_STRIPE_COUNT", "CKPT_HINTS"} {
		if value, set := changed[name]; set {
			return fmt.Errorf("%w: %s=%s is for files that many nodes write, and a bucket has an object for each node", errors.ErrUnsupported, name, value)
		}
	}
	return nil
}

// whyNoMPIIO returns what keeps MPI-IO from so much as creating a file, or "".
func (b *builder) whyNoMPIIO(at survey) string {
	last := directory.Entry{Sequence: math.MaxInt32, State: directory.Partial}
	unfit := team.CheckCollectiveIO(b.Team, filepath.Join(b.dir, last.Name(), onefile.SharedName(last.Sequence)))
	switch {
	case b.opts.Layout == LayoutNode:
		return "each leader has a file of its own"
	case unfit != nil:
		return unfit.Error()
	case at.FileSystem == vfs.NFS:
		return "on NFS, MPI-IO locks each write and may abort the job"
	case b.Team.Can().FaultTolerant:
		return "nothing frees a rank that waits inside MPI-IO for a dead one"
	}
	return ""
}

// chooseWrites leaves Options.Collective on only where it is safe. With several
// leaders, a collective write that fails returns on all of them only if MPI follows
// our hints against aggregation or, since users may override those, if the space
// was reserved.
func (b *builder) chooseWrites(at survey, why string) string {
	switch {
	case why != "":
	case b.opts.Layout == LayoutHDF5:
		why = "the layout hdf5 has no other"
	case b.opts.Collective == Off:
		why = "CKPT_COLLECTIVE is off"
	case at.leaders > 1 && at.aggregationForced:
		why = "with OMPI_MCA_fcoll set, a failed collective write can hang"
	case at.leaders > 1 && !at.Can.Allocate:
		why = "space cannot be reserved, so a full disk could hang a collective write"
	default:
		return "MPI-IO, collective and buffered; plain in background saves and flushes"
	}
	b.opts.Collective = Off
	return "plain: " + why
}

// chooseStriping drops the hints if MPI-IO is not there to take them.
func (b *builder) chooseStriping(at survey, noMPIIO string) string {
	switch {
	case noMPIIO != "":
		b.opts.StripeCount, b.opts.Hints = Never, nil
		return "the directory's, and no hints apply: " + noMPIIO
	case slices.ContainsFunc(slices.Collect(maps.Keys(b.opts.Hints)), func(key string) bool { return strings.HasPrefix(key, "strip") }):
		return fmt.Sprint("CKPT_HINTS has the last word: ", b.opts.Hints)
	case b.opts.StripeCount == Never:
		return "the directory's: CKPT_STRIPE_COUNT is off"
	}
	hinted := fmt.Sprintf("hints ask for %d stripes of %d KiB", b.tuning().Stripes(at.leaders), b.opts.StripeSize>>10)
	if at.FileSystem != "lustre" {
		return hinted + ", but are meant for Lustre"
	}
	return hinted
}

// describeDirect tells what vfs does with a large request.
func (b *builder) describeDirect(at survey) string {
	switch {
	case b.opts.Direct == Off:
		return "buffered: CKPT_DIRECT is off"
	case at.Unprobed != "":
		return "direct, if the file system allows: " + at.Unprobed
	case !at.Can.Direct:
		return "buffered: the file system refuses direct I/O"
	}
	return fmt.Sprintf("direct, in pages of %d KiB", vfs.NodePageSize>>10)
}

func (b *builder) tuning() onefile.Tuning {
	return onefile.Tuning{StripeSize: b.opts.StripeSize, StripeCount: b.opts.StripeCount, Hints: b.opts.Hints}
}
