package bench

import (
	"slices"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

// A contender is one way to save and restore a state. All ranks call its methods together. If a
// method fails on some ranks, it must not leave the others waiting.
type contender interface {
	// save returns once the program may change the state, and wait returns once the checkpoint is
	// durable.
	save(step int) error
	wait() error
	// cleanUp removes the checkpoints before step, and returns any measurements that the contender
	// has of that step's save. It is not timed.
	cleanUp(step int) (map[measure]float64, error)
	// restore reads the checkpoint of step into dst on the ranks of comm. The ranks and the
	// partition are the same as in the save, unless the contender's spec says that it reshapes.
	restore(comm *mpi.Comm, dst state, step int) error
	close() error
}

// An environment is what the benchmark gives a contender to work with.
type environment struct {
	world, node *mpi.Comm
	dir         string // an existing directory that only this contender uses
	state       state
	saved       []ckpt.Var // the state's variables, as ckpt saves them
}

// A spec describes a contender that is not yet open.
type spec struct {
	name string
	open func(environment) (contender, error)

	byDefault  bool   // it runs unless Config.Contenders names others
	only       string // the only workload that it can run, or empty if it can run all
	nodes      int    // the least number of nodes that it needs
	volatile   bool   // it writes no files, so only its stall is measured
	background bool   // save returns early, and cleanUp reports the time until durable
	restarts   bool   // its restart is timed in each round, and not just checked after the last
	reshapes   bool   // it can restore on another number of ranks
	compresses bool   // it compresses, and so needs realistic values
	tolerant   bool   // it rounds what it saves, if the run has a tolerance
	library    bool   // it is ckpt itself, whose memory use is measured
}

func (e spec) suits(workload string) bool { return e.only == "" || e.only == workload }

var specs = slices.Concat(
	[]spec{
		{name: "copy", open: openCopy, byDefault: true, volatile: true},
		{name: "posix", open: openPosix, byDefault: true, restarts: true},
		{name: "mpiio", open: openMPIIO, byDefault: true, restarts: true, only: fieldWorkload},
	},
	layoutSpecs("node", ckpt.LayoutNode),
	layoutSpecs("shared", ckpt.LayoutShared),
)
