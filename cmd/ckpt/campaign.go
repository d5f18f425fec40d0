package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// maxLabel is the most bytes in the label of a pin.
const maxLabel = 1024

type pinState struct {
	Path   string `json:"path"`
	Pinned bool   `json:"pinned"`
	Label  string `json:"label,omitempty"`
}

func pinCommand() *cobra.Command {
	var label string
	var remove bool
	cmd := &cobra.Command{
		Use:   "pin DIR",
		Short: "Keep a checkpoint for good",
		Long: `Keep a checkpoint until its pin is removed, whatever jobs and "ckpt prune" are told
to keep. It is safe beside a running job.`,
		Example:           "  ckpt pin run/checkpoints --step 4000 --label 'figure 3'\n  ckpt pin run/checkpoints --step 4000 --remove",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(label) > maxLabel {
				return usagef("a label has at most %d bytes", maxLabel)
			}
			c, err := newest(cmd, args[0])
			if err != nil {
				return err
			}
			text := "pinned %s"
			if remove {
				text, err = "unpinned %s", c.Unpin()
			} else {
				err = c.Pin(label)
			}
			if err != nil {
				return err
			}
			return output(cmd, pinState{c.Dir, !remove, label}, func(p page, s pinState) { p.line(text, s.Path) })
		},
	}
	cmd.Flags().StringVar(&label, "label", "", "a `text` that ls shows")
	cmd.Flags().BoolVar(&remove, "remove", false, "let a pinned checkpoint or a milestone go")
	cmd.MarkFlagsMutuallyExclusive("label", "remove")
	return reports(takesStep(cmd))
}

type rollbackState struct {
	Path      string   `json:"path"`
	Abandoned []string `json:"abandoned"`
}

func rollbackCommand() *cobra.Command {
	return reports(takesStep(&cobra.Command{
		Use:   "rollback DIR --step N",
		Short: "Make the next job go on from an older checkpoint",
		Long: `Make the next job go on from an older checkpoint. That one is pinned, and the newer
ones are abandoned: no restore falls back to them, and they do not count as kept.

Nothing is deleted now. Until later saves have pruned an abandoned checkpoint, a
rollback to it brings it back. Stop the job first.`,
		Example:           "  ckpt rollback run/checkpoints --step 1000",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := newest(cmd, args[0])
			if err != nil {
				return err
			}
			if vfs.Join(c.Dir) != vfs.Join(args[0]) && !cmd.Flags().Changed("step") {
				return usagef("say which checkpoint to go back to with --step")
			}
			if err := c.Rollback(); err != nil {
				return err
			}
			store, err := inspect.Locate(vfs.Default, vfs.Join(c.Dir, ".."))
			if err != nil {
				return err
			}
			result := rollbackState{c.Dir, []string{}}
			for _, s := range slices.DeleteFunc(store.List(), func(s inspect.Summary) bool { return !s.Abandoned }) {
				result.Abandoned = append(result.Abandoned, s.Path)
			}
			return output(cmd, result, func(p page, s rollbackState) {
				p.line("the next job goes on from %s; abandoned: %s", s.Path, count(len(s.Abandoned), "checkpoint"))
			})
		},
	}))
}
