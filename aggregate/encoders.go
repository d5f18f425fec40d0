package aggregate

import (
	"slices"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// maxEncoders bounds the memory of a rank that has many cores.
	maxEncoders = 4
	// encoderMemory is about the most bytes that one encoder takes from the Go heap.
	encoderMemory = 12 << 20
)

// Encoders compress a rank's chunks, several at a time, and deliver the results in order on
// the goroutine that uses them. They keep their memory between saves.
type encoders struct {
	all  []encoder
	turn int // the encoder that has been busy for the longest, or is free
}

// An encoder compresses one chunk at a time.
type encoder struct {
	codec       codec.Encoder
	raw, packed []byte
	working     sync.WaitGroup
	deliver     func() // nil if the encoder is free
}

// room returns memory for the chunk that the encoder is to get next.
func (e *encoder) room(n int) []byte {
	e.raw = slices.Grow(e.raw[:0], n)[:n]
	return e.raw
}

func (e *encoder) finish() {
	if deliver := e.deliver; deliver != nil {
		e.working.Wait()
		e.deliver = nil
		deliver()
	}
}

// next returns a free encoder. The first call creates one for each of the given cores.
func (p *encoders) next(cores int) *encoder {
	if p.all == nil {
		p.all = make([]encoder, cores)
	}
	e := &p.all[p.turn]
	e.finish()
	return e
}

// start has the encoder from next compress the data of a raw chunk, which must not change until
// done is called. Done gets the chunk and its bytes as they are to be stored, which is raw if
// nothing was gained. Start notes the outcome in g.
func (p *encoders) start(e *encoder, c format.Chunk, a *layout.Array, data []byte, g *gain, done func(c format.Chunk, stored []byte)) {
	stored, took := data, time.Duration(0)
	encode := func() {
		began := time.Now()
		e.packed = slices.Grow(e.packed[:0], len(data))[:len(data)]
		if n, id := e.codec.Encode(e.packed, data, codec.ShapeOf(a, c.Box)); id != format.Raw {
			stored = e.packed[:n]
			c.Codec, c.Length, c.Sum = id, n, format.Checksum(stored)
		}
		took = time.Since(began)
	}
	e.deliver = func() {
		g.note(len(data), len(stored), took)
		done(c, stored)
	}
	p.turn = (p.turn + 1) % len(p.all)
	if len(p.all) > 1 {
		e.working.Go(encode)
		return
	}
	encode()
	e.finish()
}

// wait delivers the results of all chunks that have been started.
func (p *encoders) wait() {
	for i := range p.all {
		p.all[(p.turn+i)%len(p.all)].finish()
	}
}
