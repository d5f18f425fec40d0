package codec

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// These tests compare the kernels with the definitions in docs/codec.md. A round trip would miss an
// error that both directions share.

// definePacked packs words one bit at a time.
func definePacked(words []uint64, word int, signed bool) (rows, widths []byte) {
	size, filled := 8*word, 0
	rows = make([]byte, (len(words)*word/groupBytes+2)*groupBytes)
	for group := range slices.Chunk(words, groupBytes/word) {
		width := 0
		for _, v := range group {
			if x := int64(v<<(64-size)) >> (64 - size); !signed {
				width = max(width, bits.Len64(v))
			} else if x != 0 {
				width = max(width, bits.Len64(uint64(max(x, ^x)))+1)
			}
		}
		for lane, v := range group {
			for b := range width {
				row, bit := (filled+b)/size, (filled+b)%size
				rows[row*groupBytes+lane*word+bit/8] |= byte(v>>b&1) << (bit % 8)
			}
		}
		widths, filled = append(widths, byte(width)), filled+width
	}
	return rows[:(filled/size+1)*groupBytes], widths
}

func bytesOfWords(words []uint64, word int) []byte {
	p := make([]byte, len(words)*word)
	for i, v := range words {
		store(p[i*word:], word, v)
	}
	return p
}

// checkPacked checks that pack gives the rows and widths of words, and returns lanes that hold them.
func checkPacked(t *rapid.T, words []uint64, word int, signed bool, pack func(l *lanes)) *lanes {
	wantRows, wantWidths := definePacked(words, word, signed)
	rows, widths := make([]byte, (len(wantWidths)+1)*groupBytes), make([]byte, len(wantWidths))
	l := lanes{word: word, rows: rows, widths: widths}
	pack(&l)
	rows = rows[:len(rows)-len(l.rows)+groupBytes]
	if !bytes.Equal(rows, wantRows) || !bytes.Equal(widths, wantWidths) {
		t.Fatalf("got widths %v and rows %x, want %v and %x", widths, rows, wantWidths, wantRows)
	}
	return &lanes{word: word, rows: rows, widths: widths}
}

func TestPackingMatchesDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word, signed := rapid.SampledFrom([]int{4, 8}).Draw(t, "word"), rapid.Bool().Draw(t, "signed")
		rng, words := seeded(rapid.Uint64().Draw(t, "seed")), make([]uint64, rapid.IntRange(1, 200).Draw(t, "words"))
		for some := range slices.Chunk(words, 11) {
			width := min(rng.IntN(8*word+8), 8*word)
			for i := range some {
				some[i] = rng.Uint64() >> (64 - width)
				if signed {
					some[i] -= 1 << width >> 1
				}
			}
		}
		src, got := bytesOfWords(words, word), make([]byte, len(words)*word)
		checkPacked(t, words, word, signed, func(l *lanes) { l.pack(src, signed) }).unpack(got, signed)
		if !bytes.Equal(got, src) {
			t.Fatalf("got %x, want %x", got, src)
		}
	})
}

func TestFixedPointMatchesDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.SampledFrom([]int{4, 8}).Draw(t, "word")
		last, fraction := exponents(word)-1, int(fractionBits(word))
		f := fixedPoint{word, rapid.IntRange(1, last).Draw(t, "top")}
		rng := seeded(rapid.Uint64().Draw(t, "seed"))
		var words, fixed, rests []uint64
		for range rapid.IntRange(1, 600).Draw(t, "words") {
			exponent := []int{0, last, rng.IntN(last), min(max(f.top+3-rng.IntN(70), 0), last)}[min(rng.IntN(12), 3)]
			low := []uint64{0, math.MaxUint64, rng.Uint64()}[min(rng.IntN(8), 2)] >> (64 - fraction)
			sign, magnitude, rest := rng.Uint64N(2), uint64(0), uint64(exponent)<<fraction|low
			words = append(words, sign<<(8*word-1)|rest)
			if shift := f.top - exponent; shift >= 0 && shift <= fraction {
				magnitude, rest = (1<<fraction+low)>>shift, low%(1<<shift)
			}
			fixed, rests = append(fixed, magnitude^-sign), append(rests, rest)
		}
		p := bytesOfWords(words, word)
		l := checkPacked(t, rests, word, false, func(l *lanes) { f.split(l, p, p) })
		if !bytes.Equal(p, bytesOfWords(fixed, word)) {
			t.Fatal("wrong fixed-point form")
		}
		f.merge(l, p)
		if !bytes.Equal(p, bytesOfWords(words, word)) {
			t.Fatal("wrong numbers")
		}
	})
}

func TestBitmapChangesMatchDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, lag := 8*rapid.IntRange(1, 60).Draw(t, "bytes"), rapid.IntRange(0, 500).Draw(t, "lag")
		bitmap := noise(seeded(rapid.Uint64().Draw(t, "seed")), n/8+bitmapSlack)[:n/8]
		want, got := bytes.Clone(bitmap), newBitmap(new([]byte), n)
		for i := lag; lag > 0 && i < n; i++ {
			want[i/8] ^= bitmap[(i-lag)/8] >> ((i - lag) % 8) & 1 << (i % 8)
		}
		copy(got, bitmap)
		xorEarlier(got, bitmap, lag)
		if !bytes.Equal(got, want) {
			t.Fatalf("got changes %x, want %x", got, want)
		}
		xorEarlier(got, got, lag)
		if !bytes.Equal(got, bitmap) {
			t.Fatalf("got bitmap %x, want %x", got, bitmap)
		}
	})
}

func TestAddWidthsRefusesEveryExcess(t *testing.T) {
	for _, word := range []int{4, 8} {
		for at := range 11 {
			for width := range 256 {
				widths := bytes.Repeat([]byte{byte(8 * word)}, 11)
				widths[at] = byte(width)
				if sum, ok := addWidths(widths, word); sum != 80*word+width || ok != (width <= 8*word) {
					t.Fatalf("%v for %d-byte words: got %d, %v", widths, word, sum, ok)
				}
			}
		}
	}
}
