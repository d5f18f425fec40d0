// Package setup turns a store's name and options into an open engine. It is the only
// package that knows all kinds of tier and layout, and so the place to add one.
package setup

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Process is the surroundings of one rank. Tests give it pretend ones.
type Process struct {
	Team  team.Team // which the store takes over, and frees
	FS    vfs.FS
	Clock clock.Clock
	Log   *slog.Logger
	Env   map[string]string
	// Warnings and Check are as in engine.Config.
	Warnings engine.Warnings
	Check    func() error
}

// ThisProcess returns the real surroundings of the caller.
func ThisProcess(t team.Team, log *slog.Logger) Process {
	p := Process{Team: t, FS: vfs.Default, Clock: clock.System{}, Log: log, Env: map[string]string{}, Warnings: make(SignalChannel, 1)}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		p.Env[name] = value
	}
	return p
}

// A SignalChannel is the [engine.Warnings] of a Go program. It needs room for one signal.
type SignalChannel chan os.Signal

// Catch implements [engine.Warnings].
func (c SignalChannel) Catch(sig syscall.Signal) { signal.Notify(c, sig) }

// Arrived implements [engine.Warnings].
func (c SignalChannel) Arrived() bool { return len(c) > 0 }

// Release implements [engine.Warnings].
func (c SignalChannel) Release() { signal.Stop(c) }

// A builder holds a store while it is being opened.
type builder struct {
	Process
	dir    string
	opts   Options
	config engine.Config
	space  scratch.Config
}

// Open opens the store in dir. It is collective.
func Open(p Process, dir string, opts Options) (*engine.Engine, error) {
	b := &builder{Process: p, opts: opts}
	e, err := b.open(dir)
	if err != nil {
		p.Warnings.Release()
		_ = engine.Release(p.Team, &b.config, nil) // all ranks must return the same error
		return nil, fmt.Errorf("ckpt: open %s: %w", cmp.Or(b.dir, "store"), err)
	}
	return e, nil
}

func (b *builder) open(dir string) (*engine.Engine, error) {
	if err := b.configure(dir); err != nil {
		return nil, err
	}
	b.Log = storeLog(b.Log, b.dir)
	o := &b.opts
	if !o.ReadOnly {
		engine.CatchSignals(b.Warnings, o.Signals)
	}
	b.config = engine.Config{
		Name: b.dir, Team: b.Team, Clock: b.Clock, Log: b.Log, Watchdog: clock.NewWatchdog(o.Watchdog, b.Log, b.Team.Rank()),
		Import: b.importFile, Inspect: b.inspectFile, Check: b.Check, Warnings: b.Warnings, Signals: o.Signals,
		Policy: tier.Policy{Keep: o.Keep, Milestones: tier.Milestones{Steps: o.Milestone.Steps, Period: o.Milestone.Time}},
		Guest:  o.Guest, Run: o.Run, Repair: o.Repair, Fresh: o.Fresh, Version: o.Version, Attrs: o.Attrs, Compress: compressions[o.Compress], Tiling: o.tiling(),
		CheckFinite: o.CheckFinite == On, Buffer: o.Buffer, RestoreStep: o.RestoreStep, MaxCrashes: o.MaxCrashes, FlushEvery: o.FlushEvery,
		Schedule: schedule.Policy{
			Steps: o.Interval.Steps, Interval: o.Interval.Time, MTBF: o.MTBF, NodeMTBF: o.NodeMTBF, Safety: o.Safety,
			Deadline: b.deadline(), Flushes: o.LocalDir != none, FlushRate: o.FlushRate,
		},
	}
	b.Team.Watch(b.config.Watchdog)
	b.FS = vfs.Watched(b.FS, b.config.Watchdog)
	if o.Direct == Off {
		b.FS = vfs.Buffered(b.FS)
	}
	b.space = scratch.Config{Team: b.Team, FS: b.FS, Log: b.Log, RanksOnNode: 1}
	settings := o.changed() // before the survey of the file system adjusts them
	if err := b.openLevels(); err != nil {
		return nil, err
	}
	if !o.ReadOnly && !vfs.IsURL(b.dir) {
		b.space.Shared = b.dir
	}
	b.config.Scratch = scratch.NewSpace(b.space)
	var err error
	if b.config.Launch, err = b.describeLaunch(settings); err != nil {
		return nil, err
	}
	return engine.Open(b.config)
}

// configure settles the directory and the options. Rank 0's environment counts, and all
// ranks must come to the same result with it.
func (b *builder) configure(dir string) error {
	type decision struct {
		Dir     []byte // a path need not be UTF-8
		Env     map[string]string
		Options []string
	}
	describe := func() []string {
		return append(b.opts.describe(), fmt.Sprintf("the directory %q", vfs.Join(dir)))
	}
	first, err := team.Decide(b.Team, func() (decision, error) {
		if err := checkDirName(dir); err != nil {
			return decision{}, err
		}
		env := maps.Clone(b.Env)
		maps.DeleteFunc(env, func(name, _ string) bool { return !strings.HasPrefix(strings.ToUpper(name), envPrefix) })
		if err := b.scopeRestoreStep(env, dir); err != nil {
			return decision{}, err
		}
		unknown, err := b.opts.resolve(env)
		path, pathErr := vfs.Abs(dir)
		for _, name := range unknown {
			storeLog(b.Log, cmp.Or(path, dir)).Warn("ckpt: ignoring an unknown setting", "name", name)
		}
		return decision{[]byte(path), env, describe()}, cmp.Or(err, pathErr)
	})
	b.dir = string(first.Dir)
	if err != nil {
		return err
	}
	_, err = b.opts.resolve(first.Env)
	for i, mine := range describe() {
		if err == nil && mine != first.Options[i] {
			err = fmt.Errorf("%w: %s differs from rank 0's %s", errs.ErrMismatch, mine, first.Options[i])
		}
	}
	return team.Agree(b.Team, err)
}

// checkDirName refuses a name that would become a directory that nobody meant.
func checkDirName(dir string) error {
	switch {
	case dir == "":
		return errors.New("the directory's name is empty")
	case vfs.IsURL(dir):
		_, err := vfs.Clean(dir)
		return err
	}
	return vfs.CheckAddress(dir)
}

func (b *builder) deadline() time.Time {
	if !b.opts.Deadline.IsZero() {
		return b.opts.Deadline
	}
	if end, err := setting.Time(b.Env["SLURM_JOB_END_TIME"]); err == nil {
		return end
	}
	return schedule.NoDeadline
}

var compressions = map[string]stage.Compression{CompressNone: stage.CompressNone, CompressZstd: stage.CompressAll, CompressAuto: stage.CompressAuto}

// tiling returns the shape of chunks. All tiers use one that suits the main directory, because a
// flush keeps the chunks as they are cut.
func (o *Options) tiling() stage.Tiling {
	switch {
	case o.Incremental == On:
		return stage.Cubes
	case o.Layout == LayoutHDF5:
		return stage.Slabs
	}
	return stage.Adaptive
}
