package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/simulate"
)

func init() { subcommands = append(subcommands, simulateCommand()) }

func simulateCommand() *cobra.Command {
	var job simulate.Job
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Simulate the planning and the index of a very large job",
		Long: `Runs ckpt's real planning and index code for every rank of a job, one after
another, for a save and for a restart on another number of ranks. No data moves
and no network is modelled. It needs no mpirun; the default job takes minutes and
about 6 GiB.`,
		Example: "  ckbench simulate --ranks 65536 --nodes 512 --readers 50000",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := job.Check(); err != nil {
				return usage(err)
			}
			result, err := simulate.Run(job, func(stage string) { cmd.PrintErrln(stage) })
			switch {
			case err != nil:
				return err
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
			}
			return printSimulation(cmd.OutOrStdout(), result)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&job.Ranks, "ranks", 1<<20, "ranks that save")
	flags.IntVar(&job.Nodes, "nodes", 8192, "nodes that save")
	flags.IntVar(&job.Readers, "readers", 750_000, "ranks that restart")
	flags.IntVar(&job.Vars, "vars", 20, "float64 variables")
	flags.IntVar(&job.Side, "side", 32, "cells along each edge of a rank's box")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printSimulation(out io.Writer, r simulate.Result) error {
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	text := fmt.Sprintf("SIMULATION: %d ranks on %d nodes save %d variables, and %d ranks restart.\n%s in %d chunks and %d files; index %s, manifest %s.\n",
		r.Job.Ranks, r.Job.Nodes, r.Job.Vars, r.Job.Readers, size(r.Bytes), r.Chunks, r.Files, size(r.IndexBytes), size(int64(r.ManifestBytes)))
	for i, phases := range [][]simulate.Phase{r.Save, r.Restart} {
		text += fmt.Sprintf("\n%s, busiest rank\ttime\tallocated\tmessages\n", []string{"save", "restart"}[i])
		for _, p := range append(phases, simulate.Total(phases)) {
			text += fmt.Sprintf("%s\t%v\t%s\t%d\n", p.Name, p.Time.Round(time.Microsecond), size(p.Memory), p.Messages)
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}
