package filesystems

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const largestPage = 64 << 10

// An access is an operation of one rank on a data file of an attempt.
type access struct {
	Kind     faultfs.Kind
	Path     string
	From, To int64
}

// recordAccesses reports what the caller does to data files until it calls stop.
func recordAccesses(r *mpitest.Rank) (stop func()) {
	var mu sync.Mutex
	var accesses []access
	vfs.Default = faultfs.Wrap(vfs.OS{}, func(op *faultfs.Op, run func() error) error {
		t := access{op.Kind, op.Path, op.Offset, max(op.Size, op.Offset+int64(len(op.Data)))}
		if name := filepath.Base(op.Path); strings.Contains(op.Path, ".partial/") && (strings.HasPrefix(name, "shared.") || name == "checkpoint.h5") {
			mu.Lock()
			accesses = append(accesses, t)
			mu.Unlock()
		}
		return run()
	})
	return func() {
		vfs.Default = vfs.OS{}
		r.Report(accesses)
	}
}

var pagesJob = mpitest.Define("touch pages", func(r *mpitest.Rank, root string) {
	defer recordAccesses(r)()
	states := []*state{newState(r.World, false), newState(r.World, true)}
	for _, v := range variants(true) {
		if v.Layout == ckpt.LayoutNode {
			continue
		}
		store, dir := v.open(r, root)
		for _, s := range states {
			v.saveSteps(r, store, s, v.steps())
			r.Check(s.isIn(r, dir, v.steps()))
		}
		r.Check(store.Close())
	}
})

// An NFS client writes back whole cached pages, so of two nodes that write
// different bytes of a page, one loses them.
func TestNoPageHasTwoWriters(t *testing.T) {
	c := mpitest.Cluster{Nodes: []int{2, 1, 1}, RoundRobin: true, Disks: t.TempDir()}
	type page struct {
		path   string
		number int64
	}
	writers, faults, byMPI := map[page]int{}, map[string]string{}, 0
	ranks := mpitest.Reports[[]access](t, pagesJob.Run(t, c, t.TempDir()))
	for rank, accesses := range ranks {
		for _, op := range accesses {
			switch op.Kind {
			case faultfs.Read: // MPI-IO bypasses vfs, but a leader reads back exactly what it has written through MPI-IO.
				byMPI++
			case faultfs.Write:
			default:
				continue
			}
			for n := op.From / largestPage; n*largestPage < op.To; n++ {
				if other, written := writers[page{op.Path, n}]; written && other != rank {
					faults[op.Path] = fmt.Sprintf("ranks %d and %d write page %d", other, rank, n)
				}
				writers[page{op.Path, n}] = rank
			}
		}
	}
	// A client widens a write up to the size that it knows, so the one that
	// shortens the file must be the one to write its last page.
	for rank, accesses := range ranks {
		for _, op := range accesses {
			if last := (page{op.Path, (op.To - 1) / largestPage}); op.Kind == faultfs.Truncate && writers[last] != rank {
				faults[op.Path] = fmt.Sprintf("rank %d ends the file in a page of rank %d", rank, writers[last])
			}
		}
	}
	for path, fault := range faults {
		t.Errorf("%s: %s", path, fault)
	}
	if len(writers) == 0 || byMPI == 0 {
		t.Errorf("saw %d pages, and %d writes through MPI-IO", len(writers), byMPI)
	}
}

var tinyJob = mpitest.Define("tiny", func(r *mpitest.Rank, root string) {
	for _, v := range variants(false) {
		v.save(r, root, newState(r.World, false), 1)
	}
})

func TestOneLeaderNeedsNoPadding(t *testing.T) {
	root := t.TempDir()
	tinyJob.Run(t, mpitest.Cluster{Ranks: 2}, root)
	files := append(testkit.Glob(root, "*", "*", "*.dat"), testkit.Glob(root, "*", "*", "*.h5")...)
	if len(files) != len(testkit.Modes()) {
		t.Fatalf("found %v", files)
	}
	for _, path := range files {
		if data, err := os.ReadFile(path); err != nil || len(data) >= largestPage {
			t.Errorf("%s has %d bytes: %v", path, len(data), err)
		}
	}
}
