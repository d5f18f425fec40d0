package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/diff"
)

type comparison struct {
	A         compared      `json:"a"`
	B         compared      `json:"b"`
	Same      bool          `json:"same"`
	Variables []diff.Result `json:"variables"`
}

type compared struct {
	Path string `json:"path"`
	Step int    `json:"step"`
}

func diffCommand() *cobra.Command {
	var tolerance diff.Tolerance
	var ids []string
	cmd := &cobra.Command{
		Use:   "diff A B [VARIABLE...]",
		Short: "Compare two checkpoints by value",
		Long: `Compare two checkpoints by value, whatever their layouts and rank counts, and show
where each variable differs most. The exit code is 1 if any differs.

Numbers a and b count as the same if |a - b| <= atol + rtol * max(|a|, |b|).
A NaN equals only a NaN with the same bits.

With --bounds, a variable that was saved or copied with a tolerance is held to the
bound that it records instead. Its original's zeros, fill values and integers must
then be exact, and complex numbers are compared by their distance.

Rows are compared in the order in which they were saved, unless --id says where
their ids are: in a field of theirs, in another variable, or in a field of that.`,
		Example:           "  ckpt diff old/checkpoints new/checkpoints\n  ckpt diff --step 400 --rtol 1e-12 old/checkpoints new/checkpoints u tracers\n  ckpt diff --id ID on-4-ranks on-64-ranks\n  ckpt diff --bounds run/checkpoints archive",
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: completeVariables(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkTolerances(tolerance); err != nil {
				return err
			}
			first, a, err := openNewest(cmd, args[0])
			if err != nil {
				return err
			}
			second, b, err := openNewest(cmd, args[1])
			if err != nil {
				return err
			}
			results, err := diff.Compare(a, b, args[2:], ids, tolerance)
			if err != nil {
				return first.Explain(second.Explain(err))
			}
			same := !slices.ContainsFunc(results, func(r diff.Result) bool { return r.Status == diff.Different })
			c := comparison{compared{a.Dir, a.Manifest.Step}, compared{b.Dir, b.Manifest.Step}, same, results}
			if err := output(cmd, c, describeComparison); err != nil || same {
				return err
			}
			return exitDifferent
		},
	}
	takesTolerances(cmd, &tolerance, &ids)
	return reports(takesStep(cmd))
}

// takesTolerances adds the flags that say when two checkpoints count as the same.
func takesTolerances(cmd *cobra.Command, tolerance *diff.Tolerance, ids *[]string) {
	cmd.Flags().Float64Var(&tolerance.Absolute, "atol", 0, "absolute `tolerance`")
	cmd.Flags().Float64Var(&tolerance.Relative, "rtol", 0, "relative `tolerance`")
	cmd.Flags().BoolVar(&tolerance.Bounds, "bounds", false, "check a rounded copy against its original, by the bounds that it records")
	cmd.Flags().StringArrayVar(ids, "id", nil, "match rows by `ID`: FIELD, VARIABLE or VARIABLE.FIELD; ROWS=ID is for one variable")
}

func checkTolerances(t diff.Tolerance) error {
	if valid := t.Absolute >= 0 && t.Relative >= 0; !valid {
		return usagef("--atol and --rtol are numbers, at least 0")
	}
	return nil
}

func describeComparison(p page, c comparison) {
	p.line("A: %s (step %d)", c.A.Path, c.A.Step)
	p.line("B: %s (step %d)", c.B.Path, c.B.Step)
	verdicts := map[diff.Status]int{}
	for _, r := range c.Variables {
		verdicts[r.Status]++
		if r.Status != diff.Equal {
			describeResult(p, r)
		}
	}
	p.line("%s: %d equal, %d within the tolerance, %d different",
		count(len(c.Variables), "variable"), verdicts[diff.Equal], verdicts[diff.Close], verdicts[diff.Different])
}

func describeResult(p page, r diff.Result) {
	findings := slices.DeleteFunc([]string{
		r.Reason,
		when(r.Status == diff.Close, "within the tolerance"),
		when(r.Differing > 0, fmt.Sprintf("differs in %d of %s", r.Differing, count(r.Compared, "element"))),
		when(r.OnlyA > 0, fmt.Sprint(r.OnlyA, " only in A")),
		when(r.OnlyB > 0, fmt.Sprint(r.OnlyB, " only in B")),
		when(r.Bound > 0, fmt.Sprint("with a recorded bound of ", r.Bound)),
	}, func(text string) bool { return text == "" })
	p.line("%s: %s", r.Name, strings.Join(findings, ", "))
	if r.Unmatched != nil {
		p.line("  first unmatched at %v", r.Unmatched)
	}
	if g := r.Largest; g != nil {
		largest := "largest difference"
		if g.Size != nil {
			largest += fmt.Sprintf(" %.6g", *g.Size)
		}
		place := g.String()
		p.line("  %s%s%s: %s in A, %s in B", largest, when(place != "", " at "+place), when(g.Field != "", " in "+g.Field), shorten(g.A), shorten(g.B))
	}
}
