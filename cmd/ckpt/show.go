package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/layout"
)

func showCommand() *cobra.Command {
	return reports(takesStep(&cobra.Command{
		Use:               "show DIR",
		Short:             "Describe a checkpoint's variables and files",
		Example:           "  ckpt show run/checkpoints\n  ckpt show --step 400 --json run/checkpoints",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			all, err := committed(cmd, args[0])
			if err != nil {
				return err
			}
			d, err := all[len(all)-1].Describe()
			if err != nil {
				return err
			}
			if err := output(cmd, d, describeCheckpoint); err != nil || d.Problem == "" {
				return err
			}
			return worst(d.Health)
		},
	}))
}

func describeCheckpoint(p page, d inspect.Description) {
	p.row("checkpoint", d.Path)
	p.row("step", d.Step)
	p.row("saved", fmt.Sprintf("%s, by %s", d.Time.Local().Format(time.RFC3339), count(d.Ranks, "rank")))
	p.row("layout", d.Layout+when(d.Incremental, ", incremental"))
	p.row("tier", d.Tier)
	p.row("size", fmt.Sprintf("%s, stored in %s (ratio %.2f)", size(d.Bytes), size(d.Stored), d.Ratio))
	p.row("version", fmt.Sprintf("format %d, program %d", d.Version, d.ProgramVersion))
	p.row("health", string(d.Health)+when(d.Problem != "", ": "+d.Problem))
	if len(d.Attrs) > 0 {
		p.line("")
		p.row("ATTRIBUTE", "VALUE")
	}
	for _, name := range slices.Sorted(maps.Keys(d.Attrs)) {
		p.row(name, d.Attrs[name])
	}
	p.line("")
	p.row("VARIABLE", "KIND", "SHAPE", "SIZE", "TYPE")
	for _, v := range d.Variables {
		shape := fmt.Sprint(v.Shape)
		switch {
		case v.Kind == layout.KindValue, v.Kind == layout.KindLocal:
			shape = "-"
		case v.Kind == layout.KindBlocks && v.Keys != nil:
			shape += " in " + count(*v.Keys, "block")
		}
		p.row(v.Name, string(v.Kind)+when(v.Sparse, ", sparse"), shape, size(v.Bytes),
			v.Type+when(v.Rounded, ", rounded")+when(v.Value != "", " = "+shorten(v.Value)))
	}
	p.line("")
	p.row("FILE", "SIZE", "GENERATION")
	for _, f := range d.Files {
		p.row(f.Name, size(f.Size), f.Generation)
	}
}
