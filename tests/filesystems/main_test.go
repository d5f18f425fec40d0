// Package sites tests what differs between clusters: file systems, NFS above all,
// page sizes, and the settings that suit the library to them.
package sites

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
	"github.com/ckpt-go/ckpt/restart"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

var silent = slog.New(slog.DiscardHandler)

// A way is a mode, with settings that change where or by whom bytes are written.
type way struct {
	testkit.Mode
	twist string
	opts  ckpt.Options
}

func (w way) String() string { return w.Mode.String() + "-" + w.twist }

// ways returns every mode as it is and, with twisted, with each setting that bears
// on it. The job's nodes need disks.
func ways(twisted bool) (all []way) {
	for _, m := range testkit.Modes() {
		add := func(twist string, applies bool, opts ckpt.Options) {
			if opts.Layout, opts.Compress, opts.Logger = m.Layout, m.Compress, silent; applies {
				all = append(all, way{m, twist, opts})
			}
		}
		add("plain", true, ckpt.Options{})
		add("incremental", twisted && m.Layout != ckpt.LayoutHDF5, ckpt.Options{Incremental: ckpt.On})
		add("flushed", twisted && !m.Background, ckpt.Options{LocalDir: os.Getenv(mpitest.DiskEnv)})
		add("independent", twisted && m.Layout == ckpt.LayoutShared && !m.Background, ckpt.Options{Collective: ckpt.Off})
		add("streamed", twisted && m.Layout != ckpt.LayoutNode, ckpt.Options{Buffer: 200 << 10, Direct: ckpt.Off})
		add("ungrouped", twisted && m.Layout != ckpt.LayoutNode && !m.Background, ckpt.Options{GroupSize: 1})
	}
	return all
}

// A state is a rank's part of arrays that between them take every route into a
// file, and that no split cuts at a page.
type state struct {
	changing []*testkit.Field
	fixed    *testkit.Field // which an incremental save leaves out
	sparse   *testkit.Field
}

// newState returns a few kilobytes or, if large, about a megabyte for each rank.
func newState(comm *mpi.Comm, large bool) *state {
	rank, ranks := comm.Rank(), comm.Size()
	s := &state{
		changing: []*testkit.Field{testkit.SplitField("small", comm, 23, 17)},
		fixed:    testkit.SplitField("fixed", comm, 701*ranks),
		sparse:   testkit.NewField("sparse", []int{1 << 20, 1 << 20}, layout.Box{Offset: []int{1001 * rank, 5}, Size: []int{9, 31 + rank}}),
	}
	if large {
		columns := func(name string, rows, width int) *testkit.Field {
			return testkit.NewField(name, []int{rows, width * ranks}, layout.Box{Offset: []int{0, width * rank}, Size: []int{rows, width}})
		}
		s.changing = append(s.changing, columns("long runs", 2, 33_001), columns("short runs", 301, 131))
	}
	return s
}

func (s *state) vars() []ckpt.Var {
	vars := []ckpt.Var{s.fixed.Var(), s.sparse.Var().Sparse()}
	for _, f := range s.changing {
		vars = append(vars, f.Var())
	}
	return vars
}

func (s *state) at(step int) []ckpt.Var {
	s.fixed.At(0)
	for _, f := range append(s.changing, s.sparse) {
		f.At(step)
	}
	return s.vars()
}

// restores returns an error unless the store restores exactly the given step.
func (s *state) restores(store *ckpt.Store, want int) error {
	s.at(want + 1)
	clear(s.fixed.Data)
	step, err := store.Restore(s.vars()...)
	if err != nil {
		return err
	}
	if step != want {
		return fmt.Errorf("restored step %d, want %d", step, want)
	}
	for _, f := range append(s.changing, s.sparse) {
		err = errors.Join(err, f.Check(step))
	}
	return errors.Join(err, s.fixed.Check(0))
}

// save saves the steps from 1 on into a new store under root, and returns its directory.
func (w way) save(r *mpitest.Rank, root string, s *state, steps int) (dir string) {
	dir = filepath.Join(root, w.String())
	store := testkit.Open(r, dir, w.opts)
	for step := 1; step <= steps; step++ {
		r.Check(errors.Join(w.Save(store, step, s.at(step)...), store.Flush()))
	}
	r.Check(store.Close())
	return dir
}

// holds returns an error unless the main directory restores the given step and,
// as the last rank sees it, is whole in the parts that a restore does not read too.
func (s *state) holds(r *mpitest.Rank, dir string, step int) error {
	store := testkit.Open(r, dir, ckpt.Options{ReadOnly: true, Logger: silent})
	if err := errors.Join(s.restores(store, step), store.Close()); err != nil || r.World.Rank() < r.World.Size()-1 {
		return err
	}
	c, err := restart.Open(dir)
	if err != nil {
		return err
	}
	return c.Verify()
}
