package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/drill"
	"github.com/ckpt-go/ckpt/internal/cli/relaunch"
	"github.com/ckpt-go/ckpt/internal/setting"
)

const drillHelp = `Test whether restarts change the results of a program, in any language.

The drill runs the command undisturbed, twice, and then with kills and stop signals
at seeded moments, also during saves. It compares the checkpoints of equal steps,
and reports the first step and the variables at which the runs part.

{dir} in the command stands for a store that the drill provides. With {ranks} in
the command, it also restarts on other numbers of ranks. The command runs without
a shell and without input. If the drill does not pass, it keeps its directory, with
the checkpoints and the program's output.

Exit codes:
  0      restarts change nothing
  1      they change the results, or a restart fails, hangs or starts afresh
  2      bad flag
  3-5    as for the other commands
  6      inconclusive: the program is not deterministic, never saves, ends before
         it can be killed, or fails even undisturbed
  128+N  signal N has interrupted the drill`

func drillCommand() *cobra.Command {
	o := drill.Options{Kills: 6, Signals: 2}
	cmd := &cobra.Command{
		Use:   "drill [flags] -- COMMAND [ARGUMENT...]",
		Short: "Test whether restarts change a program's results",
		Long:  drillHelp,
		Example: "  ckpt drill -- mpirun -n 4 ./solver -dir {dir}\n" +
			"  ckpt drill --ranks 4,3,7 --rtol 1e-12 --id ID -- mpirun -n {ranks} ./solver -dir {dir}",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Command = args
			if !drill.Mentions(args, drill.RanksMark) && !cmd.Flags().Changed("ranks") {
				o.Ranks = nil
			}
			if err := checkDrill(&o); err != nil {
				return err
			}
			o.Logf = func(format string, args ...any) { say(cmd.ErrOrStderr(), "ckpt drill: "+format, args...) }
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			report, err := o.Run(ctx)
			if err != nil && report.Evidence != "" {
				o.Logf("the runs are kept in %s", report.Evidence)
			}
			if code, ok := errors.AsType[exitCode](err); ok {
				o.Logf("interrupted")
				return code
			}
			if err != nil {
				return err
			}
			if err := output(cmd, report, describeDrill); err != nil {
				return err
			}
			return map[drill.Verdict]error{drill.Fail: exitDifferent, drill.Inconclusive: exitInconclusive}[report.Verdict]
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.Uint64Var(&o.Seed, "seed", 1, "`number` that chooses the moments")
	flags.Var((*decimal)(&o.Kills), "kills", "kill the job `N` times, every other time during a save")
	flags.Var((*decimal)(&o.Signals), "signals", "stop it `N` times by a signal")
	flags.IntSliceVar(&o.At, "at", nil, "restart from these `steps`, in place of the seeded kills")
	flags.IntSliceVar(&o.Ranks, "ranks", []int{2, 1}, "the `counts` for {ranks}; the first is that of the undisturbed runs")
	flags.Var((*decimal)(&o.Every), "every", "have Tick save every `N` steps (default: about 20 times in a run)")
	flags.Var((*decimal)(&o.Until), "until", "end each run once it has saved step `N`")
	o.Limit = 5 * time.Minute
	durationFlag(cmd, &o.Limit, "limit", "end each run at the step that the first reaches in this `time` (default 5m)")
	flags.Var((*byteCount)(&o.Space), "space", "or at which its checkpoints exceed this `size` (default: a third of the free space)")
	durationFlag(cmd, &o.Timeout, "timeout", "`time` without a save after which a restart hangs (default: from the first run)")
	flags.StringSliceVar(&o.Ignore, "ignore", nil, "do not compare these `variables`")
	flags.Var((*localFile)(&o.Work), "work", "make the drill's directory in this `directory` (default: the current one)")
	flags.BoolVar(&o.Keep, "keep", false, "keep all runs, even after a pass")
	takesTolerances(cmd, &o.Tolerance, &o.IDs)
	return reports(cmd)
}

func checkDrill(o *drill.Options) error {
	switch {
	case !drill.Mentions(o.Command, drill.DirMark):
		return usagef("the command must have %s where the program takes its store", drill.DirMark)
	case o.Ranks != nil && !drill.Mentions(o.Command, drill.RanksMark):
		return usagef("--ranks needs %s in the command", drill.RanksMark)
	case o.Ranks != nil && (slices.Min(o.Ranks) < 1 || len(slices.Compact(slices.Sorted(slices.Values(o.Ranks)))) < len(o.Ranks)):
		return usagef("--ranks are different counts of 1 or more")
	case min(o.Kills, o.Signals, o.Every, o.Until) < 0 || o.Timeout < 0 || o.Limit <= 0:
		return usagef("--kills, --signals, --every, --until and --timeout are at least 0, and --limit is more")
	case o.Kills == 0 && len(o.At) == 0:
		return usagef("a drill needs at least one kill")
	}
	if _, err := exec.LookPath(o.Command[0]); err != nil && !drill.Mentions(o.Command[:1], drill.RanksMark) {
		return usageError{err}
	}
	return checkTolerances(o.Tolerance)
}

// interruptible returns a context that a signal ends, with the exit code for that signal as its cause.
func interruptible(parent context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		select {
		case sig := <-signals:
			cancel(exitCode(relaunch.SignalStatus(sig.(syscall.Signal))))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// A byteCount is the value of a flag that is a size, as settings write it.
type byteCount int64

func (b *byteCount) Set(text string) error {
	n, err := setting.Size(text)
	*b = byteCount(n)
	return err
}

func (b *byteCount) String() string { return when(*b > 0, size(int64(*b))) }
func (*byteCount) Type() string     { return "size" }

func describeDrill(p page, r drill.Report) {
	p.line("%s: %s", strings.ToUpper(string(r.Verdict)), r.Summary)
	if d := r.Difference; d != nil {
		for _, result := range d.Variables {
			describeResult(p, result)
		}
		p.line("A: %s", d.A)
		p.line("B: %s", d.B)
	}
	if len(r.Output) > 0 {
		p.line("The end of %s:", r.Log)
	}
	for _, line := range r.Output {
		p.line("  %s", strings.ReplaceAll(line, "\t", "  "))
	}
	if r.Advice != "" {
		p.line("%s", r.Advice)
	}
	for _, note := range r.Notes {
		p.line("Note: %s", note)
	}
	if r.Evidence != "" {
		p.line("The checkpoints and the program's output are kept in %s", r.Evidence)
	}
}
