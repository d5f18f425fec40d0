package lifecycle

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

var (
	ranksOnNodes = []int{2, 1, 1, 1}
	nodeOfRank   = []int{0, 0, 1, 2, 3}
)

// The tiers. The first two are each node's own.
const (
	fastDisk    = "$" + mpitest.DiskEnv + "/fast"
	slowDisk    = "$" + mpitest.DiskEnv + "/slow"
	burstBuffer = "$BURST_BUFFER"
	unknownTier = "?" // of a checkpoint that no tier has to hold
)

// A plan is where and how a job runs.
type plan struct {
	ranks  []int
	nodes  nodeSet
	tiers  []string
	parity int
	opts   ckpt.Options
}

func (p plan) String() string {
	o := p.opts
	return fmt.Sprintf("ranks %v, %s, %s, incremental %v, keep %d, groups of %d, tiers %q, %s, local keep %d, flush every %d",
		p.ranks, o.Layout, o.Compress, o.Incremental == ckpt.On, o.Keep, o.GroupSize, o.LocalDir, o.Redundancy, o.LocalKeep, o.FlushEvery)
}

// drawPlan returns the last plan with a few things changed, as the next job's is.
func (w *world) drawPlan() plan {
	p := w.plan
	changes := func() bool { return w.plan.ranks == nil || w.rng.IntN(4) == 0 }
	if changes() {
		p.ranks, p.nodes = nil, 0
		for rank, kept := range w.rng.Perm(len(nodeOfRank)) {
			if kept == 0 || w.rng.IntN(4) > 0 {
				p.ranks, p.nodes = append(p.ranks, rank), p.nodes|1<<nodeOfRank[rank]
			}
		}
	}
	o := &p.opts
	if changes() {
		o.Layout, o.Compress = pick(w, testkit.Layouts...), pick(w, ckpt.CompressNone, ckpt.CompressZstd)
		o.Incremental, o.FullEvery, o.GroupSize = pick(w, ckpt.On, ckpt.Off), 3, pick(w, 0, 1)
	}
	if changes() {
		o.Keep, o.LocalKeep, o.FlushEvery = pick(w, 1, 2, 3, ckpt.KeepAll), pick(w, 1, 2), pick(w, 1, 3, ckpt.Never)
	}
	if changes() {
		p.tiers = pick(w, nil, nil, []string{fastDisk}, []string{fastDisk}, []string{fastDisk, slowDisk}, []string{slowDisk, fastDisk},
			[]string{fastDisk, fastDisk + "/."}, []string{burstBuffer}, []string{fastDisk, burstBuffer})
		o.Redundancy = pick(w, "none", "partner", "xor", "rs:2")
	}
	if o.Layout == ckpt.LayoutHDF5 {
		o.Incremental = ckpt.Off
	}
	p.parity = map[string]int{"partner": 1, "xor": 1, "rs:2": 2}[o.Redundancy]
	if len(p.tiers) == 0 || p.tiers[0] == burstBuffer || p.nodes.len() <= p.parity {
		o.Redundancy, p.parity = "none", 0
	}
	o.LocalDir, o.Logger = strings.Join(p.tiers, ":"), slog.New(slog.DiscardHandler)
	w.plan = p
	return p
}

// An outcome is how a call on a job went, as all ranks learn it.
type outcome struct {
	Step          int
	Tier          string
	Err           string
	Fresh, Locked bool
	// Dead says that the job was killed before the call returned, so nobody heard its answer.
	Dead bool
}

// A job is a store that is open on some ranks. Once it is killed, none of its file
// operations takes effect, on any rank.
type job struct {
	plan
	w       *world
	comm    *mpi.Comm // nil on the other ranks
	store   *ckpt.Store
	u, mesh *testkit.Field
	grave   string       // a file that exists once it is dead
	fuse    atomic.Int64 // it dies before so many more operations of this rank

	newest   int  // the step that it has last saved or restored, or 0
	lockless bool // someone has removed its lock file
	pending  int  // the step of its background save, or 0
}

func (w *world) newJob(p plan) *job {
	j := &job{plan: p, w: w, grave: w.newPath("grave")}
	member := slices.Contains(p.ranks, w.World.Rank())
	comm, err := w.World.Split(map[bool]int{true: 1}[member], 0)
	if w.Check(err); !member {
		w.Check(comm.Free())
		return j
	}
	// The mesh never changes, so incremental checkpoints share it.
	j.comm, j.u, j.mesh = comm, testkit.SplitField("u", comm, 30, 40), testkit.SplitField("mesh", comm, 50, 60)
	return j
}

func (j *job) dead() bool {
	_, err := os.Stat(j.grave)
	return err == nil
}

func (j *job) die() { j.w.Check(os.WriteFile(j.grave, nil, 0o600)) }

func (j *job) hook(op *faultfs.Op, run func() error) error {
	if j.fuse.Add(-1) == 0 {
		j.die()
	}
	if op.Kind != faultfs.Close && j.dead() {
		return syscall.EIO
	}
	return run()
}

// call runs body on the job's ranks.
func (j *job) call(body func(*outcome) error) (o outcome) {
	if j.comm != nil {
		if err := body(&o); err != nil {
			o.Err, o.Fresh, o.Locked = err.Error(), errors.Is(err, ckpt.ErrNoCheckpoint), errors.Is(err, ckpt.ErrLocked)
		}
	}
	j.w.Check(team.Agree(j.w.team, nil))
	o.Dead = j.dead()
	o, err := team.Announce(j.w.team, j.ranks[0], o, nil)
	j.w.Check(err)
	return o
}

func (j *job) open(path string) outcome {
	return j.call(func(*outcome) (err error) {
		vfs.Default, j.opts.Comm = faultfs.Wrap(vfs.OS{}, j.hook), j.comm
		j.store, err = ckpt.Open(path, j.opts)
		return err
	})
}

func (j *job) restore() outcome {
	return j.call(func(o *outcome) (err error) {
		clear(j.u.Data)
		clear(j.mesh.Data)
		if o.Step, err = j.store.Restore(j.u.Var(), j.mesh.Var()); err != nil {
			return err
		}
		j.w.must(errors.Join(j.u.Check(o.Step), j.mesh.Check(0)))
		history := j.store.History()
		o.Tier = history[len(history)-1].Tier
		return nil
	})
}

func (j *job) save(step int, background bool) outcome {
	return j.call(func(*outcome) error {
		save := j.store.Save
		if background {
			save = j.store.SaveAsync
		}
		return save(step, j.u.At(step).Var(), j.mesh.At(0).Var())
	})
}

func (j *job) close() outcome {
	return j.call(func(*outcome) (err error) {
		if j.store != nil {
			err = j.store.Close()
		}
		j.w.Check(j.comm.Free())
		return err
	})
}
