package bench

import (
	"cmp"
	"slices"
	"strings"
)

// A measure names a figure and its unit, as in the JSON of a [Report].
type measure string

const (
	stallSeconds   measure = "stall_seconds"
	durableSeconds measure = "durable_seconds"
	cpuSeconds     measure = "cpu_after_stall_seconds"
	restartSeconds measure = "restart_seconds"
	restartBytes   measure = "restart_read_bytes"
	reshapeSeconds measure = "reshape_seconds"
	reshapeBytes   measure = "reshape_read_bytes"
	filesCreated   measure = "files"
	storedBytes    measure = "stored_bytes"
	writtenBytes   measure = "written_bytes"
	saveMemory     measure = "save_memory_bytes"
	restoreMemory  measure = "restore_memory_bytes"
)

// A sample is one figure of one round, over all ranks.
type sample struct {
	Contender string  `json:"contender"`
	Measure   measure `json:"measure"`
	Value     float64 `json:"value"`
}

// A Report is the outcome of a run. Its JSON form is the stable way to read the figures.
type Report struct {
	Workload string    `json:"workload"`
	Ranks    int       `json:"ranks"`
	Nodes    int       `json:"nodes"`
	Readers  int       `json:"readers,omitempty"`
	Vars     int       `json:"vars"`
	Bytes    int64     `json:"bytes"` // of the whole state
	Rounds   int       `json:"rounds"`
	Solver   float64   `json:"solver_seconds,omitempty"`
	Results  []*result `json:"results"`
	Ratios   []ratio   `json:"ratios"`

	Tolerance         float64 `json:"tolerance,omitempty"`
	RelativeTolerance float64 `json:"relative_tolerance,omitempty"`
}

// A result holds the figures of one contender. If the contender is a peer with several settings,
// its name ends in a colon and the setting.
type result struct {
	Contender string                `json:"contender"`
	First     map[measure]float64   `json:"first"`
	Median    map[measure]float64   `json:"median"`
	Samples   map[measure][]float64 `json:"samples"`
}

// A ratio compares the medians of ckpt and of a baseline at its best setting.
type ratio struct {
	Measure   measure `json:"measure"`
	Contender string  `json:"contender"`
	Baseline  string  `json:"baseline"`
	Speedup   float64 `json:"speedup"` // the baseline's time over the contender's
}

func (r *Report) add(round int, samples []sample) {
	for _, s := range samples {
		i := slices.IndexFunc(r.Results, func(res *result) bool { return res.Contender == s.Contender })
		if i < 0 {
			i = len(r.Results)
			r.Results = append(r.Results, &result{s.Contender, map[measure]float64{}, map[measure]float64{}, map[measure][]float64{}})
		}
		if res := r.Results[i]; round == 0 {
			res.First[s.Measure] = s.Value
		} else {
			res.Samples[s.Measure] = append(res.Samples[s.Measure], s.Value)
		}
	}
}

// A comparison says which measure of ckpt is compared with which measure of which baselines.
type comparison struct {
	measure, against measure
	baselines        []string
}

var comparisons = []comparison{
	{durableSeconds, durableSeconds, []string{"posix", "mpiio", "phdf5", "adios2", "fio", "rclone"}},
	{stallSeconds, stallSeconds, []string{"copy", "adios2-async"}},
	{restartSeconds, restartSeconds, []string{"posix", "mpiio", "phdf5", "adios2", "rclone"}},
	{reshapeSeconds, restartSeconds, []string{"posix"}},
}

// summarize works out the medians and the ratios.
func (r *Report) summarize() {
	for _, res := range r.Results {
		for m, values := range res.Samples {
			sorted := slices.Sorted(slices.Values(values))
			res.Median[m] = (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
		}
	}
	r.Ratios = []ratio{}
	for _, c := range comparisons {
		for _, res := range r.Results {
			ours := res.isTier() || strings.HasPrefix(res.Contender, "s3") ||
				slices.ContainsFunc(specs, func(e spec) bool { return e.library && e.name == res.Contender })
			if !ours || res.Median[c.measure] == 0 {
				continue
			}
			for _, name := range c.baselines {
				if best := r.best(name, c.against); best != nil {
					r.Ratios = append(r.Ratios, ratio{c.measure, res.Contender, name, best.Median[c.against] / res.Median[c.measure]})
				}
			}
		}
	}
}

// baseName returns a contender's name without its setting.
func baseName(contender string) string {
	name, _, _ := strings.Cut(contender, ":")
	return name
}

// best returns the result of the named contender's setting that has the lowest median of m, or
// nil.
func (r *Report) best(name string, m measure) *result {
	settings := slices.DeleteFunc(slices.Clone(r.Results), func(res *result) bool {
		return baseName(res.Contender) != name || res.Median[m] == 0
	})
	if len(settings) == 0 {
		return nil
	}
	return slices.MinFunc(settings, func(a, b *result) int { return cmp.Compare(a.Median[m], b.Median[m]) })
}
