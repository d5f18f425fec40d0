package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/layout"
)

func showCommand() *cobra.Command {
	var stats bool
	cmd := &cobra.Command{
		Use:               "show DIR",
		Short:             "Describe a checkpoint's variables and files",
		Example:           "  ckpt show run/checkpoints\n  ckpt show --stats run/checkpoints\n  ckpt show --step 400 --json run/checkpoints",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := newest(cmd, args[0])
			if err != nil {
				return err
			}
			d, err := c.Describe()
			if err == nil && stats {
				advance, done := progress(cmd, d.Bytes)
				err = c.AddStats(d.Variables, advance)
				done()
			}
			if err != nil {
				return err
			}
			if err := output(cmd, d, describeCheckpoint); err != nil || d.Problem == "" {
				return err
			}
			return worst(d.Health)
		},
	}
	cmd.Flags().BoolVar(&stats, "stats", false, "read the data, and give each variable's minimum, maximum, mean and count of NaN")
	return reports(takesStep(cmd))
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
			v.Type+when(v.Rounded, ", rounded")+when(v.Tolerance > 0, fmt.Sprint(", tolerance ", v.Tolerance))+when(v.Value != "", " = "+shorten(v.Value)))
	}
	listDescriptions(p, d.Variables)
	listStats(p, d.Variables)
	p.line("")
	p.row("FILE", "SIZE", "GENERATION")
	for _, f := range d.Files {
		p.row(f.Name, size(f.Size), f.Generation)
	}
}

// table returns a function that prints a row, after a heading if it is the first.
func table(p page, heading ...any) (row func(cells ...any)) {
	begin := sync.OnceFunc(func() {
		p.line("")
		p.row(heading...)
	})
	return func(cells ...any) {
		begin()
		p.row(cells...)
	}
}

func listDescriptions(p page, variables []inspect.Variable) {
	row := table(p, "VARIABLE", "PROPERTY", "VALUE")
	for _, v := range variables {
		if len(v.Axes) > 0 {
			row(v.Name, "(axes)", strings.Join(v.Axes, ", "))
		}
		if len(v.Origin) > 0 {
			row(v.Name, "(grid)", fmt.Sprintf("origin %v, spacing %v", v.Origin, v.Spacing))
		}
		for _, name := range slices.Sorted(maps.Keys(v.Attrs)) {
			row(v.Name, name, shorten(v.Attrs[name]))
		}
	}
}

func listStats(p page, variables []inspect.Variable) {
	row := table(p, "VARIABLE", "FIELD", "COUNT", "NAN", "MIN", "MAX", "MEAN")
	for _, v := range variables {
		for _, s := range v.Stats {
			row(v.Name, cmp.Or(s.Field, "-"), s.Count, s.NaN, cmp.Or(s.Min, "-"), cmp.Or(s.Max, "-"), cmp.Or(s.Mean, "-"))
		}
	}
}
