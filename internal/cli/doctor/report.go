package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A Level says how grave a finding is.
type Level string

// The levels. Only a failure makes a host bad.
const (
	Failure Level = "failure"
	Warning Level = "warning"
	Note    Level = "note"
)

// A Finding is something that a check has noticed.
type Finding struct {
	Level Level    `json:"level"`
	Check string   `json:"check"`
	Text  string   `json:"text"`
	Hosts []string `json:"hosts,omitempty"` // none if it concerns the job
}

// A Node holds what was measured on one node.
type Node struct {
	Host  string `json:"host"`
	Ranks int    `json:"ranks"`
	MPI   string `json:"mpi"`
	// Speeds are in bytes a second, by what was measured: "memory" or a directory.
	Speeds map[string]float64 `json:"speeds"`
}

// A Report is the outcome of all checks.
type Report struct {
	OK       bool      `json:"ok"`
	Exclude  string    `json:"exclude"` // the bad hosts, separated by commas
	Findings []Finding `json:"findings"`
	Nodes    []Node    `json:"nodes"`
}

// newReport merges equal findings, and puts the gravest first.
func newReport(nodes []Node, findings []Finding) *Report {
	r := &Report{OK: true, Nodes: nodes, Findings: []Finding{}}
	levels := []Level{Failure, Warning, Note}
	order := func(a, b Finding) int {
		return cmp.Or(slices.Index(levels, a.Level)-slices.Index(levels, b.Level), cmp.Compare(a.Check, b.Check), cmp.Compare(a.Text, b.Text))
	}
	slices.SortStableFunc(findings, order)
	bad := map[string]bool{}
	for _, f := range findings {
		if last := len(r.Findings) - 1; last >= 0 && order(r.Findings[last], f) == 0 {
			r.Findings[last].Hosts = append(r.Findings[last].Hosts, f.Hosts...)
		} else {
			r.Findings = append(r.Findings, f)
		}
		if f.Level == Failure {
			r.OK = false
			for _, host := range f.Hosts {
				short, _, _ := strings.Cut(host, ".") // as Slurm names nodes
				bad[short] = true
			}
		}
	}
	r.Exclude = strings.Join(slices.Sorted(maps.Keys(bad)), ",")
	return r
}

// String returns the report as text. If there are bad hosts, its last line is an
// option for sbatch.
func (r *Report) String() string {
	const mostHosts = 8
	var b strings.Builder
	fmt.Fprintf(&b, "nodes: %d, MPI: %s\n", len(r.Nodes), r.Nodes[0].MPI)
	medians := medianSpeeds(r.Nodes)
	for _, what := range slices.Sorted(maps.Keys(medians)) {
		fmt.Fprintf(&b, "median speed of a node, %s: %s\n", what, rate(medians[what].speed))
	}
	for _, f := range r.Findings {
		where := strings.Join(f.Hosts[:min(len(f.Hosts), mostHosts)], ",")
		if len(f.Hosts) > mostHosts {
			where += fmt.Sprintf(" and %d more", len(f.Hosts)-mostHosts)
		}
		fmt.Fprintf(&b, "%s: %s: %s: %s\n", f.Level, cmp.Or(where, "job"), f.Check, f.Text)
	}
	switch {
	case r.OK:
		b.WriteString("No check failed.\n")
	case r.Exclude != "":
		fmt.Fprintf(&b, "--exclude=%s\n", r.Exclude)
	}
	return b.String()
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func rate(bytesPerSecond float64) string { return size(int64(bytesPerSecond)) + "/s" }
