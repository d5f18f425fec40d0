// Package shared is the layout in which all leaders write one file. Programs
// choose it with ckpt.LayoutShared, and need not import it.
package shared

import (
	"fmt"

	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// OneFile is the layout in which each leader writes its extent of one file.
type OneFile struct {
	Tuning onefile.Tuning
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
	handle, err := l.Tuning.Create(a, name)
	if err != nil {
		return nil, err
	}
	f, err := onefile.Open(a, name)
	if handle != nil && err == nil && (a.Background || l.Independent || !failsCleanly(a, f)) {
		if err := onefile.Agree(a, handle.Close()); err != nil {
			f.Abort()
			return nil, err
		}
		handle = nil
	}
	// Sizes that are not known yet are packed as they come, if MPI is at hand.
	exact := !a.Compress && a.History == nil
	packed := handle != nil && !exact
	if err == nil && !packed {
		if err = l.reserve(a, f, bound, exact); err != nil {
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
	return &collective{File: f, a: a, handle: handle, packed: packed}, nil
}

// failsCleanly reports whether a collective write that fails can be trusted to
// return on all leaders: MPI must be free to follow the hints against aggregation
// and, since users may override those, the file system must reserve space. It is
// collective over the leaders.
func failsCleanly(a *stage.Attempt, f *onefile.File) bool {
	leaders := a.Group.Leaders
	if leaders.Size() == 1 {
		return true
	}
	clean, err := team.Decide(leaders, func() (bool, error) {
		if onefile.AggregationForced() {
			return false, nil
		}
		if err := f.Descriptor().Allocate(0, 1); err != nil {
			return false, err
		}
		info, err := a.FS.Stat(f.Descriptor().Name())
		return err == nil && info.Size() > 0, err
	})
	return err == nil && clean
}

// reserve gives each leader an extent at the prefix sum of the bounds. Large
// extents start on a stripe, so that no two nodes contend for a stripe's lock.
func (l OneFile) reserve(a *stage.Attempt, f *onefile.File, bound int64, exact bool) error {
	length := bound
	if bound >= 8*l.Tuning.StripeSize {
		length = vfs.RoundUp(bound, l.Tuning.StripeSize)
	}
	leaders := a.Group.Leaders
	before, err := leaders.Exscan([]int64{length})
	if err != nil {
		return err
	}
	f.Extent.Offset, f.Extent.Length = before[0], bound
	if exact {
		// MPI-IO reports a full disk badly, if at all, so find out now.
		err = f.Descriptor().Allocate(before[0], bound)
	}
	return onefile.Agree(a, err)
}
