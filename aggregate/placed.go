package aggregate

import (
	"fmt"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/index"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// Widen lets Stream.Next return room for n bytes, even if that is more than a
// chunk, provided that Reserve is then given at least n. It is local.
func (a *Attempt) Widen(n int) error {
	if size := RingSize(int64(n)) + vfs.PageSize; a.Group.Prepare(size, int64(size)) < size {
		return fmt.Errorf("cannot reserve %d bytes of shared memory: %w", size, syscall.ENOMEM)
	}
	return nil
}

// Send takes the room from Next, which was given a file offset, and writes it as
// it is. The caller lists the chunks in it with List.
func (s *Stream) Send(room []byte) {
	if s.open.length += len(room); s.open.length >= s.a.segment {
		s.seal()
	}
	yield()
}

// List adds a chunk whose offset is final to the index.
func (s *Stream) List(c index.Chunk) {
	c.File = s.a.Manifest.Sequence
	s.chunks = append(s.chunks, c)
}

// An Annotator is an Output that has written more than chunks and their index.
type Annotator interface {
	// Annotate adds that to the finished manifest, on rank 0.
	Annotate(m *layout.Manifest)
}
