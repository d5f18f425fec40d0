package cp

import (
	"io"
	"iter"
	"slices"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/layout"
)

const slabSize = 8 << 20

// slabs is the memory of all sources that are not stored chunks. It holds one at a time.
type slabs struct {
	data   []byte
	holder *layout.Box
}

func slabsOf(a *layout.Array) iter.Seq[layout.Box] {
	return grid.Tiles(layout.Whole(a.Shape), grid.Slab(a.Shape, max(slabSize/a.Type.Size, 1)))
}

// addSlabs adds a source for each of some boxes of an array. Read fills dst with one.
func (p *Plan) addSlabs(array int, boxes iter.Seq[layout.Box], read func(dst []byte, box layout.Box) error) {
	s, size := &p.slabs, p.manifest.Arrays[array].Type.Size
	for box := range boxes {
		load := func() ([]byte, error) {
			if s.holder != &box {
				s.holder, s.data = nil, resize(s.data, box.Len()*size)
				if err := read(s.data, box); err != nil {
					return nil, err
				}
				s.holder = &box
				p.advance(len(s.data))
			}
			return s.data, nil
		}
		p.sources = append(p.sources, stage.Source{Array: array, Box: box, View: grid.View{Box: box, Elem: size}, Load: load})
		p.bytes += int64(box.Len() * size)
	}
}

func resize(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }

// A stream reads the slabs of a stored array. It is fast if they are asked for in order, and
// holds memory and files only between the first and the last.
type stream struct {
	array  *window.Array
	reader io.ReadCloser
	at     int // in cells
}

func (s *stream) read(dst []byte, slab layout.Box) (err error) {
	whole := layout.Whole(s.array.Shape)
	start := grid.Ordinal(whole, slab.Offset)
	if start < s.at {
		s.close()
	}
	if s.reader == nil {
		if s.reader, err = s.array.Stream(whole); err != nil {
			return err
		}
	}
	if _, err = io.CopyN(io.Discard, s.reader, int64((start-s.at)*s.array.Type.Size)); err == nil {
		_, err = io.ReadFull(s.reader, dst)
	}
	s.at = start + slab.Len()
	if err != nil || s.at == whole.Len() {
		s.close()
	}
	return err
}

func (s *stream) close() {
	_ = s.reader.Close() // only read
	s.reader, s.at = nil, 0
}
