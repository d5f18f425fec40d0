package codec

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/fse"
	"github.com/klauspost/compress/huff0"
)

const maxCodeBits = 11

// A huffmanEncoder writes what huff0.Decompress4X reads. It has huff0 design
// the code, but counts and emits bytes itself: those two loops would otherwise
// take half the time of a chunk.
type huffmanEncoder struct {
	designer huff0.Scratch
	weights  fse.Scratch
	codes    codeTable
	out      []byte
}

// A codeTable holds each byte's code in the top bits and its length in the lowest.
type codeTable [256]uint64

// encode returns the coding of p, valid until the next call. It fails for the
// few distributions that zstd's tree description cannot express.
func (h *huffmanEncoder) encode(p []byte) ([]byte, error) {
	counts := histogram(p)
	if err := h.designer.BuildCTable(&counts); err != nil {
		return nil, fmt.Errorf("huffman code: %w", err)
	}
	const overhead = 256 // tree, jump table, end marks and emit's last store
	out := resize(&h.out, len(p)*maxCodeBits/8+overhead)
	tree, err := h.designer.AppendTable(out[:0])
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

// The jump table must be able to skip a quarter of a block.
const _ = uint16(blockWords/4*maxCodeBits/8 + 1)

// histogram estimates how often each byte occurs in p. None that does gets 0.
func histogram(p []byte) (counts [256]uint32) {
	const phases = 5
	for phase := range phases {
		for i := phase; i < len(p); i += phases {
			counts[p[i]]++
		}
		// When a sample shows most values, granting codes to the rest costs little.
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
	// A byte of weight w > 0 owns 2^(w-1) slots, and the last byte owns what is
	// missing to a power of two. Lighter bytes come first.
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

// readWeights returns the weights in a tree description: all but the last.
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
