package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

// A Store is a directory of checkpoints, open on a set of ranks.
type Store struct {
	opts     Options
	team     team.Team
	log      *slog.Logger // discards on all but rank 0
	ownLog   *slog.Logger // does not
	watchdog *clock.Watchdog
	catalog  directory.Store
	closed   bool

	tiers   *tiers // nil without a local tier
	journal journal
	scratch *scratch.Space

	// These are for saving, and unset in a read-only store.
	writer *directory.Writer // on rank 0
	// group writes to the main directory. With a local tier it has a team of its
	// own, since it then flushes beside the saves.
	group      stage.Group
	threaded   bool // a background goroutine may call MPI
	unrestored bool // it held checkpoints at Open, and none has been restored
	loaded     int  // the checkpoint whose load the guard has counted, or 0
	pending    *saving
	ticker     ticker
	errands    errands
}

// Open opens the store in dir, which all nodes must see, and creates it if
// needed. It fails with [ErrLocked] while another job writes there. It is
// collective over opts.Comm.
func Open(dir string, opts Options) (*Store, error) {
	s := &Store{opts: opts, log: cmp.Or(opts.Logger, slog.Default()), errands: make(errands)}
	s.opts.Attrs, s.opts.Hints = maps.Clone(opts.Attrs), maps.Clone(opts.Hints)
	var err error
	if s.team, err = join(opts.Comm); err != nil {
		return nil, fmt.Errorf("ckpt: open %s: %w", dir, err)
	}
	if err = s.configure(dir); err == nil && !opts.ReadOnly {
		err = s.prepareSaving()
	}
	if err == nil {
		err = s.chooseMethod()
	}
	if err == nil && s.opts.LocalDir != none {
		err = s.openTiers()
	}
	if err != nil {
		_ = s.release() // all ranks must return the same error
		return nil, fmt.Errorf("ckpt: open %s: %w", cmp.Or(s.catalog.Dir, "store"), err)
	}
	s.scratch = s.newScratch()
	return s, nil
}

func (s *Store) newScratch() *scratch.Space {
	c := scratch.Config{Team: s.team, FS: s.catalog.FS, Log: s.ownLog, Shared: s.catalog.Dir, RanksOnNode: 1}
	if s.tiers != nil {
		c.RanksOnNode = s.tiers.group.Members().Size()
		for tier := range s.tiers.site.Tiers {
			c.Bases = append(c.Bases, s.tiers.site.Base(tier))
		}
	}
	c.Bases = append(c.Bases, os.TempDir())
	if !s.opts.ReadOnly {
		c.Bases = append(c.Bases, s.catalog.Dir)
	}
	return scratch.NewSpace(c)
}

func join(comm *mpi.Comm) (_ team.Team, err error) {
	if comm == nil && !mpi.Running() && !mpi.Launched() {
		return team.Solo{}, nil
	}
	world, err := mpi.World() // which also tells whether MPI still runs
	if err != nil {
		return nil, err
	}
	return mpiteam.New(cmp.Or(comm, world))
}

// configure settles the directory and the options, which rank 0 decides.
func (s *Store) configure(dir string) error {
	type decision struct {
		Dir     []byte // a path need not be UTF-8
		Env     map[string]string
		Options []string
	}
	describe := func() []string {
		return append(s.opts.describe(), fmt.Sprintf("the directory %q", filepath.Clean(dir)))
	}
	first, err := team.Decide(s.team, func() (decision, error) {
		if err := checkDirName(dir); err != nil {
			return decision{}, err
		}
		env := environment()
		unknown, err := s.opts.resolve(env)
		for _, name := range unknown {
			s.log.Warn("ckpt: ignoring an unknown setting", "name", name)
		}
		path, pathErr := vfs.Abs(dir)
		return decision{[]byte(path), env, describe()}, cmp.Or(err, pathErr)
	})
	if s.catalog.Dir = string(first.Dir); err != nil {
		return err
	}
	_, err = s.opts.resolve(first.Env)
	for i, mine := range describe() {
		if err == nil && mine != first.Options[i] {
			err = fmt.Errorf("%w: %s differs from rank 0's %s", ErrMismatch, mine, first.Options[i])
		}
	}
	s.watchdog = clock.NewWatchdog(s.opts.Watchdog, s.log, s.team.Rank())
	if s.catalog.FS = vfs.Watched(vfs.Default, s.watchdog); s.opts.Direct == Off {
		s.catalog.FS = vfs.Buffered(s.catalog.FS)
	}
	s.team.Watch(s.watchdog)
	if s.ownLog = s.log; s.team.Rank() != 0 {
		s.log = slog.New(slog.DiscardHandler)
	}
	return team.Agree(s.team, err)
}

