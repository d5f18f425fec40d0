package ckpt

import (
	"log/slog"
	"maps"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/mpi"
)

// A Layout says which files a checkpoint's data goes to. Any layout restores
// what another has saved.
type Layout string

// The layouts.
const (
	LayoutNode   Layout = "node"   // one file for each leader
	LayoutShared Layout = "shared" // one file for all
	LayoutHDF5   Layout = "hdf5"   // one HDF5 file; import _ "github.com/ckpt-go/ckpt/shared/hdf5"
)

// A Compression says which chunks are compressed. It loses nothing, and any setting restores
// what another has saved. A variable with a [Var.Tolerance] is compressed whatever the setting,
// except in [LayoutHDF5].
type Compression string

// The compressions.
const (
	// CompressAuto compresses wherever that shortens the time that the program loses, going by
	// the measured speeds of the codec and the storage. It is the default.
	CompressAuto Compression = "auto"
	CompressNone Compression = "none"
	CompressZstd Compression = "zstd" // every chunk, with a predictor for numbers
)

// A Switch is a setting that is on, off or, as its zero, left to the environment.
type Switch int

// The positions of a Switch.
const (
	Off Switch = iota + 1
	On
)

// KeepAll is the [Options.Keep] that never prunes.
const KeepAll = -1

// Never is the duration or count that turns a setting of [Options] off.
const Never = -1

// An Interval is a number of steps or, if that is zero, a time. A Time of [Never]
// saves only to stop.
type Interval struct {
	Steps int
	Time  time.Duration
}

