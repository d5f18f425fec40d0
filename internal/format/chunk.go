package format

import (
	"fmt"

	"github.com/ckpt-go/ckpt/layout"
)

// The limits of a chunk.
const (
	MaxChunk = 16 << 20 // bytes, stored or decoded
	maxPad   = 4096
)

// A Codec is the encoding of a chunk. Package codec defines those that compress.
type Codec uint8

// Raw is the codec of a chunk that is stored as it is.
const Raw Codec = 0

// Version returns the lowest format version that holds chunks with the codec c.
func (c Codec) Version() int {
	const lastOfVersion1, lastOfVersion2 = 3, 4
	switch {
	case c <= lastOfVersion1:
		return 1
	case c <= lastOfVersion2:
		return 2
	}
	return 3
}

// A Chunk is the index entry of one stored box of an array.
type Chunk struct {
	Array int // an index into Manifest.Arrays
	Box   layout.Box
	// File is an index into Manifest.Files. In a block of the index, and so
	// while saving, it is the file's generation instead.
	File   int
	Offset int64
	Length int // as stored
	Pad    int // zero bytes that follow, so that no byte of a file goes unchecked
	Codec  Codec
	Sum    Sum // of the stored bytes
	RawSum Sum // of the decoded bytes; the same as Sum for Raw
}

// End returns the file offset after the chunk and its padding.
func (c *Chunk) End() int64 { return c.Offset + int64(c.Length+c.Pad) }

// AppendChunk appends the encoding of c.
//
//	varint  array
//	varint  offset, size   for each axis
//	varint  file, offset, length, pad, codec
//	16 B    checksum of the stored bytes
//	16 B    checksum of the decoded bytes, unless the codec is raw
func AppendChunk(dst []byte, c *Chunk) []byte {
	dst = AppendBox(AppendInt(dst, c.Array), c.Box)
	for _, n := range [...]int{c.File, int(c.Offset), c.Length, c.Pad, int(c.Codec)} {
		dst = AppendInt(dst, n)
	}
	dst = append(dst, c.Sum[:]...)
	if c.Codec != Raw {
		dst = append(dst, c.RawSum[:]...)
	}
	return dst
}

// ReadChunk is the inverse of AppendChunk.
func ReadChunk(r *Reader, arrays []layout.Array) (Chunk, error) {
	c := Chunk{Array: r.Int()}
	if c.Array >= len(arrays) {
		return c, fmt.Errorf("a chunk names array %d of %d", c.Array, len(arrays))
	}
	c.Box = r.Box(len(arrays[c.Array].Shape))
	c.File, c.Offset, c.Length, c.Pad = r.Int(), int64(r.Int()), r.Int(), r.Int()
	id := r.Int()
	c.Codec = Codec(id)
	if int(c.Codec) != id {
		return c, fmt.Errorf("a chunk names codec %d", id)
	}
	copy(c.Sum[:], r.Bytes(len(c.Sum)))
	c.RawSum = c.Sum
	if c.Codec != Raw {
		copy(c.RawSum[:], r.Bytes(len(c.RawSum)))
	}
	return c, r.Err()
}

// EncodeBlock returns one rank's block of the index.
func EncodeBlock(chunks []Chunk) []byte {
	block := make([]byte, 0, 48*len(chunks))
	for i := range chunks {
		block = AppendChunk(block, &chunks[i])
	}
	return block
}

// DecodeBlock appends the chunks of a block in section s of m. Each is checked
// against m, and its file is an index into m.Files.
func DecodeBlock(dst []Chunk, block []byte, m *Manifest, s *Section) ([]Chunk, error) {
	files := make(map[int]int, len(s.Files))
	for _, f := range s.Files {
		files[m.Files[f].Generation] = f
	}
	for r := NewReader(block); r.More(); {
		c, err := ReadChunk(r, m.Arrays)
		if err != nil {
			return nil, err
		}
		a := &m.Arrays[c.Array]
		file, known := files[c.File]
		c.File = file
		if !known || !c.plausible(a) || !inFile(m, file, c.Offset, int64(c.Length+c.Pad)) {
			return nil, fmt.Errorf("variable %q: chunk %v lies outside its array or file", a.Name, c.Box)
		}
		dst = append(dst, c)
	}
	return dst, nil
}

// plausible reports whether c lies within its array and within the format's limits.
func (c *Chunk) plausible(a *layout.Array) bool {
	if !c.Box.Within(a.Shape) || c.Length < 1 || c.Length > MaxChunk || c.Pad > maxPad {
		return false
	}
	raw := c.Box.Len() * a.Type.Size
	return raw > 0 && raw <= MaxChunk && (c.Codec != Raw || raw == c.Length)
}
