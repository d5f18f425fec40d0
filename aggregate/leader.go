package aggregate

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	// writers is the number of requests that a leader keeps in flight.
	writers = 8
	// Segments up to smallSegment are written together, up to batchSize.
	smallSegment = 128 << 10
	batchSize    = 1 << 20
)

// A queue implements stage.Segments.
type queue struct {
	ready chan *stage.Segment
	load  *load
	// abandoned is set if the segments of some member will never come.
	abandoned atomic.Bool
}

// watchRings returns the queue of the segments in the rings of all members.
func (g *group) watchRings(l *load) *queue {
	q := &queue{ready: make(chan *stage.Segment), load: l}
	var watchers sync.WaitGroup
	for _, r := range append([]ring.Ring{g.ring}, g.others...) {
		watchers.Go(func() { g.watch(r, q) })
	}
	go func() {
		watchers.Wait()
		close(q.ready)
	}()
	return q
}

// watch adds the segments of one ring to q, until the ring's owner ends its stream.
func (g *group) watch(r ring.Ring, q *queue) {
	for n := 0; ; n++ {
		slot := r.Slot(n)
		if !g.await(r, slot, ring.Ready) {
			q.abandoned.Store(true)
			return
		}
		if slot.Length == 0 {
			ring.Set(r, slot, ring.Free)
			return
		}
		ring.Set(r, slot, ring.Taken)
		q.load.begin(slot.Length)
		q.ready <- &stage.Segment{Data: r.Data()[slot.Position:][:slot.Length], Offset: slot.Offset, Done: func(offset int64) {
			q.load.end()
			slot.Offset = offset
			ring.Set(r, slot, ring.Written)
		}}
	}
}

func (q *queue) Next() *stage.Segment { return <-q.ready }

func (q *queue) WriteAll(f vfs.File, extent format.Extent) (end int64, _ error) {
	writing, failed := errgroup.WithContext(context.Background())
	writing.SetLimit(writers)
	syncer := syncer{file: f}
	write := func(data []byte, offset int64, done func(offset int64)) {
		writing.Go(func() error {
			defer done(offset)
			if failed.Err() != nil {
				return nil
			}
			if err := vfs.WriteFull(f, data, offset); err != nil {
				return err
			}
			return syncer.wrote(len(data))
		})
	}
	// Small segments are copied into a batch, since a request to a file server costs more
	// than the copy. Two buffers take turns, and the open batch ends at the offset end.
	var batch []byte
	spare := make(chan []byte, 2)
	spare <- nil
	spare <- nil
	end = extent.Offset
	flush := func() {
		if full := batch; len(full) > 0 {
			write(full, end-int64(len(full)), func(int64) { spare <- full[:0] })
			batch = nil
		}
	}
	// Each request starts on a page of this node, or it could not be direct.
	align := func() { end = vfs.RoundUp(end, int64(vfs.NodePageSize)) }
	var overflow error
	for s := range q.ready {
		n := int64(len(s.Data))
		switch {
		case s.Offset != stage.Anywhere:
			write(s.Data, s.Offset, s.Done)
		case vfs.RoundUp(end, int64(vfs.NodePageSize))+n > extent.Offset+extent.Length:
			overflow = fmt.Errorf("%s: data overflows its extent of %d bytes", f.Name(), extent.Length)
			s.Done(s.Offset)
		case n > smallSegment:
			flush()
			align()
			write(s.Data, end, s.Done)
			end += n
		default:
			if len(batch)+int(n) > cap(batch) {
				flush()
				align()
				batch = <-spare
				if batch == nil {
					batch = vfs.AlignedBuffer(int(min(batchSize, extent.Length)))[:0]
				}
			}
			batch = append(batch, s.Data...)
			s.Done(end)
			end += n
		}
	}
	flush()
	return end, cmp.Or(writing.Wait(), syncer.syncing.Wait(), overflow)
}

// A syncer syncs a file while it is being written, so that the last sync has little left to do.
// It also holds the writers back when they get far ahead of the syncs. A cache on the way
// would otherwise hide from the members how slow the storage is.
type syncer struct {
	file    vfs.File
	syncing errgroup.Group

	mu              sync.Mutex
	written, synced int64 // the bytes so far, and when the last sync began
}

// leastSync is the fewest bytes between two syncs. The steps grow with the file, which keeps
// their number small.
const leastSync = 32 << 20

// wrote counts bytes that have been written. It returns the error of any earlier sync.
func (s *syncer) wrote(bytes int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written += int64(bytes)
	if s.written-s.synced < max(leastSync, s.synced/8) {
		return nil
	}
	if err := s.syncing.Wait(); err != nil {
		return err
	}
	s.synced = s.written
	s.syncing.Go(s.file.Sync)
	return nil
}
