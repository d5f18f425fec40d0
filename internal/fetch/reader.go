package fetch

import (
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// A Reader uses these sizes unless its memory is capped lower.
const (
	readWorkers    = 3
	readRequest    = 2 << 20
	messageBuffers = 12
	messageSize    = 1 << 20
)

// A Want asks for a box of an array. The box lies within the array's shape. Planning
// and the checks of boxes look only at Array and Box.
type Want struct {
	Array   int
	Box     layout.Box
	Into    grid.View       // the memory to fill, which holds Box
	Convert *elem.Converter // from the stored type; nil if it is the same
	Holes   bool            // cells that were not stored are left as they are
}

// Dense returns the want of a box whose elements, of the given size, fill dst.
func Dense(dst []byte, array int, box layout.Box, size int) Want {
	return Want{Array: array, Box: box, Into: grid.View{Data: dst, Box: box, Elem: size}}
}

// Fill copies region from stored elements into the want's memory.
func (w *Want) Fill(src grid.View, region layout.Box) {
	if w.Convert == nil {
		grid.Copy(w.Into, src, region)
	} else {
		grid.Runs(w.Into, src, region, w.Convert.Convert)
	}
}

// A Reader restores boxes of one checkpoint on a team. Its methods are
// collective, and return the same error on every rank.
type Reader struct {
	team      team.Team
	src       *Source
	directory *Directory
	pipeline  *Pipeline
	exchanger *grid.Exchanger
}

// Open reads the checkpoint's index, a part on each rank. A positive memory caps the
// reader's buffers, down to a few chunks. It is collective.
func Open(t team.Team, src *Source, memory int64) (*Reader, error) {
	src.FS.Refresh(src.Dir)
	chunks, err := src.IndexPart(t.Rank(), t.Size())
	if err := team.Agree(t, err); err != nil {
		return nil, err
	}
	arrays := src.Manifest.Arrays
	directory, err := buildDirectory(t, arrays, chunks)
	if err != nil {
		return nil, err
	}
	for i := range arrays {
		if err := src.CheckCells(i, layout.Whole(arrays[i].Shape), directory.cells(i)); err != nil {
			return nil, team.Blame(0, err)
		}
	}
	workers, request, buffers := readWorkers, readRequest, messageBuffers
	if memory > 0 {
		workers = min(max(int(memory>>22), 1), workers)
		request = min(int(memory)/2/workers, request)
		buffers = min(max(int(memory)/4/messageSize, workers+1), buffers)
	}
	return &Reader{t, src, directory, NewPipeline(src, workers, request), grid.NewExchanger(t, arrays, buffers, messageSize)}, nil
}

// Read fills the wants of all ranks, and reads each chunk at most once. Whole, which is
// the same on every rank and may be nil, marks the arrays that must be read in full. It is
// ErrMismatch if no rank wants some of their stored cells.
func (r *Reader) Read(wants []Want, whole []bool) error {
	m, err := r.directory.match(r.team, wants)
	if err != nil {
		return err
	}
	if err := team.Agree(r.team, m.CheckWanted(whole)); err != nil {
		return err
	}
	tasks, err := m.distribute(r.team, r.src.Holders)
	if err != nil {
		return err
	}
	filled, err := r.deliver(tasks, wants)
	if err != nil {
		return err
	}
	for i := 0; i < len(wants) && err == nil; i++ {
		err = r.checkFilled(&wants[i], int(filled[i].Load()))
	}
	return team.Agree(r.team, err)
}

// deliver reads the chunks of the caller's tasks, and sends their pieces to the ranks
// that want them. It returns how many cells each of the caller's wants has received.
func (r *Reader) deliver(tasks []Task, wants []Want) ([]atomic.Int64, error) {
	filled := make([]atomic.Int64, len(wants))
	fill := func(want int, src grid.View, region layout.Box) {
		wants[want].Fill(src, region)
		filled[want].Add(int64(region.Len()))
	}
	rank := r.team.Rank()
	var readErr error
	send := func(senders []grid.Sender) {
		readErr = r.pipeline.Run(tasks, func(worker int, t *Task, chunk grid.View) {
			for _, p := range t.Pieces {
				if p.Rank == rank {
					fill(p.Want, chunk, p.Box)
				} else {
					grid.Copy(senders[worker].Add(p.Rank, t.Array, p.Want, p.Box), chunk, p.Box)
				}
			}
		})
	}
	receive := func(_, want int, piece grid.View) { fill(want, piece, piece.Box) }
	if err := r.exchanger.Run(len(r.pipeline.workers), send, receive); err != nil {
		return nil, err
	}
	return filled, team.Agree(r.team, readErr)
}

// checkFilled returns an error unless a want may be left with so many cells.
func (r *Reader) checkFilled(w *Want, cells int) error {
	if a := &r.src.Manifest.Arrays[w.Array]; a.Sparse && cells < w.Box.Len() && !w.Holes {
		return errs.Mismatch("variable %q: only %d of the %d cells in %v were saved; mark it Sparse to leave the others as they are", a.Name, cells, w.Box.Len(), w.Box)
	}
	return r.src.CheckCells(w.Array, w.Box, cells)
}

// Verify reads every chunk and checks it against its checksums.
func (r *Reader) Verify() error {
	m := r.directory.NewMatch()
	for _, list := range r.directory.lists {
		for i := range list.chunks {
			m.wanted = append(m.wanted, &list.chunks[i])
		}
	}
	tasks, err := m.distribute(r.team, r.src.Holders)
	if err != nil {
		return err
	}
	return team.Agree(r.team, r.pipeline.Run(tasks, func(int, *Task, grid.View) {}))
}
