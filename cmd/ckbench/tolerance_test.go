package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestTolerance(t *testing.T) {
	program := mpitest.Build(t, ".")
	for _, flags := range [][]string{
		{"--relative-tolerance", "1e-2", "--field", fieldFile(t), "--shape", "8x32x64", "--type", "float32"},
		{"--tolerance", "1e-2", "--skip", "restart,memory"},
	} {
		args := slices.Concat(flags, []string{"--dir", userDir(t), "--size", "512K", "--vars", "2", "--rounds", "2", "--contenders", "node,posix", "--json"})
		r, medians := decode(t, mpitest.Command(t, mpitest.Cluster{Ranks: 2}, program, args...).Run().Stdout)
		if node := medians["node"]; node["stored_bytes"] <= 0 || node["stored_bytes"] > r.Bytes/8 || node["reshape_seconds"] <= 0 {
			t.Errorf("%q: %v bytes give %v", flags, r.Bytes, medians)
		}
	}
}

func TestBadTolerance(t *testing.T) {
	for flags, message := range map[string]string{
		"--tolerance 0":                        "positive and finite",
		"--relative-tolerance NaN":             "positive and finite",
		"--tolerance 1 --relative-tolerance 1": "not both",
		"--tolerance 1 --workload particles":   "round the ids",
	} {
		cmd := outside(t, strings.Fields(flags)...)
		cmd.Dir = userDir(t)
		out, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != exitUsage || !strings.Contains(string(out), message) {
			t.Errorf("%s: exit code %d and %q, want %q", flags, code, out, message)
		}
	}
}
