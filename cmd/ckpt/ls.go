package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func lsCommand() *cobra.Command {
	return reports(&cobra.Command{
		Use:   "ls DIR",
		Short: "List checkpoints, oldest first",
		Long: `List checkpoints, oldest first.

Health comes from the manifest, the sizes of the files and any mark of damage.
Only "ckpt verify" reads the data. PARENT is the step from which a checkpoint was
computed, and KEPT says why pruning leaves it.`,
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
	p.row("CHECKPOINT", "STEP", "AGE", "RANKS", "LAYOUT", "TIER", "SIZE", "RATIO", "PARENT", "KEPT", "HEALTH")
	for _, s := range list {
		name := filepath.Base(s.Path)
		if s.Facts == nil {
			p.row(name, "-", "-", "-", "-", s.Tier, "-", "-", "-", whyKept(s.Standing), s.Health)
			continue
		}
		age := units.HumanDuration(time.Since(s.Time))
		p.row(name, s.Step, age, s.Ranks, s.Layout, s.Tier, size(s.Stored), fmt.Sprintf("%.2f", s.Ratio),
			parent(s.Parent), whyKept(s.Standing), s.Health)
	}
	describeBranches(p, list)
	for _, s := range list {
		if s.Problem != "" {
			p.line("%s: %s", filepath.Base(s.Path), s.Problem)
		}
	}
}

func parent(p *format.Parent) string {
	if p == nil {
		return "-"
	}
	return fmt.Sprint(p.Step) + when(p.Store != "", " of "+p.Store)
}

func whyKept(s inspect.Standing) string {
	switch {
	case s.Abandoned && s.Kept != tier.Pinned && s.Kept != tier.Milestone:
		return "abandoned"
	case s.Kept == "":
		return "-"
	}
	return when(s.Abandoned, "abandoned, ") + string(s.Kept) + when(s.Label != "", " ("+shorten(s.Label)+")")
}

// describeBranches has a line for each unbroken series of abandoned checkpoints.
func describeBranches(p page, list []inspect.Summary) {
	list = slices.DeleteFunc(slices.Clone(list), func(s inspect.Summary) bool { return s.Facts == nil })
	for i := 0; i < len(list); i++ {
		if !list[i].Abandoned {
			continue
		}
		first := list[i]
		for i+1 < len(list) && list[i+1].Abandoned && list[i+1].Step >= list[i].Step {
			i++
		}
		p.line("abandoned branch: step %d%s", first.Step, when(list[i].Sequence != first.Sequence, fmt.Sprint(" to ", list[i].Step)))
	}
}
