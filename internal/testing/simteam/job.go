// Package simteam runs a parallel job inside a test's own process. Each rank is a
// goroutine on a pretend host, and the ranks communicate through team.Team.
//
//	simteam.Run(t, simteam.Config{Hosts: simteam.Nodes(2, 1), Seed: 7}, func(r *simteam.Rank) {
//		sum := []int64{1}
//		r.Check(r.World.Allreduce(sum, team.Sum))
//	})
//
// A seed makes the choices that MPI leaves open: the order in which ranks leave a
// collective, whether a rank leaves before all have entered, the order in which the
// messages of different senders arrive, and how often StartMax reports that it is
// not done. Go's scheduler still interleaves the goroutines between collectives, so
// a seed makes a schedule likely, and does not replay it exactly.
//
// The test fails on misuse that real MPI would hide or hang on: collectives that do
// not match, two goroutines in one team, background communication without
// Abilities.Concurrent, and a team that is used after Free or never freed.
package simteam

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/team"
)

// ErrRankFailed is the error of every collective once a rank of its team, or of a
// related team, has died. Teams are related if they were split from the same one.
var ErrRankFailed = errors.New("simteam: a rank has died")

// errAborted is the error of every collective once the job has failed its test.
var errAborted = errors.New("simteam: the job was aborted")

// A Config describes a job.
type Config struct {
	// Hosts names the host of each rank, and so sets the number of ranks.
	Hosts []string
	// Can is what every rank's teams can do, except for the ranks in CanOn.
	// Simulated is always set.
	Can   team.Abilities
	CanOn map[int]team.Abilities
	Seed  uint64
	// OnDeath, if not nil, is called for a dying rank before any other rank can
	// notice. It can cut the rank off from its files. It must not call the Job.
	OnDeath func(rank int)
	// Timeout is how long one Run may take. The default is 30 seconds.
	Timeout time.Duration
}

// Nodes returns the Hosts of a job with so many ranks on each of n1, n2 and so on.
func Nodes(ranks ...int) (hosts []string) {
	for node, n := range ranks {
		hosts = append(hosts, slices.Repeat([]string{fmt.Sprint("n", node+1)}, n)...)
	}
	return hosts
}

// Run runs body on every rank of a new job, waits for it, and closes the job.
func Run(t testing.TB, c Config, body func(*Rank)) {
	t.Helper()
	j := Start(t, c)
	j.Run(body)
	j.Close()
}

// A Job is a set of ranks that runs one function after another. Only the test's
// goroutine calls Run and Close. Any goroutine may call the other methods.
type Job struct {
	t         testing.TB
	config    Config
	processes []*process

	// mu guards what follows, and all state of the job's processes and teams.
	mu       sync.Mutex
	comms    []*comm // every team so far
	made     []*comm // the teams that NewTeam has made during this Run
	roots    int     // the number of teams that were not split from another
	failures []string
	aborted  bool
}

// A process is what lasts of a rank from one Run to the next.
type process struct {
	id      int
	host    string
	can     team.Abilities
	dead    bool
	running bool   // Run's function has started and not returned
	inside  string // the collective that a goroutine is in, if can.Concurrent is false
	entered int    // the number of collectives so far
	diesAt  int    // the value of entered at which the process dies, or 0

	// progress grows whenever the process enters a collective or ends a Run.
	progress atomic.Int64
}

// Start returns a job whose ranks wait for Run.
func Start(t testing.TB, c Config) *Job {
	t.Helper()
	if len(c.Hosts) == 0 {
		t.Fatalf("simteam: the job has no Hosts")
	}
	j := &Job{t: t, config: c}
	for id, host := range c.Hosts {
		can, special := c.CanOn[id]
		if !special {
			can = c.Can
		}
		can.Simulated = true
		j.processes = append(j.processes, &process{id: id, host: host, can: can})
	}
	return j
}

// Size returns the number of ranks that the job started with.
func (j *Job) Size() int { return len(j.processes) }

