// Package shared is the layout in which all leaders write one file. Programs
// choose it with ckpt.LayoutShared, and need not import it.
package shared

import (
	"cmp"

	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// OneFile is the layout in which each leader writes its extent of one file.
type OneFile struct {
	Tuning onefile.Tuning
	// Independent makes each leader write without MPI-IO in a foreground save, as it
	// does in a background one.
	Independent bool
}

// Begin starts to write a checkpoint. It is collective, and only the library can call it.
func (l OneFile) Begin(a *stage.Attempt, s stage.Stager) (stage.Transfer, error) {
	// Unless it is exact, the bound on a leader's bytes can be far above what is written.
	exact := a.Uncompressed() && !a.Manifest.Incremental
	bound, err := s.Reserve(a.Bytes())
	if err != nil {
		return nil, err
	}
	var out stage.Output
	if a.Group.Leads() {
		out, err = l.open(a, bound, exact)
	}
	if agreed := team.Agree(a.Group.All(), err); agreed != nil {
		if out != nil && err == nil { // a rank has died since
			out.Abort()
		}
		return nil, agreed
	}
	if !a.Background && !l.Independent { // Members have no output to go by, and must do as their leader does.
		return s.Run(out), nil
	}
	return s.Pack(out), nil
}

// open creates the file, and returns a leader's output for at most bound bytes. It is
// collective over the leaders, and fails on all or none.
func (l OneFile) open(a *stage.Attempt, bound int64, exact bool) (_ stage.Output, err error) {
	name := onefile.SharedName(a.Manifest.Sequence)
	var handle team.File
	if io, ok := a.Group.Leaders().(team.CollectiveIO); ok && !a.Background && !l.Independent {
		handle, err = l.Tuning.CreateCollective(a, io, name)
	} else {
		err = l.Tuning.Create(a, name)
	}
	if err != nil {
		return nil, err
	}
	f, err := onefile.Open(a, name)
	// Leaders that write collectively can agree on offsets as the data comes, which leaves no gaps.
	packed := handle != nil && !exact
	if err == nil && !packed {
		err = l.reserve(a, f, bound, exact, handle != nil)
		if err != nil {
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

// reserve gives each leader an extent at the prefix sum of the bounds. Extents
// start on a page and, if they are large on average, on a stripe, so that no two
// nodes contend for its lock.
func (l OneFile) reserve(a *stage.Attempt, f *onefile.File, bound int64, exact, collective bool) error {
	leaders, total, unit := a.Group.Leaders(), []int64{bound}, a.SharedPage()
	if err := leaders.Allreduce(total, team.Sum); err != nil {
		return err
	}
	if total[0]/int64(leaders.Size()) >= 8*l.Tuning.StripeSize {
		unit = cmp.Or(l.Tuning.StripeSize, unit)
	}
	before, err := leaders.Exscan([]int64{vfs.RoundUp(bound, unit)})
	if err != nil {
		return err
	}
	f.Extent.Offset, f.Extent.Length = before[0], bound
	switch {
	case collective: // MPI-IO reports a full disk badly, if at all, so find out now.
		err = f.Descriptor().Allocate(before[0], bound)
	case exact:
		err = a.Allocate(f.Descriptor(), before[0], bound)
	case leaders.Rank() == leaders.Size()-1:
		// Allocated space is faster to write, but only the last extent gives back what it
		// has not used. The data may need far less, so only a write can tell a full disk.
		_ = a.Allocate(f.Descriptor(), before[0], bound)
	}
	return onefile.Agree(a, err)
}
