// Package stagetest drives a layout as the engine does, inside a test's own process,
// and checks what it writes. [Conform] is the suite that every layout passes.
package stagetest

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	_ "github.com/ckpt-go/ckpt/aggregate" // sets stage.NewGroup
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Config describes a job.
type Config struct {
	Layout stage.Layout
	// Hosts names the host of each rank, and the job writes to Volume, in memory. If
	// Hosts is nil, the job is team.Solo, with a real ring and a real directory.
	Hosts     []string
	Volume    memfs.Volume
	GroupSize int
	Can       team.Abilities
	Seed      uint64
	// Wrap, if not nil, replaces a simulated rank's team.
	Wrap func(team.Team, *memfs.Disk) team.Team
}

// A Job is a set of ranks that save one checkpoint after another.
type Job struct {
	Sim    *simteam.Job  // nil for team.Solo
	Groups []stage.Group // of each rank

	t          *testing.T
	config     Config
	disk       *memfs.Disk // nil for team.Solo
	root       string
	processes  []vfs.FS
	sequence   int
	last       string // the directory of the last checkpoint
	goroutines int
}

// Start returns a job whose ranks have their groups and rings.
func Start(t *testing.T, c Config) *Job {
	t.Helper()
	j := &Job{t: t, config: c, Groups: make([]stage.Group, max(1, len(c.Hosts))), goroutines: runtime.NumGoroutine()}
	if c.Hosts == nil {
		j.root, j.processes = t.TempDir(), []vfs.FS{vfs.OS{}}
	} else {
		c.Volume.Path = "/"
		j.root, j.disk = "/", memfs.New(nil, c.Volume)
		for _, host := range c.Hosts {
			j.processes = append(j.processes, j.disk.Process(host))
		}
		kill := func(rank int) { j.processes[rank].(*memfs.Process).Kill() }
		j.Sim = simteam.Start(t, simteam.Config{Hosts: c.Hosts, Can: c.Can, Seed: c.Seed, OnDeath: kill})
	}
	j.run(func(rank int, all team.Team) (err error) {
		if c.Wrap != nil && j.disk != nil {
			all = c.Wrap(all, j.disk)
		}
		j.Groups[rank], err = stage.NewGroup(all, c.GroupSize)
		if err != nil {
			return err
		}
		return j.Groups[rank].MapRings()
	})
	return j
}

// run runs body on every living rank, and ends the test if it fails.
func (j *Job) run(body func(rank int, world team.Team) error) {
	j.t.Helper()
	if j.Sim != nil {
		j.Sim.Run(func(r *simteam.Rank) { r.Check(body(r.ID, r.World)) })
	} else if err := body(0, team.Solo); err != nil {
		j.t.Fatal(err)
	}
}

// Close closes the groups, and ends the test if a team or a goroutine is left over.
func (j *Job) Close() {
	j.t.Helper()
	j.run(func(rank int, _ team.Team) error { return j.Groups[rank].Close() })
	if j.Sim != nil {
		j.Sim.Close()
	}
	for patience := time.Now().Add(20 * time.Second); runtime.NumGoroutine() > j.goroutines; time.Sleep(100 * time.Microsecond) {
		if time.Now().After(patience) {
			stacks := make([]byte, 1<<20)
			j.t.Fatalf("goroutines are left over:\n%s", stacks[:runtime.Stack(stacks, true)])
		}
	}
}

// A Mode says how to save.
type Mode struct {
	Compress, Auto, Background, Incremental bool
	// Flush saves as the engine does from a local tier: through Plan, in the
	// background, and from sources that never change.
	Flush  bool
	Buffer int64
	// Faults makes file operations of some ranks fail.
	Faults map[int]faultfs.Fault
	// Adjust, if not nil, may change a rank's attempt before Begin.
	Adjust func(rank int, a *stage.Attempt)
	// Staged, if not nil, is called on each rank between Begin and Finish.
	Staged func(rank int, t stage.Transfer)
}

// A Result is the outcome of a save, as rank 0 knows it.
type Result struct {
	stage.Summary
	Manifest *format.Manifest
	Chunks   []format.Chunk
	Err      error
	// Fired describes the operation that a fault has struck, or is empty.
	Fired string
	// Names are those in the checkpoint's directory.
	Names []string
}

// MustSave is Save that ends the test if the save fails.
func (j *Job) MustSave(s *State, mode Mode) Result {
	j.t.Helper()
	r := j.Save(s, mode)
	if r.Err != nil {
		j.t.Fatalf("save %d: %v", j.sequence, r.Err)
	}
	return r
}

