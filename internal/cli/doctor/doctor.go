// Package doctor checks that the nodes of a job can keep checkpoints.
//
// One rank of each node runs the checks. Whatever touches a file system runs in a
// goroutine that is abandoned at the time limit, so every rank reaches every
// collective call even if a mount hangs.
package doctor

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Config says what to check. All ranks pass the same, but for the facts of their MPI.
type Config struct {
	FS      vfs.FS
	Dir     string   // the store, or the directory that is to hold it
	Tiers   []string // node-local directories, with variables that each node expands
	Size    int64    // bytes of state on each rank
	Probe   int64    // bytes that a test of speed writes
	Timeout time.Duration
	Slow    float64 // how many times slower than the median is too slow, or 0

	MPI      string // the library's name and version
	Threaded bool
}

// A result is what a node tells rank 0.
type result struct {
	Node
	Findings []Finding
	// View names the node that was first to write to the directory that this one
	// sees. It is empty if this one could not find out.
	View string
}

// Run checks all nodes, and returns the same report on every rank. It is collective.
func Run(all team.Team, c Config) (*Report, error) {
	members, err := all.SplitNode()
	if err != nil {
		return nil, err
	}
	leads, ranks := members.Rank() == 0, members.Size()
	if err := cmp.Or(memory.Survey(members), members.Free()); err != nil {
		return nil, err
	}
	own, err := team.Decide(all, func() (string, error) { return "ckbench-doctor-" + rand.Text()[:12], nil })
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	e := &exam{Config: c, rank: all.Rank(), jobRanks: all.Size(), own: own, memory: memory.Measure(), failed: map[string]bool{}, hung: map[string]bool{}}
	e.Node = Node{Host: host, Ranks: ranks, MPI: c.MPI, Speeds: map[string]float64{}}
	// Each stage begins when all nodes have ended the one before.
	for _, stage := range []func(){e.begin, e.enter, e.look, e.checkNode, e.removeOwn} {
		if leads {
			stage()
		}
		if err := team.Agree(all, nil); err != nil {
			return nil, err
		}
	}
	var message []byte
	if leads {
		message, _ = json.Marshal(e.result)
	}
	messages, err := team.Gather(all, message)
	if err != nil {
		return nil, err
	}
	return team.Decide(all, func() (*Report, error) { return c.conclude(messages) })
}

func (c Config) conclude(messages [][]byte) (*Report, error) {
	var nodes []Node
	var views, libraries []string
	findings := knownFaults(c.MPI)
	for _, message := range slices.DeleteFunc(messages, func(m []byte) bool { return m == nil }) {
		var r result
		if err := json.Unmarshal(message, &r); err != nil {
			return nil, err
		}
		nodes, findings = append(nodes, r.Node), append(findings, r.Findings...)
		views, libraries = append(views, r.View), append(libraries, r.MPI)
	}
	return newReport(nodes, slices.Concat(findings, outliers(nodes, c.Slow),
		dissenters(nodes, views, "common", c.Dir+" is not the directory that most nodes see",
			c.Dir+" is not common to the nodes; a node-local directory belongs in CKPT_LOCAL_DIR"),
		dissenters(nodes, libraries, "mpi", "its MPI library is not that of most nodes", "the nodes have different MPI libraries"))), nil
}

// An exam is the checks of one node.
type exam struct {
	Config
	result
	rank, jobRanks int
	own            string        // the name of the subdirectories that it writes in
	memory         memory.Budget // before any probe has taken some

	// A directory that has failed gets no further checks, and one that hangs is
	// not touched again.
	failed, hung map[string]bool
}

// notes are what one check has found. It has them to itself, since it may go on
// after its time is up.
type notes struct {
	findings []Finding
	view     string
	speed    float64
}

// check runs do, which touches only dir, within the time limit. An error is a failure.
func (e *exam) check(name, dir string, do func(*notes) error) {
	if e.failed[dir] {
		return
	}
	n, done := new(notes), make(chan error, 1)
	go func(n *notes) { done <- do(n) }(n)
	var err error
	select {
	case err = <-done:
	case <-time.After(e.Timeout):
		n, err = new(notes), errors.New(dir+" gave no answer within "+e.Timeout.String())
		e.hung[dir] = true
	}
	if err != nil {
		e.failed[dir] = true
		n.add(Failure, "%v", err)
	}
	for _, f := range n.findings {
		// Room and leftovers in the main directory are no node's fault.
		ofJob := dir == e.Dir && (name == spaceCheck || name == leftoversCheck) && err == nil
		f.Check = name
		if !ofJob {
			f.Hosts = []string{e.Host}
		}
		e.Findings = append(e.Findings, f)
	}
	if n.view != "" {
		e.View = n.view
	}
	if n.speed > 0 {
		e.Speeds[dir] = n.speed
	}
}

const (
	spaceCheck     = "space"
	leftoversCheck = "leftovers"
	memoryCheck    = "memory"
	sharedMemory   = "/dev/shm"
)

func (e *exam) ownIn(dir string) string { return filepath.Join(os.ExpandEnv(dir), e.own) }

func (e *exam) ownMain() string { return filepath.Join(e.Dir, e.own) }

// begin checks the directory on the first node, so that the others do not race to create it.
func (e *exam) begin() {
	if e.rank == 0 {
		e.check("directory", e.Dir, e.writeMarker)
		e.check(leftoversCheck, e.Dir, e.findAttempts)
		e.check(spaceCheck, e.Dir, e.room(e.Dir, mainCopies*int64(e.jobRanks)))
	}
}

func (e *exam) enter() {
	if e.rank != 0 {
		e.check("directory", e.Dir, e.writeMarker)
	}
}

func (e *exam) look() { e.check("common", e.Dir, e.readMarker) }

func (e *exam) checkNode() {
	e.check("write", e.Dir, e.write(e.Dir, e.ownMain()))
	e.check("threads", "MPI", e.checkThreads)
	e.check(memoryCheck, memoryCheck, e.checkMemory)
	e.check("shared memory", "shared memory", e.checkSharedMemory)
	for _, tier := range e.Tiers {
		e.check("directory", tier, func(*notes) error { return e.enterTier(tier) })
		e.check(leftoversCheck, tier, e.findPieces(os.ExpandEnv(tier)))
		e.check(spaceCheck, tier, e.room(os.ExpandEnv(tier), localCopies*int64(e.Ranks)))
		e.check("write", tier, e.write(tier, e.ownIn(tier)))
	}
}

// removeOwn removes the check's own subdirectories. Every node tries, since any other
// may hang or see another directory.
func (e *exam) removeOwn() {
	remove := func(dir, own string) {
		e.failed[dir] = e.hung[dir]
		e.check("clean-up", dir, func(*notes) error {
			_ = os.RemoveAll(own) // another node may be there first
			return nil
		})
	}
	remove(e.Dir, e.ownMain())
	for _, tier := range e.Tiers {
		remove(tier, e.ownIn(tier))
	}
}
