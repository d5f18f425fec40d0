package simteam

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"runtime"
	"slices"
)

// A comm is the state that the ranks of one team share, like an MPI communicator.
// Its methods expect the caller to hold the job's lock.
type comm struct {
	job       *Job
	name      string // says how the team was made, and is the same in every run
	processes []*process
	root      *comm // the ancestor of all related teams
	failed    bool  // on a root: one of its ranks has died

	pending map[int]*collective // those that some rank has yet to enter, by position
	unfreed []int               // the ranks that hold the team and must free it
	changed chan struct{}       // closed at the next change; nil while nobody waits
}

func (j *Job) newComm(name string, processes []*process) *comm {
	c := &comm{job: j, name: name, processes: processes, pending: map[int]*collective{}}
	j.comms = append(j.comms, c)
	return c
}

// join returns a process's handle on the team, which it must free.
func (c *comm) join(p *process) *member {
	rank := slices.Index(c.processes, p)
	c.unfreed = append(c.unfreed, rank)
	return &member{comm: c, rank: rank}
}

// err returns the error with which the team's collectives fail, if they do.
func (c *comm) err() error {
	switch {
	case c.root.failed:
		return ErrRankFailed
	case c.job.aborted:
		return errAborted
	}
	return nil
}

// nextChange returns a channel that the next notify closes.
func (c *comm) nextChange() <-chan struct{} {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed
}

func (c *comm) notify() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// unlocked runs body without the job's lock.
func (c *comm) unlocked(body func()) {
	c.job.mu.Unlock()
	defer c.job.mu.Lock()
	body()
}

// await waits until ready reports true, or the team fails.
func (c *comm) await(ready func() bool) error {
	for c.err() == nil && !ready() {
		changed := c.nextChange()
		c.unlocked(func() { <-changed })
	}
	return c.err()
}

// A call is a collective with the arguments that must be the same on all ranks.
type call struct {
	name   string
	length int // the number of values
	param  int // the root of a Bcast, or the operator of an Allreduce
}

func (c call) String() string {
	switch c.name {
	case "Bcast":
		return fmt.Sprintf("Bcast from rank %d", c.param)
	case "Allreduce":
		return fmt.Sprintf("Allreduce of %d values with operator %d", c.length, c.param)
	case "Exscan", "StartMax":
		return fmt.Sprintf("%s of %d values", c.name, c.length)
	}
	return c.name
}

// An input is what one rank brings to a collective.
type input struct {
	entered bool
	values  []int64
	data    []byte
}

// A collective is one call that all ranks of a team make.
type collective struct {
	call
	seed    uint64
	inputs  []input // by rank
	entered int     // the number of ranks that have entered

	eager    bool  // ranks leave as soon as they have their result
	order    []int // the ranks, in the order in which they leave unless eager
	left     int   // the number of ranks that have left in that order
	progress int64 // of the rank that left last, as it left
	yields   int   // how long each rank lets the one before it run ahead

	children map[int64]*comm // of a split, by color
	mail     *mail           // of an exchange
}

// collectiveAt returns the collective at a position in the team's sequence. The
// first rank to get there creates it.
func (c *comm) collectiveAt(position int, what call) *collective {
	if op := c.pending[position]; op != nil {
		return op
	}
	rng := rand.New(rand.NewPCG(c.job.config.Seed, uint64(crc32.ChecksumIEEE([]byte(c.name)))<<32|uint64(position)))
	op := &collective{
		call: what, seed: rng.Uint64(), inputs: make([]input, len(c.processes)),
		eager: rng.IntN(2) == 0, order: rng.Perm(len(c.processes)), yields: 16 << rng.IntN(6),
	}
	c.pending[position] = op
	return op
}

// rand returns the random choices of one rank in this collective.
func (op *collective) rand(rank int) *rand.Rand { return rand.New(rand.NewPCG(op.seed, uint64(rank))) }

func (op *collective) complete() bool { return op.entered == len(op.inputs) }

func (op *collective) absent() (ranks []int) {
	for rank, in := range op.inputs {
		if !in.entered {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// leaveInOrder waits until all ranks have entered op and it is this rank's turn to
// leave. The rank before it gets a head start, until that rank reaches its next
// collective. It may never do so, so the head start is limited to some yields of
// the processor.
func (c *comm) leaveInOrder(op *collective, rank int) error {
	if err := c.await(func() bool { return op.complete() && op.order[op.left] == rank }); err != nil {
		return err
	}
	if op.left > 0 {
		ahead, progress := c.processes[op.order[op.left-1]], op.progress
		c.unlocked(func() {
			for i := 0; i < op.yields && ahead.progress.Load() == progress; i++ {
				runtime.Gosched()
			}
		})
	}
	op.left++
	op.progress = c.processes[rank].progress.Load()
	c.notify()
	return c.err()
}
