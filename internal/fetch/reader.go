package fetch

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/plan"
	"github.com/ckpt-go/ckpt/internal/team"
)

// What a reader uses unless its memory is capped lower.
const (
	readWorkers    = 3
	readRequest    = 2 << 20
	messageBuffers = 12
	messageSize    = 1 << 20
)

// A Reader restores boxes of one checkpoint on a team. Its methods are
// collective, and return the same error on every rank.
type Reader struct {
	team      team.Team
	src       *Source
	directory *plan.Directory
	pipeline  *Pipeline
	buffers   chan []byte // for messages; waiting for one holds the readers back
}

// Open reads the checkpoint's index, a share on each rank. A positive memory
// caps the reader's buffers, down to a few chunks.
func Open(t team.Team, src *Source, memory int64) (*Reader, error) {
	src.FS.Refresh(src.Dir)
	chunks, err := src.IndexShare(t.Rank(), t.Size())
	if err := team.Agree(t, err); err != nil {
		return nil, err
	}
	directory, err := plan.Build(t, src.Manifest.Arrays, chunks)
	if err != nil {
		return nil, err
	}
	for i, a := range src.Manifest.Arrays {
		// Callers allocate by the shapes, so those must be true.
		if n := directory.Cells(i); n != a.Len() && !a.Sparse {
			return nil, team.Blame(0, errs.Corrupt("%s: variable %q: the index lists %d of %d cells", src.Dir, a.Name, n, a.Len()))
		}
	}
	workers, request, buffers := readWorkers, readRequest, messageBuffers
	if memory > 0 {
		workers = min(max(int(memory>>22), 1), workers)
		request = min(int(memory)/2/workers, request)
		buffers = min(max(int(memory)/4/messageSize, workers+1), buffers)
	}
	r := &Reader{team: t, src: src, directory: directory, pipeline: NewPipeline(src, workers, request), buffers: make(chan []byte, buffers)}
	for range buffers {
		r.buffers <- nil
	}
	return r, nil
}

// BlockShare returns which blocks of a section a rank loads, given the number of
// blocks before the section and in all sections. Blocks are dealt in order, so
// that each rank opens few files.
func BlockShare(before, blocks, total, rank, ranks int) (lo, hi int) {
	lo, hi = rank*total/ranks, (rank+1)*total/ranks
	return min(max(lo-before, 0), blocks), min(max(hi-before, 0), blocks)
}

// IndexShare returns the chunks in a rank's share of the index. It is local.
func (s *Source) IndexShare(rank, ranks int) (chunks []format.Chunk, _ error) {
	before, total := 0, 0
	for _, section := range s.Manifest.Index {
		total += section.Ranks
	}
	for i, section := range s.Manifest.Index {
		lo, hi := BlockShare(before, section.Ranks, total, rank, ranks)
		before += section.Ranks
		if s.Holders != nil {
			if able := s.Holders(section.File); able != nil {
				lo, hi = 0, 0
				if at := slices.Index(able, rank); at >= 0 {
					lo, hi = team.Share(section.Ranks, len(able), at)
				}
			}
		}
		if lo == hi {
			continue
		}
		err := s.Blocks(i, lo, hi, func(block []format.Chunk) error {
			chunks = append(chunks, block...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return chunks, nil
}

// Read fills the wants of all ranks, reading each chunk once. It is ErrMismatch
// if stored cells of an array marked in whole, which is the same on every rank
// and may be nil, are wanted by no rank.
func (r *Reader) Read(wants []Want, whole []bool) error {
	boxes := make([]plan.Want, len(wants))
	for i, w := range wants {
		boxes[i] = plan.Want{Array: w.Array, Box: w.Box}
	}
	tasks, err := r.directory.Plan(r.team, boxes, whole, r.src.Holders)
	if err != nil {
		return err
	}
	d := newDelivery(r, wants)
	out := make(chan team.Message, cap(r.buffers))
	var readErr error
	go func() {
		defer close(out)
		readErr = d.send(tasks, out)
	}()
	var receiveErr error
	if err := r.team.Exchange(out, func(_ int, message []byte) { receiveErr = cmp.Or(receiveErr, d.receive(message)) }); err != nil {
		return err
	}
	if err := team.Agree(r.team, cmp.Or(readErr, receiveErr)); err != nil {
		return err
	}
	return team.Agree(r.team, d.checkFilled())
}

// Verify reads and checks every chunk.
func (r *Reader) Verify() error {
	tasks, err := r.directory.PlanAll(r.team, r.src.Holders)
	if err != nil {
		return err
	}
	return team.Agree(r.team, r.pipeline.Run(tasks, func(int, *plan.Task, []byte) {}))
}
