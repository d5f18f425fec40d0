package main

import (
	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/inspect"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func completeDirs(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// takesStep gives a command the flag that committed obeys.
func takesStep(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Int("step", 0, "choose by step `N` in a store")
	return cmd
}

// committed returns the checkpoints at a path, oldest first.
func committed(cmd *cobra.Command, path string) ([]inspect.Checkpoint, error) {
	target, err := inspect.Locate(vfs.Default, path)
	if err != nil {
		return nil, err
	}
	if !cmd.Flags().Changed("step") {
		return target.Committed(nil)
	}
	step, _ := cmd.Flags().GetInt("step")
	return target.Committed(&step)
}
