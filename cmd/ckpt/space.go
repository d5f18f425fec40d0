package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func duCommand() *cobra.Command {
	return reports(&cobra.Command{
		Use:   "du DIR...",
		Short: "Count the files and bytes of each run",
		Long: `Count the files and bytes of each store from its manifests, without walking the
file system. A file that incremental checkpoints share counts once.`,
		Example:           "  ckpt du runs/*/checkpoints",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			usages := []inspect.Usage{}
			var failures error
			for _, path := range args {
				target, err := inspect.Locate(vfs.Default, path)
				failures = errors.Join(failures, err)
				if err == nil {
					usages = append(usages, target.Usage())
				}
			}
			return errors.Join(output(cmd, usages, describeUsages), failures)
		},
	})
}

func describeUsages(p page, usages []inspect.Usage) {
	var total inspect.Usage
	p.row("CHECKPOINTS", "FILES", "SIZE", "PATH")
	for _, u := range usages {
		p.row(u.Checkpoints, u.Files, size(u.Bytes), u.Path)
		total.Checkpoints += u.Checkpoints
		total.Files += u.Files
		total.Bytes += u.Bytes
		total.Uncounted = append(total.Uncounted, u.Uncounted...)
	}
	if len(usages) > 1 {
		p.row(total.Checkpoints, total.Files, size(total.Bytes), "total")
	}
	for _, dir := range total.Uncounted {
		p.line("not counted, for want of a readable manifest: %s", dir)
	}
}

type pruning struct {
	DryRun  bool     `json:"dry_run"`
	Removed []string `json:"removed"`
}

func pruneCommand() *cobra.Command {
	var keep int
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune --keep N DIR",
		Short: "Remove old checkpoints",
		Long: `Remove the checkpoints that are not needed to keep the N newest good ones, by the
rule that a job applies. Pins and milestones stay. Given one checkpoint, remove it
if that rule allows. The store's policy does not change.

It is safe beside a running job, and never touches a partial checkpoint or a file
that the library did not write. It reads no data: run "ckpt verify" first.`,
		Example:           "  ckpt prune --keep 3 --dry-run run/checkpoints\n  ckpt prune --keep 1 run/checkpoints",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if keep < 1 {
				return usagef("say how many checkpoints to keep with --keep, at least 1")
			}
			target, err := inspect.Locate(vfs.Default, args[0])
			if err != nil {
				return err
			}
			expired, err := target.Expired(keep)
			if err != nil {
				return err
			}
			if !dryRun {
				expired, err = target.Remove(expired)
			}
			result := pruning{dryRun, []string{}}
			for _, c := range expired {
				result.Removed = append(result.Removed, c.Dir)
			}
			return errors.Join(output(cmd, result, describePruning), err)
		},
	}
	cmd.Flags().Var((*decimal)(&keep), "keep", "keep the `N` newest good checkpoints (required)")
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "only say what would be removed")
	return reports(cmd)
}

func describePruning(p page, result pruning) {
	verb := "removed"
	if result.DryRun {
		verb = "would remove"
	}
	for _, dir := range result.Removed {
		p.line("%s %s", verb, dir)
	}
	if len(result.Removed) == 0 {
		p.line("%s nothing", verb)
	}
}
