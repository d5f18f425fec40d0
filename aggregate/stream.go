package aggregate

import (
	"runtime"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A stream implements stage.Stream. It gathers chunks into segments, each of which
// the leader writes with one request.
type stream struct {
	a       *stager
	ring    ring.Ring
	data    []byte
	chooser *chooser // set by pack

	// A position counts the bytes since the save began. Modulo the ring's size, it is
	// an index into data.
	head     int            // the position at which the next segment starts
	open     *segment       // the segment that is being filled, or nil
	inFlight []*segment     // the sealed segments not yet known to be written, oldest first
	sealed   int            // the number of slots used so far
	chunks   []format.Chunk // those that are written, or were found unchanged

	// While holding is set, sealed segments are held back from the leader, so that they can be
	// compressed after the program has gone on. They are the last of inFlight.
	holding bool
	held    int
	backlog int   // the bytes that the leader has been handed, and is not known to have written
	left    int64 // the bytes of the sources that are yet to be staged

	// abandoned is set once the rank has given up waiting for its leader. The stream
	// then drops the rest of the data, and leaves the ring and its slots as they are.
	abandoned bool
}

// A segment is a run of the ring that is also a run of the file.
type segment struct {
	number int            // of its slot
	start  int            // its position
	skew   int            // the bytes before its data, which align it as in the file
	length int            // of its data
	offset int64          // in the file, or stage.Anywhere
	chunks []format.Chunk // with offsets from the start of its data
}

func newStream(a *stager) *stream {
	return &stream{a: a, ring: a.group.ring, data: a.group.ring.Data()[:a.ring], left: a.Bytes()}
}

func (s *stream) Next(n int, offset int64) []byte {
	if seg := s.open; seg != nil {
		adjacent := offset == stage.Anywhere || offset == seg.offset+int64(seg.length)
		if !adjacent || seg.start%len(s.data)+seg.skew+seg.length+n > len(s.data) {
			s.seal()
		}
	}
	if s.open == nil {
		s.open = &segment{start: s.head, skew: int(max(offset, 0) % int64(vfs.NodePageSize)), offset: offset}
		if s.head%len(s.data)+s.open.skew+n > len(s.data) {
			s.open.start = vfs.RoundUp(s.head, len(s.data))
		}
	}
	at := s.open.start + s.open.skew + s.open.length
	for len(s.inFlight) > 0 && at+n-s.inFlight[0].start > len(s.data) {
		s.reclaim()
	}
	if s.abandoned {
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
	s.open = &segment{start: seg.start, skew: seg.skew + n, offset: seg.offset + int64(n)}
}

func (s *stream) Put(array int, box layout.Box, data []byte, offset int64) {
	if c := rawChunk(array, box, data); !s.unchanged(c) {
		s.putStored(c, data, offset)
	}
}

// rawChunk returns the entry, without a place, of a chunk that is stored as data.
func rawChunk(array int, box layout.Box, data []byte) format.Chunk {
	sum := format.Checksum(data)
	return format.Chunk{Array: array, Box: box, Length: len(data), Sum: sum, RawSum: sum}
}

// putStored copies the stored bytes of a chunk into the ring.
func (s *stream) putStored(c format.Chunk, stored []byte, offset int64) {
	grid.StreamBytes(s.Next(len(stored), offset), stored)
	s.push(c)
}

// unchanged reports whether the last checkpoint holds a chunk with this content. If
// so, it adds that chunk to the index.
func (s *stream) unchanged(c format.Chunk) bool {
	old, found := s.a.history.find(&s.a.Manifest.Arrays[c.Array], c.Box, c.RawSum)
	if found {
		old.Array, old.Box = c.Array, c.Box
		s.chunks = append(s.chunks, old)
	}
	return found
}

// push records a chunk that has just been copied to the end of the open segment.
func (s *stream) push(c format.Chunk) {
	c.File, c.Offset, c.Pad = s.a.Manifest.Sequence, int64(s.open.length), 0
	s.open.chunks = append(s.open.chunks, c)
	s.extend(c.Length)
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

// seal ends the open segment, and hands it to the leader unless it is to be held back.
func (s *stream) seal() {
	seg := s.open
	s.open = nil
	if seg == nil || seg.length == 0 {
		return
	}
	s.head = vfs.RoundUp(seg.start+seg.skew+seg.length, vfs.NodePageSize)
	seg.number = s.takeSlot()
	s.inFlight = append(s.inFlight, seg)
	if s.holding {
		s.held++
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
	s.backlog += seg.length
	if s.abandoned {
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
	if s.held == len(s.inFlight) {
		s.release()
	}
	seg := s.inFlight[0]
	s.inFlight, s.backlog = s.inFlight[1:], s.backlog-seg.length
	slot := s.ring.Slot(seg.number)
	if s.abandoned || !s.a.group.await(s.ring, slot, ring.Written) {
		s.abandoned = true
		return
	}
	for _, c := range seg.chunks {
		c.Offset += slot.Offset
		s.chunks = append(s.chunks, c)
	}
	ring.Set(s.ring, slot, ring.Free)
}

// unwritten returns the bytes that the leader has been handed, and has yet to write.
func (s *stream) unwritten() int {
	for len(s.inFlight) > s.held && s.ring.Slot(s.inFlight[0].number).Is(ring.Written) {
		s.reclaim()
	}
	return s.backlog
}

// close tells the leader that nothing more comes, and returns the chunks once
// it has dealt with all of them.
func (s *stream) close() ([]format.Chunk, error) {
	s.seal()
	s.releaseAll()
	end := s.ring.Slot(s.takeSlot())
	if !s.abandoned {
		end.Length = 0
		ring.Set(s.ring, end, ring.Ready)
	}
	for len(s.inFlight) > 0 {
		s.reclaim()
	}
	if s.abandoned {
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
