//go:build !purego

package codec

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// guarded returns memory between two pages that fault on any access.
func guarded(t *testing.T, pages int) []byte {
	t.Helper()
	page := os.Getpagesize()
	all, err := unix.Mmap(-1, 0, (pages+2)*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(all) })
	inner := all[page : len(all)-page : len(all)-page]
	if err := unix.Mprotect(inner, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return inner
}

func portably(t *testing.T, f func()) {
	t.Helper()
	if !useAVX2 {
		t.Skip("the processor lacks AVX2")
	}
	useAVX2 = false
	defer func() { useAVX2 = true }()
	f()
}

// A kernelCase gives a kernel the same arguments on every run.
type kernelCase struct {
	words, word, lag int
	bias             byte
	atEnd            bool // which guard page the buffers touch

	rng    *rand.Rand
	arenas [][]byte
}

// buffer returns n random bytes, about half of them equal to the bias.
func (c *kernelCase) buffer(n int) []byte {
	p := c.arenas[0]
	c.arenas = c.arenas[1:]
	if c.atEnd {
		p = p[len(p)-n:]
	}
	copy(p, noise(c.rng, n))
	for i := 0; i < n; i += c.rng.IntN(100) + 1 {
		fill(p[i:min(n, i+c.rng.IntN(70))], c.bias)
	}
	return p[:n:n]
}

var kernels = map[string]func(c *kernelCase) []byte{
	"copyStrided": func(c *kernelCase) []byte {
		dst := c.buffer(c.words * c.word)
		copyStrided(dst, c.word, c.buffer((3*c.words-2)*c.word), 3*c.word, c.word)
		return dst
	},
	"difference": func(c *kernelCase) []byte {
		p := c.buffer(c.words * c.word)
		difference(p, c.lag*c.word, c.word)
		return p
	},
	"accumulate": func(c *kernelCase) []byte {
		p := c.buffer(c.words * c.word)
		accumulate(p, c.lag*c.word, c.word)
		return p
	},
	"split": func(c *kernelCase) []byte {
		planes := c.buffer(c.words*c.word + c.lag*(c.word-1))
		split(planes, c.buffer(c.words*c.word), c.words+c.lag, c.word, c.bias)
		return planes
	},
	"merge": func(c *kernelCase) []byte {
		dst := c.buffer(c.words * c.word)
		merge(dst, c.buffer(c.words*c.word+c.lag*(c.word-1)), c.words+c.lag, c.word, c.bias)
		return dst
	},
	"emit": func(c *kernelCase) []byte {
		var codes codeTable
		for v := range codes {
			length := maxCodeBits - c.rng.Uint64N(maxCodeBits)*uint64(c.bias>>7) // or all the longest
			codes[v] = c.rng.Uint64()<<(64-length) | length
		}
		dst := c.buffer(c.words*maxCodeBits/8 + 9)
		return dst[:emit(dst, c.buffer(c.words), &codes)]
	},
	"pack": func(c *kernelCase) []byte {
		bitmap, others := c.buffer((c.words+7)/8), c.buffer(c.words)
		n := pack(bitmap, others, c.buffer(c.words), c.bias)
		return append(bitmap, others[:n]...)
	},
	"unpack": func(c *kernelCase) []byte {
		dst, bitmap := c.buffer(c.words), c.buffer((c.words+7)/8)
		bitmap[len(bitmap)-1] >>= -c.words & 7
		unpack(dst, bitmap, c.buffer(c.words), c.bias)
		return dst
	},
	"packWords": func(c *kernelCase) []byte {
		word := max(c.word, 4)
		bitmap, others := c.buffer((c.words+7)/8), c.buffer(c.words*word)
		n := packWords(bitmap, others, c.buffer(c.words*word), uint64(c.bias)*everyByte, word)
		return append(bitmap, others[:n]...)
	},
	"unpackWords": func(c *kernelCase) []byte {
		word := max(c.word, 4)
		p, bitmap := c.buffer(c.words*word), c.buffer((c.words+7)/8)
		bitmap[len(bitmap)-1] >>= -c.words & 7
		unpackWords(p, bitmap, countBits(bitmap)*word, c.rng.Uint64(), word)
		return p
	},
	"lanes.pack": func(c *kernelCase) []byte {
		return c.packed(func(l *lanes, p []byte) { l.pack(p, true) })
	},
	"fixedPoint.split": func(c *kernelCase) []byte {
		return c.packed(func(l *lanes, p []byte) { c.fixedPoint().split(l, p, p) })
	},
	"lanes.unpack": func(c *kernelCase) []byte {
		return c.unpacked(func(l *lanes, p []byte) { l.unpack(p, true) })
	},
	"fixedPoint.merge": func(c *kernelCase) []byte {
		return c.unpacked(func(l *lanes, p []byte) { c.fixedPoint().merge(l, p) })
	},
}

