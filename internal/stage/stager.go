package stage

import (
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// Anywhere is the file offset that leaves the place of a chunk to the leader.
const Anywhere = -1

// A Stager is what a layout uses of a group during one attempt. Every rank calls
// Reserve, and then the same one of Pack, Run and Start. A leader passes its output, and other ranks pass nil.
type Stager interface {
	// Reserve sizes the caller's ring for staging the given bytes, and returns the
	// most that its group will write. It is collective.
	Reserve(bytes int64) (groupBytes int64, _ error)
	// Pack cuts the attempt's sources into chunks, and has out write them with
	// Segments.WriteAll, wherever they fit. It returns once the sources may change. It is collective.
	Pack(out Output) Transfer
	// Run is Pack for an output that calls MPI: out drains on the caller's goroutine.
	// It returns when the caller's chunks are written.
	Run(out Output) Transfer
	// Start is for a layout that places its chunks itself, and so compresses them itself too. It
	// calls produce, which fills the caller's stream and may call MPI, while the leader drains
	// the streams into out. It returns when produce has or, if detach is set, at once.
	Start(out Output, produce func(Stream) error, detach bool) Transfer

	// Widen lets Stream.Next return room for n bytes, even if that is more than a
	// chunk, provided that Reserve is then given at least n. It is collective, but
	// each rank returns its own error.
	Widen(n int) error
	// CanHold reports whether Hold will find memory, if Reserve is given bytes. It
	// is local, and comes after Widen.
	CanHold(bytes int64) bool
	// Hold returns copies of the sources, which are valid until the transfer ends.
	// It is local, and comes after CanHold and Reserve.
	Hold() ([]Source, error)
}

// A Stream is a rank's side of its ring during one attempt. One goroutine uses it
// at a time, and it never calls MPI.
type Stream interface {
	// Next returns room for n bytes, at most the attempt's chunk size, that are to
	// lie at the given file offset or Anywhere. It waits for the leader if the ring
	// is full. The room is the caller's until Send or the next Next.
	Next(n int, offset int64) []byte
	// Put copies a box of an array into the stream as a chunk, and adds it to the index.
	Put(array int, box layout.Box, data []byte, offset int64)

	// Skip drops the first n bytes of the room from Next, which was given a file
	// offset. The rest is still the caller's.
	Skip(n int)
	// Send takes the room from Next, which was given a file offset, and has it
	// written as it is. The caller indexes the chunks in it with List.
	Send(room []byte)
	// List adds a chunk whose offset is final to the index.
	List(c format.Chunk)
}

// A Segment is a run of chunks in some member's ring, ready to be written.
type Segment struct {
	Data []byte
	// Offset is its place in the file. If it is Anywhere, the output chooses
	// one, and Data is padded to vfs.PageSize.
	Offset int64
	// Done gives the memory back to the member, and tells it where the data went.
	// It must be called after a failure too, or the member would wait for ever.
	Done func(offset int64)
}

// Segments are those of all members of a group, in the order that they become ready.
type Segments interface {
	// Next waits for a segment. It returns nil after the last.
	Next() *Segment
	// WriteAll writes the remaining segments to f, several at a time. It packs those
	// that may go anywhere into the given extent of f, and returns where they end.
	WriteAll(f vfs.File, extent format.Extent) (end int64, _ error)
}

// An Output is a leader's file during one attempt.
type Output interface {
	// Drain writes the segments. If it fails, it need not take them all.
	Drain(segments Segments) error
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

// An Annotator is an Output that has written more than chunks and their index.
type Annotator interface {
	// Annotate records those additions in the finished manifest, on rank 0.
	Annotate(m *format.Manifest)
}
