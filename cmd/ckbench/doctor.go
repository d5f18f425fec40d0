package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/doctor"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
)

func init() { subcommands = append(subcommands, doctorCommand()) }

var errUnhealthy = errors.New("a check has failed")

type doctorOptions struct {
	config             doctor.Config
	tiers, size, probe string
	json               bool
}

func doctorCommand() *cobra.Command {
	var o doctorOptions
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check each node before a job",
		Long: `Doctor checks on each node that the directory is mounted, common to all and writable, that
there is room on disk and in memory, that direct I/O works, and that the node is not much slower
than the rest. It reports the MPI's thread level and known faults, and leftovers of dead jobs.
It writes only in a fresh subdirectory of each directory, and removes nothing else.

If there are bad hosts, the last line of standard output is an --exclude option for sbatch.`,
		Example: "  mpirun ckbench doctor --dir /scratch/me/run --size 2GiB --local-dir /dev/shm",
		Args:    noArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	f, c := cmd.Flags(), &o.config
	f.StringVar(&c.Dir, "dir", ".", "the store, or the existing `directory` that is to hold it")
	f.StringVar(&o.tiers, "local-dir", "", "node-local `directories`, separated by colons (default $CKPT_LOCAL_DIR)")
	f.StringVar(&o.size, "size", "0", "`bytes` of state per rank, for the checks of room")
	f.StringVar(&o.probe, "probe", "16MiB", "`bytes` that each node writes to measure its speed, up to 1GiB")
	f.DurationVar(&c.Timeout, "timeout", 30*time.Second, "time limit of each check")
	f.Float64Var(&c.Slow, "slow", 4, "fail a node that is this many `times` slower than the median; 0 never does")
	f.BoolVar(&o.json, "json", false, "print the report as JSON")
	return cmd
}

func (o *doctorOptions) parse() (err error) {
	c := &o.config
	if c.Size, err = setting.Size(o.size); err != nil || c.Size < 0 {
		return fmt.Errorf("--size %q is not like 128MiB", o.size)
	}
	if c.Probe, err = setting.Size(o.probe); err != nil || c.Probe < 1 || c.Probe > units.GiB {
		return fmt.Errorf("--probe %q is not a size from 1 byte to 1GiB", o.probe)
	}
	switch {
	case c.Dir == "":
		return errors.New("--dir is empty")
	case c.Timeout <= 0:
		return errors.New("--timeout must be positive")
	case c.Slow == 0 || c.Slow > 1:
		return nil
	}
	return errors.New("--slow must be 0, or more than 1")
}

func (o *doctorOptions) run(cmd *cobra.Command) error {
	if err := o.parse(); err != nil {
		return usage(err)
	}
	world, err := mpi.Init()
	if err != nil {
		return err
	}
	all, err := mpiteam.New(world)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("local-dir") { // as in a store, rank 0's environment counts
		if o.tiers, err = team.Announce(all, 0, os.Getenv("CKPT_LOCAL_DIR"), nil); err != nil {
			return err
		}
	}
	c := o.config
	if c.Tiers, err = parseTiers(o.tiers); err != nil {
		return err
	}
	c.FS, c.MPI, c.Threaded = vfs.Default, mpi.Library(), mpi.ThreadMultiple()
	report, err := doctor.Run(all, c)
	if err != nil {
		return err
	}
	if speaks() {
		if o.json {
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
		} else {
			_, err = fmt.Fprint(cmd.OutOrStdout(), report)
		}
	}
	// A launcher ends the job when a rank fails, so none leaves before the report is out.
	if err = errors.Join(team.Agree(all, err), all.Free()); err == nil && !report.OK {
		return errUnhealthy
	}
	return err
}
