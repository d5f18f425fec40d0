// Package hdf5 adds the layout in which a checkpoint is one ordinary HDF5 file,
// and lets [github.com/ckpt-go/ckpt.Store.Import] read the HDF5 and netCDF-4
// files of other programs. Import it for that effect:
//
//	import _ "github.com/ckpt-go/ckpt/shared/hdf5"
//
// It links libhdf5: the parallel build for the MPI in use or, with the build tag
// hdf5serial, the serial one. See docs/hdf5.md.
package hdf5

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

func init() {
	setup.HDF5Layout = func(t onefile.Tuning) stage.Layout { return oneFile{Tuning: t} }
	setup.OpenHDF5 = h5.Open
}

// A oneFile is the HDF5 layout. Its file has, in order:
//
//	the superblock and the root group
//	contiguous datasets, at offsets that every rank computes
//	the chunks of compressed and sparse datasets, packed as they come
//	the rest of HDF5's structure, which rank 0 builds in memory
//	the chunk index, which HDF5 ignores
type oneFile struct {
	onefile.Tuning
	// planned is the structure of a flush, if Plan could build it. Only rank 0's is filled in.
	planned *h5.Structure
}

// Begin implements stage.Layout. It is collective.
func (l oneFile) Begin(a *stage.Attempt, s stage.Stager) (stage.Transfer, error) {
	buffer, err := memory.Buffer(a.Group.All(), a.Buffer)
	if err != nil {
		return nil, err
	}
	a.Buffer = buffer
	p, err := newPlacement(a, l.planned != nil)
	if err != nil {
		return nil, err
	}
	if err := team.Agree(a.Group.All(), s.Widen(p.room)); err != nil {
		return nil, err
	}
	detached, err := p.sizeRing(s)
	if err != nil {
		return nil, err
	}
	if !a.Immutable && !detached {
		a.OnCaller = nil // the program waits for the structure
	}
	if a.OnCaller == nil && l.planned == nil && a.Group.All().Rank() == 0 {
		err = h5.Start()
	}
	if err := team.Agree(a.Group.All(), err); err != nil {
		return nil, err
	}
	w := &writer{placement: p, team: a.Group.All(), sources: a.Sources, edges: team.Outbox{}}
	var out stage.Output
	if a.Group.Leads() {
		w.out, err = l.open(p)
		out = w.out
	}
	if err := team.Agree(a.Group.All(), err); err != nil {
		if w.out != nil { // a rank has died since
			w.out.Abort()
		}
		return nil, err
	}
	if detached {
		return w.detach(s, out)
	}
	return s.Start(out, w.produce, false), nil
}

// Plan implements stage.Planner. The structure around contiguous datasets does not
// depend on their data, so Plan builds it, and the flush needs no libhdf5. For chunked
// datasets, Plan only checks that HDF5 can hold empty ones of the same names and types.
func (l oneFile) Plan(a *stage.Attempt) (stage.Layout, error) {
	arrays := slices.Clone(a.Manifest.Arrays)
	chunked := compresses(a) || slices.ContainsFunc(arrays, func(a layout.Array) bool { return a.Sparse })
	if chunked {
		for i := range arrays {
			arrays[i].Shape = make([]int, len(arrays[i].Shape))
		}
	} else {
		l.planned = new(h5.Structure)
	}
	if a.Group.All().Rank() != 0 {
		return l, nil
	}
	sets, err := h5.Datasets(arrays)
	if err != nil {
		return nil, err
	}
	p := &placement{sets: sets, arrays: make([]array, len(sets)), page: a.SharedPage()}
	for i := range sets {
		p.arrays[i] = array{Dataset: &sets[i], route: pooled}
	}
	p.place()
	structure, err := h5.Describe(a.Manifest, sets, p.end)
	if !chunked {
		*l.planned = structure
	}
	return l, err
}

// sizeRing reserves the ring, and reports whether the rounds are to run in the background.
// That takes a copy of the sources, which pays only if they compress. It is collective.
func (p *placement) sizeRing(s stage.Stager) (detached bool, err error) {
	all, bytes := p.a.Group.All(), p.staged
	if p.a.Background && p.compress {
		streamed := max(min(bytes, 2*p.window), int64(p.room))
		detached, err = team.All(all, all.Can().Concurrent && s.CanHold(streamed))
		if err != nil {
			return false, err
		}
		if detached {
			bytes = streamed
		}
	}
	_, err = s.Reserve(bytes)
	return detached, err
}

// open creates the file. It is collective over the leaders, and fails on all or none.
func (l oneFile) open(p *placement) (*output, error) {
	if err := l.Create(p.a, fileName); err != nil {
		return nil, err
	}
	f, err := onefile.Open(p.a, fileName)
	if err != nil {
		return nil, err
	}
	if p.a.Group.All().Rank() == 0 {
		// Without this, ext4 and XFS let only one direct write at a time extend it.
		err = p.a.Allocate(f.Descriptor(), 0, p.end)
	}
	if err := onefile.Agree(p.a, err); err != nil {
		f.Abort()
		return nil, err
	}
	return &output{File: f, a: p.a, planned: l.planned}, nil
}

// A writer is the state of one rank while it fills the file.
type writer struct {
	*placement
	team    team.Team
	sources []stage.Source
	out     *output // nil on all but leaders
	stream  stage.Stream

	edges     team.Outbox // the edges that wait to be sent to the owners of their pages
	edgeBytes int64

	// failure is the first error in reading a source. The rank still takes part in all
	// rounds. Only the goroutine that reads the sources sets it.
	failure error
}

// detach copies the sources, and leaves all else to the background, on a team of
// its own. It is collective.
func (w *writer) detach(s stage.Stager, out stage.Output) (_ stage.Transfer, err error) {
	if w.team, err = w.team.Split(0); err != nil {
		if out != nil {
			out.Abort()
		}
		return nil, err
	}
	w.sources, w.failure = s.Hold()
	return s.Start(out, func(stream stage.Stream) error { return cmp.Or(w.produce(stream), w.team.Free()) }, true), nil
}

// produce puts the caller's part of the file into the stream. It is collective.
func (w *writer) produce(s stage.Stream) error {
	w.stream = s
	describes := w.team.Rank() == 0
	if describes {
		// The program may use libhdf5 itself once the save returns.
		defer w.out.building.Wait()
	}
	if describes && !w.chunked {
		w.out.describe(w.sets, w.end, nil)
	}
	packer := packer{writer: w, end: w.end}
	if err := w.exchange(&packer); err != nil {
		return err
	}
	if w.chunked {
		extras, err := packer.gather()
		if err != nil {
			return err
		}
		if describes {
			w.out.describe(w.sets, packer.end, extras)
		}
	}
	return w.writeOwn()
}
