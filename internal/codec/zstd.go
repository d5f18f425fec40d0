package codec

import (
	"fmt"

	"github.com/klauspost/compress/zstd"
)

// zstdEncoder makes zstd frames. The zero value is ready.
type zstdEncoder struct {
	enc   *zstd.Encoder
	frame []byte
}

// encode returns src as one frame, valid until the next call.
func (z *zstdEncoder) encode(src []byte) []byte {
	if z.enc == nil {
		// The options are valid, so there is no error.
		z.enc, _ = zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(256<<10),
			zstd.WithLowerEncoderMem(true),
			zstd.WithAllLitEntropyCompression(true),
			zstd.WithSingleSegment(true),
			zstd.WithEncoderCRC(false)) // chunks have their own checksum
	}
	z.frame = z.enc.EncodeAll(src, z.frame[:0])
	return z.frame
}

// zstdDecoder reads zstd frames. The zero value is ready.
type zstdDecoder struct {
	dec *zstd.Decoder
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
	return decodeRaw(dst, out)
}
