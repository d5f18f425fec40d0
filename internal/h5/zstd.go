package h5

// #include "binding.h"
import "C"

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/klauspost/compress/zstd"
)

const (
	zstdLevel = 1
	// maxChunk is the most bytes in a chunk of any HDF5 1.x file.
	maxChunk = 1 << 32
)

// The options are valid, so there are no errors.
var (
	encoders = sync.Pool{New: func() any {
		e, _ := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(256<<10),
			zstd.WithAllLitEntropyCompression(true), // planes of numbers seldom repeat
			zstd.WithSingleSegment(true),            // the standard filter needs the size that this records
			zstd.WithEncoderCRC(false))
		return &encoder{Encoder: e}
	}}
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxChunk))
		return d
	})
)

type encoder struct {
	*zstd.Encoder
	planes []byte
}

// AppendFiltered appends a chunk of elements of the given size, as the shuffle
// and zstd filters would store it. It is safe for concurrent use.
func AppendFiltered(dst, chunk []byte, size int) []byte {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.planes = slices.Grow(e.planes[:0], len(chunk))[:len(chunk)]
	shuffle(e.planes, chunk, size)
	return e.EncodeAll(e.planes, dst)
}

// shuffle puts the first bytes of all elements first, then the second, and so on.
func shuffle(dst, src []byte, size int) {
	const block = 512 // elements, which stay in the cache for all their planes
	n := len(src) / size
	for first := 0; first < n; first += block {
		for b := range size {
			plane, from := dst[b*n+first:][:min(block, n-first)], src[first*size+b:]
			for i := range plane {
				plane[i] = from[i*size]
			}
		}
	}
}

// ckptZstdFilter replaces the length bytes in *buffer, and returns their new
// length, or zero on failure.
//
//export ckptZstdFilter
func ckptZstdFilter(decode C.int, length C.size_t, size *C.size_t, buffer *unsafe.Pointer) C.size_t {
	in := unsafe.Slice((*byte)(*buffer), length)
	var out []byte
	var err error
	if decode != 0 {
		out, err = decoder().DecodeAll(in, nil)
	} else {
		out = AppendFiltered(nil, in, 1)
	}
	if err != nil {
		return 0
	}
	memory := C.H5allocate_memory(C.size_t(len(out)), false)
	if memory == nil {
		return 0
	}
	copy(unsafe.Slice((*byte)(memory), len(out)), out)
	C.H5free_memory(*buffer)
	*buffer, *size = memory, C.size_t(len(out))
	return *size
}
