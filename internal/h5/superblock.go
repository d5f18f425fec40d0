package h5

import (
	"encoding/binary"
	"math/bits"
)

// The offsets in a superblock of version 2 with 8-byte addresses.
const (
	superblockEnd      = 28 // the address of the end of the file
	superblockChecksum = 44
	// SuperblockSize is the bytes at the start of a Structure's head that Extend changes.
	SuperblockSize = 48
)

// Extend makes the file that begins with head declare a length of size bytes. A program that
// opens it for writing would otherwise cut off what follows HDF5's own data.
func Extend(head []byte, size int64) {
	binary.LittleEndian.PutUint64(head[superblockEnd:], uint64(size))
	binary.LittleEndian.PutUint32(head[superblockChecksum:], lookup3(head[:superblockChecksum]))
}

// lookup3 is Bob Jenkins's hash, with which HDF5 checks its metadata. Data is not empty.
func lookup3(data []byte) uint32 {
	seed := 0xdeadbeef + uint32(len(data))
	v := [3]uint32{seed, seed, seed}
	for {
		var block [12]byte
		data = data[copy(block[:], data):]
		for i := range v {
			v[i] += binary.LittleEndian.Uint32(block[4*i:])
		}
		if len(data) == 0 {
			break
		}
		for i, turn := range [...]int{4, 6, 8, 16, 19, 4} {
			a, b, c := &v[i%3], &v[(i+1)%3], &v[(i+2)%3]
			*a = (*a - *c) ^ bits.RotateLeft32(*c, turn)
			*c += *b
		}
	}
	for i, turn := range [...]int{14, 11, 25, 16, 4, 14, 24} {
		c, b := &v[(i+2)%3], v[(i+1)%3]
		*c = (*c ^ b) - bits.RotateLeft32(b, turn)
	}
	return v[2]
}
