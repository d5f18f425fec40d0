package bench

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/bench/internal/host"
	"github.com/ckpt-go/ckpt/mpi"
)

// round changes the state and gives each contender one turn. Round 0 is the first save.
func (j *job) round(round int) (_ []sample, err error) {
	j.samples = []sample{}
	j.state.change()
	if j.digest, err = j.digestOf(j.state); err != nil {
		return nil, err
	}
	for _, p := range j.contenders {
		j.say("round %d/%d: %s", round, j.Rounds, p.name)
		if err := j.turn(p, round); err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
	}
	for _, p := range j.contenders {
		if round == j.Rounds && p.library && j.wants(stepMemory) {
			j.say("memory: %s", p.name)
			if err := j.measureMemory(p.spec); err != nil {
				return nil, fmt.Errorf("%s: %w", p.name, err)
			}
		}
	}
	return j.samples, nil
}

func (j *job) turn(p openContender, round int) error {
	step, timeSave := round+1, j.timeSave
	if j.Solver > 0 {
		timeSave = j.timeSolver
	}
	if err := timeSave(p, step); err != nil || round == 0 || p.name == nothingName {
		return err
	}
	var err error
	reshapes := p.reshapes && j.wants(stepReshape)
	switch {
	case p.restarts && j.wants(stepRestart):
		err = j.timeRestore(p, j.world, j.state, step, restartSeconds, restartBytes)
	case round == j.Rounds, reshapes && j.hasTolerance():
		err = j.checkedRestart(p, j.state, func() error { return j.complete(p, j.state, step, p.restore(j.world, j.state, step)) })
	}
	if err == nil && reshapes {
		err = j.timeRestore(p, j.readers, j.reshaped, step, reshapeSeconds, reshapeBytes)
	}
	return err
}

// prepare warms the memory, and brings all ranks to the start of a timed step together.
func (j *job) prepare() error {
	if err := agree(j.world, errors.Join(j.ctx.Err(), host.Warm(2*len(j.state.memory())))); err != nil {
		return err
	}
	// Ranks wake from a long wait up to milliseconds apart, but they leave a short wait together.
	// Hence the second barrier.
	return errors.Join(j.world.Barrier(), j.world.Barrier())
}

func (j *job) timeSave(p openContender, step int) error {
	before, err := j.files(p)
	if c, copies := p.contender.(copier); copies && err == nil {
		err = agree(j.world, c.writeFiles(step))
	}
	if err != nil {
		return err
	}
	if err := j.prepare(); err != nil {
		return err
	}
	start := time.Now()
	saveErr := p.save(step)
	stall := time.Since(start)
	cpuBefore, errBefore := host.CPU()
	waitErr := p.wait()
	cpuAfter, errAfter := host.CPU()
	if err := agree(j.world, errors.Join(saveErr, waitErr, errBefore, errAfter)); err != nil {
		return err
	}

	switch {
	case p.volatile:
		return j.record(p, stallSeconds, mpi.Max, stall.Seconds())
	case p.background:
		err = errors.Join(
			j.record(p, stallSeconds, mpi.Max, stall.Seconds()),
			j.record(p, cpuSeconds, mpi.Sum, (cpuAfter-cpuBefore).Seconds()))
	default:
		err = j.record(p, durableSeconds, mpi.Max, stall.Seconds())
	}
	return errors.Join(err, j.cleanUp(p, step, before))
}

// cleanUp has p remove its old checkpoint, and counts the files that the save has added.
func (j *job) cleanUp(p openContender, step int, before []string) error {
	figures, err := p.cleanUp(step)
	if err := agree(j.world, err); err != nil {
		return err
	}
	// Otherwise the next contender's fsync would commit these deletions.
	if err := j.once(j.world, func() error { return host.Sync(p.dir) }); err != nil {
		return err
	}
	after, err := j.files(p)
	created := slices.DeleteFunc(after, func(path string) bool {
		_, old := slices.BinarySearch(before, path)
		return old
	})
	err = errors.Join(err, j.record(p, filesCreated, mpi.Max, float64(len(created))))
	for _, m := range slices.Sorted(maps.Keys(figures)) {
		err = errors.Join(err, j.record(p, m, mpi.Max, figures[m]))
	}
	return err
}