// Options configure a [Store]. The zero value is safe and fast. Rank 0's
// environment fills the fields left at zero, from the variable named beside
// each, and docs/settings.md gives the defaults. All ranks pass the same options.
type Options struct {
	// Comm is the ranks that take part. Nil means all of them or, in a process
	// that has not started MPI and was not started by mpirun, that process alone.
	Comm *mpi.Comm
	// Logger receives rank 0's messages and every rank's watchdog reports. Nil
	// means slog.Default.
	Logger *slog.Logger
	// ReadOnly allows only restoring, and writes nothing, not even a lock.
	ReadOnly bool
	// Fresh allows saving into a store whose checkpoints were not restored. They
	// then age out as usual. It also makes a store whose checkpoints were all
	// renamed or removed a fresh start.
	Fresh bool
	// Version and Attrs are the program's own. They are stored in each checkpoint,
	// where [Store.RestoreFunc] can read them before anything else. Attrs are
	// UTF-8, and at most 1 MiB in all.
	Version int
	Attrs   map[string]string

	Layout   Layout      // CKPT_LAYOUT
	Compress Compression // CKPT_COMPRESS
	// Keep is the number of good checkpoints that pruning leaves. Milestone keeps the first
	// checkpoint in every so many steps, or in each period, for good. The store remembers both
	// for launches that name none.
	Keep      int      // CKPT_KEEP
	Milestone Interval // CKPT_MILESTONE
	// Archive names a second store, by its path or URL, to which each milestone is copied in
	// the background. "none" turns that off.
	Archive string // CKPT_ARCHIVE
	// Buffer caps each rank's staging memory, in bytes.
	Buffer int64 // CKPT_BUFFER
	// GroupSize is the most ranks that one leader writes for.
	GroupSize int // CKPT_GROUP_SIZE
	// RestoreStep makes restores consider only the checkpoints of that step. The next save then
	// abandons the newer ones.
	RestoreStep *int // CKPT_RESTORE_STEP
	// Watchdog is how long a file or MPI operation may take before it is logged.
	Watchdog time.Duration // CKPT_WATCHDOG

	// Incremental leaves out the chunks that the last checkpoint holds already.
	Incremental Switch // CKPT_INCREMENTAL
	// FullEvery makes every so many incremental saves a full one.
	FullEvery int // CKPT_FULL_EVERY

	// Direct lets large reads and writes bypass the page cache.
	Direct Switch // CKPT_DIRECT
	// Collective has the leaders write a shared file through MPI-IO, and read it back.
	// By default they write their parts independently, as they always do in the background.
	Collective Switch // CKPT_COLLECTIVE
	// StripeSize and StripeCount spread a shared file over Lustre's storage targets.
	// A StripeCount of Never leaves the striping to the directory.
	StripeSize  int64 // CKPT_STRIPE_SIZE
	StripeCount int   // CKPT_STRIPE_COUNT
	// Hints are passed to MPI-IO when a shared file is created.
	Hints map[string]string // CKPT_HINTS

	// LocalDir lists node-local directories, fastest first and separated by
	// colons. Each node expands variables such as $TMPDIR. Saves go there, and are
	// flushed to the store's directory. "none" turns that off.
	LocalDir string // CKPT_LOCAL_DIR
	// LocalKeep is the number of checkpoints that a local tier holds.
	LocalKeep int // CKPT_LOCAL_KEEP
	// Redundancy is "none", "partner", "xor" or "rs:K".
	Redundancy string // CKPT_REDUNDANCY
	// SetSize is about how many nodes protect each other with xor or rs.
	SetSize int // CKPT_SET_SIZE
	// Domains names each node's failure domain, as "$RACK" or "n1*=a,n2*=b".
	Domains string // CKPT_DOMAINS
	// FlushEvery flushes every so many local saves, or Never before Close.
	FlushEvery int // CKPT_FLUSH_EVERY
	// FlushRate caps a flush, in bytes a second for each node.
	FlushRate int64 // CKPT_FLUSH_RATE

	// Interval is how often [Store.Tick] saves.
	Interval Interval // CKPT_INTERVAL
	// MTBF is the mean time between failures of the job, and NodeMTBF of one node.
	// Without an Interval, either makes Tick save at the best one.
	MTBF     time.Duration // CKPT_MTBF
	NodeMTBF time.Duration // CKPT_NODE_MTBF
	// Safety divides that best interval.
	Safety float64 // CKPT_SAFETY
	// Deadline is when the job will be killed. Rank 0's counts.
	Deadline time.Time // CKPT_DEADLINE
	// Signals make Tick save and stop. An empty list that is not nil means none.
	Signals []syscall.Signal // CKPT_SIGNALS
	// MaxCrashes passes over a checkpoint that the program has loaded so many
	// times without reaching its next save or Close.
	MaxCrashes int // CKPT_MAX_CRASHES
	// CheckFinite refuses to save NaN and infinities. It does not look at a Value, a
	// Local, or more of a Graph than its large slices.
	CheckFinite Switch // CKPT_CHECK_FINITE
}

// internal returns the options in the form that package setup takes.
func (o *Options) internal() setup.Options {
	return setup.Options{
		ReadOnly: o.ReadOnly, Fresh: o.Fresh, Version: o.Version, Attrs: maps.Clone(o.Attrs),
		Layout: string(o.Layout), Compress: string(o.Compress), Keep: o.Keep, Milestone: setup.Interval(o.Milestone),
		Archive: o.Archive, Buffer: o.Buffer, GroupSize: o.GroupSize,
		RestoreStep: o.RestoreStep, Watchdog: o.Watchdog, Incremental: setup.Switch(o.Incremental), FullEvery: o.FullEvery,
		Direct: setup.Switch(o.Direct), Collective: setup.Switch(o.Collective),
		StripeSize: o.StripeSize, StripeCount: o.StripeCount, Hints: maps.Clone(o.Hints),
		LocalDir: o.LocalDir, LocalKeep: o.LocalKeep, Redundancy: o.Redundancy, SetSize: o.SetSize, Domains: o.Domains,
		FlushEvery: o.FlushEvery, FlushRate: o.FlushRate,
		Interval: setup.Interval(o.Interval), MTBF: o.MTBF, NodeMTBF: o.NodeMTBF, Safety: o.Safety, Deadline: o.Deadline,
		Signals: o.Signals, MaxCrashes: o.MaxCrashes, CheckFinite: setup.Switch(o.CheckFinite),
	}
}
