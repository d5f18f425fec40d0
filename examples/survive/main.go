// Survive shows how a job can continue when a rank dies. The surviving ranks form a smaller
// communicator, reopen the store and restore the last checkpoint. The computation mixes numbers on
// a ring of cells, and ends with the same checksum as an undisturbed run. It needs Open MPI 5:
//
//	mpirun --with-ft ulfm --mca coll ^han --mca async_mpi_finalize 1 -n 4 survive -kill 0 -at 130
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"syscall"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

// A job describes the computation. Its function afterStep lets main and the tests kill a rank.
type job struct {
	dir                 string
	cells, steps, every int
	background          bool
	afterStep           func(step int)
}

func main() {
	log.SetFlags(0)
	var j job
	flag.StringVar(&j.dir, "dir", "survive-checkpoints", "checkpoint `directory`")
	flag.IntVar(&j.cells, "n", 1<<18, "`cells` on the ring")
	flag.IntVar(&j.steps, "steps", 400, "last `step`")
	flag.IntVar(&j.every, "every", 50, "`steps` between checkpoints")
	flag.BoolVar(&j.background, "async", true, "save in the background with Tick, and not with Save")
	victim := flag.Int("kill", -1, "`rank` that kills itself")
	at := flag.Int("at", 130, "`step` at which it does")
	flag.Parse()
	if j.every < 1 || flag.NArg() > 0 {
		log.Print("survive: -every must be positive, and there are no arguments")
		os.Exit(2)
	}
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	if !mpi.FaultTolerant() {
		log.Print("survive: unsupported: this needs Open MPI 5 and mpirun --with-ft ulfm")
		_ = mpi.Finalize() // the exit code reports a failure already
		os.Exit(1)
	}
	j.afterStep = func(step int) {
		if world.Rank() == *victim && step == *at {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // it does not return
		}
	}
	if err := j.survive(world); err != nil {
		log.Print("survive: ", err)
		world.Abort(1)
	}
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
}

// survive runs the job. After each death it runs the job again on the remaining ranks, until all
// of them have finished.
func (j *job) survive(world *mpi.Comm) error {
	comm, err := world.Dup() // An error on the world would end the job, but a copy returns its errors.
	for err == nil {
		var sum uint64
		sum, err = j.run(comm)
		if err != nil && !errors.Is(err, mpi.ErrRankFailed) {
			return err
		}
		// A death can make the last call fail on only some ranks, so they must agree on the
		// outcome.
		if finished, failure := comm.Agree(err == nil); finished && failure == nil {
			say(comm, "step %d checksum %016x", j.steps, sum)
			return comm.Free()
		}
		old := comm
		comm, err = old.Shrink()
		err = errors.Join(err, old.Free())
	}
	return err
}

// run is one attempt to reach the last step.
func (j *job) run(comm *mpi.Comm) (sum uint64, _ error) {
	store, err := ckpt.Open(j.dir, ckpt.Options{Comm: comm, Interval: ckpt.Interval{Steps: j.every}})
	if err == nil {
		sum, err = j.solve(comm, store)
	}
	if errors.Is(err, mpi.ErrRankFailed) {
		err = errors.Join(err, comm.Revoke()) // other ranks may be waiting for this one
	}
	if store != nil {
		err = errors.Join(err, store.Close())
	}
	return sum, err
}

func (j *job) solve(comm *mpi.Comm, store *ckpt.Store) (sum uint64, _ error) {
	r, err := newRing(comm, j.cells)
	if err != nil {
		return 0, err
	}
	step, err := store.Restore(r.state())
	if err != nil && !errors.Is(err, ckpt.ErrNoCheckpoint) {
		return 0, err
	}
	say(comm, "from step %d on %d ranks", step, comm.Size())
	for step < j.steps {
		if err := r.advance(); err != nil {
			return 0, err
		}
		step++
		var stop bool
		var err error
		if j.background {
			stop, err = store.Tick(step, r.state())
		} else if step%j.every == 0 {
			err = store.Save(step, r.state())
		}
		if err != nil {
			return 0, err
		}
		if stop {
			return 0, fmt.Errorf("saved and stopped at step %d: %v", step, store.Stopped())
		}
		j.afterStep(step)
	}
	return r.checksum()
}

// say prints a line on rank 0.
func say(comm *mpi.Comm, format string, args ...any) {
	if comm.Rank() == 0 {
		fmt.Printf(format+"\n", args...)
	}
}
