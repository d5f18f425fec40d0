package stagetest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

const cellSize = 8

// A State is the global arrays of a checkpoint, each with all its bytes.
type State struct {
	Arrays []layout.Array
	Data   [][]byte
}

// NewState returns arrays of int64 with the given shapes. The low half of each cell
// is random and the high half is zero, so compression gains something.
func NewState(seed uint64, shapes ...[]int) *State {
	s, rng := new(State), rand.New(rand.NewPCG(seed, 0))
	for i, shape := range shapes {
		a := layout.Array{Name: fmt.Sprint("a", i), Kind: layout.KindArray, Type: &layout.Type{Class: layout.Int, Size: cellSize}, Shape: shape}
		data := make([]byte, a.Len()*cellSize)
		for cell := range slices.Chunk(data, cellSize) {
			n := rng.Uint32()
			copy(cell, []byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)})
		}
		s.Arrays, s.Data = append(s.Arrays, a), append(s.Data, data)
	}
	return s
}

// Bytes returns the size of all arrays.
func (s *State) Bytes() (n int64) {
	for _, data := range s.Data {
		n += int64(len(data))
	}
	return n
}

func whole(a *layout.Array, data []byte) grid.View {
	return grid.View{Data: data, Box: layout.Whole(a.Shape), Elem: cellSize}
}

// sources returns a copy of one rank's part of each array.
func (s *State) sources(rank, ranks int) (sources []stage.Source) {
	for i := range s.Arrays {
		box := layout.Split(s.Arrays[i].Shape, ranks, rank)
		if box.Len() == 0 {
			continue
		}
		view := grid.View{Data: make([]byte, box.Len()*cellSize), Box: box, Elem: cellSize}
		grid.Copy(view, whole(&s.Arrays[i], s.Data[i]), box)
		sources = append(sources, stage.Source{Array: i, Box: box, View: view})
	}
	return sources
}

// verify returns the chunks of the checkpoint in dir, or an error unless it holds the state bit for bit.
// It decodes the files itself, so that a bug in the library's reader cannot hide one
// in a layout.
func (s *State) verify(fsys vfs.FS, dir string, m *format.Manifest) ([]format.Chunk, error) {
	encoded, err := format.EncodeManifest(m)
	if err != nil {
		return nil, err
	}
	m, err = format.DecodeManifest(encoded, dir)
	if err != nil {
		return nil, err
	}
	c := checkpoint{Manifest: m}
	for _, f := range m.Files {
		data, err := vfs.ReadFile(fsys, filepath.Join(dir, f.Name), f.Size)
		if err != nil || int64(len(data)) != f.Size {
			return nil, fmt.Errorf("%s has %d bytes, want %d: %w", f.Name, len(data), f.Size, err)
		}
		c.files = append(c.files, data)
	}
	for _, e := range m.Extras {
		if _, err := c.read(e); err != nil {
			return nil, err
		}
	}
	got, stored, err := c.arrays()
	switch {
	case err != nil:
		return nil, err
	case stored != s.Bytes() || m.Bytes != s.Bytes():
		return nil, fmt.Errorf("the chunks hold %d bytes and the manifest says %d, want %d", stored, m.Bytes, s.Bytes())
	case !slices.EqualFunc(got, s.Data, bytes.Equal):
		return nil, fmt.Errorf("%s holds other data than was saved", dir)
	}
	return c.chunks()
}

// A checkpoint is a manifest and the contents of its files.
type checkpoint struct {
	*format.Manifest
	files [][]byte
}

func (c checkpoint) read(e format.Extent) ([]byte, error) {
	data := c.files[e.File][e.Offset:][:e.Length]
	if format.Checksum(data) != e.Sum {
		return nil, fmt.Errorf("%s fails its checksum at offset %d", c.Files[e.File].Name, e.Offset)
	}
	return data, nil
}

func (c checkpoint) chunks() (chunks []format.Chunk, _ error) {
	for i := range c.Index {
		section := &c.Index[i]
		table, err := c.read(section.Extent)
		if err != nil {
			return nil, err
		}
		blocks, err := format.DecodeTable(table, c.Manifest, section)
		if err != nil {
			return nil, err
		}
		for _, e := range blocks {
			block, err := c.read(e)
			if err != nil {
				return nil, err
			}
			chunks, err = format.DecodeBlock(chunks, block, c.Manifest, section)
			if err != nil {
				return nil, err
			}
		}
	}
	return chunks, nil
}

// arrays returns the bytes of each array, and the decoded size of all chunks.
func (c checkpoint) arrays() (arrays [][]byte, total int64, _ error) {
	for i := range c.Arrays {
		arrays = append(arrays, make([]byte, c.Arrays[i].Len()*cellSize))
	}
	chunks, err := c.chunks()
	if err != nil {
		return nil, 0, err
	}
	var decoder codec.Decoder
	for _, chunk := range chunks {
		a := &c.Arrays[chunk.Array]
		stored, err := c.read(format.Extent{File: chunk.File, Offset: chunk.Offset, Length: int64(chunk.Length), Sum: chunk.Sum})
		if err != nil {
			return nil, 0, err
		}
		view := grid.View{Data: make([]byte, chunk.Box.Len()*cellSize), Box: chunk.Box, Elem: cellSize}
		if err := decoder.Decode(view.Data, stored, chunk.Codec, codec.ShapeOf(a, chunk.Box)); err != nil {
			return nil, 0, err
		}
		padding := c.files[chunk.File][chunk.End()-int64(chunk.Pad) : chunk.End()]
		if format.Checksum(view.Data) != chunk.RawSum || bytes.Count(padding, []byte{0}) != chunk.Pad {
			return nil, 0, fmt.Errorf("the chunk %v of %s has a wrong checksum or padding", chunk.Box, a.Name)
		}
		grid.Copy(whole(a, arrays[chunk.Array]), view, chunk.Box)
		total += int64(len(view.Data))
	}
	return arrays, total, nil
}
