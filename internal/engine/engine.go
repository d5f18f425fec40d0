// Package engine is the life cycle of checkpoints:
//
//	save:    reserve -> write -> commit -> flush onward -> retain -> archive
//	restore: find -> read -> fall back
//
// It works on an ordered list of tiers and an archive behind them, and never asks which kind
// a tier is. It uses no cgo, and gets its team, clock and tiers from its caller, so it runs in
// a test's process. docs/architecture.md has diagrams and a glossary.
//
// Package ckpt documents what each method of an Engine means to a program. All of them are
// collective, and one goroutine calls them at a time, unless they say otherwise.
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// A Level is a tier, with the means and the rules for writing to it.
type Level struct {
	tier.Tier
	// Team is the one on which the tier and the group communicate. The first level that
	// takes saves has the store's team. Each slower one has its own, because a flush goes
	// on beside the next saves.
	Team  team.Team
	Group stage.Group // may be nil if the level takes no saves
	// Layout fills the files of an attempt. It is nil if the level takes no saves.
	Layout     stage.Layout
	LayoutName string
	// Keep is how many good checkpoints pruning leaves, or negative for all. A good one in
	// a slower level counts too. Pruning leaves Spare older checkpoints beyond those, but
	// the tier need keep the spares only in its slower places. Open sets the home's Keep.
	Keep, Spare int
}

// A Config is all that an engine depends on. Options in package ckpt documents the
// settings among it. A count that is negative turns its feature off.
type Config struct {
	Name    string // of the store, for messages
	Team    team.Team
	Levels  []*Level  // fastest first
	Home    tier.Home // the tier of the last level
	Archive *Archive  // may be nil

	Clock    clock.Clock
	Log      *slog.Logger // of the calling rank
	Watchdog *clock.Watchdog
	Scratch  *scratch.Space
	// Import loads variables from a file that another program wrote. It is collective.
	Import func(path string, list []vars.Var) error
	// Inspect describes such a file. It is collective.
	Inspect func(path string) (foreign.Listing, error)
	// Check, if not nil, returns an error once the team can no longer be used. It is local.
	Check func() error
	// Warnings and Signals are what CatchSignals was given.
	Warnings Warnings
	Signals  []syscall.Signal
	// Launch, if not nil, begins the record that the calling rank is to keep of this launch.
	Launch *format.Launch

	// Repair has a restore verify and repair all files of a tier that has redundancy,
	// even those that the program does not read.
	Repair bool

	// Guest is for a command that opens a store in passing. It prunes nothing in the home, and leaves
	// the store's policy alone.
	Guest bool
	// Policy is what the launch names. For the fields that are zero, it follows the store's.
	Policy tier.Policy
	// Run goes into each manifest.
	Run string

	Fresh       bool
	Version     int
	Attrs       map[string]string
	Compress    stage.Compression
	Tiling      stage.Tiling
	CheckFinite bool
	Buffer      int64
	RestoreStep *int
	MaxCrashes  int
	FlushEvery  int
	Schedule    schedule.Policy
}

// An Engine is a store that is open on one rank.
type Engine struct {
	config Config
	team   team.Team
	clock  clock.Clock
	log    *slog.Logger // discards on all but rank 0
	home   *Level
	// targets are where a save may go, best first. A read-only store has none.
	targets []target
	closed  bool
	journal journal

	caller     *task.Caller
	saves      *task.Runner
	pending    *save // the background save whose outcome is yet to be reported
	unrestored bool  // the store held checkpoints when it was opened, and none is restored
	lineage    lineage
	policy     tier.Policy
	unrecorded bool // on rank 0: the store is yet to remember the policy
	flusher    flusher
	archiver   archiver
	guard      guard
	ticker     ticker
	recorder   *recorder
}

// A target is one place in one level.
type target struct {
	level *Level
	place int
}

func (t target) name() string { return t.level.Places()[t.place] }

