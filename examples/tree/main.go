// Tree is a Barnes-Hut simulation whose state is a web of pointers. It lists no variables: one
// ckpt.Graph saves all that it reaches. Kill it at any time and start it again on the same number of
// ranks. It resumes, and ends with the checksum of a run that was never interrupted.
//
//	mpirun -n 4 tree -dir run -n 2000 -steps 200 -every 20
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

var (
	dir   = flag.String("dir", "tree-checkpoints", "checkpoint `directory`")
	stars = flag.Int("n", 2000, "`stars` on each rank")
	steps = flag.Int("steps", 200, "last time `step`")
	every = flag.Int("every", 20, "`steps` between checkpoints")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *stars < 1 || *every < 1 || flag.NArg() > 0 {
		log.Fatal("tree: -n and -every must be positive, and there are no arguments")
	}
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	store, err := ckpt.Open(*dir, ckpt.Options{Comm: world, Interval: ckpt.Interval{Steps: *every}})
	if err == nil {
		err = simulate(&cluster{world: world}, store)
	}
	if err != nil {
		log.Print("tree: ", err)
		world.Abort(1)
	}
	stopped := store.Stopped()
	if err := errors.Join(store.Close(), mpi.Finalize()); err != nil {
		log.Fatal(err)
	}
	if stopped == ckpt.StopSignal || stopped == ckpt.StopDeadline {
		os.Exit(exitRequeue)
	}
}

func simulate(c *cluster, store *ckpt.Store) error {
	state := ckpt.Graph("cluster", c)
	step, err := store.Restore(state)
	if errors.Is(err, ckpt.ErrNoCheckpoint) {
		c.populate(*stars)
	} else if err != nil {
		return err
	}
	if err := report(c, "start at", step); err != nil {
		return err
	}
	for step < *steps {
		if err := c.advance(); err != nil {
			return err
		}
		step++
		if step == *steps {
			return errors.Join(store.Save(step, state), report(c, "end at", step))
		}
		if stop, err := store.Tick(step, state); stop || err != nil {
			return err
		}
	}
	return report(c, "end at", step)
}

// report prints a line on rank 0. It is collective.
func report(c *cluster, event string, step int) error {
	sums := []int64{c.root.count(), int64(c.checksum())}
	err := mpi.Allreduce(c.world, sums, mpi.Sum)
	if err == nil && c.world.Rank() == 0 {
		fmt.Printf("%s step %d: %d cells, checksum %016x\n", event, step, sums[0], uint64(sums[1]))
	}
	return err
}
