package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/health"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func readHistory(path string) (store string, _ []format.Event, _ error) {
	store, err := storeOf(path)
	if err != nil {
		return "", nil, err
	}
	records, err := directory.ReadHistory(vfs.Default, store)
	return store, records, err
}

func reportCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "report DIR",
		Short: "Chart a store's history as one HTML page",
		Long: `Chart a store's saves, flushes and restores as one self-contained HTML page, flag
the failures and slowdowns, and tell the story of each launch as "ckpt log" does.
With --json, the page is written only if -o is given.`,
		Example:           "  ckpt report run/checkpoints -o health.html\n  ckpt report --json run/checkpoints | jq .findings",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			store, records, err := readHistory(args[0])
			if err != nil {
				return err
			}
			log, err := readLaunches(args[0])
			if err != nil {
				return err
			}
			if len(records)+len(log.Launches) == 0 {
				return fmt.Errorf("%s has no history: no job has saved or restored there", store)
			}
			report := health.NewReport(store, records, log.Launches)
			if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON || cmd.Flags().Changed("output") {
				if err := writeOutput(cmd, path, report.WriteHTML); err != nil || path == toStdout {
					return err
				}
			}
			return output(cmd, report, func(p page, r *health.Report) {
				p.line("wrote %s: %s, %s, %s", path, count(r.Saves, "save"), count(r.Failures, "failure"), count(r.Slowdowns, "slowdown"))
			})
		},
	}
	takesOutput(cmd, &path, "ckpt-report.html")
	return reports(cmd)
}

type advice struct {
	Cost     float64 `json:"cost_seconds"`
	Saves    int     `json:"saves_measured"`
	MTBF     float64 `json:"mtbf_seconds"`
	Interval float64 `json:"interval_seconds"`
	Waste    float64 `json:"waste"`
}

func intervalCommand() *cobra.Command {
	var cost, mtbf, nodeMTBF time.Duration
	var nodes int
	cmd := &cobra.Command{
		Use:   "interval [DIR]",
		Short: "Work out the best time between checkpoints",
		Long: `Work out the time between checkpoints that wastes the least, sqrt(2 x cost x MTBF),
and the fraction of the run that then goes to saving and to redoing lost work.

The cost is --cost, or else the median stall of the latest saves in DIR's history.`,
		Example:           "  ckpt interval --cost 60s --mtbf 10h\n  ckpt interval run/checkpoints --node-mtbf 43800h --nodes 512",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if nodes > 0 {
				mtbf = nodeMTBF / time.Duration(nodes)
			}
			if mtbf <= 0 {
				return usagef("give a positive --mtbf, or --node-mtbf and --nodes")
			}
			saves := 0
			if !cmd.Flags().Changed("cost") && len(args) == 1 {
				store, records, err := readHistory(args[0])
				if err != nil {
					return err
				}
				cost, saves = health.Cost(records)
				if cost <= 0 {
					return fmt.Errorf("the history of %s has no save to take the cost from; give --cost", store)
				}
			}
			if cost <= 0 {
				return usagef("give a store, or a positive --cost")
			}
			interval := schedule.Interval(cost, mtbf)
			return output(cmd, advice{cost.Seconds(), saves, mtbf.Seconds(), interval.Seconds(), schedule.Waste(cost, mtbf, interval)}, describeAdvice)
		},
	}
	durationFlag(cmd, &cost, "cost", "`time` for which a save holds up the job")
	durationFlag(cmd, &mtbf, "mtbf", "mean `time` between failures of the whole job")
	durationFlag(cmd, &nodeMTBF, "node-mtbf", "mean `time` between failures of one node")
	cmd.Flags().Var((*decimal)(&nodes), "nodes", "number of nodes in the job")
	cmd.MarkFlagsRequiredTogether("node-mtbf", "nodes")
	cmd.MarkFlagsMutuallyExclusive("mtbf", "node-mtbf")
	return reports(cmd)
}

// durationFlag defines a flag that is written as in the library's settings.
func durationFlag(cmd *cobra.Command, dst *time.Duration, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		if *dst, err = setting.Duration(text); err != nil {
			return errors.New("want a positive time such as 90s, 15m or 10h")
		}
		return nil
	})
}

func describeAdvice(p page, a advice) {
	p.row("cost", seconds(a.Cost)+when(a.Saves > 0, ", the median stall of "+count(a.Saves, "save")))
	p.row("MTBF", seconds(a.MTBF))
	p.row("interval", seconds(a.Interval))
	p.row("waste", fmt.Sprintf("%.3g%% of the run", 100*a.Waste))
	if a.Cost > a.MTBF/10 {
		p.line("The formula is rough here: it assumes a cost far below the MTBF.")
	}
}

func seconds(s float64) string {
	if s < 100 {
		return fmt.Sprintf("%.3g s", s)
	}
	s = math.Round(s)
	return fmt.Sprintf("%s s (%v)", humanize.Commaf(s), time.Duration(s)*time.Second)
}
