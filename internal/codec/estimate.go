package codec

import (
	"math"
	"math/bits"
	"slices"
)

const (
	minSample, maxSample = 64, tileBytes / groupBytes

	// oneBit is the unit of the estimates. They are integers, so that all processors agree on them.
	oneBit = 1 << 12
)

// probe returns the ith of a sequence of positions below n. The golden ratio spreads them, so that
// they do not line up with rows of any length.
func probe(i, n int) int {
	at, _ := bits.Mul64(uint64(i+1)*0x9e3779b97f4a7c15, uint64(n))
	return int(at)
}

// scatter is like probe, but steps by the root of two, so that the two can place a point in a plane.
func scatter(i, n int) int {
	at, _ := bits.Mul64(uint64(i+1)*0x6a09e667f3bcc909, uint64(n))
	return int(at)
}

// sampleSize returns how many of n values to look at.
func sampleSize(n int) int { return min(max(n/128, minSample), maxSample) }

// logs holds Grassberger's replacement for the logarithm of a count. With it, a small sample
// underestimates the entropy much less. An entry of steps is what one more count adds to the
// product of a count and its logarithm.
var logs, steps = func() (logs, steps [maxSample + 2]int32) {
	const eulerGamma = 0.5772156649015329
	sum := -eulerGamma - math.Ln2
	for n := 0; n < len(logs); n += 2 {
		logs[n] = int32(sum / math.Ln2 * oneBit)
		logs[n+1] = logs[n]
		sum += 2 / float64(n+1)
	}
	for n := range int32(maxSample) {
		steps[n] = (n+1)*logs[n+1] - n*logs[n]
	}
	return logs, steps
}()

// entropy estimates the cost of a byte in the stream that a sample comes from.
func entropy(sample []byte) int {
	var counts [256]byte // only the last byte of the largest sample can make one wrap
	var sum int32
	for _, v := range sample {
		sum += steps[counts[v]]
		counts[v]++
	}
	return max(int(logs[len(sample)])-int(sum)/len(sample), 0)
}

// An estimate gives the cost of a word in byte planes and when packed.
type estimate struct {
	planes, packed int
}

func (c estimate) least() int { return min(c.planes, c.packed) }

// sampledGroup returns the first word of the ith group in a sample of a column. It avoids the words
// at the start that lack neighbours, if it can.
func sampledGroup(i, words, word, reach int) int {
	groups := words * word / groupBytes
	skipped := min(groupsIn(reach*word), groups-1)
	return (skipped + probe(i, groups-skipped)) * groupBytes >> bits.TrailingZeros(uint(word))
}

// sampleResiduals returns n groups of a column's residuals under p, without applying p to all of it.
// With a fixed point, it returns those of the fixed-point form, and the cost of a rest.
func (e *planesEncoder) sampleResiduals(column []byte, word int, p *predictor, n int, f *fixedPoint) (sample []byte, restCost int) {
	size := n * groupBytes
	scratch := resize(&e.sample, 2*size)
	sample, groups := scratch[:size], scratch[size:]
	var buf [maxSample]int
	firsts := buf[:n]
	e.search.expand(p)
	words := len(column) / word
	for i := range firsts {
		firsts[i] = sampledGroup(i, words, word, e.search.reach)
	}
	for k, t := range e.search.stencil {
		for i, first := range firsts {
			*(*[groupBytes]byte)(groups[i*groupBytes:]) = [groupBytes]byte(column[max(first-t.offset, 0)*word:])
		}
		if f != nil {
			_, widths := e.startLanes(size, word)
			f.split(&e.lanes, groups, groups)
			if k == 0 {
				restCost = widthsCost(widths, word)
			}
		}
		switch {
		case k == 0:
			copy(sample, groups)
		case word == 4:
			addMultiple(sample, groups, uint32(t.weight))
		default:
			addMultiple(sample, groups, t.weight)
		}
	}
	return sample, restCost
}

func addMultiple[T wide](sums, p []byte, factor T) {
	sum := view[T](sums)
	for i, v := range view[T](p)[:len(sum)] {
		sum[i] += factor * v
	}
}

// estimate returns the costs of the residuals that a sample of groups stands for.
func (e *planesEncoder) estimate(sample []byte, word int, bias byte) estimate {
	cost := estimate{planes: e.planesCost(sample, word, bias), packed: math.MaxInt}
	if word >= 4 {
		cost.packed = e.packedCost(sample, word)
	}
	return cost
}

func (e *planesEncoder) planesCost(sample []byte, word int, bias byte) (cost int) {
	// The words of a group are too much alike for all of them to count.
	words := len(sample) / word
	n := min(words, maxSample)
	scratch := resize(&e.rows, 2*n*word)
	some, planes := scratch[:n*word], scratch[n*word:]
	for i, step := 0, words/n; i < n; i++ {
		store(some[i*word:], word, load(sample[(i*step+probe(i, step))*word:], word))
	}
	split(planes, some, n, word, bias)
	for plane := range slices.Chunk(planes, n) {
		if h := entropy(plane); h < 7*oneBit {
			cost += h
		} else {
			cost += 8 * oneBit
		}
	}
	return cost
}

func (e *planesEncoder) packedCost(sample []byte, word int) int {
	_, widths := e.startLanes(len(sample), word)
	e.lanes.pack(sample, true)
	return widthsCost(widths, word)
}

// widthsCost returns the cost of a word in groups that have the given widths.
func widthsCost(widths []byte, word int) int {
	// The widths are cheaper than their spread suggests, because neighbours predict them.
	const mostPerWidth = 5 * oneBit / 2
	sum, _ := addWidths(widths, word)
	return sum*oneBit/len(widths) + min(entropy(widths), mostPerWidth)*word/groupBytes
}

// bestLag returns the lag at which the differences of p cost least, or 0 if p itself does. Each
// byte of p describes a number of words, and lags counts in those.
func (e *planesEncoder) bestLag(p []byte, lags []int, words int) (best int) {
	if len(p) < minHuffman {
		return 0
	}
	sample := resize(&e.sample, sampleSize(len(p)))
	for i := range sample {
		sample[i] = p[probe(i, len(p))]
	}
	least := entropy(sample)
	for _, lag := range lags {
		lag = max((lag+words/2)/words, 1)
		if lag >= len(p) {
			continue
		}
		for i := range sample {
			at := probe(i, len(p))
			sample[i] = p[at]
			if at >= lag {
				sample[i] -= p[at-lag]
			}
		}
		if cost := entropy(sample); cost < least {
			best, least = lag, cost
		}
	}
	return best
}
