// Solver saves each rank's number in the directory that its argument names.
package main

import (
	"errors"
	"log"
	"os"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

func main() {
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	store, err := ckpt.Open(os.Args[1], ckpt.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ranks := []int{world.Rank()}
	if err := errors.Join(store.Save(7, ckpt.Rows("ranks", &ranks)), store.Close(), mpi.Finalize()); err != nil {
		log.Fatal(err)
	}
}
