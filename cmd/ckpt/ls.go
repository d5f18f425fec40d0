package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func lsCommand() *cobra.Command {
	return reports(&cobra.Command{
		Use:   "ls DIR",
		Short: "List checkpoints, oldest first",
		Long: `List checkpoints, oldest first.

Health comes from the manifest, the sizes of the files and any mark of damage.
Only "ckpt verify" reads the data.`,
		Example:           "  ckpt ls run/checkpoints\n  ckpt ls --json run/checkpoints | jq '.[-1].step'",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := inspect.Locate(vfs.Default, args[0])
			if err != nil {
				return err
			}
			return output(cmd, target.List(), describeList)
		},
	})
}

func describeList(p page, list []inspect.Summary) {
	if len(list) == 0 {
		p.line("no checkpoints")
		return
	}
	p.row("CHECKPOINT", "STEP", "AGE", "RANKS", "LAYOUT", "TIER", "SIZE", "RATIO", "HEALTH")
	for _, s := range list {
		name := filepath.Base(s.Path)
		if s.Facts == nil {
			p.row(name, "-", "-", "-", "-", s.Tier, "-", "-", s.Health)
			continue
		}
		age := units.HumanDuration(time.Since(s.Time))
		p.row(name, s.Step, age, s.Ranks, s.Layout, s.Tier, size(s.Stored), fmt.Sprintf("%.2f", s.Ratio), s.Health)
	}
	for _, s := range list {
		if s.Problem != "" {
			p.line("%s: %s", filepath.Base(s.Path), s.Problem)
		}
	}
}
