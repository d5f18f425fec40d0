package codec

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/fse"
	"github.com/klauspost/compress/huff0"
)

const maxCodeBits = 11

// A huffmanEncoder writes the format that huff0.Decompress4X reads. It lets huff0 build the code,
// but it counts and emits the bytes itself, because huff0's loops for that would take half of a
// chunk's encoding time.
type huffmanEncoder struct {
	builder huff0.Scratch
	weights fse.Scratch
	codes   codeTable
	out     []byte
}

// A codeTable has an entry for each byte value, with the code in the top bits and the code's
// length in the lowest bits.
type codeTable [256]uint64

// encode returns the Huffman coding of p, which is valid until the next call. It fails for the few
// distributions that zstd's tree description cannot express. To save time, it may waste
// about spare bytes.
func (h *huffmanEncoder) encode(p []byte, spare int) ([]byte, error) {
	counts := histogram(p, spare)
	if err := h.builder.BuildCTable(&counts); err != nil {
		return nil, fmt.Errorf("huffman code: %w", err)
	}
	const overhead = 256 // tree, jump table, end marks and emit's last store
	out := resize(&h.out, len(p)*maxCodeBits/8+overhead)
	tree, err := h.builder.AppendTable(out[:0])
	if err == nil {
		err = h.assignCodes(tree)
	}
	if err != nil {
		return nil, fmt.Errorf("huffman tree: %w", err)
	}
	jumps, n := out[len(tree):][:6], len(tree)+6
	for quarter := range slices.Chunk(p, (len(p)+3)/4) {
		size := emit(out[n:], quarter, &h.codes)
		n += size
		if len(jumps) > 0 {
			le.PutUint16(jumps, uint16(size))
			jumps = jumps[2:]
		}
	}
	return out[:n], nil
}

// This fails to compile unless a quarter of a block always fits the jump table's 16 bits.
const _ = uint16(blockWords/4*maxCodeBits/8 + 1)

// histogram estimates how often each byte value occurs in p. Every value that occurs gets a count
// above 0.
func histogram(p []byte, spare int) (counts [256]uint32) {
	if len(p) < 8<<10 {
		for _, v := range p {
			counts[v]++
		}
		return counts
	}
	const step = 5
	for i := 0; i < len(p); i += step {
		counts[p[i]]++
	}
	// A code for every value spares the search for those that occur. That costs a fifth of a bit for
	// each byte, and much less if the sample already contains most values.
	var occurs [256]byte
	if len(p)/40 < spare || countZeros(counts[:]) < 96 {
		fill(occurs[:], 1)
	} else {
		for ; len(p) >= 8; p = p[8:] {
			occurs[p[0]], occurs[p[1]], occurs[p[2]], occurs[p[3]] = 1, 1, 1, 1
			occurs[p[4]], occurs[p[5]], occurs[p[6]], occurs[p[7]] = 1, 1, 1, 1
		}
		for _, v := range p {
			occurs[v] = 1
		}
	}
	for v := range counts {
		counts[v] += uint32(occurs[v])
	}
	return counts
}

func countZeros(counts []uint32) (n int) {
	for _, c := range counts {
		if c == 0 {
			n++
		}
	}
	return n
}

// assignCodes derives the codes from a tree description, as a decoder does.
func (h *huffmanEncoder) assignCodes(tree []byte) error {
	weights, err := h.readWeights(tree)
	if err != nil {
		return err
	}
	// A byte value of weight w > 0 takes 2^(w-1) slots of the code space. The last value takes as
	// many as are needed to reach a power of two. Values of lower weight come first.
	var next [maxCodeBits + 2]int
	total := 0
	for _, w := range weights {
		next[w+1] += 1 << w >> 1
		total += 1 << w >> 1
	}
	log := bits.Len(uint(total))
	last := bits.Len(uint(1<<log - total))
	next[last+1] += 1 << last >> 1
	for w := 1; w < len(next); w++ {
		next[w] += next[w-1]
	}
	for v, w := range append(weights, byte(last)) {
		h.codes[v] = uint64(next[w])<<(64-log) | uint64(log+1-int(w))
		next[w] += 1 << w >> 1
	}
	return nil
}

// readWeights returns the weights in a tree description, which lists all but the last one.
func (h *huffmanEncoder) readWeights(tree []byte) ([]byte, error) {
	weights := resize(&h.weights.Out, 256)
	if tree[0] < 128 {
		return fse.Decompress(tree[1:], &h.weights)
	}
	for i, pair := range tree[1:] {
		weights[2*i], weights[2*i+1] = pair>>4, pair&15
	}
	return weights[:tree[0]-127], nil
}
