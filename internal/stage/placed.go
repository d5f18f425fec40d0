package stage

import (
	"cmp"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Widen lets Stream.Next return room for n bytes, even if that is more than a
// chunk, provided that Reserve is then given at least n. It is collective, but
// each rank returns its own error.
func (a *Attempt) Widen(n int) error {
	return cmp.Or(a.survey(), a.Group.require(RingSize(int64(n))+vfs.PageSize, true))
}

// CanHold reports whether Hold will find memory, if Reserve is given bytes. It
// is local, and comes after Widen.
func (a *Attempt) CanHold(bytes int64) bool {
	size := RingSize(bytes) + vfs.PageSize + vfs.RoundUp(int(a.Bytes()), vfs.PageSize)
	return a.Group.Prepare(size, a.Buffer) == size
}

// Hold returns copies of the sources, which lie behind the ring until the
// transfer ends. It is local, and comes after CanHold and Reserve.
func (a *Attempt) Hold() ([]Source, error) {
	free := a.Group.ring.Data()[a.ring:]
	held := make([]Source, len(a.Sources))
	for i := range a.Sources {
		src := &a.Sources[i]
		array := &a.Manifest.Arrays[src.Array]
		n := src.Box.Len() * array.Type.Size
		held[i] = Source{Array: src.Array, Box: src.Box, View: grid.View{Data: free[:n], Box: src.Box, Elem: array.Type.Size}}
		if err := src.CopyTo(held[i].View, src.Box); err != nil {
			return nil, fmt.Errorf("variable %q: %w", array.Name, err)
		}
		free = free[n:]
	}
	return held, nil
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
func (s *Stream) List(c format.Chunk) {
	c.File = s.a.Manifest.Sequence
	s.chunks = append(s.chunks, c)
}

// An Annotator is an Output that has written more than chunks and their index.
type Annotator interface {
	// Annotate adds that to the finished manifest, on rank 0.
	Annotate(m *format.Manifest)
}
