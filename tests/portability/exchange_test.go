package portability

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

var own = flag.String("exchange", "", "this MPI's `directory` in TestExchange, beside those of other MPIs")

var writeJob = mpitest.Define("write every mode", func(r *mpitest.Rank, root string) {
	s := newState(r.World)
	for _, m := range testkit.AllModes() {
		opts := m.Options()
		if m.Background && m.Layout != ckpt.LayoutHDF5 {
			opts.Incremental = ckpt.On
		}
		store := testkit.Open(r, m.Dir(root), opts)
		r.Check(errors.Join(m.Save(store, 1, s.at(1)...), m.Save(store, 2, s.at(2)...), store.Close()))
	}
})

var readJob = mpitest.Define("read every mode", func(r *mpitest.Rank, roots []string) {
	for _, root := range roots {
		for _, m := range testkit.AllModes() {
			restoreExactly(r, m.Dir(root), 2)
		}
	}
})

// TestExchange writes its own directory, unless that exists, and then restores
// all that lie beside it. make test-exchange runs it twice under each MPI.
func TestExchange(t *testing.T) {
	dir := *own
	if dir == "" {
		dir = filepath.Join(t.TempDir(), "own")
	}
	if _, err := os.Stat(dir); err != nil {
		writeJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, dir)
	}
	roots := testkit.Glob(filepath.Dir(dir), "*")
	if len(roots) == 0 {
		t.Fatal("nothing was written")
	}
	readJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}}, roots)
	t.Logf("restored %d modes from each of %q", len(testkit.AllModes()), roots)
}
