// Package testkit holds what the tests of whole jobs share: the modes that every
// scenario runs in, and state whose every value is known.
package testkit

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/transcript"
	"github.com/ckpt-go/ckpt/mpi"
	_ "github.com/ckpt-go/ckpt/shared/hdf5" // the HDF5 layout
)

// Layouts lists every layout.
var Layouts = []ckpt.Layout{ckpt.LayoutNode, ckpt.LayoutShared, ckpt.LayoutHDF5}

// A Mode is one way to save.
type Mode struct {
	Layout     ckpt.Layout
	Compress   ckpt.Compression
	Background bool
}

// Modes returns the modes that a scenario runs in under MPI. Those are all of them if the
// variable TESTKIT_MODES is "all". Otherwise they are one for each way in which a layout uses
// MPI or libhdf5, since the tests that run in process have the other combinations.
func Modes() []Mode {
	if os.Getenv("TESTKIT_MODES") == "all" {
		return AllModes()
	}
	return []Mode{
		{ckpt.LayoutNode, ckpt.CompressZstd, true}, {ckpt.LayoutShared, ckpt.CompressNone, false},
		{ckpt.LayoutHDF5, ckpt.CompressNone, false}, {ckpt.LayoutHDF5, ckpt.CompressZstd, true},
	}
}

// AllModes returns every combination.
func AllModes() (modes []Mode) {
	for _, l := range Layouts {
		for _, c := range []ckpt.Compression{ckpt.CompressNone, ckpt.CompressZstd} {
			modes = append(modes, Mode{l, c, false}, Mode{l, c, true})
		}
	}
	return modes
}

// String returns a name that suits a directory.
func (m Mode) String() string {
	if m.Background {
		return fmt.Sprintf("%s-%s-async", m.Layout, m.Compress)
	}
	return fmt.Sprintf("%s-%s", m.Layout, m.Compress)
}

// Dir returns the mode's own store under root.
func (m Mode) Dir(root string) string { return filepath.Join(root, m.String()) }

// Options returns the options of the mode. A shared file is written through MPI-IO in the
// foreground, since the background modes have the plain writes.
func (m Mode) Options() ckpt.Options {
	return ckpt.Options{Layout: m.Layout, Compress: m.Compress, Collective: ckpt.On}
}

// Save saves in the mode's way, and waits until the store is at rest.
func (m Mode) Save(s *ckpt.Store, step int, vars ...ckpt.Var) error {
	save := s.Save
	if m.Background {
		save = s.SaveAsync
	}
	if err := save(step, vars...); err != nil {
		return err
	}
	return s.Wait()
}

// Open opens a store or fails the job.
func Open(r *mpitest.Rank, dir string, opts ckpt.Options) *ckpt.Store {
	r.Helper()
	s, err := ckpt.Open(dir, opts)
	r.Check(err)
	return s
}

// OnFirst runs body on the first n ranks, as a smaller job, and waits for it.
func OnFirst(r *mpitest.Rank, n int, body func(*mpi.Comm)) {
	r.Helper()
	comm, err := r.World.Split(min(r.World.Rank()/n, 1), 0)
	r.Check(err)
	if r.World.Rank() < n {
		body(comm)
	}
	r.Check(errors.Join(comm.Free(), r.World.Barrier()))
}

// Once runs body on rank 0 while the others wait.
func Once(r *mpitest.Rank, body func()) {
	r.Helper()
	r.Check(r.World.Barrier())
	if r.World.Rank() == 0 {
		body()
	}
	r.Check(r.World.Barrier())
}

// SameError fails the job unless all ranks of comm have an error with the same
// text, which matches target, if that is not nil, and contains the given parts.
func SameError(r *mpitest.Rank, comm *mpi.Comm, err, target error, parts ...string) {
	r.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		r.Fatalf("got error %v, want %v with %q", err, target, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			r.Fatalf("error %q does not contain %q", err, part)
		}
	}
	mine := format.Checksum([]byte(err.Error()))
	all, failure := mpi.Allgather(comm, []format.Sum{mine})
	r.Check(failure)
	if all[0] != mine {
		r.Fatalf("error %q differs from rank 0's", err)
	}
}

// A Log collects what a store logs.
type Log struct{ transcript.Buffer }

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Glob returns the paths that match the joined elements.
func Glob(elements ...string) []string {
	paths, _ := filepath.Glob(filepath.Join(elements...)) // a bad pattern matches nothing
	return paths
}

// Flip inverts one bit of the byte at offset, which counts from the end of the
// file if it is negative. Doing so again repairs it.
func Flip(path string, offset int64) (err error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if offset < 0 {
		offset += info.Size()
	}
	var b [1]byte
	if _, err := f.ReadAt(b[:], offset); err != nil {
		return err
	}
	b[0] ^= 4
	_, err = f.WriteAt(b[:], offset)
	return err
}
