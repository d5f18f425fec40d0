package ckpt_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
)

// check ends an example that meets an unexpected error.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// openTemp opens a store in a new directory. cleanup closes and deletes it.
func openTemp(opts ckpt.Options) (store *ckpt.Store, cleanup func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	store, err = ckpt.Open(dir, opts)
	check(err)
	return store, func() { check(errors.Join(store.Close(), os.RemoveAll(dir))) }
}

// A program restores its state if there is a checkpoint, computes, and saves.
// This one runs twice, and the second run continues where the first one ended.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	runUntil := func(last int) {
		store, err := ckpt.Open(dir, ckpt.Options{})
		check(err)

		sum := 0
		step, err := store.Restore(ckpt.Value("sum", &sum))
		if !errors.Is(err, ckpt.ErrNoCheckpoint) { // which only means a first run
			check(err)
		}
		fmt.Printf("from step %d, sum %d\n", step, sum)

		for step < last {
			step++
			sum += step
		}
		check(store.Save(step, ckpt.Value("sum", &sum)))
		check(store.Close())
		fmt.Printf("to step %d, sum %d\n", step, sum)
	}
	runUntil(4)
	runUntil(10)
	// Output:
	// from step 0, sum 0
	// to step 4, sum 10
	// from step 4, sum 10
	// to step 10, sum 55
}

// Only one job at a time can write to a store, but any number can read it.
func ExampleOpen() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	writer, err := ckpt.Open(dir, ckpt.Options{Keep: 3, Compress: ckpt.CompressZstd})
	check(err)
	energy := 1.5
	check(writer.Save(100, ckpt.Value("energy", &energy)))

	_, err = ckpt.Open(dir, ckpt.Options{})
	fmt.Println("a second writer is refused:", errors.Is(err, ckpt.ErrLocked))

	reader, err := ckpt.Open(dir, ckpt.Options{ReadOnly: true})
	check(err)
	var restored float64
	step, err := reader.Restore(ckpt.Value("energy", &restored))
	check(err)
	fmt.Println("a reader gets step", step, "with energy", restored)

	check(errors.Join(reader.Close(), writer.Close()))
	// Output:
	// a second writer is refused: true
	// a reader gets step 100 with energy 1.5
}

// Use errors.Is to tell the outcomes of a restore apart. Only ErrNoCheckpoint
// means that the program should start from the beginning.
func ExampleStore_Restore_errors() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	dt := 0.25
	_, err := store.Restore(ckpt.Value("dt", &dt))
	fmt.Println("empty store:", errors.Is(err, ckpt.ErrNoCheckpoint))

	check(store.Save(1, ckpt.Value("dt", &dt)))

	_, err = store.Restore(ckpt.Value("timestep", &dt))
	fmt.Println("unknown name:", errors.Is(err, ckpt.ErrMismatch))

	var narrow float32
	_, err = store.Restore(ckpt.Value("dt", &narrow))
	fmt.Println("a type that could lose digits:", errors.Is(err, ckpt.ErrMismatch))
	// Output:
	// empty store: true
	// unknown name: true
	// a type that could lose digits: true
}

// Restore falls back to the previous checkpoint if the newest one is damaged. If
// all of them are damaged it returns ErrCorrupt, and never ErrNoCheckpoint.
func ExampleStore_Restore_damaged() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	store, err := ckpt.Open(dir, ckpt.Options{})
	check(err)

	var t float64
	for _, step := range []int{10, 20} {
		t = float64(step) / 4
		check(store.Save(step, ckpt.Value("time", &t)))
	}

	check(os.Truncate(filepath.Join(dir, "ckpt-00000002", "manifest.json"), 50))
	step, err := store.Restore(ckpt.Value("time", &t))
	check(err)
	fmt.Println("step", step, "time", t)

	check(os.Truncate(filepath.Join(dir, "ckpt-00000001", "manifest.json"), 50))
	_, err = store.Restore(ckpt.Value("time", &t))
	fmt.Println("corrupt:", errors.Is(err, ckpt.ErrCorrupt))

	check(store.Close())
	// Output:
	// step 10 time 2.5
	// corrupt: true
}

