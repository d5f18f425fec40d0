package hdf5

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A packer is the window of chunked datasets. In each round, ranks encode their
// tiles and lay them end to end in the file.
//
// A tile is normally one chunk to both HDF5 and our index. HDF5 cannot tell a
// hole from zeros, so a sparse tile that is not full is stored for HDF5 alone,
// and its pieces again for a restore.
type packer struct {
	*writer
	end int64 // of the chunks of all ranks

	mutex   sync.Mutex // guards tiles and scratch
	tiles   map[[2]int]*tile
	scratch []byte
	packed  []byte

	// The caller sends these to rank 0 at the end. Places has the array, number, offset
	// and length of each tile, and extras has the ranges that only HDF5 reads.
	places []byte
	extras []format.Extent
}

// A tile is a chunk of a dataset while it is assembled.
type tile struct {
	grid.View
	array, number int
	pieces        []layout.Box
	filled        int
	at, length    int // in the packed bytes
}

func (p *packer) view(array, number int, region layout.Box) grid.View {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	t := p.tiles[[2]int{array, number}]
	if t == nil {
		t = p.newTile(array, number)
	}
	region = layout.Box{Offset: slices.Clone(region.Offset), Size: slices.Clone(region.Size)}
	t.pieces, t.filled = append(t.pieces, region), t.filled+region.Len()
	return t.View
}

func (p *packer) newTile(array, number int) *tile {
	r := &p.arrays[array]
	at, n := len(p.scratch), r.tileBytes()
	if at+n > cap(p.scratch) {
		at, p.scratch = 0, make([]byte, 0, max(n, 2*cap(p.scratch))) // earlier tiles keep the old memory
	}
	p.scratch = p.scratch[:at+n]
	t := &tile{View: grid.View{Data: p.scratch[at:], Box: r.tiling.Box(number), Elem: r.Type.Size}, array: array, number: number}
	if r.Sparse || !t.Box.Within(r.Shape) {
		clear(t.Data)
	}
	if p.tiles == nil {
		p.tiles = map[[2]int]*tile{}
	}
	p.tiles[[2]int{array, number}] = t
	return t
}

func (p *packer) flush() error {
	tiles := slices.SortedFunc(maps.Values(p.tiles), func(a, b *tile) int { return cmp.Or(a.array-b.array, a.number-b.number) })
	extra, chunks := p.pack(tiles)
	offset, err := p.reserve(len(p.packed))
	if err != nil {
		return err
	}
	if extra > 0 {
		p.extras = append(p.extras, format.Extent{Offset: offset, Length: int64(extra), Sum: format.Checksum(p.packed[:extra])})
	}
	for _, t := range tiles {
		for _, n := range [...]int{t.array, t.number, int(offset) + t.at, t.length} {
			p.places = format.AppendInt(p.places, n)
		}
	}
	for _, c := range chunks {
		c.Offset += offset
		p.stream.List(c)
	}
	for part := range slices.Chunk(p.packed, p.maxWrite()) {
		p.write(part, offset)
		offset += int64(len(part))
	}
	clear(p.tiles)
	p.scratch = p.scratch[:0]
	return nil
}

// maxWrite returns the most bytes that writer.write puts into the ring at a time.
func (p *placement) maxWrite() int { return min(p.a.ChunkSize(), longRun) }

// pack encodes tiles. It returns the length of those for HDF5 alone, which come
// first, and the chunks for the index, with offsets into the packed bytes.
func (p *packer) pack(tiles []*tile) (extra int, chunks []format.Chunk) {
	p.packed = p.packed[:0]
	for _, t := range tiles {
		if p.ragged(t) {
			p.encode(t)
		}
	}
	extra = len(p.packed)
	for _, t := range tiles {
		if !p.ragged(t) {
			chunks = append(chunks, p.packWhole(t))
			continue
		}
		for _, box := range t.pieces {
			chunks = append(chunks, p.packPiece(t, box))
		}
	}
	if n := len(p.packed); n >= longRun { // keeps the next rank's writes aligned
		pad := vfs.RoundUp(n, vfs.PageSize) - n
		p.packed, chunks[len(chunks)-1].Pad = append(p.packed, make([]byte, pad)...), pad
	}
	return extra, chunks
}

// ragged reports whether t is a tile of a sparse array that has cells missing.
func (p *packer) ragged(t *tile) bool { return p.sets[t.array].Sparse && t.filled < t.Box.Len() }

func (p *packer) encode(t *tile) {
	t.at = len(p.packed)
	if p.compress {
		p.packed = h5.AppendFiltered(p.packed, t.Data, t.Elem)
	} else {
		p.packed = append(p.packed, t.Data...)
	}
	t.length = len(p.packed) - t.at
}

func (p *packer) packWhole(t *tile) format.Chunk {
	p.encode(t)
	c := format.Chunk{Array: t.array, Box: p.arrays[t.array].slab(t.number), Offset: int64(t.at), Length: t.length, Sum: format.Checksum(p.packed[t.at:])}
	c.RawSum = c.Sum
	if p.compress {
		c.Codec, c.RawSum = codec.Shuffle, format.Checksum(t.Data[:c.Box.Len()*t.Elem])
	}
	return c
}

func (p *packer) packPiece(t *tile, box layout.Box) format.Chunk {
	at, n := len(p.packed), box.Len()*t.Elem
	p.packed = slices.Grow(p.packed, n)[:at+n]
	grid.Copy(grid.View{Data: p.packed[at:], Box: box, Elem: t.Elem}, t.View, box)
	sum := format.Checksum(p.packed[at:])
	return format.Chunk{Array: t.array, Box: box, Offset: int64(at), Length: n, Sum: sum, RawSum: sum}
}

// reserve returns the offset of the caller's n bytes of this round, which start on a
// page of their own. It is collective.
func (p *packer) reserve(n int) (int64, error) {
	total := []int64{vfs.RoundUp(int64(n), p.page)}
	before, err := p.team.Exscan(total)
	if err != nil {
		return 0, err
	}
	offset := p.end + before[0]
	err = p.team.Allreduce(total, team.Sum)
	p.end += total[0]
	return offset, err
}

// gather gives rank 0's datasets their chunks, and returns there the ranges that
// only HDF5 reads. It is collective.
func (p *packer) gather() (extras []format.Extent, _ error) {
	message := format.AppendInt(nil, len(p.extras))
	for _, e := range p.extras {
		message = append(format.AppendInt(format.AppendInt(message, e.Offset), e.Length), e.Sum[:]...)
	}
	messages, err := team.Gather(p.team, append(message, p.places...))
	for _, message := range messages {
		r := format.NewReader(message)
		for range r.Int() {
			e := format.Extent{Offset: int64(r.Int()), Length: int64(r.Int())}
			copy(e.Sum[:], r.Bytes(len(e.Sum)))
			extras = append(extras, e)
		}
		for r.More() {
			d := &p.sets[r.Int()]
			d.Chunks = append(d.Chunks, h5.Chunk{Number: r.Int(), Offset: int64(r.Int()), Length: r.Int()})
		}
		err = cmp.Or(err, r.Err())
	}
	return extras, err
}
