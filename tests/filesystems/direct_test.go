package filesystems

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The first node pretends to have the largest page size, while the other keeps its real one.
var largePagesJob = mpitest.Define("large pages", func(r *mpitest.Rank, root string) {
	var large atomic.Int64
	if host, _ := os.Hostname(); host == "n1" {
		vfs.NodePageSize = largestPage
		vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
			// A request can use direct I/O only if its memory and its file offset are equally aligned.
			if len(op.Data) >= 256<<10 {
				large.Add(1)
				if (int64(uintptr(unsafe.Pointer(&op.Data[0])))-op.Offset)%largestPage != 0 {
					r.Errorf("%s %s: %d bytes from %p at offset %d", op.Kind, op.Path, len(op.Data), op.Data, op.Offset)
				}
			}
			return run()
		})
	}
	s := newState(r.World, true)
	for _, v := range variants(true) {
		switch v.setting {
		case "ungrouped":
		case "flushed": // The store that has saved would restore from its tier.
			r.Check(s.holds(r, v.save(r, root, s, 1), 1))
		default:
			store, dir := v.open(r, root)
			v.saveSteps(r, store, s, 1)
			r.Check(errors.Join(s.restores(store, 1), store.Close(), verify(r, dir)))
		}
	}
	if r.World.Rank() == 0 && large.Load() == 0 {
		r.Errorf("no request was large")
	}
})

func TestNodesWithLargePages(t *testing.T) {
	largePagesJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir()}, t.TempDir())
}

// directFS counts the files that are opened for direct I/O.
type directFS struct {
	vfs.FS
	opened *atomic.Int64
}

func (d directFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if mode&vfs.Direct != 0 {
		d.opened.Add(1)
	}
	return d.FS.Open(path, mode)
}

var directJob = mpitest.Define("direct", func(r *mpitest.Rank, root string) {
	s := newState(r.World, false)
	for _, direct := range []string{"", "off"} {
		r.Check(os.Setenv("CKPT_DIRECT", direct))
		for _, v := range variants(true) {
			if v.setting != "plain" && v.setting != "flushed" {
				continue
			}
			var opened atomic.Int64
			vfs.Default = directFS{vfs.OS{}, &opened}
			if v.opts.LocalDir != "" {
				v.opts.Redundancy = "xor"
			}
			store, _ := v.open(r, filepath.Join(root, "direct="+direct))
			v.saveSteps(r, store, s, 1)
			r.Check(errors.Join(s.restores(store, 1), store.Close()))
			if (opened.Load() == 0) != (direct == "off") {
				r.Errorf("%v with CKPT_DIRECT=%q: opened %d files for direct I/O", v, direct, opened.Load())
			}
		}
	}
})

func TestDirectCanBeTurnedOff(t *testing.T) {
	directJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1}, Disks: t.TempDir()}, t.TempDir())
}

const stripe = 3 * largestPage

// Rank 0's extent is far less than a stripe, and must not shift the others.
var stripesJob = mpitest.Define("stripes", func(r *mpitest.Rank, dir string) {
	defer recordAccesses(r)()
	rows := make([]byte, 1+r.World.Rank()*9*stripe)
	store := testkit.Open(r, dir, ckpt.Options{Layout: ckpt.LayoutShared, StripeSize: stripe, Collective: ckpt.Off, GroupSize: 1})
	r.Check(store.Save(1, ckpt.Rows("rows", &rows)))
	r.Check(store.Close())
})

func TestLargeExtentsStartOnStripes(t *testing.T) {
	out := stripesJob.Run(t, mpitest.Cluster{Ranks: 3}, t.TempDir())
	for rank, accesses := range mpitest.Reports[[]access](t, out) {
		first := slices.IndexFunc(accesses, func(op access) bool { return op.Kind == faultfs.Write })
		if first < 0 || accesses[first].From%stripe != 0 {
			t.Errorf("rank %d: %+v", rank, accesses)
		}
	}
}
