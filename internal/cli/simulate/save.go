package simulate

import (
	"fmt"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

const chunkCells = 1 << 20 / 8

// block cuts a rank's boxes into chunks from the given file offset on, and
// returns its block of the index and the offset after them.
func (s *simulation) block(rank int, offset int64, coverage []grid.Measure) (block []byte, chunks int, end int64) {
	box := layout.Split(s.shape, s.Ranks, rank)
	var entries []format.Chunk
	for v := range s.arrays {
		coverage[v].Add(box)
		for tile := range grid.Tiles(box, grid.Slab(box.Size, chunkCells)) {
			entries = append(entries, format.Chunk{Array: v, Box: tile, File: 1, Offset: offset, Length: 8 * tile.Len()})
			offset += int64(8 * tile.Len())
		}
	}
	return format.EncodeBlock(entries), len(entries), offset
}

func (s *simulation) save() (err error) {
	m := &format.Manifest{Version: format.BaseVersion, Sequence: 1, Ranks: s.Ranks, Layout: "node", Arrays: s.arrays}
	coverage := make([]grid.Measure, s.Vars)
	var firstBlocks [][]byte // No node has more ranks than the first.
	for node := range s.Nodes {
		var blocks [][]byte
		var end int64
		for rank, last := team.Part(s.Ranks, s.Nodes, node); rank < last; rank++ {
			block, chunks, next := s.block(rank, end, coverage)
			blocks, end = append(blocks, block), next
			s.Chunks += int64(chunks)
		}
		data, section := format.EncodeSection(blocks)
		section.File, section.Offset, section.Files = node, end, []int{node}
		name := format.NodeFile(node, 1)
		m.Files = append(m.Files, format.File{Name: name, Size: end + int64(len(data)), Generation: 1})
		m.Index = append(m.Index, section)
		s.files.byName[name] = indexFile{offset: end, section: data}
		s.Bytes += end
		s.IndexBytes += int64(len(data))
		if node == 0 {
			firstBlocks = blocks
		}
	}
	for v, measure := range coverage {
		if !measure.Tiles(s.shape) {
			return fmt.Errorf("the boxes of variable %d do not tile it", v)
		}
	}
	s.Save = []Phase{
		measure("a rank lists its chunks", 1, func() { s.block(0, 0, coverage) }),
		measure("a leader builds its index", len(firstBlocks)+1, func() { format.EncodeSection(firstBlocks) }),
		measure("rank 0 builds the manifest", s.Nodes, func() { s.manifest, err = format.EncodeManifest(m) }),
	}
	s.Files, s.ManifestBytes = len(m.Files)+1, len(s.manifest)
	return err
}
