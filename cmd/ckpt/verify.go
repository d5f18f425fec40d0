package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
)

func verifyCommand() *cobra.Command {
	var noMark bool
	cmd := &cobra.Command{
		Use:   "verify DIR",
		Short: "Check every byte against its checksum",
		Long: `Check every byte of a checkpoint, or of all checkpoints in a store.

Each damaged file and variable is named, and the exit code is then 3. A damaged
checkpoint is marked, so that it no longer counts among those kept and a running
incremental job stops referring to it.`,
		Example:           "  ckpt verify run/checkpoints\n  ckpt verify --no-mark --json run/checkpoints/ckpt-00000007",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			checkpoints, _, err := committed(cmd, args[0])
			if err != nil {
				return err
			}
			verdicts := verify(cmd, checkpoints, !noMark)
			if err := output(cmd, verdicts, describeVerdicts); err != nil {
				return err
			}
			var healths []inspect.Health
			for _, v := range verdicts {
				healths = append(healths, v.Health)
			}
			return worst(healths...)
		},
	}
	cmd.Flags().BoolVar(&noMark, "no-mark", false, "write nothing, even to a damaged checkpoint")
	return reports(takesStep(cmd))
}

func verify(cmd *cobra.Command, checkpoints []inspect.Checkpoint, mark bool) []inspect.Verdict {
	var total int64
	for _, c := range checkpoints {
		if src, err := c.Open(); err == nil {
			total += src.Manifest.Stored
		}
	}
	advance, done := progress(cmd, total)
	defer done()
	// The newest goes first: it matters most, and a running job prunes it last.
	verdicts := make([]inspect.Verdict, len(checkpoints))
	for i, c := range slices.Backward(checkpoints) {
		verdicts[i] = c.Verify(mark, advance)
	}
	return verdicts
}

// worst turns the health of the checkpoints that a command read into its exit code.
func worst(healths ...inspect.Health) error {
	switch {
	case slices.Contains(healths, inspect.Damaged):
		return exitDamaged
	case slices.Contains(healths, inspect.Unreadable):
		return exitFailed
	case slices.Contains(healths, inspect.Newer):
		return exitNewer
	case !slices.Contains(healths, inspect.OK):
		return errors.New("no checkpoint was there to be read")
	}
	return nil
}

func describeVerdicts(p page, verdicts []inspect.Verdict) {
	for _, v := range verdicts {
		name := v.Path
		if v.Step != nil {
			name += fmt.Sprintf(" (step %d)", *v.Step)
		}
		switch {
		case v.Health == inspect.OK:
			p.line("%s: ok, %s in %s", name, size(v.Bytes), count(v.Chunks, "chunk"))
			if v.Marked {
				p.line("  it carries an earlier mark of damage; delete its damaged.txt to clear that")
			}
		case v.Marked:
			p.line("%s: %s, and marked", name, v.Health)
		default:
			p.line("%s: %s", name, v.Health)
		}
		for _, problem := range v.Problems {
			where := problem.File
			if problem.Variable != "" {
				where += fmt.Sprintf(", variable %q", problem.Variable)
			}
			p.line("  %s", where)
			p.line("    %s", problem.Error)
		}
		if v.Unlisted > 0 {
			p.line("  and %d more", v.Unlisted)
		}
	}
}