// Open returns an engine that owns the team and the levels of c. After an error they are
// still the caller's, to be given to Release.
func Open(c Config) (*Engine, error) {
	e := &Engine{config: c, team: c.Team, clock: c.Clock, log: c.Log, home: c.Levels[len(c.Levels)-1]}
	if e.team.Rank() != 0 {
		e.log = slog.New(slog.DiscardHandler)
	}
	for _, level := range c.Levels {
		for place := 0; level.Layout != nil && place < len(level.Places()); place++ {
			e.targets = append(e.targets, target{level, place})
		}
	}
	var err error
	if e.caller, err = task.NewCaller(e.team); err != nil {
		return nil, err
	}
	e.saves = e.caller.NewRunner(e.team)
	e.flusher.runner, e.flusher.unthrottled = e.caller.NewRunner(e.home.Team), make(chan struct{})
	e.archiver.runner = new(task.Runner)
	if c.Archive != nil {
		e.archiver.Archive, e.archiver.runner, e.archiver.compared = c.Archive, e.caller.NewRunner(c.Archive.Team), map[int]bool{}
	}
	e.guard = guard{records: c.Home, store: c.Name, log: e.log, limit: c.MaxCrashes}
	if len(e.targets) == 0 {
		e.guard.limit = -1
		return e, nil
	}
	found, err := e.find()
	if err != nil {
		return nil, err
	}
	if err := e.settlePolicy(); err != nil {
		return nil, err
	}
	e.unrestored = len(found) > 0
	e.flusher.behind = e.savesSinceFlush(found)
	e.ticker.lastSave, e.ticker.warnings = e.clock.Now(), c.Warnings
	e.recorder = startRecorder(&c)
	e.archiveSoon()
	return e, nil
}

// savesSinceFlush returns how many saves the jobs before have made since the newest that
// reached the home, so that short jobs too get to a flush.
func (e *Engine) savesSinceFlush(found []candidate) int {
	if len(found) == 0 {
		return 0
	}
	if i := slices.IndexFunc(found, func(c candidate) bool { return e.levelOf(c) == e.home }); i >= 0 {
		return found[0].Sequence - found[i].Sequence
	}
	return found[0].Sequence
}

// Close finishes background work, flushes the newest checkpoint, completes the archive, and releases the store.
func (e *Engine) Close() error {
	if e != nil && e.closed {
		return nil
	}
	if err := e.usable(); err != nil {
		return err
	}
	// The program may have met a rank's death in a call of its own, while other ranks are
	// in a save. Probe makes every later collective step fail at once, and so the usual
	// paths of error abort the attempts and end the goroutines.
	if e.team.Probe() {
		e.guard.crashed()
		e.flusher.unthrottle()
		e.archiver.interrupted.Store(true)
	}
	return e.shutDown(e.enter(callClose))
}

// shutDown closes the store, and returns its own errors after the one that came before.
func (e *Engine) shutDown(before error) error {
	err := e.flushNewest()
	if err == nil && !e.ticker.stopping {
		e.confirmHalt()
	}
	e.guard.survived()
	e.closed = true
	released := make(chan struct{})
	defer close(released)
	err = errors.Join(before, err, e.finishArchive(released))
	e.recorder.close(err)
	e.config.Scratch.RemoveRestored()
	if failure := Release(e.team, &e.config, e.ticker.close()); failure != nil {
		return errors.Join(err, fmt.Errorf("ckpt: close: %w", failure))
	}
	return err
}

// Release closes the levels and the archive of c, whose tiers and groups may still be nil, and frees
// the store's team. It returns err or any other failure on all ranks. It is collective.
func Release(t team.Team, c *Config, err error) error {
	levels := c.Levels
	if c.Archive != nil {
		levels = append(slices.Clip(levels), &c.Archive.Level)
	}
	for _, level := range levels {
		if level.Group != nil {
			err = errors.Join(err, level.Group.Close())
		}
		if level.Tier != nil {
			err = errors.Join(err, level.Close())
		}
		if level.Team != t {
			err = errors.Join(err, level.Team.Free())
		}
	}
	// Agreeing also means that the store's lock is free when any rank returns.
	return cmp.Or(team.Agree(t, err), t.Free())
}
