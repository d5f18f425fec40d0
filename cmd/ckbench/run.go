package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/bench"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/mpi"
)

func runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "ckbench",
		Short: "Measure ckpt beside other ways to write a checkpoint",
		Long: `Ckbench saves, restores and checks a workload with each contender in turn, at equal
durability. It works in a fresh subdirectory of --dir, and removes nothing else.`,
		Example: `  mpirun -n 8 ckbench --dir /scratch/me --size 128MiB
  mpirun -n 2 ckbench --size 8000KiB --vars 1000 --contenders posix,node --json
  mpirun -n 8 ckbench --field u.f64 --shape 64x256x256 --contenders node-async,node-none-async --solver 30s
  mpirun -n 4 ckbench --sweep 1M,8M,64M --svg sweep.svg`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			world, err := mpi.Init()
			if err != nil {
				return err
			}
			return o.run(cmd, world.Size(), func(c bench.Config) (*bench.Report, error) {
				return bench.Run(cmd.Context(), world, c, cmd.ErrOrStderr())
			})
		},
	}
	o.addFlags(cmd)
	return cmd
}

// runOptions are the flags of the commands that measure.
type runOptions struct {
	config    bench.Config
	tiers     tierOptions
	size, svg string
	shape     string
	sweep     []string
	json      bool
}

func (o *runOptions) addFlags(cmd *cobra.Command) {
	f, c := cmd.Flags(), &o.config
	f.StringVar(&c.Dir, "dir", ".", "existing `directory` on the file system to measure")
	f.StringVar(&c.Bucket, "bucket", "", "s3:// `URL` under which the contenders s3, s3-none and s3-async save")
	f.StringVar(&c.Rclone, "rclone", "", "the `program` rclone, to copy the same bytes to that bucket and back")
	f.StringVar(&c.Workload, "workload", "field", "`name` of the workload: "+strings.Join(bench.Workloads(), ", "))
	f.StringVar(&c.Field.Path, "field", "", "`file` of little-endian numbers to fill the state with; it selects the raw workload")
	f.StringVar(&o.shape, "shape", "", "`sizes` of that file's row-major array, such as 16x128x128")
	f.StringVar(&c.Field.Type, "type", "float64", "`type` of its numbers: float32 or float64")
	f.Float64Var(&c.Tolerance, "tolerance", 0, "let ckpt round the numbers within this absolute `bound`; the other contenders stay exact")
	f.Float64Var(&c.RelativeTolerance, "relative-tolerance", 0, "the same, as a `share` of each variable's range")
	f.DurationVar(&c.Solver, "solver", 0, "measure what saves take from a solver that computes for this `time` from the start of each")
	f.StringVar(&o.size, "size", "128MiB", "`bytes` per rank over all variables; K, M and G are powers of 1024")
	f.IntVar(&c.Vars, "vars", 1, "number of variables")
	f.IntVar(&c.Rounds, "rounds", 3, "timed rounds after the first save")
	f.StringSliceVar(&c.Contenders, "contenders", nil, "`names`, or all: "+strings.Join(bench.Contenders(), ", "))
	f.StringSliceVar(&c.Skip, "skip", nil, "`steps` to leave out: restart, reshape, memory")
	f.IntVar(&c.Readers, "readers", 0, "ranks of the reshaping restart (default three quarters, at least 2)")
	f.StringSliceVar(&o.sweep, "sweep", nil, "run each of these `sizes` in place of --size")
	f.StringVar(&o.svg, "svg", "", "chart bandwidth against size in this `file`")
	f.BoolVar(&o.json, "json", false, "print a JSON array with one report per size")
	o.tiers.addFlags(cmd)
}

// configs returns one valid configuration per size, smallest first.
func (o *runOptions) configs(cmd *cobra.Command, ranks int) ([]bench.Config, error) {
	c := o.config
	c.Workload, c.Contenders, c.Skip = clean(c.Workload), cleanAll(c.Contenders), cleanAll(c.Skip)
	if c.Field.Path != "" && !cmd.Flags().Changed("workload") {
		c.Workload = "raw"
	}
	if (c.Field.Path == "") != (o.shape == "") {
		return nil, usage(errors.New("--field and --shape need each other"))
	}
	if f := cmd.Flags(); f.Changed("tolerance") && c.Tolerance == 0 || f.Changed("relative-tolerance") && c.RelativeTolerance == 0 {
		return nil, usage(errors.New("a tolerance must be positive and finite, not 0"))
	}
	c.Field.Type = clean(c.Field.Type)
	for _, word := range strings.FieldsFunc(clean(o.shape), func(r rune) bool { return strings.ContainsRune("x, ", r) }) {
		n, err := strconv.Atoi(word)
		if err != nil {
			return nil, usage(fmt.Errorf("shape %q is not like 16x128x128", o.shape))
		}
		c.Field.Shape = append(c.Field.Shape, n)
	}
	if err := o.tiers.apply(&c); err != nil {
		return nil, err
	}
	if slices.Equal(c.Contenders, []string{"all"}) {
		c.Contenders = c.Choices()
	}
	sizes := o.sweep
	if len(sizes) == 0 {
		sizes = []string{o.size}
	}
	var configs []bench.Config
	for _, size := range sizes {
		var err error
		if c.Size, err = setting.Size(size); err != nil {
			return nil, usage(fmt.Errorf("size %q is not like 128MiB: %w", size, err))
		}
		if err := c.Validate(ranks); err != nil {
			return nil, err
		}
		configs = append(configs, c)
	}
	slices.SortFunc(configs, func(a, b bench.Config) int { return int(a.Size - b.Size) })
	return configs, nil
}

func clean(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

func cleanAll(words []string) (cleaned []string) {
	for _, word := range words {
		cleaned = append(cleaned, clean(word))
	}
	return cleaned
}

// run measures each size and prints the reports.
func (o *runOptions) run(cmd *cobra.Command, ranks int, measure func(bench.Config) (*bench.Report, error)) error {
	configs, err := o.configs(cmd, ranks)
	if err != nil {
		return err
	}
	var reports []*bench.Report
	for _, c := range configs {
		report, err := measure(c)
		if err != nil {
			return err
		}
		reports = append(reports, report)
		if !o.json && speaks() {
			fmt.Println(report)
		}
	}
	if !speaks() {
		return nil
	}
	if o.json {
		out := json.NewEncoder(cmd.OutOrStdout())
		out.SetIndent("", "  ")
		if err := out.Encode(reports); err != nil {
			return err
		}
	}
	if o.svg == "" {
		return nil
	}
	var chart bytes.Buffer
	if err := bench.WriteSVG(&chart, reports); err != nil {
		return err
	}
	return os.WriteFile(o.svg, chart.Bytes(), 0o666)
}