func (c *kernelCase) fixedPoint() fixedPoint { return fixedPoint{max(c.word, 4), c.lag} }

// packed returns all that pack makes of some words.
func (c *kernelCase) packed(pack func(l *lanes, p []byte)) []byte {
	word := max(c.word, 4)
	p := c.buffer(c.words * word)
	rows, widths := c.buffer((groupsIn(len(p))+1)*groupBytes), c.buffer(groupsIn(len(p)))
	clear(rows[:groupBytes])
	l := lanes{word: word, rows: rows, widths: widths}
	pack(&l, p)
	return slices.Concat(p, widths, rows[:len(rows)-len(l.rows)+groupBytes])
}

// unpacked returns what unpack makes of any bits that readPacked would accept.
func (c *kernelCase) unpacked(unpack func(l *lanes, p []byte)) []byte {
	word := max(c.word, 4)
	p := c.buffer(c.words * word)
	widths := c.buffer(groupsIn(len(p)))
	for i := range widths {
		widths[i] %= byte(8*word + 1)
	}
	sum, _ := addWidths(widths, word)
	unpack(&lanes{word: word, rows: c.buffer((sum/(8*word) + 1) * groupBytes), widths: widths}, p)
	return p
}

func TestVectorKernelsMatchPortable(t *testing.T) {
	arenas := [][]byte{guarded(t, 4), guarded(t, 4), guarded(t, 4)}
	for name, kernel := range kernels {
		t.Run(name, func(t *testing.T) {
			rapid.Check(t, func(r *rapid.T) {
				c := kernelCase{
					words:  32*rapid.IntRange(0, 16).Draw(r, "vectors") + rapid.IntRange(1, 32).Draw(r, "tail"),
					lag:    rapid.IntRange(1, 70).Draw(r, "lag"),
					bias:   rapid.SampledFrom([]byte{0, 0x80}).Draw(r, "bias"),
					atEnd:  rapid.Bool().Draw(r, "at end"),
					arenas: arenas,
				}
				seed := rapid.Uint64().Draw(r, "seed")
				run := func(c kernelCase) []byte {
					c.rng = seeded(seed)
					return bytes.Clone(kernel(&c))
				}
				for c.word = 1; c.word <= 8; c.word *= 2 {
					var want []byte
					portably(t, func() { want = run(c) })
					if got := run(c); !bytes.Equal(got, want) {
						r.Fatalf("%d-byte words:\n got %x\nwant %x", c.word, got, want)
					}
				}
			})
		})
	}
}

func TestPortableEncodesTheSameBytes(t *testing.T) {
	var e Encoder
	var d Decoder
	for _, s := range samples() {
		var want []byte
		portably(t, func() { want, _ = roundTrip(t, &e, &d, s.data, s.shape) })
		if got, _ := roundTrip(t, &e, &d, s.data, s.shape); !bytes.Equal(got, want) {
			t.Errorf("%s: the encodings differ", s.name)
		}
	}
}

func TestPortableEncodesRandomChunksAlike(t *testing.T) {
	var e Encoder
	var d Decoder
	rapid.Check(t, func(r *rapid.T) {
		data, shape := drawChunk(r)
		var want []byte
		portably(t, func() { want, _ = roundTrip(r, &e, &d, data, shape) })
		if got, _ := roundTrip(r, &e, &d, data, shape); !bytes.Equal(got, want) {
			r.Fatal("the encodings differ")
		}
	})
}

func TestPortableQuantizesAlike(t *testing.T) {
	var e Encoder
	var d Decoder
	rapid.Check(t, func(r *rapid.T) {
		data, shape := drawQuantized(r)
		var want []byte
		portably(t, func() { want = quantizedRoundTrip(r, &e, &d, data, shape) })
		if got := quantizedRoundTrip(r, &e, &d, data, shape); !bytes.Equal(got, want) {
			r.Fatal("the encodings differ")
		}
	})
}
