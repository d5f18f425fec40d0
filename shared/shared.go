// Package shared holds the layout in which all leaders write one file, and the
// parts that the HDF5 layout shares with it. Programs use package ckpt instead.
package shared

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/mpi"
	"github.com/ckpt-go/ckpt/mpiio"
)

// maxStripeCount bounds the default; Lustre lowers it to the targets it has.
const maxStripeCount = 128

// OneFile is the layout in which each leader writes its extent of one file.
type OneFile struct {
	// StripeSize and StripeCount spread a new Lustre file. A zero count means
	// one storage target for each leader.
	StripeSize  int64
	StripeCount int
	// Hints go to MPI-IO, and override the layout's own.
	Hints mpiio.Hints
	// Independent makes leaders write by themselves in the foreground too.
	Independent bool
}

// Begin implements stage.Layout.
func (l OneFile) Begin(a *stage.Attempt) (*stage.Transfer, error) {
	bound, err := a.Reserve(a.Bytes())
	if err != nil {
		return nil, err
	}
	var out stage.Output
	if a.Group.Leads() {
		out, err = l.open(a, bound)
	}
	if agreed := team.Agree(a.Group.All, err); agreed != nil {
		if out != nil && err == nil { // a rank has died since
			out.Abort()
		}
		return nil, agreed
	}
	if _, ok := out.(*collective); ok {
		return a.Run(out, a.Stage), nil
	}
	return a.Start(out, a.Stage), nil
}

// open is collective over the leaders, and fails on all or none.
func (l OneFile) open(a *stage.Attempt, bound int64) (stage.Output, error) {
	name := fmt.Sprintf("shared.%d.dat", a.Manifest.Sequence)
	handle, err := l.Create(a, name)
	if err != nil {
		return nil, err
	}
	f, err := Open(a, name)
	if handle != nil && err == nil && (a.Background || l.Independent || !failsCleanly(f)) {
		if err := Agree(a, handle.Close()); err != nil {
			f.Abort()
			return nil, err
		}
		handle = nil
	}
	// Sizes that are not known yet are packed as they come, if MPI is at hand.
	exact := !a.Compress && a.History == nil
	packed := handle != nil && !exact
	if err == nil && !packed {
		if err = l.reserve(f, bound, exact); err != nil {
			f.Abort()
		}
	}
	switch {
	case handle == nil:
		return f, err
	case err != nil:
		_ = handle.Close()
		return nil, err
	}
	return &collective{File: f, handle: handle, packed: packed}, nil
}

// failsCleanly reports whether a collective write that fails can be trusted to
// return on all leaders: MPI must be free to follow the hints against aggregation
// and, since users may override those, the file system must reserve space. It is
// collective over the leaders.
func failsCleanly(f *File) bool {
	leaders := f.a.Group.Leaders
	if leaders.Size() == 1 {
		return true
	}
	clean, err := team.Decide(leaders, func() (bool, error) {
		if mpiio.AlgorithmChosen() {
			return false, nil
		}
		if err := f.file.Allocate(0, 1); err != nil {
			return false, err
		}
		info, err := f.a.FS.Stat(f.file.Name())
		return err == nil && info.Size() > 0, err
	})
	return err == nil && clean
}

// reserve gives each leader an extent at the prefix sum of the bounds. Large
// extents start on a stripe, so that no two nodes contend for a stripe's lock.
func (l OneFile) reserve(f *File, bound int64, exact bool) error {
	length := bound
	if bound >= 8*l.StripeSize {
		length = vfs.RoundUp(bound, l.StripeSize)
	}
	leaders := f.a.Group.Leaders
	before, err := leaders.Exscan([]int64{length})
	if err != nil {
		return err
	}
	f.extent.Offset, f.extent.Length = before[0], bound
	if exact {
		// MPI-IO reports a full disk badly, if at all, so find out now.
		err = f.file.Allocate(before[0], bound)
	}
	return Agree(f.a, err)
}

// Create creates the named file in the attempt's directory with the layout's
// striping. It returns MPI's handle, or nil if MPI-IO cannot serve the file. It
// is collective over the leaders, and fails on all or none.
func (l OneFile) Create(a *stage.Attempt, name string) (*mpiio.File, error) {
	leaders, path := a.Group.Leaders, filepath.Join(a.Dir, name)
	comm := mpiteam.Comm(leaders)
	if comm != nil && mpi.FaultTolerant() {
		comm = nil // no revocation frees the ranks that wait inside MPI-IO for a dead one
	}
	if unfit := mpiio.CheckPath(path); comm == nil || unfit != nil {
		_, err := team.Decide(leaders, func() (struct{}, error) {
			if comm != nil {
				a.Log.Warn("ckpt: writing without MPI-IO and its striping hints", "reason", unfit)
			}
			f, err := a.FS.Open(path, vfs.Create)
			if err == nil {
				err = f.Close()
			}
			return struct{}{}, err
		})
		return nil, err
	}
	// An open that fails on some nodes alone can strand the others inside MPI.
	_, err := a.FS.Stat(a.Dir)
	if err := Agree(a, cmp.Or(err, checkSizeLimit(path))); err != nil {
		return nil, err
	}
	hints := mpiio.Striping(l.StripeSize, cmp.Or(l.StripeCount, min(leaders.Size(), maxStripeCount)))
	maps.Copy(hints, mpiio.Unaggregated()) // leaders are aggregators already
	maps.Copy(hints, l.Hints)
	done := a.Watchdog.Watch("MPI_File_open", path)
	handle, err := mpiio.Create(comm, path, hints)
	done()
	if err := Agree(a, explain(a.FS, path, err)); err != nil {
		return nil, err // closing is collective, so a handle that only some got is lost
	}
	return handle, nil
}

// checkSizeLimit refuses a limit on file sizes under which Open MPI 5 cannot write
// the small file of its shared pointer, and hangs in the open.
func checkSizeLimit(path string) error {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) == nil && limit.Cur < vfs.PageSize {
		return &fs.PathError{Op: "create", Path: path, Err: syscall.EFBIG}
	}
	return nil
}

// Agree is team.Agree over the leaders, naming ranks as the program numbers them.
func Agree(a *stage.Attempt, err error) error {
	return team.AgreeAs(a.Group.Leaders, a.Group.All.Rank(), err)
}
