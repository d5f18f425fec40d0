package sites

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The first node pretends to have the largest pages, and the other has its own.
var largePagesJob = mpitest.Define("large pages", func(r *mpitest.Rank, root string) {
	var large atomic.Int64
	if host, _ := os.Hostname(); host == "n1" {
		vfs.NodePageSize = largestPage
		vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
			// Only a request whose memory lies within its page as its offset does can be direct.
			if len(op.Data) >= 256<<10 {
				if large.Add(1); (int64(uintptr(unsafe.Pointer(&op.Data[0])))-op.Offset)%largestPage != 0 {
					r.Errorf("%s %s: %d bytes from %p at offset %d", op.Kind, op.Path, len(op.Data), op.Data, op.Offset)
				}
			}
			return run()
		})
	}
	s := newState(r.World, true)
	for _, w := range ways(true) {
		if w.twist != "ungrouped" {
			r.Check(s.holds(r, w.save(r, root, s, 1), 1))
		}
	}
	if r.World.Rank() == 0 && large.Load() == 0 {
		r.Errorf("no request was large")
	}
})

func TestNodesWithLargePages(t *testing.T) {
	largePagesJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir()}, t.TempDir())
}

// directFS notes the files that are opened for direct I/O.
type directFS struct {
	vfs.FS
	paths *sync.Map
}

func (d directFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if mode&vfs.Direct != 0 {
		d.paths.Store(path, true)
	}
	return d.FS.Open(path, mode)
}

var directJob = mpitest.Define("direct", func(r *mpitest.Rank, root string) {
	s := newState(r.World, false)
	for _, w := range ways(true) {
		if w.twist != "plain" && w.twist != "flushed" {
			continue
		}
		var paths sync.Map
		vfs.Default = directFS{vfs.OS{}, &paths}
		if w.opts.LocalDir != "" {
			w.opts.Redundancy = "xor"
		}
		store := testkit.Open(r, w.save(r, root, s, 1), w.opts)
		r.Check(s.restores(store, 1))
		r.Check(store.Close())
		opened := 0
		for range paths.Range {
			opened++
		}
		if (opened == 0) != (os.Getenv("CKPT_DIRECT") == "off") {
			r.Errorf("%v: opened %d files for direct I/O", w, opened)
		}
	}
})

func TestDirectCanBeTurnedOff(t *testing.T) {
	for _, env := range [][]string{nil, {"CKPT_DIRECT=off"}} {
		directJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir(), Env: env}, t.TempDir())
	}
}

const stripe = 3 * largestPage

// Rank 0's extent is far less than a stripe, and must not shift the others.
var stripesJob = mpitest.Define("stripes", func(r *mpitest.Rank, dir string) {
	defer recordTouches(r)()
	rows := make([]byte, 1+r.World.Rank()*9*stripe)
	store := testkit.Open(r, dir, ckpt.Options{Layout: ckpt.LayoutShared, StripeSize: stripe, Collective: ckpt.Off, GroupSize: 1})
	r.Check(store.Save(1, ckpt.Rows("rows", &rows)))
	r.Check(store.Close())
})

func TestLargeExtentsStartOnStripes(t *testing.T) {
	out := stripesJob.Run(t, mpitest.Cluster{Ranks: 3}, t.TempDir())
	for rank, touches := range mpitest.Reports[[]touch](t, out) {
		first := slices.IndexFunc(touches, func(op touch) bool { return op.Kind == faultfs.Write })
		if first < 0 || touches[first].From%stripe != 0 {
			t.Errorf("rank %d: %+v", rank, touches)
		}
	}
}
