//go:build cgo && linux

package restart_test

import (
	"fmt"
	"log"
	"os"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/restart"
)

// must ends an example that meets an unexpected error.
func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// runSolver stands in for an MPI job. It saves a 3 x 4 array and the time at steps
// 10 and 20, and returns the directory of its store.
func runSolver() (dir string) {
	dir, err := os.MkdirTemp("", "example")
	must(err)
	store, err := ckpt.Open(dir, ckpt.Options{})
	must(err)
	shape, u := []int{3, 4}, []float64{0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23}
	for _, step := range []int{10, 20} {
		t := float64(step) / 4
		must(store.Save(step, ckpt.Array("u", u, shape, layout.Whole(shape)), ckpt.Value("time", &t)))
	}
	must(store.Close())
	return dir
}

// An analysis program reads one column of an array from the newest checkpoint.
func Example() {
	dir := runSolver()
	defer func() { must(os.RemoveAll(dir)) }()

	c, err := restart.Open(dir)
	must(err)
	column := make([]float64, 3)
	must(restart.Read(column, c, "u", layout.Box{Offset: []int{0, 2}, Size: []int{3, 1}}))
	fmt.Println("step", c.Step(), column)
	// Output: step 20 [2 12 22]
}

func ExampleList() {
	dir := runSolver()
	defer func() { must(os.RemoveAll(dir)) }()

	checkpoints, err := restart.List(dir)
	must(err)
	for _, path := range checkpoints {
		c, err := restart.Open(path)
		must(err)
		must(c.Verify())
		var t float64
		must(restart.ReadValue(&t, c, "time"))
		fmt.Println("step", c.Step(), "time", t)
	}
	// Output:
	// step 20 time 5
	// step 10 time 2.5
}
