// Command ckscavenge brings the newest checkpoint of a dead job from the nodes'
// local storage to the main directory, rebuilding what was lost.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

const usage = `Usage: mpirun --map-by ppr:1:node ckscavenge DIR

Run it on the nodes that are left, with the job's CKPT_LOCAL_DIR and CKPT_LAYOUT.
It puts the newest local checkpoint of the store DIR together, and flushes it.

Exit codes: 0 if the newest checkpoint is now in DIR, 1 after an error, 2 for bad
usage, and 3 if the newest is lost and an older one is in DIR.
`

const (
	exitFailed = 1 + iota
	exitUsage
	exitLost
)

func main() {
	if slices.Contains(os.Args, "-h") || slices.Contains(os.Args, "--help") {
		fmt.Print(usage)
		return
	}
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(exitUsage)
	}
	all, err := join()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ckscavenge:", err)
		os.Exit(exitFailed)
	}
	code, message := scavenge(all, os.Args[1])
	if all.Rank() == 0 {
		out := map[bool]*os.File{true: os.Stdout, false: os.Stderr}[code == 0]
		_, _ = fmt.Fprintln(out, "ckscavenge:", message)
	}
	if errors.Join(all.Free(), mpi.Finalize()) != nil {
		code = exitFailed
	}
	os.Exit(code)
}

func join() (team.Team, error) {
	world, err := mpi.Init()
	if err != nil {
		return nil, err
	}
	return mpiteam.New(world)
}

// scavenge is collective, and returns the exit code and what to say.
func scavenge(all team.Team, dir string) (code int, message string) {
	if err := team.OnFirst(all, func() error { return prepare(dir) }); err != nil {
		return exitFailed, err.Error()
	}
	step, newest, err := restoreAndFlush(all, dir)
	switch {
	case err != nil:
		return exitFailed, err.Error()
	case !newest:
		return exitLost, fmt.Sprintf("the newest checkpoint is lost; step %d is in %s", step, dir)
	}
	return 0, fmt.Sprintf("step %d is in %s", step, dir)
}

// prepare runs on rank 0, whose environment a store obeys. It catches what opening
// would hide: a mistyped store would be created, and a forgotten tier look lost.
func prepare(dir string) error {
	entries, err := directory.Store{FS: vfs.Default, Dir: dir}.Restorable()
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return fmt.Errorf("%s holds %w", dir, errs.ErrNoCheckpoint)
	}
	flushed := slices.Contains(entries, directory.Entry{Sequence: entries[0].Sequence, State: directory.Committed})
	if !flushed && strings.TrimSpace(os.Getenv("CKPT_LOCAL_DIR")) == "" {
		return errors.New("the newest checkpoint lies in a node-local tier, and CKPT_LOCAL_DIR is not set")
	}
	// The job's choice of a step to restore does not apply, and no program needs the flush to be throttled.
	return errors.Join(os.Unsetenv("CKPT_RESTORE_STEP"), os.Unsetenv("CKPT_FLUSH_RATE"))
}

func restoreAndFlush(all team.Team, dir string) (step int, newest bool, _ error) {
	own, err := all.Split(0) // the store frees its team
	if err != nil {
		return 0, false, err
	}
	// The nodes that are left may be too few for the job's redundancy, and nothing
	// that a scavenger does should count against a checkpoint or prune one.
	opts := setup.Options{Repair: true, Redundancy: "none", MaxCrashes: setup.Never, Guest: true, LocalKeep: 1 << 20}
	store, err := setup.Open(setup.ThisProcess(own, slog.Default()), dir, opts)
	if err != nil {
		return 0, false, err
	}
	step, err = store.Restore(func(*vars.Reader) error { return nil })
	newest = !slices.ContainsFunc(store.Reports(), func(r engine.Report) bool { return r.Skipped > 0 })
	return step, newest, errors.Join(err, store.Close())
}
