// Package tests runs the library as programs do: through its public API, in real
// MPI jobs. A job goes through all modes, since starting one costs more than a
// small save.
package tests

import (
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// inEveryMode defines a job that runs body in each mode, with a store directory
// of its own under the job's parameter.
func inEveryMode(name string, body func(r *mpitest.Rank, m testkit.Mode, dir string)) mpitest.Program[string] {
	return mpitest.Define(name, func(r *mpitest.Rank, root string) {
		for _, m := range testkit.Modes() {
			if r.World.Rank() == 0 {
				r.Logf("mode %v", m)
			}
			body(r, m, m.Dir(root))
		}
	})
}

// twoNodes is the usual cluster: uneven, with a leader that writes for another rank.
var twoNodes = mpitest.Cluster{Nodes: []int{2, 1}}
