package stage

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/arena"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	// writers is the number of requests that a leader keeps in flight.
	writers = 8
	// Segments up to smallSegment are written together, up to batchSize.
	smallSegment = 128 << 10
	batchSize    = 1 << 20
)

// A Segment is a run of chunks in some member's ring, ready to be written.
type Segment struct {
	Data []byte
	// Offset is its place in the file. If it is Anywhere, the output chooses
	// one, and Data is padded to vfs.PageSize.
	Offset int64
	slot   *arena.Slot
}

// Done gives the segment's memory back to its rank, along with its offset.
func (s *Segment) Done() {
	s.slot.Offset = s.Offset
	s.slot.Set(arena.Written)
}

// An Output is a leader's file during one attempt.
type Output interface {
	// Drain writes segments until the channel closes. It calls Done for each,
	// also after a failure, so that no rank is left waiting.
	Drain(segments <-chan *Segment) error
	// Seal appends the group's section of the index, makes the file durable and
	// closes it. It is collective over the leaders, and may fail on some alone.
	Seal(section []byte) (Sealed, error)
	// Abort releases what a failed attempt holds, in place of Seal. It is local.
	Abort()
}

// Sealed describes a finished output.
type Sealed struct {
	Name  string
	Size  int64
	Index int64 // the offset of the section
	// Shared says that all leaders wrote this one file.
	Shared bool
}

// segments returns the segments of all members as they become ready. It sets
// deserted if some will never come.
func (g *Group) segments(deserted *atomic.Bool) <-chan *Segment {
	ready := make(chan *Segment)
	var watchers sync.WaitGroup
	for _, ring := range append([]*arena.Ring{g.ring}, g.others...) {
		watchers.Go(func() {
			for n := 0; ; n++ {
				slot := ring.Slot(n)
				if !g.await(ring, slot, arena.Ready) {
					deserted.Store(true)
					return
				}
				if slot.Length == 0 {
					slot.Set(arena.Free)
					return
				}
				slot.Set(arena.Taken)
				ready <- &Segment{Data: ring.Data()[slot.Position:][:slot.Length], Offset: slot.Offset, slot: slot}
			}
		})
	}
	go func() {
		watchers.Wait()
		close(ready)
	}()
	return ready
}

// Discard drains segments without writing them.
func Discard(segments <-chan *Segment) {
	for s := range segments {
		s.Done()
	}
}

// Write drains segments into f, several at a time. Those that may go anywhere
// are packed into the given extent of f; Write returns where they end.
func Write(f vfs.File, segments <-chan *Segment, extent format.Extent) (end int64, _ error) {
	writing, failed := errgroup.WithContext(context.Background())
	writing.SetLimit(writers)
	write := func(data []byte, offset int64, done func()) {
		writing.Go(func() error {
			defer done()
			if failed.Err() != nil {
				return nil
			}
			return vfs.WriteFull(f, data, offset)
		})
	}
	// Small segments are copied together, since a request to a file server costs
	// more than the copy. The batch ends at end.
	var batch []byte
	spare := make(chan []byte, 2)
	spare <- nil
	spare <- nil
	end = extent.Offset
	flush := func() {
		if full := batch; len(full) > 0 {
			write(full, end-int64(len(full)), func() { spare <- full[:0] })
			batch = nil
		}
	}
	// Each request starts on a page of this node, or it could not be direct.
	align := func() { end = vfs.RoundUp(end, int64(vfs.NodePageSize)) }
	var overflow error
	for s := range segments {
		n := int64(len(s.Data))
		switch {
		case s.Offset != Anywhere:
			write(s.Data, s.Offset, s.Done)
		case vfs.RoundUp(end, int64(vfs.NodePageSize))+n > extent.Offset+extent.Length:
			overflow = fmt.Errorf("%s: data overflows its extent of %d bytes", f.Name(), extent.Length)
			s.Done()
		case n > smallSegment:
			flush()
			align()
			s.Offset, end = end, end+n
			write(s.Data, s.Offset, s.Done)
		default:
			if len(batch)+int(n) > cap(batch) {
				flush()
				align()
				if batch = <-spare; batch == nil {
					batch = vfs.AlignedBuffer(int(min(batchSize, extent.Length)))[:0]
				}
			}
			batch = append(batch, s.Data...)
			s.Offset, end = end, end+n
			s.Done()
		}
	}
	flush()
	return end, cmp.Or(writing.Wait(), overflow)
}