// files lists p's files, sorted, on rank 0.
func (j *job) files(p openContender) (files []string, err error) {
	err = j.once(j.world, func() (err error) {
		files, err = host.Files(p.dir)
		return err
	})
	slices.Sort(files)
	return files, err
}

// timeRestore measures a cold restart on comm. Ranks outside it pass a nil dst.
func (j *job) timeRestore(p openContender, comm *mpi.Comm, dst state, step int, seconds, bytes measure) error {
	return j.checkedRestart(p, dst, func() error {
		if err := j.once(j.node, func() error { return host.Evict(p.dir) }); err != nil {
			return err
		}
		if err := j.prepare(); err != nil {
			return err
		}
		var err error
		before, errBefore := host.BytesRead()
		start := time.Now()
		if dst != nil {
			err = p.restore(comm, dst, step)
		}
		took := time.Since(start)
		after, errAfter := host.BytesRead()
		return errors.Join(j.complete(p, dst, step, errors.Join(err, errBefore, errAfter)),
			j.record(p, seconds, mpi.Max, took.Seconds()),
			j.record(p, bytes, mpi.Sum, float64(after-before)))
	})
}

// complete ends a restore whose outcome on the calling rank is err.
func (j *job) complete(p openContender, dst state, step int, err error) error {
	err = agree(j.world, err)
	if c, copies := p.contender.(copier); copies && err == nil {
		return agree(j.world, c.readFiles(dst, step))
	}
	return err
}

// checkedRestart returns ErrWrongData unless restore fills dst with this round's values. If p
// rounds them, a reshaped restart must give the same as its last plain one.
func (j *job) checkedRestart(p openContender, dst state, restore func() error) error {
	switch {
	case !p.tolerant || !j.hasTolerance():
		return j.checked(dst, j.digest, restore)
	case dst == j.state:
		return j.checkedWithin(restore)
	}
	return j.checked(dst, j.roundedDigest, restore)
}

// checked erases dst, calls restore, and returns ErrWrongData unless dst then has the given digest.
func (j *job) checked(dst state, want int64, restore func() error) error {
	if dst != nil {
		dst.erase()
	}
	if err := restore(); err != nil {
		return err
	}
	digest, err := j.digestOf(dst)
	if err == nil && digest != want {
		return ErrWrongData
	}
	return err
}

func (j *job) digestOf(s state) (int64, error) {
	sum := []int64{0}
	if s != nil {
		sum[0] = s.digest()
	}
	err := mpi.Allreduce(j.world, sum, mpi.Sum)
	return sum[0], err
}

// measureMemory measures the memory use of a save and a restart. It opens the contender again,
// because one that has already run has already allocated its buffers.
func (j *job) measureMemory(e spec) error {
	p := openContender{spec: e}
	sample := func(m measure, work func() error) error {
		extra, err := host.ExtraMemory(work)
		return errors.Join(agree(j.world, err), j.record(p, m, mpi.Max, float64(extra)))
	}
	err := sample(saveMemory, func() (err error) {
		if p, err = j.open(e, "memory"); err != nil {
			return err
		}
		return errors.Join(p.save(1), p.wait(), p.close())
	})
	if err != nil {
		return err
	}
	err = j.checkedRestart(p, j.state, func() error {
		return sample(restoreMemory, func() error { return p.restore(j.world, j.state, 1) })
	})
	return errors.Join(err, j.once(j.world, func() error { return os.RemoveAll(p.dir) }))
}

// record combines the ranks' values into one sample.
func (j *job) record(p openContender, m measure, op mpi.Op, value float64) error {
	values := []float64{value}
	err := mpi.Allreduce(j.world, values, op)
	j.samples = append(j.samples, sample{Contender: p.name, Measure: m, Value: values[0]})
	return err
}
