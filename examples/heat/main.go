// Heat solves the heat equation in a cube and checkpoints as it goes. Kill it
// at any time and start it again, on any number of ranks: it resumes, and ends
// with the checksum of a run that was never interrupted.
//
//	mpirun -n 4 heat -dir run -n 96 -steps 400 -every 50 -series peak.csv
//
// The time series has each step once, however often the program is restarted. With
// -tolerance, checkpoints are smaller, but a restart changes the result a little.
//
// The exit status is 75 if the program has saved and stopped because of a signal or a deadline,
// and wants to be run again. It is 0 if the program has finished or `ckpt halt` has stopped it, 1
// after an error, and 2 for a bad flag.
package main

import (
	"errors"
	"flag"
	"log"
	"os"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
	_ "github.com/ckpt-go/ckpt/s3" // so that -dir may be an s3:// URL
)

const exitRequeue = 75 // EX_TEMPFAIL of sysexits.h

var (
	dir   = flag.String("dir", "heat-checkpoints", "checkpoint `directory`, or s3:// URL")
	edge  = flag.Int("n", 96, "`cells` along each edge of the cube")
	steps = flag.Int("steps", 400, "last time `step`")
	every = flag.Int("every", 50, "`steps` between checkpoints; 0 leaves that to CKPT_INTERVAL or CKPT_MTBF")

	series = flag.String("series", "", "CSV `file` that gets the highest temperature of each step")
	bound  = flag.Float64("tolerance", 0, "`bound` within which checkpoints hold the temperature; 0 is exact")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *edge < 1 || *steps < 0 || *every < 0 || flag.NArg() > 0 {
		log.Print("heat: -n must be positive, -steps and -every not negative, and there are no arguments")
		os.Exit(2)
	}
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	stopped, err := run(world)
	if err != nil {
		log.Print("heat: ", err)
		world.Abort(1)
	}
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
	if stopped == ckpt.StopSignal || stopped == ckpt.StopDeadline {
		os.Exit(exitRequeue)
	}
}

func run(world *mpi.Comm) (ckpt.StopReason, error) {
	s, err := newSolver(world, *edge)
	if err != nil {
		return ckpt.Running, err
	}
	if err := s.openSeries(); err != nil {
		return ckpt.Running, err
	}
	defer func() { _ = s.series.Close() }() // The last save has synced it.
	store, err := ckpt.Open(*dir, ckpt.Options{Comm: world, Interval: ckpt.Interval{Steps: *every}})
	if err != nil {
		return ckpt.Running, err
	}
	if err := solve(s, store); err != nil {
		return ckpt.Running, err // Only this rank may have failed, so do not call the collective Close.
	}
	return store.Stopped(), store.Close()
}

// state lists the variables of a checkpoint. The same list is used to save and to restore.
func (s *solver) state() []ckpt.Var {
	one := []int{1, 1, 1}
	vars := []ckpt.Var{
		ckpt.Array("u", s.u, s.shape, s.box).Halo(one, one),
		ckpt.Value("time", &s.time),
	}
	if *bound != 0 {
		vars[0] = vars[0].Tolerance(*bound)
	}
	if *series != "" {
		vars = append(vars, ckpt.Appended("series", s.series))
	}
	return vars
}

func solve(s *solver, store *ckpt.Store) error {
	step, err := store.Restore(s.state()...)
	switch {
	case err == nil:
		s.say("resumed from step %d on %d ranks", step, s.world.Size())
	case errors.Is(err, ckpt.ErrNoCheckpoint):
		s.say("starting on %d ranks", s.world.Size())
	default:
		return err
	}

	for stop := false; step < *steps; {
		if err := s.advance(); err != nil {
			return err
		}
		step++
		if err := s.record(step); err != nil {
			return err
		}
		if step < *steps {
			stop, err = store.Tick(step, s.state()...)
		} else {
			err = store.Save(step, s.state()...)
		}
		if err != nil {
			return err
		}
		s.saySaved(store)
		if stop {
			s.say("stopped at step %d: %v", step, store.Stopped())
			return nil
		}
	}

	sum, err := s.checksum()
	if err == nil {
		s.say("step %d checksum %016x", step, sum)
	}
	return err
}
