// Package drilltest puts an example through ckpt drill.
package drilltest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/drill"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

// Pass fails the test unless a program that takes its store as -dir passes a short drill under mpirun:
// a kill during a save, a stop signal if it ticks, and restarts from 2 ranks on 3 and back.
func Pass(t *testing.T, program ...string) {
	t.Helper()
	pass(t, drill.RanksMark, []int{2, 3}, program)
}

// PassOnTwoRanks is [Pass] for a program that cannot change its number of ranks.
func PassOnTwoRanks(t *testing.T, program ...string) {
	t.Helper()
	pass(t, "2", nil, program)
}

func pass(t *testing.T, launched string, ranks []int, program []string) {
	t.Helper()
	mpitest.Slow(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	report, err := drill.Options{
		Command: slices.Concat(mpitest.Launcher(t, launched), program, []string{"-dir", drill.DirMark}),
		Work:    t.TempDir(), Seed: 1, Kills: 1, Signals: 1, Ranks: ranks, Limit: time.Minute, Logf: t.Logf,
	}.Run(ctx)
	if err != nil || report.Verdict != drill.Pass {
		t.Fatalf("error %v, verdict %s: %s\n%q", err, report.Verdict, report.Summary, report.Output)
	}
	for _, run := range report.Runs {
		for _, l := range run.Launches {
			if l.Ending == drill.DiedOfSignal || l.Ending == drill.IgnoredSignal {
				t.Errorf("a signal did not stop it in good order: %v", l)
			}
		}
	}
}
