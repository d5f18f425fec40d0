// Ckpt inspects, checks, exports and manages checkpoints. It needs no MPI.
//
//	ckpt ls run/checkpoints
//	ckpt verify run/checkpoints
//
// docs/cli.md is its manual.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/restart"
)

// An exitCode, as an error, ends the program without a message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

const (
	exitDifferent exitCode = 1 + iota
	exitUsage
	exitDamaged
	exitNewer
	exitFailed
	exitInconclusive
)

const rootHelp = `Inspect, check, export and manage checkpoints.

DIR is a store, or the directory of one checkpoint. Where a command needs one
checkpoint, a store stands for its newest. It may be a URL, s3://bucket/prefix,
whose server and credentials are in the usual AWS_ variables.

Exit codes:
  0  success
  1  diff found a difference, or drill that restarts change the results
  2  bad flag or argument
  3  a checkpoint is damaged
  4  a checkpoint needs a newer ckpt
  5  any other failure, such as an I/O error or no checkpoint
  6  drill is inconclusive
"ckpt run" exits as its command did.`

// heapLimit makes the collector keep garbage within the promised 256 MiB.
const heapLimit = 192 << 20

func main() {
	debug.SetMemoryLimit(heapLimit)
	os.Exit(int(execute(os.Args[1:], os.Stdout, os.Stderr)))
}

func execute(args []string, stdout, stderr io.Writer) exitCode {
	root := &cobra.Command{Use: "ckpt", Long: rootHelp, SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(lsCommand(), showCommand(), verifyCommand(), diffCommand(), cpCommand(), exportCommand(), plotCommand(),
		duCommand(), pruneCommand(), pinCommand(), rollbackCommand(),
		haltCommand(), runCommand(), drillCommand(), logCommand(), reportCommand(), intervalCommand())
	// Whatever fails before a command's own code runs is a mistake of usage.
	started := false
	for _, cmd := range root.Commands() {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			return run(cmd, args)
		}
	}
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteC()
	if err != nil && !started {
		err = usageError{err}
	}
	code := codeOf(err)
	if _, silent := errors.AsType[exitCode](err); err == nil || silent {
		return code
	}
	for line := range strings.Lines("ckpt: " + err.Error()) {
		say(stderr, "%s", strings.TrimSuffix(line, "\n"))
	}
	if code == exitUsage {
		say(stderr, "See '%s --help'.", cmd.CommandPath())
	}
	return code
}

func codeOf(err error) exitCode {
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return code
	}
	switch {
	case errors.As(err, new(usageError)), errors.Is(err, restart.ErrMismatch):
		return exitUsage
	case errors.Is(err, restart.ErrCorrupt):
		return exitDamaged
	case errors.Is(err, restart.ErrVersion):
		return exitNewer
	}
	return exitFailed
}

// A usageError is the user's mistake.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
