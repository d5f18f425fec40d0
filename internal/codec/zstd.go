package codec

import (
	"errors"
	"fmt"
	"iter"
	"math/bits"

	"github.com/klauspost/compress/zstd"
)

const (
	// zstdWindow bounds the encoder's history, which takes about twice as much memory.
	zstdWindow = 256 << 10

	// maxPadded limits the size of a Shuffle frame that is padded beyond the size of its chunk.
	maxPadded = 16 << 20
)

// zstdEncoder makes zstd frames. The zero value is ready.
type zstdEncoder struct {
	enc           *zstd.Encoder
	frame, sample []byte
}

// encodeBelow compresses src, and reports whether the frame is shorter than limit. The frame is
// valid until the next call. Zstd's search for repeats is slow and seldom helps with numbers, so
// encodeBelow gives up early if a sample compresses badly, and sooner still if src is well quantized.
func (z *zstdEncoder) encodeBelow(src []byte, s Shape, limit int, wellQuantized bool) (frame []byte, ok bool) {
	if limit <= len(src)/256 || !z.promising(src, s, limit, wellQuantized) {
		return nil, false
	}
	frame = z.encode(src)
	return frame, len(frame) < limit
}

func (z *zstdEncoder) promising(src []byte, s Shape, limit int, wellQuantized bool) bool {
	const pieces = 2
	piece := max(len(src)/64&^7, 512)
	if len(src) <= pieces*piece {
		return true
	}
	z.sample = z.sample[:0]
	for i := range pieces {
		start := (len(src) - piece) / (pieces + 1) * (i + 1) &^ 7
		z.sample = append(z.sample, src[start:start+piece]...)
	}
	switch {
	case s.Quantum > 0 && stretchesRepeat(z.sample):
		if !wellQuantized {
			return true // The field is constant in patches, which a short sample does no justice.
		}
	case wellQuantized, (s.Word == 4 || s.Word == 8) && !repeatsPay(z.sample, s):
		return false
	}
	ratio := float64(len(z.encode(z.sample))) / float64(len(z.sample))
	// The whole chunk has more history to match against, so the sample may be a little worse than
	// the limit.
	return ratio < 0.95 && ratio < 1.25*float64(limit)/float64(len(src))
}

// stretchesRepeat reports whether most changes in p end 64 bytes that have occurred before. Single
// rounded numbers always recur, so only such stretches let zstd beat the Quantized format.
func stretchesRepeat(p []byte) bool {
	var seen [1 << 12]uint16
	var hash, last uint64
	balance := 0
	for _, word := range view[uint64](p) {
		hash = hash<<8 ^ (word^word>>32)*0x9e3779b97f4a7c15>>8*0xbf58476d1ce4e5b9
		if word != last {
			slot, tag := &seen[hash>>52], uint16(hash>>36)
			if *slot == tag {
				balance += 2
			}
			*slot, last, balance = tag, word, balance-1
		}
	}
	return balance > 0
}

// repeatsPay reports whether zstd may gain more from the repeats in a sample of wide words than
// prediction would from their neighbours. That takes a tenth of the time of asking zstd, and is not
// misled by runs of one value, which cost little under any codec.
func repeatsPay(p []byte, s Shape) bool {
	const literalBits, matchBits = 56, 24 // what zstd typically spends on eight bytes
	lag := s.Word
	if s.Elem > lag && s.Elem <= maxColumns*s.Word {
		lag = s.Elem
	}
	gain, n := 0, len(p)/8
	for at := range repeats(p, lag, true) {
		gain += max(stepBits(p[at-lag:], lag, s.Word)-matchBits, 0)
	}
	if gain < n {
		return false
	}
	for at := range repeats(p, lag, false) {
		gain -= max(literalBits-stepBits(p[at-lag:], lag, s.Word), 0)
	}
	return gain > n
}

// repeats yields the offsets, in steps of eight bytes, at which p repeats something earlier, or
// those at which it does not. Five bytes make a repeat, as in numbers with the same last decimals.
func repeats(p []byte, from int, wanted bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		var seen [1 << 12]uint16
		for at := from; at+8 <= len(p); at += 8 {
			hash := le.Uint64(p[at:at+8:at+8]) << 24 * 0x9e3779b97f4a7c15
			slot, tag := &seen[hash>>52], uint16(hash>>36)
			if (*slot == tag) == wanted && !yield(at) {
				return
			}
			*slot = tag
		}
	}
}

// stepBits returns the number of significant bits in the differences between the first eight bytes
// of p and those lag bytes later.
func stepBits(p []byte, lag, word int) (n int) {
	for at := 0; at < 8; at += word {
		step := load(p[at+lag:], word) - load(p[at:], word)
		n += max(signedBits(step, word)-bits.TrailingZeros64(step), 0)
	}
	return n
}

func (z *zstdEncoder) encode(src []byte) []byte {
	if z.enc == nil {
		// The options are valid, so there is no error.
		z.enc, _ = zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindow),
			zstd.WithLowerEncoderMem(true),
			zstd.WithAllLitEntropyCompression(false), // without repeats, Planes does better
			zstd.WithSingleSegment(true),
			zstd.WithEncoderCRC(false)) // chunks have their own checksum
	}
	z.frame = z.enc.EncodeAll(src, z.frame[:0])
	return z.frame
}

// zstdDecoder reads zstd frames. The zero value is ready.
type zstdDecoder struct {
	dec      *zstd.Decoder
	shuffled []byte
}

// decode fills dst exactly from a frame.
func (z *zstdDecoder) decode(dst, frame []byte) error {
	if z.dec == nil {
		// The options are valid, so there is no error.
		z.dec, _ = zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(1),
			zstd.WithDecodeAllCapLimit(true))
	}
	out, err := z.dec.DecodeAll(frame, dst[:0:len(dst)])
	if err != nil {
		return fmt.Errorf("zstd frame: %w", err)
	}
	return decodeRaw(dst, out) // This copies nothing if out is dst, as it normally is.
}

// decodeShuffled fills dst with the first elements of a Shuffle frame.
func (z *zstdDecoder) decodeShuffled(dst, frame []byte, elem int) error {
	if elem < 1 || len(dst)%elem != 0 {
		return fmt.Errorf("chunk of %d bytes cannot hold elements of %d", len(dst), elem)
	}
	var header zstd.Header
	if err := header.Decode(frame); err != nil {
		return fmt.Errorf("zstd frame: %w", err)
	}
	if !header.HasFCS {
		return errors.New("zstd frame does not state its size")
	}
	size, need := header.FrameContentSize, uint64(len(dst))
	if size < need || size > max(need, maxPadded) || size%uint64(elem) != 0 {
		return fmt.Errorf("zstd frame of %d bytes does not fit a chunk of %d with elements of %d", size, need, elem)
	}
	planes := resize(&z.shuffled, int(size))
	if err := z.decode(planes, frame); err != nil {
		return err
	}
	merge(dst, planes, len(planes)/elem, elem, 0)
	return nil
}