// Run runs body on every living rank, and waits for all of them. If a rank has
// failed, or the timeout passes, it ends the test. Teams and background goroutines
// last from one Run to the next, so a test can keep them in a slice by [Rank.ID].
func (j *Job) Run(body func(*Rank)) {
	j.t.Helper()
	var ranks sync.WaitGroup
	j.mu.Lock()
	j.made = nil
	world := j.newRootComm()
	for i, p := range world.processes {
		p.running = true
		r := &Rank{ID: p.id, Host: p.host, World: &member{comm: world, rank: i}, job: j, process: p}
		ranks.Go(func() { r.run(body) })
	}
	j.mu.Unlock()

	finished := make(chan struct{})
	go func() {
		ranks.Wait()
		close(finished)
	}()
	timeout := cmp.Or(j.config.Timeout, 30*time.Second)
	select {
	case <-finished:
	case <-time.After(timeout):
		stacks := make([]byte, 4<<20)
		stacks = stacks[:runtime.Stack(stacks, true)]
		j.mu.Lock()
		j.failures = append(j.failures, fmt.Sprintf("the job hangs after %v\n%s\n%s", timeout, strings.Join(j.unmatched(), "\n"), stacks))
		j.stop()
		j.mu.Unlock()
	}
	j.report()
}

// Close ends the test if a team was never freed, or if only some ranks have made
// a collective call. Teams that have lost a rank are exempt.
func (j *Job) Close() {
	j.t.Helper()
	j.mu.Lock()
	j.failures = append(j.failures, j.unmatched()...)
	for _, c := range j.comms {
		if len(c.unfreed) > 0 && c.err() == nil {
			j.failures = append(j.failures, fmt.Sprintf("%s was never freed by ranks %v", c.name, c.unfreed))
		}
	}
	j.stop()
	j.mu.Unlock()
	j.report()
}

// Kill makes ranks die. A goroutine cannot be stopped from outside, so a dead rank
// runs on: its collectives fail like everyone's, and its test failures are ignored.
// Later Runs leave it out.
func (j *Job) Kill(ranks ...int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, id := range ranks {
		j.kill(j.processes[id])
	}
}

// KillAll makes every rank die at once.
func (j *Job) KillAll() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, p := range j.processes {
		j.kill(p)
	}
}

// KillAt lets a rank enter n more collectives, in any teams, and makes it die as it
// enters the next. Free does not count.
func (j *Job) KillAt(rank, n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	p := j.processes[rank]
	p.diesAt = p.entered + n + 1
}

// Dead reports whether a rank has died.
func (j *Job) Dead(rank int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.processes[rank].dead
}

// Collectives returns how many collectives a rank has entered, as KillAt counts them.
func (j *Job) Collectives(rank int) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.processes[rank].entered
}

// report ends the test if anything has failed. It takes the lock. The unexported
// methods below it expect the caller to hold the lock.
func (j *Job) report() {
	j.t.Helper()
	j.mu.Lock()
	failures := j.failures
	j.failures = nil
	j.mu.Unlock()
	if len(failures) > 0 {
		j.t.Fatalf("simteam: seed %d, hosts %v:\n%s", j.config.Seed, j.config.Hosts, strings.Join(failures, "\n"))
	}
}

func (j *Job) kill(p *process) {
	if p.dead {
		return
	}
	p.dead = true
	if j.config.OnDeath != nil {
		j.config.OnDeath(p.id)
	}
	for _, c := range j.comms {
		if slices.Contains(c.root.processes, p) {
			c.root.failed = true
			c.notify()
		}
	}
}

// abort fails the test and every collective. Only the first reason is kept, since
// the later ones are its consequences.
func (j *Job) abort(format string, args ...any) error {
	if !j.aborted {
		j.failures = append(j.failures, fmt.Sprintf(format, args...))
		j.stop()
	}
	return errAborted
}

// misuse aborts the job, and shows where the calling goroutine is.
func (j *Job) misuse(format string, args ...any) error {
	return j.abort("%s\n%s", fmt.Sprintf(format, args...), debug.Stack())
}

func (j *Job) stop() {
	j.aborted = true
	for _, c := range j.comms {
		c.notify()
	}
}

// unmatched describes the collectives that some ranks have entered and others not.
func (j *Job) unmatched() (lines []string) {
	for _, c := range j.comms {
		for _, op := range c.pending {
			if c.err() == nil {
				lines = append(lines, fmt.Sprintf("ranks %v of %s never entered %s", op.absent(), c.name, op.call))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// newRootComm returns a team of the living ranks that is related to no other.
func (j *Job) newRootComm() *comm {
	living := slices.DeleteFunc(slices.Clone(j.processes), func(p *process) bool { return p.dead })
	c := j.newComm(fmt.Sprint("team ", j.roots), living)
	c.root = c
	j.roots++
	return c
}
