package stage

import (
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/arena"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// Anywhere leaves the place of a chunk in the file to the leader.
const Anywhere = -1

// A Stream is a rank's side of its ring during one save. It gathers chunks into
// segments, each of which the leader writes with one request. One goroutine uses
// it at a time, and it never calls MPI.
type Stream struct {
	a    *Attempt
	ring *arena.Ring
	data []byte

	// Positions count bytes since the save began; the ring holds them modulo its size.
	head   int
	open   *segment
	flying []*segment // sealed and not yet known to be written, oldest first
	sealed int
	chunks []format.Chunk // written, or found unchanged

	pending     chan *segment // to the compressors
	compressing sync.WaitGroup

	// deserted is set once the leader is given up on. The rest of the data then
	// passes through the ring unseen, and the slots stay as they are.
	deserted atomic.Bool
}

type segment struct {
	number    int
	start     int   // position
	skew      int   // bytes before its data, to align it as in the file
	length    int   // of its data
	offset    int64 // in the file, or Anywhere
	chunks    []format.Chunk
	published chan struct{}
}

func newStream(a *Attempt) *Stream {
	s := &Stream{a: a, ring: a.Group.ring, data: a.Group.ring.Data()[:a.ring]}
	if a.Compress {
		s.pending = make(chan *segment, arena.Slots)
		for i := range min(a.Group.cores(), maxCompressors) {
			s.compressing.Go(func() { s.compress(&a.Group.compressors[i]) })
		}
	}
	return s
}

// Next returns room for a chunk of n bytes, at most the attempt's chunk size,
// and waits for the leader if the ring is full. The chunk is to lie at the given
// file offset, or Anywhere. The room is the caller's until Add or the next Next.
func (s *Stream) Next(n int, offset int64) []byte {
	if seg := s.open; seg != nil {
		adjacent := offset == Anywhere || offset == seg.offset+int64(seg.length)
		if !adjacent || seg.start%len(s.data)+seg.skew+seg.length+n > len(s.data) {
			s.seal()
		}
	}
	if s.open == nil {
		s.open = &segment{start: s.head, skew: int(max(offset, 0) % int64(vfs.NodePageSize)), offset: offset, published: make(chan struct{})}
		if s.head%len(s.data)+s.open.skew+n > len(s.data) {
			s.open.start = vfs.RoundUp(s.head, len(s.data))
		}
	}
	at := s.open.start + s.open.skew + s.open.length
	for len(s.flying) > 0 && at+n-s.flying[0].start > len(s.data) {
		s.reclaim()
	}
	return s.data[at%len(s.data):][:n:n]
}

// Skip drops the first n bytes of the room from Next, which was given a file
// offset. The rest is still the caller's.
func (s *Stream) Skip(n int) {
	if n == 0 {
		return
	}
	seg := s.open
	n += seg.length
	s.seal()
	s.open = &segment{start: seg.start, skew: seg.skew + n, offset: seg.offset + int64(n), published: make(chan struct{})}
}

// Add takes the room from Next, filled with a box of an array, as a chunk.
func (s *Stream) Add(array int, box layout.Box, room []byte) {
	if sum := format.Checksum(room); !s.unchanged(array, box, sum) {
		s.push(array, box, len(room), sum)
	}
}

// Put is Next, a copy and Add, for a chunk that is one run of the caller's memory.
func (s *Stream) Put(array int, box layout.Box, data []byte, offset int64) {
	if sum := format.Checksum(data); !s.unchanged(array, box, sum) {
		arena.Copy(s.Next(len(data), offset), data)
		s.push(array, box, len(data), sum)
	}
}

// unchanged lists a chunk as it is, if the last checkpoint holds it.
func (s *Stream) unchanged(array int, box layout.Box, sum format.Sum) bool {
	old, found := s.a.History.find(&s.a.Manifest.Arrays[array], box, sum)
	if found {
		old.Array, old.Box = array, box
		s.chunks = append(s.chunks, old)
	}
	return found
}

func (s *Stream) push(array int, box layout.Box, length int, sum format.Sum) {
	seg := s.open
	seg.chunks = append(seg.chunks, format.Chunk{
		Array: array, Box: box, File: s.a.Manifest.Sequence,
		Offset: int64(seg.length), Length: length, Sum: sum, RawSum: sum,
	})
	if seg.length += length; seg.length >= s.a.segment {
		s.seal()
	}
	yield()
}

// seal ends the open segment and sends it on its way.
func (s *Stream) seal() {
	seg := s.open
	if s.open = nil; seg == nil || seg.length == 0 {
		return
	}
	s.head = vfs.RoundUp(seg.start+seg.skew+seg.length, vfs.NodePageSize)
	seg.number = s.takeSlot()
	s.flying = append(s.flying, seg)
	if s.pending != nil {
		s.pending <- seg
	} else {
		s.publish(seg)
	}
}

func (s *Stream) takeSlot() int {
	if len(s.flying) == arena.Slots {
		s.reclaim()
	}
	s.sealed++
	return s.sealed - 1
}

func (s *Stream) publish(seg *segment) {
	defer close(seg.published)
	if s.deserted.Load() {
		return
	}
	at, length := seg.start%len(s.data)+seg.skew, seg.length
	if seg.offset == Anywhere {
		length = vfs.RoundUp(length, vfs.PageSize)
		clear(s.data[at+seg.length : at+length])
		seg.chunks[len(seg.chunks)-1].Pad = length - seg.length
	}
	slot := s.ring.Slot(seg.number)
	slot.Position, slot.Length, slot.Offset = int64(at), int64(length), seg.offset
	slot.Set(arena.Ready)
}

// reclaim waits until the oldest segment is written, and learns where.
func (s *Stream) reclaim() {
	seg := s.flying[0]
	s.flying = s.flying[1:]
	<-seg.published
	slot := s.ring.Slot(seg.number)
	if s.deserted.Load() || !s.a.Group.await(s.ring, slot, arena.Written) {
		s.deserted.Store(true)
		return
	}
	for _, c := range seg.chunks {
		c.Offset += slot.Offset
		s.chunks = append(s.chunks, c)
	}
	slot.Set(arena.Free)
}

// close tells the leader that nothing more comes, and returns the chunks once
// it has dealt with all of them.
func (s *Stream) close() ([]format.Chunk, error) {
	s.seal()
	if end := s.ring.Slot(s.takeSlot()); !s.deserted.Load() {
		end.Length = 0
		end.Set(arena.Ready)
	}
	if s.pending != nil {
		close(s.pending)
		s.compressing.Wait()
	}
	for len(s.flying) > 0 {
		s.reclaim()
	}
	if s.deserted.Load() {
		return nil, errDeserted
	}
	return s.chunks, nil
}
