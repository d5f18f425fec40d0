package aggregate

import (
	"fmt"
	"iter"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/layout"
)

// This file cuts a rank's sources into chunks, and takes each into the ring in one of three ways:
//
//   - as it is, which is the fastest;
//   - compressed on its way, while the program has to wait for the storage anyway;
//   - as it is, and compressed within the ring once the program has gone on.

// chunksOf cuts a source into chunks.
func (a *stager) chunksOf(src *stage.Source, tiling stage.Tiling) iter.Seq[layout.Box] {
	cells := max(1, a.ChunkSize()/a.Manifest.Arrays[src.Array].Type.Size)
	switch tiling {
	case stage.Cubes:
		return grid.Tiles(src.Box, grid.Brick(src.Box.Size, cells, 1))
	case stage.Bricks:
		return grid.Tiles(src.Box, grid.Brick(src.Box.Size, cells, 4))
	}
	return grid.Tiles(src.Box, grid.Slab(src.Box.Size, cells))
}

// bytesOf returns the bytes of a box of a source. It copies them into the memory that room
// returns, unless they are one run of the program's memory already.
func (a *stager) bytesOf(src *stage.Source, box layout.Box, room func(n int) []byte) (data []byte, copied bool, _ error) {
	if run, ok := src.Run(box); ok {
		return run, false, nil
	}
	array := &a.Manifest.Arrays[src.Array]
	view := grid.View{Data: room(box.Len() * array.Type.Size), Box: box, Elem: array.Type.Size}
	if err := src.CopyTo(view, box); err != nil {
		return nil, false, fmt.Errorf("variable %q: %w", array.Name, err)
	}
	return view.Data, true, nil
}

// pack takes all the sources into the stream.
func (s *stream) pack() error {
	s.chooser = newChooser(s.a, len(s.data))
	defer s.a.group.encoders.wait()
	for i := range s.a.Sources {
		src := &s.a.Sources[i]
		if c := src.Encoded; c != nil && s.a.Compression(c.Array) != stage.CompressNone && s.a.Manifest.Arrays[c.Array].Type.Size*c.Box.Len() <= s.a.ChunkSize() {
			if err := s.packEncoded(src); err != nil {
				return err
			}
			continue
		}
		for box := range s.a.chunksOf(src, s.chooser.tiling(src.Array)) {
			if err := s.packChunk(src, box); err != nil {
				return err
			}
		}
	}
	return nil
}

// packEncoded copies a chunk that another tier has compressed.
func (s *stream) packEncoded(src *stage.Source) error {
	array := &s.a.Manifest.Arrays[src.Array]
	s.left -= int64(src.Box.Len() * array.Type.Size)
	if s.unchanged(*src.Encoded) {
		return nil
	}
	stored, err := src.LoadEncoded()
	if err != nil {
		return fmt.Errorf("variable %q: %w", array.Name, err)
	}
	s.putStored(*src.Encoded, stored, stage.Anywhere)
	return nil
}

func (s *stream) packChunk(src *stage.Source, box layout.Box) error {
	encoders, array := &s.a.group.encoders, &s.a.Manifest.Arrays[src.Array]
	if !s.holding && s.a.Background && !s.a.Immutable && s.chooser.mayCompress && s.restFits() {
		encoders.wait()
		s.holding = true
	}
	left := s.left
	s.left -= int64(box.Len() * array.Type.Size)
	if !s.holding && s.chooser.compresses(src.Array, !s.a.Immutable, s.unwritten(), left) {
		e := encoders.next(s.a.cores())
		data, _, err := s.a.bytesOf(src, box, e.room)
		if c := rawChunk(src.Array, box, data); err == nil && !s.unchanged(c) {
			encoders.start(e, c, array, data, s.chooser.gainOf(c.Array), func(c format.Chunk, stored []byte) { s.putStored(c, stored, stage.Anywhere) })
		}
		return err
	}
	data, inRing, err := s.a.bytesOf(src, box, func(n int) []byte { return s.Next(n, stage.Anywhere) })
	switch c := rawChunk(src.Array, box, data); {
	case err != nil || s.unchanged(c):
	case inRing:
		s.push(c)
	default:
		s.putStored(c, data, stage.Anywhere)
	}
	return err
}

// restFits reports whether the ring has room for all that is left to stage.
func (s *stream) restFits() bool {
	used := 0
	if s.open != nil {
		used = s.open.length
	}
	if s.unwritten() > 0 {
		used += s.head - s.inFlight[0].start
	}
	return used+ringSize(s.left) <= len(s.data)
}

// releaseAll hands the held segments to the leader. While compression would cost the program
// time, it hands over only enough to keep the storage busy, because that may change.
func (s *stream) releaseAll() {
	for s.held > 0 {
		if s.unwritten() >= backgroundBacklog && s.chooser.putsOff(s.heldBytes()) {
			s.reclaim()
		} else {
			s.release()
		}
	}
}

func (s *stream) heldBytes() int64 { return int64(s.head - s.inFlight[len(s.inFlight)-s.held].start) }

// release compresses, within the ring, the chunks of the first held segment for which that pays.
// It then hands the segment to the leader.
func (s *stream) release() {
	backlog, left := s.unwritten(), s.heldBytes()
	seg, encoders := s.inFlight[len(s.inFlight)-s.held], &s.a.group.encoders
	if !s.abandoned { // or else the ring does not hold the segment's data
		data, chunks := s.data[seg.start%len(s.data):], seg.chunks
		seg.chunks, seg.length = nil, 0
		// Chunks are kept in order, so each moves down over its own bytes or those of earlier ones.
		keep := func(c format.Chunk, stored []byte) {
			if c.Codec != format.Raw || c.Offset != int64(seg.length) {
				copy(data[seg.length:], stored)
			}
			c.Offset = int64(seg.length)
			seg.chunks, seg.length = append(seg.chunks, c), seg.length+c.Length
		}
		for _, c := range chunks {
			stored := data[c.Offset:][:c.Length]
			if c.Codec == format.Raw && s.chooser.compresses(c.Array, false, backlog, left) {
				encoders.start(encoders.next(s.a.cores()), c, &s.a.Manifest.Arrays[c.Array], stored, s.chooser.gainOf(c.Array), keep)
				yield()
				continue
			}
			encoders.wait()
			keep(c, stored)
		}
		encoders.wait()
	}
	s.held--
	s.publish(seg)
}
