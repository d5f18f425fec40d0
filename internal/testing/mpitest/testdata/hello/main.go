// Hello prints its rank, the job's size and its arguments.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/ckpt-go/ckpt/mpi"
)

func main() {
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d of %d %q\n", world.Rank(), world.Size(), os.Args[1:])
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
}
