package simjob

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/transcript"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Spec describes a job. The zero Spec is three ranks on two nodes, with the default options.
type Spec struct {
	Hosts   []string // of each rank
	Dir     string
	Options setup.Options
	Env     map[string]string
	// Serial forbids background goroutines to communicate, as MPI does below MPI_THREAD_MULTIPLE.
	Serial bool
	Cells  int // of each array of the State; 300 by default
	// Hook, if not nil, stands in for each file operation of each rank. Calls are concurrent.
	Hook func(rank int, op *faultfs.Op, run func() error) error
}

// A Job is a set of ranks that each have the store open. Only the test's goroutine calls
// its methods, unless they say otherwise.
type Job struct {
	*Cluster
	Spec  Spec
	Sim   *simteam.Job
	Ranks []*Rank
	log   transcript.Buffer
	ended bool
}

// A Rank is one process of a job.
type Rank struct {
	*simteam.Rank // during Job.Do
	Engine        *engine.Engine
	State         *State
	Warnings      setup.SignalChannel // where a test can put a signal
	process       *memfs.Process
}

// Start returns a job that has not opened its store yet. If the test does not end it, it is killed.
func (c *Cluster) Start(spec Spec) *Job {
	if spec.Hosts == nil {
		spec.Hosts = simteam.Nodes(2, 1)
	}
	spec.Dir, spec.Cells = cmp.Or(spec.Dir, Dir), cmp.Or(spec.Cells, 300)
	// A pretend rank must leave the signals and the real clock of the test's process alone.
	spec.Options.Signals, spec.Options.Watchdog = []syscall.Signal{}, setup.Never
	j := &Job{Cluster: c, Spec: spec}
	for id, host := range spec.Hosts {
		j.Ranks = append(j.Ranks, &Rank{State: NewState(spec.Cells, len(spec.Hosts), id), Warnings: make(setup.SignalChannel, 1), process: c.Disk.Process(host)})
	}
	c.seed++
	j.Sim = simteam.Start(c.T, simteam.Config{
		Hosts: spec.Hosts, Can: team.Abilities{Concurrent: !spec.Serial}, Seed: c.seed,
		OnDeath: func(id int) { j.Ranks[id].process.Kill() },
	})
	c.running[j] = true
	return j
}

// Open returns a job that has opened its store, or ends the test.
func (c *Cluster) Open(spec Spec) *Job {
	c.T.Helper()
	j := c.Start(spec)
	c.Must(j.Open())
	return j
}

// Peek returns the step that a read-only job restores.
func (c *Cluster) Peek(spec Spec) (step int, _ error) {
	c.T.Helper()
	spec.Options.ReadOnly = true
	j := c.Start(spec)
	err := j.Open()
	if err == nil {
		step, err = j.Restore()
	}
	return step, cmp.Or(err, j.Close())
}

// Do runs body on every living rank, and returns its error. It ends the test unless all ranks
// return the same one. If any rank is dead by then, it returns the first error of the others.
func (j *Job) Do(body func(*Rank) error) error {
	j.T.Helper()
	results := make([]error, len(j.Ranks))
	j.Sim.Run(func(r *simteam.Rank) {
		j.Ranks[r.ID].Rank = r
		results[r.ID] = body(j.Ranks[r.ID])
	})
	if j.Dead() {
		for id, err := range results {
			if err != nil && !j.Sim.Dead(id) {
				return err
			}
		}
		return cmp.Or(results...)
	}
	if slices.ContainsFunc(results, func(err error) bool { return fmt.Sprint(err) != fmt.Sprint(results[0]) }) {
		j.T.Fatalf("the ranks return different errors: %q", results)
	}
	return results[0]
}

// Dead reports whether any rank has died. Any goroutine may call it.
func (j *Job) Dead() bool {
	for id := range j.Ranks {
		if j.Sim.Dead(id) {
			return true
		}
	}
	return false
}

