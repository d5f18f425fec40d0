package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/bench"
	"github.com/ckpt-go/ckpt/mpi"
)

func init() { subcommands = append(subcommands, idsCommand()) }

func idsCommand() *cobra.Command {
	var c bench.IDsConfig
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ids",
		Short: "Measure a restart by id on a new partition",
		Long: `Ids saves one float64 for each of many sparse ids on some of the ranks, and restores
them, shuffled, on all. It compares that with every rank reading everything into a map.`,
		Example: "  mpirun -n 3 ckbench ids --savers 2 --ids 10_000_000",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			world, err := mpi.Init()
			if err != nil {
				return err
			}
			if c.Savers == 0 {
				c.Savers = max(1, world.Size()*2/3)
			}
			report, err := bench.RunIDs(cmd.Context(), world, c)
			if err != nil || !speaks() {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), report)
			return err
		},
	}
	f := cmd.Flags()
	f.StringVar(&c.Dir, "dir", ".", "existing `directory` on the file system to measure")
	f.IntVar(&c.IDs, "ids", 10_000_000, "number of ids over all ranks")
	f.IntVar(&c.Savers, "savers", 0, "ranks that save (default two thirds)")
	f.IntVar(&c.Rounds, "rounds", 3, "timed restarts")
	f.BoolVar(&c.Map, "map", true, "also time the map, which takes about 60 bytes per id on every rank")
	f.BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}
