// Md simulates the molecular dynamics of a Lennard-Jones fluid, whose atoms migrate between ranks.
// You can kill it at any time and start it again on any number of ranks. Each atom is restored on
// the rank that owns its position, and the run ends with the same checksum as one that was never
// interrupted.
//
//	mpirun -n 4 md -dir run -n 12 -steps 400 -every 50
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

var (
	dir   = flag.String("dir", "md-checkpoints", "checkpoint `directory`")
	edge  = flag.Int("n", 12, "`atoms` along each edge of the box")
	steps = flag.Int("steps", 400, "last time `step`")
	every = flag.Int("every", 50, "`steps` between checkpoints")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *edge < 7 || *every < 1 || flag.NArg() > 0 {
		log.Fatal("md: -n must be 7 or more and -every positive, and there are no arguments")
	}
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	store, err := ckpt.Open(*dir, ckpt.Options{Comm: world})
	if err == nil {
		err = simulate(newFluid(world, *edge), store)
	}
	if err != nil {
		log.Print("md: ", err)
		world.Abort(1)
	}
	if err := errors.Join(store.Close(), mpi.Finalize()); err != nil {
		log.Fatal(err)
	}
}

// state is what a checkpoint holds. It leaves out the forces, which can be computed from the
// positions.
type state struct {
	Time       float64         `ckpt:"time"`
	Edge       float64         `ckpt:"edge"` // of the periodic box
	Atoms      []atom          `ckpt:"atoms,rows,owner=Owner"`
	Velocities []vector        `ckpt:"velocities,rows,follow=Atoms"`
	Owner      func(*atom) int `ckpt:"-"`
}

func simulate(f *fluid, store *ckpt.Store) error {
	edge := f.Edge
	step, err := store.Restore(ckpt.Struct(&f.state)...)
	switch {
	case errors.Is(err, ckpt.ErrNoCheckpoint):
		f.fillLattice()
	case err != nil:
		return err
	case f.Edge != edge:
		return errors.New("the checkpoint is of a run with another -n")
	}
	if err := f.computeForces(); err != nil {
		return err
	}
	if err := report(f, "start at", step); err != nil {
		return err
	}
	for step < *steps {
		if err := f.advance(); err != nil {
			return err
		}
		step++
		if step%*every != 0 && step < *steps {
			continue
		}
		if err := store.Save(step, ckpt.Struct(&f.state)...); err != nil {
			return err
		}
		if err := report(f, "saved", step); err != nil {
			return err
		}
	}
	return nil
}

// report prints a line on rank 0. It is collective.
func report(f *fluid, event string, step int) error {
	atoms, energy, checksum, err := f.measure()
	if err == nil && f.world.Rank() == 0 {
		fmt.Printf("%s step %d: %d atoms, energy %.4f, checksum %016x\n", event, step, atoms, energy, checksum)
	}
	return err
}
