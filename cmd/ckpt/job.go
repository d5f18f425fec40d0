package main

import (
	"cmp"
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/relaunch"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

type haltState struct {
	Store     string `json:"store"`
	Requested bool   `json:"halt_requested"`
}

func haltCommand() *cobra.Command {
	var cancel bool
	cmd := &cobra.Command{
		Use:   "halt DIR",
		Short: "Ask a job to save and stop",
		Long: `Ask the job that writes a store to save and stop at one of its next calls of Tick.
If none is running, the request waits for the next one.`,
		Example:           "  ckpt halt run/checkpoints\n  ckpt halt --cancel run/checkpoints",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := storeOf(args[0])
			if err != nil {
				return err
			}
			act, text := tier.RequestHalt, "asked the job that writes %s to save and stop"
			if cancel {
				act, text = tier.CancelHalt, "no halt is requested of the job that writes %s"
			}
			if err := act(directory.Store{FS: vfs.Default, Dir: store}); err != nil {
				return err
			}
			return output(cmd, haltState{store, !cancel}, func(p page, s haltState) { p.line(text, s.Store) })
		},
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "withdraw the request")
	return reports(cmd)
}

func runCommand() *cobra.Command {
	var store string
	job := relaunch.Job{Retries: 3}
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command, and relaunch it when it fails",
		Long: `Run a command, without a shell, and relaunch it when it fails.

SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are passed on. There is no
relaunch after the first four, nor after "ckpt halt" of the store in --dir.

CKPT_RESTORE_STEP holds only until a launch has committed a save.

Open MPI 5's mpirun can exit with 0 after losing a node. With --done-file, 0
counts only if that launch wrote the file.

Exit codes:
  0      the command succeeded
  N      the status of its last launch, or 128 + the signal that killed it
  1      it exited with 0 but did not write --done-file
  2      bad flag
  126    it cannot be started
  127    it was not found`,
		Example: "  ckpt run --dir run/checkpoints -- mpirun -n 64 ./solver\n  ckpt run --retries 10 --backoff 30s --final 2 -- srun ./solver",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if job.Retries < 0 || job.Backoff < 0 {
				return usagef("--retries and --backoff are at least 0")
			}
			if _, _, err := vfs.SplitURL(store); vfs.IsURL(store) && err != nil {
				return usageError{err}
			}
			job.Command, job.MaxBackoff = args, max(job.MaxBackoff, job.Backoff)
			job.Halted = func() bool { return store != "" && tier.HaltRequested(directory.Store{FS: vfs.Default, Dir: store}) }
			job.Environ = environs(store)
			job.Logf = func(format string, args ...any) { say(cmd.ErrOrStderr(), "ckpt run: "+format, args...) }
			return exitCode(job.Run())
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&store, "dir", "", "the job's `store`, watched for a halt request")
	flags.Var((*decimal)(&job.Retries), "retries", "relaunch at most `N` times")
	flags.DurationVar(&job.Backoff, "backoff", 5*time.Second, "first pause, which then doubles")
	flags.DurationVar(&job.MaxBackoff, "max-backoff", 5*time.Minute, "where the doubling stops")
	flags.IntSliceVar(&job.Final, "final", nil, "exit `statuses` that are not worth a relaunch")
	flags.Var((*localFile)(&job.DoneFile), "done-file", "`file` that the program writes when it ends in good order")
	return cmd
}

// environs returns a function that gives the environment of each launch. That has CKPT_RESTORE_STEP
// until its store has a new checkpoint, or every relaunch would go back again.
func environs(store string) func() []string {
	named, step := setting.StoreAndStep(os.Getenv(setting.RestoreStep))
	if step == "" {
		return os.Environ
	}
	last := func() int {
		entries, _ := directory.Store{FS: vfs.Default, Dir: cmp.Or(named, store)}.Restorable() // The job reports a failure.
		if len(entries) == 0 {
			return 0
		}
		return entries[0].Sequence
	}
	// If nobody has named the store, the id lets the library see that this run has saved there.
	before, env := last(), append(os.Environ(), setting.RunID+"="+rand.Text())
	return func() []string {
		if before > 0 && last() > before {
			env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, setting.RestoreStep+"=") })
		}
		return env
	}
}
