package main

import (
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/bench"
	"github.com/ckpt-go/ckpt/mpi"
)

func init() { subcommands = append(subcommands, compareCommand(), serveCommand()) }

type compareOptions struct {
	runOptions
	ranks                           int
	mpirun, fio, adios, adiosMPIRun string
}

func compareCommand() *cobra.Command {
	var o compareOptions
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Launch the benchmark, interleaved with fio and ADIOS2",
		Long: `Compare launches the benchmark and the other programs that you name, and gives
each one turn per round while the rest sleep. Run it without mpirun.`,
		Example: "  ckbench compare --ranks 8 --size 128MiB --fio fio",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			peers, err := o.peers()
			if err != nil {
				return err
			}
			return o.run(cmd, o.ranks, func(c bench.Config) (*bench.Report, error) {
				return bench.Compare(cmd.Context(), c, peers, cmd.ErrOrStderr())
			})
		},
	}
	o.addFlags(cmd)
	f := cmd.Flags()
	f.IntVarP(&o.ranks, "ranks", "n", 2, "ranks of each job")
	f.StringVar(&o.mpirun, "mpirun", "mpirun", "the launcher, a `program` that takes -n")
	f.StringVar(&o.fio, "fio", "", "measure the raw device with this fio `program`")
	f.StringVar(&o.adios, "adios2", "", "measure ADIOS2 with this `program`, built from bench/adios2")
	f.StringVar(&o.adiosMPIRun, "adios2-mpirun", "mpirun", "the launcher of ADIOS2's own MPI, a `program`")
	return cmd
}

func (o *compareOptions) peers() (bench.Peers, error) {
	if mpi.Launched() {
		return bench.Peers{}, usage(errors.New("compare launches its own jobs: run it without mpirun"))
	}
	self, err := os.Executable()
	n := strconv.Itoa(o.ranks)
	peers := bench.Peers{Ranks: o.ranks, Fio: o.fio, Serve: []string{o.mpirun, "-n", n, self, "serve"}}
	if o.adios != "" {
		peers.ADIOS2 = []string{o.adiosMPIRun, "-n", n, o.adios}
	}
	return peers, err
}

// serveCommand is the job that compare launches.
func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "serve",
		Hidden: true,
		Args:   noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			world, err := mpi.Init()
			if err != nil {
				return err
			}
			return bench.Serve(cmd.Context(), world, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
}