// The function inspects each checkpoint before it reads anything. This one skips
// the newest checkpoint, in which the solver had already diverged.
func ExampleStore_RestoreFunc() {
	store, cleanup := openTemp(ckpt.Options{Version: 3, Attrs: map[string]string{"mesh": "wing"}})
	defer cleanup()

	residual := 0.01
	check(store.Save(100, ckpt.Value("residual", &residual)))
	residual = 4e9
	check(store.Save(200, ckpt.Value("residual", &residual)))

	step, err := store.RestoreFunc(func(c *ckpt.Checkpoint) error {
		fmt.Printf("offered step %d of version %d, mesh %s\n", c.Step(), c.Version(), c.Attrs()["mesh"])
		if err := c.Read(ckpt.Value("residual", &residual)); err != nil {
			return err
		}
		if residual > 1 {
			return ckpt.ErrSkip
		}
		return nil
	})
	check(err)
	fmt.Println("restored step", step, "with residual", residual)
	// Output:
	// offered step 200 of version 3, mesh wing
	// offered step 100 of version 3, mesh wing
	// restored step 100 with residual 0.01
}

// The checkpoint holds the data as it was when SaveAsync was called.
func ExampleStore_SaveAsync() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	u := []float64{1, 2, 3}
	check(store.SaveAsync(1, ckpt.Rows("u", &u)))
	u[0] = 99           // The program computes while the checkpoint is written.
	check(store.Wait()) // The checkpoint is now committed.

	_, err := store.Restore(ckpt.Rows("u", &u))
	check(err)
	fmt.Println(u)
	// Output: [1 2 3]
}

// Call Tick in every step, and it saves in the background whenever a save is due.
func ExampleStore_Tick() {
	store, cleanup := openTemp(ckpt.Options{Interval: ckpt.Interval{Steps: 10}})
	defer cleanup()

	t := 0.0
	for step := 1; step <= 35; step++ {
		t += 0.5
		stop, err := store.Tick(step, ckpt.Value("time", &t))
		check(err)
		if stop {
			break
		}
	}
	check(store.Wait())

	for _, stats := range store.History() {
		fmt.Println(stats.Op, "of step", stats.Step)
	}
	// Output:
	// save of step 10
	// save of step 20
	// save of step 30
}

// When the job's time is up, Tick saves the current step and tells the program to
// stop. A signal or `ckpt halt` has the same effect.
func ExampleStore_Tick_deadline() {
	store, cleanup := openTemp(ckpt.Options{Deadline: time.Now()})
	defer cleanup()

	t := 0.5
	stop, err := store.Tick(1, ckpt.Value("time", &t))
	check(err)
	fmt.Printf("stop: %v, reason: %v, saved step: %d\n", stop, store.Stopped(), store.Stats().Step)
	// Output: stop: true, reason: deadline, saved step: 1
}

// Code that already writes restart files only needs to ask for their paths.
func ExampleStore_SaveFiles() {
	store, cleanup := openTemp(ckpt.Options{})
	defer cleanup()

	check(store.SaveFiles(7, func(files *ckpt.Files) error {
		path, err := files.Path("restart.txt")
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte("written by the solver"), 0o666)
	}))

	var content []byte
	step, err := store.RestoreFunc(func(c *ckpt.Checkpoint) error {
		files, err := c.Files()
		if err != nil {
			return err
		}
		path, err := files.Path("restart.txt")
		if err != nil {
			return err
		}
		content, err = os.ReadFile(path)
		return err
	})
	check(err)
	fmt.Printf("step %d: %s\n", step, content)
	// Output: step 7: written by the solver
}

func ExampleStore_Stats() {
	store, cleanup := openTemp(ckpt.Options{Compress: ckpt.CompressZstd})
	defer cleanup()

	shape := []int{256, 512}
	zeros := make([]float64, 256*512)
	check(store.Save(40, ckpt.Array("u", zeros, shape, layout.Whole(shape))))

	stats := store.Stats()
	fmt.Printf("step %d: %d bytes in %d file\n", stats.Step, stats.Bytes, stats.Files)
	fmt.Println("compressed to less than a tenth:", stats.Ratio() > 10)
	// Output:
	// step 40: 1048576 bytes in 1 file
	// compressed to less than a tenth: true
}
