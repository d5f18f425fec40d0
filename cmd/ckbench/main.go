// Ckbench measures ckpt beside other ways to write a checkpoint, on your file
// system and at equal durability.
//
//	mpirun -n 8 ckbench --dir /scratch/me --size 128MiB
//
// A subcommand lives in a file of its own, and adds itself to subcommands from
// an init function.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/bench"
	"github.com/ckpt-go/ckpt/mpi"
)

const (
	exitFailed = 1 + iota
	exitUsage
	exitWrongData
	exitUnhealthy
)

const exitHelp = `
Exit codes:
  0  success
  1  a contender or the system failed
  2  bad flag
  3  a restart gave other values than were saved
  4  a check of doctor failed
`

var subcommands []*cobra.Command

// MPI may be called only from the thread that started it.
func init() { runtime.LockOSThread() }

func main() {
	root := runCommand()
	root.AddCommand(subcommands...)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetUsageTemplate(root.UsageTemplate() + exitHelp)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usage(err) })

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	err := root.ExecuteContext(ctx)
	if err != nil && speaks() {
		fmt.Fprintln(os.Stderr, "ckbench:", err)
	}
	if finalErr := mpi.Finalize(); err == nil {
		err = finalErr
	}
	os.Exit(exitCode(err))
}

// speaks reports whether this process is the one of its job that prints.
func speaks() bool {
	if !mpi.Launched() {
		return true
	}
	world, err := mpi.Init()
	return err != nil || world.Rank() == 0
}

func exitCode(err error) int {
	var job *exec.ExitError // of a job that compare launched
	switch {
	case err == nil:
		return 0
	case errors.Is(err, bench.ErrWrongData):
		return exitWrongData
	case errors.Is(err, errUnhealthy):
		return exitUnhealthy
	case errors.Is(err, bench.ErrConfig):
		return exitUsage
	case errors.As(err, &job) && (job.ExitCode() == exitUsage || job.ExitCode() == exitWrongData):
		return job.ExitCode()
	}
	return exitFailed
}

// usage marks err as the user's mistake.
func usage(err error) error { return fmt.Errorf("%w: %w", bench.ErrConfig, err) }

func noArgs(cmd *cobra.Command, args []string) error {
	if err := cobra.NoArgs(cmd, args); err != nil {
		return usage(err)
	}
	return nil
}
