package format

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A section starts with a table of one row for each block:
//
//	4 B   length, little-endian
//	16 B  checksum
const rowSize = 20

// MaxBlock is the most bytes in one rank's block: about 20 million chunks.
const MaxBlock = 1 << 30

// EncodeSection returns the bytes of a section, and its description with the
// files and the offset left to the caller.
func EncodeSection(blocks [][]byte) ([]byte, Section) {
	size := 0
	for _, block := range blocks {
		size += rowSize + len(block)
	}
	data := make([]byte, 0, size)
	for _, block := range blocks {
		sum := Checksum(block)
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(block))), sum[:]...)
	}
	s := Section{Ranks: len(blocks), Extent: Extent{Length: int64(len(data)), Sum: Checksum(data)}}
	for _, block := range blocks {
		data = append(data, block...)
	}
	return data, s
}

// DecodeTable checks the table of section s of m, and returns where its blocks lie.
func DecodeTable(table []byte, m *Manifest, s *Section) ([]Extent, error) {
	if len(table) != s.Ranks*rowSize || Checksum(table) != s.Sum {
		return nil, errors.New("checksum mismatch in the index")
	}
	blocks := make([]Extent, s.Ranks)
	offset := s.Offset + s.Length
	for i := range blocks {
		row := table[i*rowSize:][:rowSize]
		length := int64(binary.LittleEndian.Uint32(row))
		if length > MaxBlock || !inFile(m, s.File, offset, length) {
			return nil, fmt.Errorf("index block %d lies outside the file", i)
		}
		blocks[i] = Extent{File: s.File, Offset: offset, Length: length, Sum: Sum(row[4:])}
		offset += length
	}
	return blocks, nil
}
