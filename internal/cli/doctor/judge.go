package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file draws the conclusions that need the results of all nodes.

// majority returns the value that more than half of the non-empty ones have, or "".
func majority(values []string) string {
	counts, total := map[string]int{}, 0
	for _, v := range values {
		if v != "" {
			counts[v]++
			total++
		}
	}
	for v, n := range counts {
		if 2*n > total {
			return v
		}
	}
	return ""
}

// dissenters blames the nodes whose value is not that of the majority or, if
// there is none, the job. A node without a value has failed already.
func dissenters(nodes []Node, values []string, check, ofNode, ofJob string) (found []Finding) {
	usual := majority(values)
	for i, v := range values {
		switch {
		case v == "" || v == usual:
		case usual == "":
			return []Finding{{Failure, check, ofJob, nil}}
		default:
			found = append(found, Finding{Failure, check, ofNode, []string{nodes[i].Host}})
		}
	}
	return found
}

type median struct {
	speed float64
	nodes int
}

// medianSpeeds takes the upper of two middle values, so that a slow half stands out.
func medianSpeeds(nodes []Node) map[string]median {
	speeds := map[string][]float64{}
	for _, n := range nodes {
		for what, speed := range n.Speeds {
			speeds[what] = append(speeds[what], speed)
		}
	}
	medians := map[string]median{}
	for what, all := range speeds {
		slices.Sort(all)
		medians[what] = median{all[len(all)/2], len(all)}
	}
	return medians
}

// outliers blames the nodes that are more than factor times slower than the
// median of three or more.
func outliers(nodes []Node, factor float64) (found []Finding) {
	for what, m := range medianSpeeds(nodes) {
		for _, n := range nodes {
			if speed, ok := n.Speeds[what]; ok && factor > 0 && m.nodes >= 3 && speed*factor < m.speed {
				text := fmt.Sprintf("%s takes %s, and %s on the median node", what, rate(speed), rate(m.speed))
				found = append(found, Finding{Failure, "speed", text, []string{n.Host}})
			}
		}
	}
	return found
}

var versionNumber = regexp.MustCompile(`(\d+)\.(\d+)\.(\d+)`)

// knownFaults lists what is wrong with an MPI library, and what follows for a job.
func knownFaults(library string) (found []Finding) {
	var version []int
	for _, text := range versionNumber.FindStringSubmatch(library) {
		if n, err := strconv.Atoi(text); err == nil {
			version = append(version, n)
		}
	}
	before := func(fixed ...int) bool { return slices.Compare(version, fixed) < 0 }
	note := func(applies bool, text string) {
		if applies {
			found = append(found, Finding{Note, "mpi", text, nil})
		}
	}
	open := strings.HasPrefix(library, "Open MPI") && version != nil
	note(open, "Open MPI's collective file writes can hide a failure; the node layout does not use them")
	note(open && (before(4, 1, 7) || !before(5) && before(5, 0, 6)),
		"before 4.1.7 and 5.0.6, collective writes with gaps can corrupt a file; ckpt's have none, but for your own set OMPI_MCA_fbtl_posix_write_datasieving=0")
	note(open && before(5, 0, 10), "MPI-IO can abort on a path of more than 235 bytes; keep it short for the shared and hdf5 layouts")
	note(open && before(5), "mpirun follows SIGTERM with SIGKILL after a second; ask for the last checkpoint with SIGUSR2")
	note(strings.HasPrefix(library, "MPICH"), "MPICH and its launcher use SIGUSR1; ask for the last checkpoint with SIGUSR2")
	return found
}
