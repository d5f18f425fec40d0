package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/libc"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

// Run measures the contenders on the ranks of world, and then removes the files that it wrote.
// Rank 0 writes messages to progress. Run is collective, and every rank gets the same report or
// error.
func Run(ctx context.Context, world *mpi.Comm, c Config, progress io.Writer) (*Report, error) {
	var report *Report
	err := withJob(ctx, world, c, progress, func(j *job) error {
		report = &j.header
		for round := range c.Rounds + 1 {
			samples, err := j.round(round)
			if err != nil {
				return err
			}
			report.add(round, samples)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	report.summarize()
	return report, nil
}

// A job is one rank's view of a run. Its methods are collective, and give the
// same error on every rank.
type job struct {
	Config
	environment // Its dir holds the contenders' directories.
	ctx         context.Context
	progress    io.Writer
	header      Report
	contenders  []openContender
	digest      int64 // of the whole state in this round
	samples     []sample

	exact         []byte // the state's memory, while rounded numbers are restored into it
	roundedDigest int64  // of the last such numbers

	readers  *mpi.Comm // the ranks of the reshaped restart; on the other ranks, those others
	reshaped state     // nil on ranks that are not readers
}

// An openContender is a contender together with its spec.
type openContender struct {
	spec
	contender
	dir string
}

// withJob sets up a job, calls use, and cleans up.
func withJob(ctx context.Context, world *mpi.Comm, c Config, progress io.Writer, use func(*job) error) (err error) {
	if err := c.Validate(world.Size()); err != nil {
		return err
	}
	if world.Rank() > 0 {
		progress = io.Discard
	}
	j := &job{Config: c, environment: environment{world: world}, ctx: ctx, progress: progress}
	if err := errors.Join(j.split(), j.makeDir()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.close()) }()
	if err := j.makeState(); err != nil {
		return err
	}
	for _, e := range c.specs() {
		if e.nodes > j.header.Nodes {
			j.say("skipping %s, which needs %d nodes", e.name, e.nodes)
			continue
		}
		p, err := j.open(e, e.name)
		if err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		j.contenders = append(j.contenders, p)
	}
	return use(j)
}

func (j *job) split() (err error) {
	if j.node, err = j.world.SplitNode(); err != nil {
		return err
	}
	j.readers, err = j.world.Split(min(1, j.world.Rank()/j.readerCount(j.world.Size())), j.world.Rank())
	return err
}

// makeDir creates a new directory for the run. It is the only directory that the job ever removes.
func (j *job) makeDir() error {
	name := []byte("ckbench-" + rand.Text()[:10])
	if err := mpi.Bcast(j.world, name, 0); err != nil {
		return err
	}
	dir, err := filepath.Abs(filepath.Join(j.Dir, string(name)))
	if err == nil && j.world.Rank() == 0 {
		err = os.Mkdir(dir, 0o777)
	}
	j.dir = dir
	return agree(j.world, err)
}

func (j *job) makeState() (err error) {
	ranks, rank, chosen := j.world.Size(), j.world.Rank(), j.specs()
	j.say("preparing the %s workload in %s", j.Workload, j.dir)
	j.state, err = workloads[j.Workload](j.Config, ranks, rank, j.hasTolerance() || slices.ContainsFunc(chosen, func(e spec) bool { return e.compresses }))
	if err := agree(j.world, err); err != nil {
		return err
	}
	j.saved = j.tolerant(j.state.vars())
	j.header = Report{
		Workload: j.Workload, Ranks: ranks, Vars: j.Vars, Rounds: j.Rounds, Solver: j.Solver.Seconds(),
		Tolerance: j.Tolerance, RelativeTolerance: j.RelativeTolerance,
	}
	if j.wants(stepReshape) && slices.ContainsFunc(chosen, func(e spec) bool { return e.reshapes }) {
		j.header.Readers = j.readerCount(ranks)
		if rank < j.header.Readers {
			j.reshaped = j.state.reshaped(j.header.Readers, rank)
		}
	}
	sums := []int64{int64(len(j.state.memory())), int64(1 - min(1, j.node.Rank()))}
	err = mpi.Allreduce(j.world, sums, mpi.Sum)
	j.header.Bytes, j.header.Nodes = sums[0], int(sums[1])
	return err
}

// open starts a contender in a new subdirectory.
func (j *job) open(e spec, subdir string) (openContender, error) {
	s := j.environment
	s.dir = filepath.Join(j.dir, subdir)
	if err := j.once(j.world, func() error { return os.Mkdir(s.dir, 0o777) }); err != nil {
		return openContender{}, err
	}
	c, err := e.open(s)
	return openContender{spec: e, contender: c, dir: s.dir}, agree(j.world, err)
}

func (j *job) close() error {
	var err error
	for _, p := range j.contenders {
		err = errors.Join(err, p.close())
	}
	for _, s := range []state{j.state, j.reshaped} {
		if f, ok := s.(*field); ok {
			libc.Unmap(f.memory())
		}
	}
	return errors.Join(agree(j.world, err),
		j.once(j.world, func() error { return os.RemoveAll(j.dir) }),
		j.once(j.world, j.emptyBucket),
		j.readers.Free(), j.node.Free())
}

func (j *job) emptyBucket() error {
	if j.Bucket == "" {
		return nil
	}
	return removeObjects(vfs.Join(j.Bucket, filepath.Base(j.dir)))
}

// once calls do on the first rank of each group, and returns any rank's error on all ranks of the
// job.
func (j *job) once(group *mpi.Comm, do func() error) error {
	if group.Rank() > 0 {
		return agree(j.world, nil)
	}
	return agree(j.world, do())
}

func (j *job) say(format string, args ...any) {
	_, _ = fmt.Fprintf(j.progress, format+"\n", args...) // Losing a line of progress does no harm.
}