// filepath.Join leaves one slash of the two.
var s3Address, anyAddress = regexp.MustCompile(`^(?i)s3:/`), regexp.MustCompile(`^(?i)[a-z][a-z0-9+.-]+://`)

// checkDirName refuses a name that would become a directory that nobody meant.
func checkDirName(dir string) error {
	switch {
	case dir == "":
		return errors.New("the directory's name is empty")
	case s3Address.MatchString(dir):
		return fmt.Errorf(`%w: %s needs the program to import _ "github.com/ckpt-go/ckpt/s3"`, errors.ErrUnsupported, dir)
	case anyAddress.MatchString(dir):
		return fmt.Errorf("%w: %s: a store is named by a path, not a URL", errors.ErrUnsupported, dir)
	}
	return nil
}

func (s *Store) prepareSaving() (err error) {
	s.ticker.open(&s.opts)
	s.unrestored, err = team.Decide(s.team, func() (bool, error) {
		var err error
		if s.writer, err = s.openWriter(); err != nil {
			return false, err
		}
		s.catalog = s.writer.Store
		s.journal.file = &directory.History{FS: s.catalog.FS, Store: s.catalog.Dir}
		entries, err := s.catalog.Restorable()
		return len(entries) > 0, err
	})
	if err != nil {
		return err
	}
	threaded := []int64{0}
	if s.team.Can().Concurrent {
		threaded[0] = 1
	}
	if err := s.team.Allreduce(threaded, team.Min); err != nil {
		return err
	}
	s.threaded = threaded[0] == 1
	writers := s.team
	if s.opts.LocalDir != none {
		if writers, err = s.team.Split(0); err != nil {
			return err
		}
	}
	if s.group, err = aggregate.NewGroup(writers, s.opts.GroupSize); err != nil {
		return err
	}
	return s.group.MapRings()
}

// Close finishes background work, returns its error, and releases the store. With
// a local tier, it brings the newest checkpoint to the main directory. Call it
// before MPI is finalized; further calls do nothing. It is collective: if some
// ranks save, restore or flush instead, that and Close give [ErrMismatch], and the
// store closes on all.
//
// After a rank has died in a job that outlives it, Close waits for no other rank
// to call it, releases everything, and returns an error that matches
// [mpi.ErrRankFailed].
func (s *Store) Close() error {
	if s != nil && s.closed {
		return nil
	}
	if err := s.usable(); err != nil {
		return err
	}
	s.noticeDeath()
	return errors.Join(s.enter(methodClose), s.shutDown())
}

func (s *Store) shutDown() error {
	err := s.flushNewest()
	s.outlive()
	return errors.Join(err, s.release())
}

func (s *Store) release() error {
	s.closed = true
	if s.scratch != nil {
		s.scratch.RemoveRestored()
	}
	err := s.ticker.close()
	if s.tiers != nil {
		err = errors.Join(err, s.tiers.close())
	}
	if s.group != nil {
		err = errors.Join(err, s.group.Close())
		if s.opts.LocalDir != none {
			err = errors.Join(err, s.group.All().Free())
		}
	}
	if s.writer != nil {
		_ = s.journal.file.Close() // it only informs
		err = errors.Join(err, s.writer.Close())
	}
	// Agreeing also means that the lock is free when any rank returns.
	if err = cmp.Or(team.Agree(s.team, err), s.team.Free()); err != nil {
		return fmt.Errorf("ckpt: close: %w", err)
	}
	return nil
}
