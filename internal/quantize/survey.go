package quantize

import (
	"bytes"
	"math"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/layout"
)

// An Extent sums up the numbers of a variable, without NaN, infinities and fill values.
type Extent struct {
	low, high float64
	grain     float64 // the largest power of two of which all are multiples
	// These are the least and the greatest hash of an element. They tell a constant such as π+2i,
	// whose numbers differ, from a variable that has a range.
	lowHash, highHash float64
}

func (e Extent) varies() bool { return e.span() > 0 && e.lowHash < e.highHash }

func (e Extent) span() float64 { return max(e.high-e.low, 0) }

func (e Extent) magnitude() float64 { return max(e.high, -e.low) }

// ExtentWords is the length of an extent as integers.
const ExtentWords = 5

// Append appends e as integers. The maxima of those over all ranks give the extent of the whole.
func (e Extent) Append(words []int64) []int64 {
	for _, x := range [ExtentWords]float64{-e.low, e.high, -e.grain, -e.lowHash, e.highHash} {
		words = append(words, ordered(int64(math.Float64bits(x))))
	}
	return words
}

// ReadExtent is the inverse of [Extent.Append].
func ReadExtent(words []int64) Extent {
	number := func(i int) float64 { return math.Float64frombits(uint64(ordered(words[i]))) }
	return Extent{low: -number(0), high: number(1), grain: -number(2), lowHash: -number(3), highHash: number(4)}
}

// ordered turns the bits of numbers into integers that compare as the numbers do, and back.
func ordered(bits int64) int64 { return bits ^ bits>>63&math.MaxInt64 }

// A Survey finds as much of an extent as [Tolerance.Resolve] needs. For an absolute tolerance,
// the first few numbers mostly tell that, unless they are float32.
type Survey struct {
	Extent
	tol    Tolerance
	floats floats
	share  float64 // of the bound, for each number
	safe   float64 // the safeMagnitude of an absolute tolerance
	// fine says that the numbers are known to differ, and to have a grain within the bound.
	fine bool
}

// NewSurvey returns an empty survey of elements of type t.
func NewSurvey(t *layout.Type, tol Tolerance) *Survey {
	empty := Extent{low: Fill, high: -Fill, grain: maxQuantum, lowHash: Fill, highHash: -Fill}
	return &Survey{
		Extent: empty, tol: tol, floats: floats{t.Size, Runs(t)},
		share: partBound(t, 1), safe: safeMagnitude(t, partBound(t, tol.Bound)),
	}
}

// Done reports whether more elements would make no difference.
func (s *Survey) Done() bool {
	return s.fine && !s.tol.Relative && (s.safe >= Fill || s.magnitude() > s.safe)
}

// Add takes in some elements.
func (s *Survey) Add(data []byte) {
	s.addHashes(data)
	for width, run := range s.floats.in(data) {
		for block := range slices.Chunk(run, 8<<10) {
			if s.Done() {
				return
			}
			if done := widenVector(&s.Extent, block, width); width == 4 {
				add(s, view[float32](block), done/4)
			} else {
				add(s, view[float64](block), done/8)
			}
		}
	}
}

// addHashes looks at elements until two are known to differ. It passes over those without any data.
func (s *Survey) addHashes(data []byte) {
	size := s.floats.size
	if s.lowHash >= s.highHash && len(data) > size && bytes.Equal(data[size:], data[:len(data)-size]) {
		data = data[:size]
	}
	for ; len(data) > 0 && s.lowHash >= s.highHash; data = data[size:] {
		hash, low, high := uint64(0), Fill, -Fill
		for _, r := range s.floats.runs {
			run := data[r.Offset:r.End()]
			hash = xxh3.HashSeed(run, hash)
			if r.Width == 4 {
				low, high = widen(low, high, view[float32](run))
			} else {
				low, high = widen(low, high, view[float64](run))
			}
		}
		if low <= high {
			s.lowHash, s.highHash = min(s.lowHash, float64(hash>>11)), max(s.highHash, float64(hash>>11))
		}
	}
}

// add takes in some numbers, of which the first few are in the range already.
func add[F float](s *Survey, numbers []F, few int) {
	s.low, s.high = widen(s.low, s.high, numbers[few:])
	if s.fine {
		return
	}
	last := F(0)
	for _, x := range numbers {
		if x != last && x != 0 && math.Abs(float64(x)) < Fill {
			s.grain = min(s.grain, grainOf(float64(x)))
		}
		last = x
	}
	s.fine = s.varies() && s.grain <= s.tol.absolute(s.Extent)*s.share // which can only grow
}

// widen extends a range to some numbers.
func widen[F float](low, high float64, numbers []F) (_, _ float64) {
	for _, number := range numbers {
		if x := float64(number); (x < low || x > high) && math.Abs(x) < Fill {
			low, high = min(low, x), max(high, x)
		}
	}
	return low, high
}

// grainOf returns the value of the lowest bit that is set in x, which is finite and not zero.
func grainOf(x float64) float64 {
	const fraction = 1<<52 - 1
	word := math.Float64bits(math.Abs(x))
	if word&fraction == 0 {
		return math.Abs(x)
	}
	return math.Abs(x) - math.Float64frombits(word&^(1<<bits.TrailingZeros64(word)))
}
