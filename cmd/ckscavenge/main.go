// Command ckscavenge brings the newest checkpoint of a dead job from the nodes'
// local storage to the main directory, rebuilding what was lost.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/mpi"
)

const usage = `Usage: mpirun --map-by ppr:1:node ckscavenge DIR

Run it on the nodes that are left, with the job's CKPT_LOCAL_DIR and CKPT_LAYOUT.
It puts the newest local checkpoint of the store DIR together, and flushes it.

Exit codes: 0 if the newest checkpoint is now in DIR, 1 after an error, 2 for bad
usage, and 3 if the newest is lost and an older one is in DIR.
`

func main() {
	if slices.Contains(os.Args, "-h") || slices.Contains(os.Args, "--help") {
		fmt.Print(usage)
		return
	}
	if len(os.Args) != 2 {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	world, err := mpi.Init()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ckscavenge:", err)
		os.Exit(1)
	}
	code, message := scavenge(os.Args[1])
	if world.Rank() == 0 {
		out := map[bool]*os.File{true: os.Stdout, false: os.Stderr}[code == 0]
		_, _ = fmt.Fprintln(out, "ckscavenge:", message)
	}
	if mpi.Finalize() != nil {
		code = 1
	}
	os.Exit(code)
}

// scavenge is collective, and returns the exit code and what to say.
func scavenge(dir string) (code int, message string) {
	step, newest, err := restoreAndFlush(dir)
	switch {
	case err != nil:
		return 1, err.Error()
	case !newest:
		return 3, fmt.Sprintf("the newest checkpoint is lost; step %d is in %s", step, dir)
	}
	return 0, fmt.Sprintf("step %d is in %s", step, dir)
}

func restoreAndFlush(dir string) (step int, newest bool, _ error) {
	// The nodes that are left may be too few for the job's redundancy, and nothing
	// that a scavenger does should count against a checkpoint or prune one.
	store, err := ckpt.Open(dir, ckpt.Options{Redundancy: "none", MaxCrashes: ckpt.Never, Keep: ckpt.KeepAll, LocalKeep: 1 << 20})
	if err != nil {
		return 0, false, err
	}
	if step, err = store.Restore(); err == nil {
		newest = !slices.ContainsFunc(store.History(), func(s ckpt.Stats) bool { return s.Skipped > 0 })
	}
	return step, newest, errors.Join(err, store.Close())
}
