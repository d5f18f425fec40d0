// Package filesystems tests the library on the file systems and page sizes in which
// clusters differ, above all NFS, and the settings that adapt the library to them.
package filesystems

import (
	"cmp"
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

// A variant is a mode, with settings that change where or by whom bytes are written.
type variant struct {
	testkit.Mode
	setting string
	opts    ckpt.Options
}

func (v variant) String() string { return v.Mode.String() + "-" + v.setting }

// variants returns every mode with its default settings. With withSettings, it adds a
// variant for each setting that affects the mode. The job's nodes must have disks.
func variants(withSettings bool) (all []variant) {
	for _, m := range testkit.Modes() {
		add := func(setting string, applies bool, opts ckpt.Options) {
			opts.Layout, opts.Compress, opts.Logger = m.Layout, m.Compress, silent
			opts.Collective = cmp.Or(opts.Collective, m.Options().Collective)
			if applies {
				all = append(all, variant{m, setting, opts})
			}
		}
		add("plain", true, ckpt.Options{})
		add("incremental", withSettings && m.Layout != ckpt.LayoutHDF5, ckpt.Options{Incremental: ckpt.On})
		add("flushed", withSettings && !m.Background, ckpt.Options{LocalDir: os.Getenv(mpitest.DiskEnv)})
		add("independent", withSettings && m.Layout == ckpt.LayoutShared && !m.Background, ckpt.Options{Collective: ckpt.Off})
		add("streamed", withSettings && m.Layout != ckpt.LayoutNode, ckpt.Options{Buffer: 200 << 10, Direct: ckpt.Off})
		add("ungrouped", withSettings && m.Layout != ckpt.LayoutNode && !m.Background, ckpt.Options{GroupSize: 1})
	}
	return all
}

// A state is a rank's part of several arrays, which together reach a file by every code
// path. The boundaries between the ranks' parts never fall on a page boundary.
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

// steps returns the number of saves that exercise the variant. An incremental
// save needs an earlier one to refer to.
func (v variant) steps() int {
	if v.opts.Incremental == ckpt.On {
		return 2
	}
	return 1
}

// open opens a new store under root, and returns it with its directory.
func (v variant) open(r *mpitest.Rank, root string) (*ckpt.Store, string) {
	dir := filepath.Join(root, v.String())
	return testkit.Open(r, dir, v.opts), dir
}

// saveSteps saves the steps from 1 to last, and brings each to the main directory.
func (v variant) saveSteps(r *mpitest.Rank, store *ckpt.Store, s *state, last int) {
	for step := 1; step <= last; step++ {
		r.Check(errors.Join(v.Save(store, step, s.at(step)...), store.Flush()))
	}
}

// save saves the steps from 1 to last into a new store under root, and returns its directory.
func (v variant) save(r *mpitest.Rank, root string, s *state, last int) string {
	store, dir := v.open(r, root)
	v.saveSteps(r, store, s, last)
	r.Check(store.Close())
	return dir
}

// holds returns an error unless the main directory restores the given step. The last
// rank also verifies the parts of the checkpoint that a restore does not read.
func (s *state) holds(r *mpitest.Rank, dir string, step int) error {
	store := testkit.Open(r, dir, ckpt.Options{ReadOnly: true, Logger: silent})
	return errors.Join(s.restores(store, step), store.Close(), verify(r, dir))
}

// verify checks every byte of the newest checkpoint in dir. Only the last rank does so.
func verify(r *mpitest.Rank, dir string) error {
	if r.World.Rank() < r.World.Size()-1 {
		return nil
	}
	c, err := restart.Open(dir)
	if err != nil {
		return err
	}
	return c.Verify()
}

// isIn is like holds, but each rank reads its own part without MPI, which is much faster.
func (s *state) isIn(r *mpitest.Rank, dir string, step int) error {
	c, err := restart.Open(dir)
	if err != nil {
		return err
	}
	read := func(f *testkit.Field, step int) error {
		clear(f.Data)
		return errors.Join(restart.Read(f.Data, c, f.Name, f.Box), f.Check(step))
	}
	err = read(s.fixed, 0)
	for _, f := range append(s.changing, s.sparse) {
		err = errors.Join(err, read(f, step))
	}
	return errors.Join(err, verify(r, dir))
}
