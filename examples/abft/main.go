// Abft solves a dense linear system by conjugate gradients, and survives flipped
// bits. It corrects what it can in place, rolls back to its checkpoint when it
// cannot, and saves only states that have passed its check.
//
//	mpirun -n 4 abft -dir run -flips 0.05
//
// Kill it at any time and start it again, on any number of ranks: it resumes, and
// ends with the checksum of a run that was never interrupted.
//
// The exit status is 75 if the program has saved and stopped because of a signal or a deadline,
// and wants to be run again. It is 0 if the program has finished or `ckpt halt` has stopped it, 1
// after an error or a fault that persists, and 2 for a bad flag.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

const exitRequeue = 75 // EX_TEMPFAIL of sysexits.h

// maxRollbacks is how often the solver goes back without getting further, before it gives up.
const maxRollbacks = 3

var errPersists = errors.New("the fault persists")

var (
	dir      = flag.String("dir", "abft-checkpoints", "checkpoint `directory`")
	unknowns = flag.Int("n", 2000, "number of `unknowns`")
	steps    = flag.Int("steps", 1000, "last `step`, unless the solver converges earlier")
	every    = flag.Int("every", 50, "`steps` between checkpoints; 0 leaves that to CKPT_INTERVAL or CKPT_MTBF")
)

func main() {
	log.SetFlags(0)
	faults := newInjector()
	flag.Parse()
	if *unknowns < 1 || *steps < 0 || *every < 0 || flag.NArg() > 0 {
		log.Print("abft: -n must be positive, -steps and -every not negative, and there are no arguments")
		os.Exit(2)
	}
	if err := faults.validate(); err != nil {
		log.Print("abft: ", err)
		os.Exit(2)
	}
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	status, err := run(newSolver(world, *unknowns, faults))
	if err != nil {
		log.Print("abft: ", err)
		world.Abort(1)
	}
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// run returns the exit status, or an error that only this rank may have met.
func run(s *solver) (status int, err error) {
	store, err := ckpt.Open(*dir, ckpt.Options{Comm: s.world, Interval: ckpt.Interval{Steps: *every}})
	if err != nil {
		return 0, err
	}
	switch err := solve(s, store); {
	case errors.Is(err, errPersists): // All ranks agree on this.
		if s.world.Rank() == 0 {
			log.Print("abft: ", err)
		}
		status = 1
	case err != nil:
		return 0, err
	case store.Stopped() == ckpt.StopSignal || store.Stopped() == ckpt.StopDeadline:
		status = exitRequeue
	}
	return status, store.Close()
}

// solve iterates from the newest checkpoint, and does so again after each fault. It is collective.
func solve(s *solver, store *ckpt.Store) error {
	verb, furthest, rollbacks := "starting from", 0, 0
	for {
		if err := restore(s, store); err != nil {
			return err
		}
		s.say("%s step %d on %d ranks", verb, s.step, s.world.Size())
		err := iterate(s, store)
		if _, ok := errors.AsType[fault](err); !ok {
			return err
		}
		s.say("step %d: %v", s.step, err)
		if s.step > furthest {
			furthest, rollbacks = s.step, 0
		}
		if rollbacks == maxRollbacks {
			return fmt.Errorf("%w: step %d was not passed after %d rollbacks", errPersists, furthest, rollbacks)
		}
		verb = "rolled back to"
		rollbacks++
	}
}

// restore builds the matrix anew, since the fault may lie there, and loads the
// newest checkpoint that passes the check. In an empty store, it goes to step 0. It is collective.
func restore(s *solver, store *ckpt.Store) error {
	if err := s.reset(); err != nil {
		return err
	}
	_, err := store.RestoreFunc(func(c *ckpt.Checkpoint) error {
		if err := c.Read(s.state()...); err != nil {
			return err
		}
		s.step = c.Step()
		// A bit can still flip between the check and the copy that a save makes.
		err := s.check()
		if _, ok := errors.AsType[fault](err); ok {
			s.say("skipping the checkpoint of step %d: %v", s.step, err)
			return ckpt.ErrSkip
		}
		return err
	})
	if errors.Is(err, ckpt.ErrNoCheckpoint) {
		return nil
	}
	return err
}

// iterate goes on until the end, a stop or a fault. It is collective.
func iterate(s *solver, store *ckpt.Store) error {
	for !s.finished(*steps) {
		if err := s.advance(); err != nil {
			return err
		}
		if stop, err := checkAndSave(s, store); stop || err != nil {
			return err
		}
	}
	sum, err := s.checksum()
	if err == nil {
		s.say("step %d residual %.2e checksum %016x", s.step, s.residual(), sum)
	}
	return err
}

// checkAndSave is the only place that saves. Due foretells each save of Tick, in
// the background or to stop, so the check costs nothing in other steps. It is collective.
func checkAndSave(s *solver, store *ckpt.Store) (stop bool, err error) {
	last := s.finished(*steps)
	if !last {
		if due, err := store.Due(s.step); !due || err != nil {
			return false, err
		}
	}
	if err := s.check(); err != nil {
		return false, err
	}
	if last {
		return false, store.Save(s.step, s.state()...)
	}
	stop, err = store.Tick(s.step, s.state()...)
	if stop && err == nil {
		s.say("stopped at step %d: %v", s.step, store.Stopped())
	}
	return stop, err
}
