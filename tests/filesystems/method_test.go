package filesystems

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// An imitationFS reports the kind and the abilities that a test chooses.
type imitationFS struct {
	vfs.FS
	kind string
	can  vfs.Abilities
}

func (p imitationFS) Kind(string) string                  { return p.kind }
func (p imitationFS) Probe(string) (vfs.Abilities, error) { return p.can, nil }

// An mpiRole says whether MPI-IO creates a store's data file, and whether it writes it.
type mpiRole struct{ creates, writes bool }

var methodJob = mpitest.Define("method", func(r *mpitest.Rank, root string) {
	able, shared := vfs.Abilities{Direct: true, Allocate: true}, ckpt.LayoutShared
	for i, c := range []struct {
		kinds      [2]string // as each rank sees it
		can        vfs.Abilities
		opts       ckpt.Options
		dir        string
		background bool
		mpi        mpiRole
		says       []string
	}{
		{kinds: [2]string{"gpfs", "gpfs"}, can: able, says: []string{"layout=node", "fs=gpfs", "leaders=2", `io="direct`, `writes="plain`, "no hints apply"}},
		{can: able, opts: ckpt.Options{Layout: shared}, mpi: mpiRole{true, true}, says: []string{"layout=shared", `writes="MPI-IO`, `2 stripes of 4096 KiB"`}},
		{can: able, opts: ckpt.Options{Layout: shared}, background: true, mpi: mpiRole{true, false}, says: []string{"plain in background saves"}},
		{can: able, opts: ckpt.Options{Layout: shared, StripeCount: ckpt.Never}, mpi: mpiRole{true, true}, says: []string{"CKPT_STRIPE_COUNT is off"}},
		{can: able, opts: ckpt.Options{Layout: shared, Collective: ckpt.Off, Direct: ckpt.Off}, mpi: mpiRole{true, false}, says: []string{"plain: CKPT_COLLECTIVE", "buffered: CKPT_DIRECT"}},
		{opts: ckpt.Options{Layout: shared}, mpi: mpiRole{true, false}, says: []string{"plain: space cannot be reserved", "refuses direct"}},
		{kinds: [2]string{"xfs", "nfs"}, can: able, opts: ckpt.Options{Layout: shared, Hints: map[string]string{"a": "b"}}, says: []string{"fs=nfs", "plain: on NFS", "no hints apply"}},
		{can: able, opts: ckpt.Options{Layout: shared}, dir: "a:b", says: []string{"holds a colon", "no hints apply"}},
		{kinds: [2]string{"ext4", "ext4"}, can: able, opts: ckpt.Options{Layout: ckpt.LayoutHDF5, StripeCount: 5}, mpi: mpiRole{true, false}, says: []string{"layout=hdf5", `writes="plain`, "5 stripes", "meant for Lustre"}},
		{can: able, opts: ckpt.Options{Layout: ckpt.LayoutHDF5, StripeCount: ckpt.Never}, says: []string{"CKPT_STRIPE_COUNT is off"}},
	} {
		// MPI-IO bypasses vfs, so whatever this hook does not see was done by MPI-IO.
		var created, wrote atomic.Bool
		vfs.Default = faultfs.Wrap(imitationFS{vfs.OS{}, cmp.Or(c.kinds[r.World.Rank()], "lustre"), c.can}, func(op *faultfs.Op, run func() error) error {
			if ext := filepath.Ext(op.Path); ext == ".dat" || ext == ".h5" {
				created.CompareAndSwap(false, op.Kind == faultfs.Create)
				wrote.CompareAndSwap(false, op.Kind == faultfs.Write && op.Offset == 0)
			}
			return run()
		})
		var log testkit.Log
		c.opts.Logger, c.opts.GroupSize, c.opts.Collective = log.Logger(), 1, cmp.Or(c.opts.Collective, ckpt.On)
		s, dir := newState(r.World, false), filepath.Join(root, fmt.Sprint(i), c.dir)
		store := testkit.Open(r, dir, c.opts)
		r.Check(errors.Join(testkit.Mode{Background: c.background}.Save(store, 1, s.at(1)...), s.restores(store, 1), store.Close()))
		if lines := strings.Count(log.String(), "store opened"); lines != 1-r.World.Rank() {
			r.Errorf("case %d: logged the method %d times", i, lines)
		}
		if r.World.Rank() > 0 {
			continue
		}
		if got := (mpiRole{!created.Load(), !wrote.Load()}); got != c.mpi {
			r.Errorf("case %d: MPI-IO %+v, want %+v", i, got, c.mpi)
		}
		for _, part := range c.says {
			if !strings.Contains(log.String(), part) {
				r.Errorf("case %d: the log lacks %q: %s", i, part, log.String())
			}
		}
	}
})

func TestSavesDoWhatOpenLogs(t *testing.T) { methodJob.Run(t, mpitest.Cluster{Ranks: 2}, t.TempDir()) }

func TestOpenNamesARealFileSystem(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "ckpt-test")
	if err != nil {
		t.Skipf("needs a tmpfs: %v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var log testkit.Log
	store, err := ckpt.Open(dir, ckpt.Options{Layout: ckpt.LayoutShared, Collective: ckpt.On, Logger: log.Logger()})
	if err = errors.Join(err, store.Close()); err != nil {
		t.Fatal(err)
	}
	if text := log.String(); !strings.Contains(text, "fs=tmpfs") || !strings.Contains(text, "without MPI") || len(testkit.Glob(dir, "*probe*")) > 0 {
		t.Errorf("logged %s and left %v", text, testkit.Glob(dir, "*"))
	}
}
