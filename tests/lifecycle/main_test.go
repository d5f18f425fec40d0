// Package lifecycle draws random lives of stores, and checks each against a model:
// what was acknowledged and is due to be kept restores exactly, and a fresh start
// happens only when nothing was ever saved or the whole store was deleted.
//
// One MPI job plays all the jobs of a life, each on some of its ranks. Every rank
// makes the same draws and keeps the same model.
package lifecycle

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the first life")
	lives = flag.Int("lives", 5, "the number of lives, at each thread level")
)

const actionsInALife = 60

func TestMain(m *testing.M) { mpitest.Main(m) }

type params struct {
	Root  string
	Seed  uint64
	Lives int
}

var livesJob = mpitest.Define("lives", func(r *mpitest.Rank, p params) {
	counts := map[string]int{}
	for seed := p.Seed; seed < p.Seed+uint64(p.Lives); seed++ {
		w := newWorld(r, filepath.Join(p.Root, fmt.Sprint(seed)), seed, counts)
		for range actionsInALife {
			w.act()
		}
		w.end()
	}
	r.Report(counts)
})

func TestLivesFollowTheModel(t *testing.T) {
	for _, plain := range []bool{false, true} {
		t.Run(fmt.Sprint("threads=", !plain), func(t *testing.T) {
			n := mpitest.Scale(*lives)
			cluster := mpitest.Cluster{Nodes: ranksOnNodes, Disks: t.TempDir(), PlainInit: plain, Timeout: 2*time.Minute + time.Duration(n)*20*time.Second}
			counts := mpitest.Reports[map[string]int](t, livesJob.Run(t, cluster, params{t.TempDir(), *seed, n}))[0]
			if t.Log(counts); counts["restores that the model demanded"] == 0 {
				t.Error("the model demanded nothing")
			}
		})
	}
}
