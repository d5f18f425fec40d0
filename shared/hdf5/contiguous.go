package hdf5

import (
	"cmp"
	"sort"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/layout"
)

// chunk returns the entry, without checksums, of a run of a contiguous dataset.
func (w *writer) chunk(array int, run layout.Box) format.Chunk {
	r := &w.arrays[array]
	c := format.Chunk{Array: array, Box: run, Offset: r.Offset + r.start(run), Length: run.Len() * r.Type.Size}
	if c.Offset+int64(c.Length) == r.Offset+r.Bytes() {
		c.Pad = r.pad
	}
	return c
}

// list completes and indexes a raw chunk, whose bytes begin data.
func (w *writer) list(c format.Chunk, data []byte) {
	clear(data[c.Length:][:c.Pad])
	c.Sum = format.Checksum(data[:c.Length])
	c.RawSum = c.Sum
	w.stream.List(c)
}

// writeOwn writes the sources whose route is own, of which only the edges go to other
// ranks. It is collective.
func (w *writer) writeOwn() (err error) {
	for i := 0; i < len(w.sources) && w.failure == nil; i++ {
		src := &w.sources[i]
		r := &w.arrays[src.Array]
		if r.route != own {
			continue
		}
		cells := min(grid.RunLength(r.Shape, src.Box), max(1, w.a.ChunkSize()/r.Type.Size))
		for part := range grid.Tiles(src.Box, grid.Slab(src.Box.Size, cells)) {
			w.writeChunk(src, part)
			if w.edgeBytes < w.window {
				continue
			}
			if _, err := w.pauseForEdges(false); err != nil {
				return err
			}
		}
	}
	for busy := true; busy; {
		busy, err = w.pauseForEdges(true)
	}
	return cmp.Or(err, w.failure)
}

// writeChunk writes a part of one of a source's runs.
func (w *writer) writeChunk(src *stage.Source, part layout.Box) {
	r, c := &w.arrays[src.Array], w.chunk(src.Array, part)
	cells := grid.RunLength(r.Shape, src.Box)
	start := c.Offset - int64(grid.Ordinal(src.Box, part.Offset)%cells*r.Type.Size)
	run := stretch{start, start + int64(cells*r.Type.Size)}
	if run.to == r.Offset+r.Bytes() {
		run.to += int64(r.pad)
	}
	if inner := w.interior(run); c.Pad == 0 && inner.from <= c.Offset && c.End() <= inner.to {
		if data, ok := src.Run(part); ok {
			w.stream.Put(c.Array, part, data, c.Offset)
			return
		}
	}
	room := w.stream.Next(c.Length+c.Pad, c.Offset)
	w.copyFrom(src, grid.View{Data: room, Box: part, Elem: r.Type.Size}, part)
	w.list(c, room)
	w.sendPart(run, room, c.Offset)
}

// A span is a window of contiguous datasets: one range of the file, assembled
// in the ring.
type span struct {
	*writer
	chunks []format.Chunk
	room   []byte
}

func (w *writer) openSpan(pl *pool, round int) *span {
	s := &span{writer: w}
	lo := int64(w.team.Rank()*pl.rounds+round) * pl.width
	hi := lo + pl.width
	first := sort.Search(len(pl.arrays), func(i int) bool { return w.arrays[pl.arrays[i]].base > lo }) - 1
	for _, array := range pl.arrays[first:] {
		r := &w.arrays[array]
		if r.base >= hi {
			break
		}
		for at := max(lo-r.base, 0); at < min(hi-r.base, r.Bytes()); {
			c := w.chunk(array, r.slab(r.tiling.Holding(int(at)/r.Type.Size)))
			if c.Offset-r.Offset == at { // or else it starts in the window before
				s.chunks = append(s.chunks, c)
			}
			at = c.End() - r.Offset
		}
	}
	if n := len(s.chunks); n > 0 {
		s.room = w.stream.Next(int(s.chunks[n-1].End()-s.chunks[0].Offset), s.chunks[0].Offset)
	}
	return s
}

func (s *span) view(array, number int, _ layout.Box) grid.View {
	r := &s.arrays[array]
	slab := r.slab(number)
	return grid.View{Data: s.room[r.Offset+r.start(slab)-s.chunks[0].Offset:], Box: slab, Elem: r.Type.Size}
}

func (s *span) flush() error {
	for _, c := range s.chunks {
		s.list(c, s.room[c.Offset-s.chunks[0].Offset:])
	}
	if s.room != nil {
		from := s.chunks[0].Offset
		s.sendPart(stretch{from, from + int64(len(s.room))}, s.room, from)
	}
	return s.deliverEdges()
}
