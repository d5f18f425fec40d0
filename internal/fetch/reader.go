package fetch

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// A reader uses these sizes unless its memory is capped lower.
const (
	readWorkers    = 3
	readRequest    = 2 << 20
	distantWorkers = 4
	distantRequest = 8 << 20
	messageBuffers = 6
	messageSize    = 1 << 20
)

// leastShared is the fewest bytes that a rank sends through shared memory.
const leastShared = 16 << 20

// A reader implements Reader, in four steps:
//
//  1. Each rank reads a part of the index, and lists its chunks in a directory that is
//     spread over the ranks. No rank sees the whole index.
//  2. Each rank sends the boxes that it wants to the directory ranks that may list them.
//  3. A directory rank then knows all who want a chunk, and picks one of them to read it.
//  4. That rank reads the chunk, and sends its pieces to the others.
type reader struct {
	team      team.Team
	src       *Source
	directory *Directory
	pipeline  *Pipeline
	workers   int // of the pipeline
	exchanger *grid.Exchanger
}

// NewReader returns the reader of a stored checkpoint. It reads the index, a part on each
// rank. A positive memory caps the reader's buffers, down to a few chunks. It is collective.
func NewReader(t team.Team, src *Source, memory int64) (Reader, error) {
	src.FS.Refresh(src.Dir)
	chunks, err := src.IndexPart(t.Rank(), t.Size())
	if err := team.Agree(t, err); err != nil {
		return nil, err
	}
	arrays := src.Manifest.Arrays
	directory, err := BuildDirectory(t, arrays, chunks)
	if err != nil {
		return nil, err
	}
	for i := range arrays {
		if err := src.CheckCells(i, layout.Whole(arrays[i].Shape), directory.Cells(i)); err != nil {
			return nil, team.Blame(0, err)
		}
	}
	workers, request, buffers := readWorkers, readRequest, messageBuffers
	if src.Distant() {
		workers, request = distantWorkers, distantRequest
	}
	if memory > 0 {
		workers = min(max(int(memory>>22), 1), workers)
		request = min(int(memory)/2/workers, request)
		buffers = min(max(int(memory)/4/messageSize, workers+1), buffers)
	}
	return &reader{t, src, directory, NewPipeline(src, workers, request), workers, grid.NewExchanger(t, arrays, buffers, messageSize)}, nil
}

func (r *reader) Read(wants []Want, whole []bool) error {
	m, err := r.directory.Match(r.team, wants)
	if err != nil {
		return err
	}
	if err := team.Agree(r.team, m.CheckWanted(whole)); err != nil {
		return err
	}
	tasks, err := m.Distribute(r.team, r.src.Holders)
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
func (r *reader) deliver(tasks []Task, wants []Want) ([]atomic.Int64, error) {
	filled := make([]atomic.Int64, len(wants))
	fill := func(want int, src grid.View, region layout.Box) {
		wants[want].Fill(src, region)
		filled[want].Add(int64(region.Len()))
	}
	rank := r.team.Rank()
	var readErr error
	send := func(senders []grid.Sender) {
		readErr = r.pipeline.Run(tasks, func(worker int, t *Task, chunk grid.View) {
			for p := range t.Pieces() {
				if p.Rank == rank {
					fill(p.Want, chunk, p.Box)
				} else {
					grid.Copy(senders[worker].Add(p.Rank, t.Array, p.Want, p.Box), chunk, p.Box)
				}
			}
		})
	}
	receive := func(_, want int, piece grid.View) { fill(want, piece, piece.Box) }
	end, err := r.exchanger.Share(r.peersOf(tasks))
	if err != nil {
		return nil, err
	}
	defer end()
	if err := r.exchanger.Run(r.workers, send, receive); err != nil {
		return nil, err
	}
	return filled, team.Agree(r.team, readErr)
}

// peersOf returns the other ranks that want pieces of the tasks' chunks, or none if they want too
// little to be worth setting up shared memory.
func (r *reader) peersOf(tasks []Task) []int {
	peers, bytes := map[int]bool{}, 0
	for i := range tasks {
		size := r.src.Manifest.Arrays[tasks[i].Array].Type.Size
		for p := range tasks[i].Pieces() {
			if p.Rank != r.team.Rank() {
				peers[p.Rank], bytes = true, bytes+p.Box.Len()*size
			}
		}
	}
	if bytes < leastShared {
		return nil
	}
	return slices.Collect(maps.Keys(peers))
}

// checkFilled returns an error unless a want may be left with so many cells.
func (r *reader) checkFilled(w *Want, cells int) error {
	if a := &r.src.Manifest.Arrays[w.Array]; a.Sparse && cells < w.Box.Len() && !w.Holes {
		return errs.Mismatch("variable %q: only %d of the %d cells in %v were saved; mark it Sparse to leave the others as they are", a.Name, cells, w.Box.Len(), w.Box)
	}
	return r.src.CheckCells(w.Array, w.Box, cells)
}

func (r *reader) Verify() error {
	tasks, err := r.directory.MatchAll().Distribute(r.team, r.src.Holders)
	if err != nil {
		return err
	}
	return team.Agree(r.team, r.pipeline.Run(tasks, func(int, *Task, grid.View) {}))
}
