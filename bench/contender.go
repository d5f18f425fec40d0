package bench

import (
	"slices"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

// A contender is one way to keep a state. All ranks call its methods together,
// and an error on some ranks must leave none waiting.
type contender interface {
	// save returns once the state may change, and wait once it is durable.
	save(step int) error
	wait() error
	// tidy removes what came before step, and returns any figures of its save. It is not timed.
	tidy(step int) (map[measure]float64, error)
	// restore reads step into dst on the ranks of comm. Both are those of the
	// save, unless the entrant reshapes.
	restore(comm *mpi.Comm, dst state, step int) error
	close() error
}

// A site is what a contender works with.
type site struct {
	world, node *mpi.Comm
	dir         string // exists, and is the contender's alone
	state       state
}

// An entrant describes a contender.
type entrant struct {
	name string
	open func(site) (contender, error)

	usual      bool   // runs unless contenders are named
	only       string // the one workload that it can run, if not all
	nodes      int    // the fewest that it runs on
	volatile   bool   // stores nothing: only its stall counts
	background bool   // save returns early, and tidy reports the time until durable
	restarts   bool   // its restart is timed each round, not just checked after the last
	reshapes   bool   // restores on other ranks
	compresses bool   // needs realistic values
	library    bool   // is ckpt, whose memory is measured
}

func (e entrant) suits(workload string) bool { return e.only == "" || e.only == workload }

var entrants = slices.Concat(
	[]entrant{
		{name: "copy", open: openCopy, usual: true, volatile: true},
		{name: "posix", open: openPosix, usual: true, restarts: true},
		{name: "mpiio", open: openMPIIO, usual: true, restarts: true, only: fieldWorkload},
	},
	layoutEntrants("node", ckpt.LayoutNode),
	layoutEntrants("shared", ckpt.LayoutShared),
)
