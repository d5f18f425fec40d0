// Heat solves the heat equation in a cube and checkpoints as it goes. Kill it
// at any time and start it again, on any number of ranks: it resumes, and ends
// with the checksum of a run that was never interrupted.
//
//	mpirun -n 4 heat -dir run -n 96 -steps 400 -every 50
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

var (
	dir   = flag.String("dir", "heat-checkpoints", "checkpoint `directory`")
	edge  = flag.Int("n", 96, "`cells` along each edge of the cube")
	steps = flag.Int("steps", 400, "last time `step`")
	every = flag.Int("every", 50, "`steps` between checkpoints")
	async = flag.Bool("async", false, "write checkpoints in the background")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *edge < 1 || *steps < 0 || *every < 1 || flag.NArg() > 0 {
		log.Print("heat: -n and -every must be positive, -steps not negative, and there are no arguments")
		os.Exit(2)
	}
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	if err := run(world); err != nil {
		log.Print("heat: ", err)
		world.Abort(1)
	}
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
}

func run(world *mpi.Comm) error {
	s, err := newSolver(world, *edge)
	if err != nil {
		return err
	}
	store, err := ckpt.Open(*dir, ckpt.Options{Comm: world})
	if err != nil {
		return err
	}
	return errors.Join(solve(s, store), store.Close())
}

// state lists what a checkpoint holds. The same list saves and restores.
func (s *solver) state() []ckpt.Var {
	one := []int{1, 1, 1}
	return []ckpt.Var{
		ckpt.Array("u", s.u, s.shape, s.box).Halo(one, one),
		ckpt.Value("time", &s.time),
	}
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

	for first := step; step < *steps; {
		previous := step
		for next := min(step+*every-step%*every, *steps); step < next; step++ {
			if err := s.advance(); err != nil {
				return err
			}
		}
		if *async && previous > first { // that one was written while we computed
			if err := store.Wait(); err != nil {
				return err
			}
			s.say("saved step %d", previous)
		}
		if *async && step < *steps {
			err = store.SaveAsync(step, s.state()...)
		} else if err = store.Save(step, s.state()...); err == nil {
			s.say("saved step %d", step)
		}
		if err != nil {
			return err
		}
	}

	sum, err := s.checksum()
	if err == nil {
		s.say("step %d checksum %016x", step, sum)
	}
	return err
}

// say prints a line on rank 0.
func (s *solver) say(format string, args ...any) {
	if s.world.Rank() == 0 {
		fmt.Printf(format+"\n", args...)
	}
}