// Save writes the state as the next checkpoint. It ends the test if a rank leaves a
// file open, if two hosts write the same page of a file, or if rank 0 reports success
// and the state would not survive a power cut bit for bit.
func (j *Job) Save(s *State, mode Mode) (result Result) {
	j.t.Helper()
	j.sequence++
	dir := filepath.Join(j.root, fmt.Sprint(j.sequence))
	if err := vfs.MkdirAll(observer(j.disk), dir); err != nil {
		j.t.Fatal(err)
	}
	var pages pageWriters
	fired := make([]string, len(j.Groups))
	j.run(func(rank int, _ team.Team) error {
		g, injector := j.Groups[rank], faultfs.NewInjector(mode.Faults[rank])
		a := j.newAttempt(rank, s, mode)
		a.Dir, a.FS = dir, faultfs.Wrap(faultfs.Wrap(j.processes[rank], pages.hook(g.All().Host())), injector.Hook)
		summary, err := j.write(rank, a, mode)
		if rank == 0 {
			result = Result{Summary: summary, Manifest: a.Manifest, Err: err}
		}
		if team.OnFirst(g.All(), func() error { return result.Err }) != nil {
			g.Forget()
		}
		fired[rank] = injector.Fired()
		if open := injector.OpenFiles(); len(open) > 0 {
			return fmt.Errorf("%q are still open after the error %w", open, err)
		}
		return nil
	})
	result.Fired = cmp.Or(fired...)
	if result.Err != nil {
		return result
	}
	j.last = dir
	err := observer(j.disk).SyncDir(dir)
	durable := observer(j.disk)
	if j.disk != nil && !j.config.Volume.InMemory {
		durable = observer(j.disk.Synced())
	}
	result.Names, _ = durable.ReadDir(dir) // verify reports a missing directory
	chunks, wrong := s.verify(durable, dir, result.Manifest)
	result.Chunks = chunks
	if err := errors.Join(err, pages.conflict, wrong); err != nil {
		j.t.Fatalf("save %d on %v, with the fault %q: %v", j.sequence, j.config.Hosts, result.Fired, err)
	}
	return result
}

// observer returns the test's own view of a disk or, if that is nil, of the real one.
func observer(disk *memfs.Disk) vfs.FS {
	if disk == nil {
		return vfs.OS{}
	}
	return disk.Process("observer")
}

func (j *Job) newAttempt(rank int, s *State, mode Mode) *stage.Attempt {
	a := &stage.Attempt{
		Group: j.Groups[rank], Log: slog.New(slog.DiscardHandler), Sources: s.sources(rank, len(j.Groups)),
		Background: mode.Background || mode.Flush, Immutable: mode.Flush, Buffer: mode.Buffer,
		Manifest: &format.Manifest{
			Version: format.BaseVersion, Sequence: j.sequence, Attempt: "test", Step: j.sequence, Time: time.Unix(1, 0),
			Ranks: len(j.Groups), Layout: "test", Incremental: mode.Incremental, Arrays: s.Arrays,
		},
	}
	if mode.Compress {
		a.Compress = stage.CompressAll
	} else if mode.Auto {
		a.Compress, a.Tiling = stage.CompressAuto, stage.Adaptive
	}
	if mode.Incremental {
		a.Tiling = stage.Cubes
	}
	return a
}

// write takes an attempt through the layout. It is collective.
func (j *Job) write(rank int, a *stage.Attempt, mode Mode) (_ stage.Summary, err error) {
	if mode.Adjust != nil {
		mode.Adjust(rank, a)
	}
	layout := j.config.Layout
	if planner, ok := layout.(stage.Planner); ok && mode.Flush {
		layout, err = planner.Plan(a)
	}
	if err := cmp.Or(err, a.Group.Link(a, j.last)); err != nil {
		return stage.Summary{}, err
	}
	transfer, err := a.Group.Stage(a, layout)
	if err != nil {
		return stage.Summary{}, err
	}
	if !a.Immutable {
		for _, src := range a.Sources {
			clear(src.View.Data) // the program goes on
		}
	}
	if mode.Staged != nil {
		mode.Staged(rank, transfer)
	}
	return transfer.Finish()
}

// pageWriters finds a page that two hosts write, which NFS would corrupt.
type pageWriters struct {
	mu       sync.Mutex
	hosts    map[page]string
	conflict error
}

type page struct {
	path   string
	number int64
}

func (p *pageWriters) hook(host string) faultfs.Hook {
	return func(op *faultfs.Op, run func() error) error {
		if op.Kind == faultfs.Write && len(op.Data) > 0 {
			p.add(host, op)
		}
		return run()
	}
}

func (p *pageWriters) add(host string, op *faultfs.Op) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hosts == nil {
		p.hosts = map[page]string{}
	}
	for n := op.Offset / vfs.MaxPageSize; n*vfs.MaxPageSize < op.Offset+int64(len(op.Data)); n++ {
		if other := p.hosts[page{op.Path, n}]; other != "" && other != host {
			p.conflict = fmt.Errorf("%s and %s both write page %d of %s", other, host, n, op.Path)
		}
		p.hosts[page{op.Path, n}] = host
	}
}
