package aggregate

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A stream implements stage.Stream. It gathers chunks into segments, each of which
// the leader writes with one request.
type stream struct {
	a    *stager
	ring ring.Ring
	data []byte

	// A position counts the bytes since the save began. Modulo the ring's size, it is
	// an index into data.
	head     int            // the position at which the next segment starts
	open     *segment       // the segment that is being filled, or nil
	inFlight []*segment     // the sealed segments not yet known to be written, oldest first
	sealed   int            // the number of slots used so far
	chunks   []format.Chunk // those that are written, or were found unchanged

	pending     chan *segment // the sealed segments that await a compressor, or nil
	compressing sync.WaitGroup

	// abandoned is set once the rank has given up waiting for its leader. The stream
	// then drops the rest of the data, and leaves the ring and its slots as they are.
	abandoned atomic.Bool
}

// A segment is a run of the ring that is also a run of the file.
type segment struct {
	number    int            // of its slot
	start     int            // its position
	skew      int            // the bytes before its data, which align it as in the file
	length    int            // of its data
	offset    int64          // in the file, or stage.Anywhere
	chunks    []format.Chunk // with offsets from the start of its data
	published chan struct{}  // closed once the leader can see it
}

func newStream(a *stager) *stream {
	s := &stream{a: a, ring: a.group.ring, data: a.group.ring.Data()[:a.ring]}
	if a.Compress {
		s.pending = make(chan *segment, ring.Slots)
		for i := range min(a.group.cores(), maxCompressors) {
			s.compressing.Go(func() { s.compress(&a.group.compressors[i]) })
		}
	}
	return s
}

func (s *stream) Next(n int, offset int64) []byte {
	if seg := s.open; seg != nil {
		adjacent := offset == stage.Anywhere || offset == seg.offset+int64(seg.length)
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
	for len(s.inFlight) > 0 && at+n-s.inFlight[0].start > len(s.data) {
		s.reclaim()
	}
	if s.abandoned.Load() {
		return make([]byte, n) // the leader may still be reading the ring
	}
	return s.data[at%len(s.data):][:n:n]
}

func (s *stream) Skip(n int) {
	if n == 0 {
		return
	}
	seg := s.open
	n += seg.length
	s.seal()
	s.open = &segment{start: seg.start, skew: seg.skew + n, offset: seg.offset + int64(n), published: make(chan struct{})}
}

func (s *stream) Add(array int, box layout.Box, room []byte) {
	if sum := format.Checksum(room); !s.unchanged(array, box, sum) {
		s.push(array, box, len(room), sum)
	}
}

func (s *stream) Put(array int, box layout.Box, data []byte, offset int64) {
	if sum := format.Checksum(data); !s.unchanged(array, box, sum) {
		ring.Copy(s.Next(len(data), offset), data)
		s.push(array, box, len(data), sum)
	}
}

// unchanged reports whether the last checkpoint holds a chunk with this content. If
// so, it adds that chunk to the index.
func (s *stream) unchanged(array int, box layout.Box, sum format.Sum) bool {
	old, found := s.a.history.find(&s.a.Manifest.Arrays[array], box, sum)
	if found {
		old.Array, old.Box = array, box
		s.chunks = append(s.chunks, old)
	}
	return found
}

// push records a chunk that has just been copied to the end of the open segment.
func (s *stream) push(array int, box layout.Box, length int, sum format.Sum) {
	seg := s.open
	seg.chunks = append(seg.chunks, format.Chunk{
		Array: array, Box: box, File: s.a.Manifest.Sequence,
		Offset: int64(seg.length), Length: length, Sum: sum, RawSum: sum,
	})
	s.extend(length)
}

func (s *stream) Send(room []byte) { s.extend(len(room)) }

func (s *stream) List(c format.Chunk) {
	c.File = s.a.Manifest.Sequence
	s.chunks = append(s.chunks, c)
}

// extend adds n bytes to the open segment.
func (s *stream) extend(n int) {
	s.open.length += n
	if s.open.length >= s.a.segment {
		s.seal()
	}
	yield()
}

// seal ends the open segment, and hands it to a compressor or to the leader.
func (s *stream) seal() {
	seg := s.open
	s.open = nil
	if seg == nil || seg.length == 0 {
		return
	}
	s.head = vfs.RoundUp(seg.start+seg.skew+seg.length, vfs.NodePageSize)
	seg.number = s.takeSlot()
	s.inFlight = append(s.inFlight, seg)
	if s.pending != nil {
		s.pending <- seg
	} else {
		s.publish(seg)
	}
}

func (s *stream) takeSlot() int {
	if len(s.inFlight) == ring.Slots {
		s.reclaim()
	}
	s.sealed++
	return s.sealed - 1
}

// publish hands a segment to the leader.
func (s *stream) publish(seg *segment) {
	defer close(seg.published)
	if s.abandoned.Load() {
		return
	}
	at, length := seg.start%len(s.data)+seg.skew, seg.length
	if seg.offset == stage.Anywhere {
		length = vfs.RoundUp(length, vfs.PageSize)
		clear(s.data[at+seg.length : at+length])
		seg.chunks[len(seg.chunks)-1].Pad = length - seg.length
	}
	slot := s.ring.Slot(seg.number)
	slot.Position, slot.Length, slot.Offset = int64(at), int64(length), seg.offset
	ring.Set(s.ring, slot, ring.Ready)
}

// reclaim waits until the oldest segment is written, indexes its chunks and frees its slot.
func (s *stream) reclaim() {
	seg := s.inFlight[0]
	s.inFlight = s.inFlight[1:]
	<-seg.published
	slot := s.ring.Slot(seg.number)
	if s.abandoned.Load() || !s.a.group.await(s.ring, slot, ring.Written) {
		s.abandoned.Store(true)
		return
	}
	for _, c := range seg.chunks {
		c.Offset += slot.Offset
		s.chunks = append(s.chunks, c)
	}
	ring.Set(s.ring, slot, ring.Free)
}

// close tells the leader that nothing more comes, and returns the chunks once
// it has dealt with all of them.
func (s *stream) close() ([]format.Chunk, error) {
	s.seal()
	end := s.ring.Slot(s.takeSlot())
	if !s.abandoned.Load() {
		end.Length = 0
		ring.Set(s.ring, end, ring.Ready)
	}
	if s.pending != nil {
		close(s.pending)
		s.compressing.Wait()
	}
	for len(s.inFlight) > 0 {
		s.reclaim()
	}
	if s.abandoned.Load() {
		return nil, errAbandoned
	}
	return s.chunks, nil
}

// yield lets the leader's writers run when mpirun has bound it to one core.
func yield() {
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.Gosched()
	}
}
