// Mesh solves diffusion on an unstructured mesh of triangles. You can kill it at any time and
// start it again on any number of ranks. Each rank then asks for its new nodes and their ghosts by
// id, and the run ends with the same checksum as one that was never interrupted.
//
//	mpirun -n 4 mesh -dir run -n 200 -steps 2000 -every 250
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
	dir   = flag.String("dir", "mesh-checkpoints", "checkpoint `directory`")
	side  = flag.Int("n", 200, "`nodes` along each side of the plate")
	steps = flag.Int("steps", 2000, "last time `step`")
	every = flag.Int("every", 250, "`steps` between checkpoints")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *side < 2 || *every < 1 || flag.NArg() > 0 {
		log.Fatal("mesh: -n must be 2 or more and -every positive, and there are no arguments")
	}
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	if err := run(world); err != nil {
		log.Print("mesh: ", err)
		world.Abort(1)
	}
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
}

func run(world *mpi.Comm) error {
	store, err := ckpt.Open(*dir, ckpt.Options{Comm: world})
	if err != nil {
		return err
	}
	p := newPart(world, generate(*side))

	// A restore asks for the ghosts too, so the first step needs no exchange.
	step, err := store.Restore(ckpt.Keyed("u", p.ids, p.u))
	if err != nil && !errors.Is(err, ckpt.ErrNoCheckpoint) {
		return err
	}
	if err := report(p, "start at", step); err != nil {
		return err
	}
	for step < *steps {
		if err := p.advance(); err != nil {
			return err
		}
		step++
		if step%*every != 0 && step < *steps {
			continue
		}
		// A save leaves out the ghosts, because each id must be saved only by its owner.
		if err := store.Save(step, ckpt.Keyed("u", p.ids[:p.owned], p.u[:p.owned])); err != nil {
			return err
		}
		if err := report(p, "saved", step); err != nil {
			return err
		}
	}
	return store.Close()
}

// report prints a line on rank 0. It is collective.
func report(p *part, event string, step int) error {
	heat, peak, checksum, err := p.measure()
	if err == nil && p.world.Rank() == 0 {
		fmt.Printf("%s step %d: heat %.4f, peak %.4f, checksum %016x\n", event, step, heat, peak, checksum)
	}
	return err
}
