package main

import (
	"encoding/json"
	"testing"

	"github.com/ckpt-go/ckpt/bench"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestIDs(t *testing.T) {
	out := mpitest.Command(t, mpitest.Cluster{Ranks: 3}, mpitest.Build(t, "."), "ids", "--dir", userDir(t), "--ids", "10_001", "--rounds", "1", "--json").Run()
	var r bench.IDsReport
	if err := json.Unmarshal([]byte(out.Stdout), &r); err != nil || r.IDs != 10_001 || r.Savers != 2 || r.Readers != 3 || min(r.FirstSave, r.NextSave, r.Restore, r.Map) <= 0 {
		t.Errorf("%v in:\n%s", err, out.Output)
	}
}

// Each restart is checked against the saved state, or else the job fails.
func TestParticleAndKeyedWorkloads(t *testing.T) {
	for _, workload := range []string{"particles", "keyed"} {
		out := mpitest.Command(t, mpitest.Cluster{Ranks: 3}, mpitest.Build(t, "."), "--dir", userDir(t), "--workload", workload,
			"--size", "100K", "--vars", "3", "--rounds", "1", "--contenders", "posix,node,shared-zstd", "--skip", "memory", "--json").Run()
		if r, medians := decode(t, out.Stdout); r.Readers != 2 || medians["node"]["reshape_seconds"] <= 0 || medians["posix"]["restart_seconds"] <= 0 {
			t.Errorf("%s:\n%s", workload, out.Stdout)
		}
	}
}