// Open opens the store.
func (j *Job) Open() error {
	j.T.Helper()
	return j.Do(func(r *Rank) (err error) {
		fsys := vfs.Routed(r.process)
		if id := r.ID; j.Spec.Hook != nil {
			fsys = faultfs.Wrap(fsys, func(op *faultfs.Op, run func() error) error { return j.Spec.Hook(id, op, run) })
		}
		log := slog.New(slog.NewTextHandler(&j.log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		p := setup.Process{Team: r.NewTeam(), FS: fsys, Clock: j.Clock, Log: log, Env: j.Spec.Env, Warnings: r.Warnings}
		r.Engine, err = setup.Open(p, j.Spec.Dir, j.Spec.Options)
		return err
	})
}

// Save saves the state at a step.
func (j *Job) Save(step int) error {
	j.T.Helper()
	return j.Do(func(r *Rank) error { return r.Engine.Save(step, r.State.At(step)) })
}

// SaveAsync begins to save the state at a step, and then overwrites the state.
func (j *Job) SaveAsync(step int) error {
	j.T.Helper()
	return j.Do(func(r *Rank) error {
		defer r.State.Clear()
		return r.Engine.SaveAsync(step, r.State.At(step))
	})
}

// Wait calls Wait on every rank.
func (j *Job) Wait() error {
	j.T.Helper()
	return j.Do(func(r *Rank) error { return r.Engine.Wait() })
}

// Flush calls Flush on every rank.
func (j *Job) Flush() error {
	j.T.Helper()
	return j.Do(func(r *Rank) error { return r.Engine.Flush() })
}

// Tick calls Tick on every rank. It ends the test unless they agree on whether to stop.
func (j *Job) Tick(step int) (stop bool, _ error) {
	j.T.Helper()
	stops := make([]bool, len(j.Ranks))
	err := j.Do(func(r *Rank) (err error) {
		defer r.State.Clear()
		stops[r.ID], err = r.Engine.Tick(step, func() []vars.Var { return r.State.At(step) })
		return err
	})
	if !j.Dead() && slices.Contains(stops, !stops[0]) {
		j.T.Fatalf("at step %d, the ranks differ on whether to stop: %v", step, stops)
	}
	return stops[0], err
}

// Restore restores the state and returns its step. It ends the test if that succeeds on a
// rank whose values are not exactly those of the step.
func (j *Job) Restore() (step int, _ error) {
	j.T.Helper()
	steps := make([]int, len(j.Ranks))
	err := j.Do(func(r *Rank) (err error) {
		steps[r.ID], err = r.Engine.Restore(func(c *vars.Reader) error { return c.Read(r.State.Clear()) })
		if err == nil {
			r.Check(r.State.Check(steps[r.ID]))
		}
		return err
	})
	if !j.Dead() && slices.Max(steps) != slices.Min(steps) {
		j.T.Fatalf("the ranks have restored the steps %v", steps)
	}
	return steps[0], err
}

// Reports returns rank 0's reports.
func (j *Job) Reports() []engine.Report { return j.Ranks[0].Engine.Reports() }

// Log returns the warnings and errors that all ranks have logged. Any goroutine may call it.
func (j *Job) Log() string {
	return j.log.String()
}

// Close closes the store, if it is open, and ends the job. It ends the test if a team is left over.
func (j *Job) Close() (err error) {
	j.T.Helper()
	if j.ended {
		return nil
	}
	j.ended = true
	delete(j.running, j)
	closing := make([]sync.Once, len(j.Ranks))
	closeRank := func(id int) (err error) {
		if e := j.Ranks[id].Engine; e != nil {
			closing[id].Do(func() { err = e.Close() })
		}
		return err
	}
	err = j.Do(func(r *Rank) error { return closeRank(r.ID) })
	var dead sync.WaitGroup // they too have goroutines to end
	for id := range j.Ranks {
		dead.Go(func() { _ = closeRank(id) })
	}
	dead.Wait()
	j.Sim.Close()
	return err
}

// Kill ends the job at once, as SIGKILL on all ranks would. The machines run on.
func (j *Job) Kill() {
	j.T.Helper()
	j.Sim.KillAll()
	_ = j.Close()
}
