package bench

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// A column shows one figure of each contender that has it.
type column struct {
	title   string
	measure measure
	format  func(r *Report, res *result, median float64) string
}

var (
	saveColumns = []column{
		{"stall ms", stallSeconds, milliseconds},
		{"durable ms", durableSeconds, milliseconds},
		{"GB/s", durableSeconds, bandwidth},
		{"first ms", durableSeconds, func(r *Report, res *result, _ float64) string {
			return milliseconds(r, res, res.First[durableSeconds])
		}},
		{"files", filesCreated, func(_ *Report, _ *result, n float64) string { return fmt.Sprint(n) }},
		{"stored", storedBytes, percentOfState},
		{"written", writtenBytes, percentOfState},
		{"CPU s/GiB", cpuSeconds, func(r *Report, _ *result, s float64) string {
			return fmt.Sprintf("%.3f", s*(1<<30)/float64(r.Bytes))
		}},
		{"MiB/rank", saveMemory, mebibytes},
	}
	restartColumns = []column{
		{"cold ms", restartSeconds, milliseconds},
		{"GB/s", restartSeconds, bandwidth},
		{"read", restartBytes, percentOfState},
		{"reshaped ms", reshapeSeconds, milliseconds},
		{"read", reshapeBytes, percentOfState},
		{"MiB/rank", restoreMemory, mebibytes},
	}
)

func milliseconds(_ *Report, _ *result, s float64) string { return fmt.Sprintf("%.1f", s*1e3) }
func mebibytes(_ *Report, _ *result, n float64) string    { return fmt.Sprintf("%.1f", n/(1<<20)) }

func bandwidth(r *Report, _ *result, s float64) string {
	return fmt.Sprintf("%.2f", float64(r.Bytes)/s/1e9)
}

func percentOfState(r *Report, _ *result, n float64) string {
	return fmt.Sprintf("%.1f%%", 100*n/float64(r.Bytes))
}

// String returns the report as tables.
func (r *Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %d ranks x %s, variables: %d, nodes: %d. Slowest rank, median of %d rounds.\n",
		r.Workload, r.Ranks, humanize.IBytes(uint64(r.Bytes)/uint64(r.Ranks)), r.Vars, r.Nodes, r.Rounds)
	if r.Tolerance > 0 {
		fmt.Fprintf(&b, "Only ckpt rounds the numbers, within %v.\n", r.Tolerance)
	}
	if r.RelativeTolerance > 0 {
		fmt.Fprintf(&b, "Only ckpt rounds the numbers, within %v of their range.\n", r.RelativeTolerance)
	}
	if r.Readers > 0 {
		fmt.Fprintf(&b, "The reshaped restart is on %d ranks.\n", r.Readers)
	}
	b.WriteString(table(r.figures("save", saveColumns)))
	b.WriteString(table(r.figures("restart", restartColumns)))
	b.WriteString(table(r.tierFigures()))
	b.WriteString(table(r.solverFigures()))
	for _, c := range comparisons {
		b.WriteString(table(r.speedups(c)))
	}
	return b.String()
}

func (r *Report) figures(title string, columns []column) [][]string {
	rows := [][]string{{title}}
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
	}
	for _, res := range r.Results {
		row := make([]string, 1+len(columns))
		row[0] = res.Contender
		for i, c := range columns {
			if median, ok := res.Median[c.measure]; ok {
				row[1+i] = c.format(r, res, median)
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func (r *Report) speedups(c comparison) [][]string {
	rows := [][]string{append([]string{strings.TrimSuffix(string(c.measure), "_seconds") + ": speed over"}, c.baselines...)}
	for _, res := range r.Results {
		row := make([]string, 1+len(c.baselines))
		row[0] = res.Contender
		for _, q := range r.Ratios {
			if q.Measure == c.measure && q.Contender == res.Contender {
				row[1+slices.Index(c.baselines, q.Baseline)] = fmt.Sprintf("%.2fx", q.Speedup)
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// table aligns rows under their heading, without the rows and columns that hold no figure.
func table(rows [][]string) string {
	rows = slices.DeleteFunc(rows, func(row []string) bool { return strings.Join(row[1:], "") == "" })
	if len(rows) == 1 {
		return ""
	}
	var cells, aligned strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&cells, "\n%-*s\t", nameWidth, row[0])
		for i := 1; i < len(row); i++ {
			if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[i] != "" }) {
				cells.WriteString("  " + row[i] + "\t")
			}
		}
	}
	w := tabwriter.NewWriter(&aligned, 0, 0, 0, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(w, cells.String()) // a Builder never fails
	_ = w.Flush()
	return aligned.String()
}

const nameWidth = 20
