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
// distributions that zstd's tree description cannot express.
func (h *huffmanEncoder) encode(p []byte) ([]byte, error) {
	counts := histogram(p)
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
func histogram(p []byte) (counts [256]uint32) {
	const phases = 5
	for phase := range phases {
		for i := phase; i < len(p); i += phases {
			counts[p[i]]++
		}
		// If the sample already contains most values, stop counting and give every value a code,
		// which costs little space.
		if len(p) >= 8<<10 && countZeros(counts[:]) < 96 {
			for v := range counts {
				counts[v]++
			}
			break
		}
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
