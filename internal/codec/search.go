package codec

import (
	"math/bits"
	"slices"
)

const (
	minProbes, maxProbes = 16, 64

	// maxPasses limits the total order of a predictor, and so the time spent on a very smooth
	// field.
	maxPasses = 7
)

// A search chooses a column's predictor by looking at the residuals at a few sample positions,
// called probes. It adds one difference at a time, along the axis where that saves the most bits.
type search struct {
	column []byte
	word   int

	at        []int    // word index of each probe
	residuals []uint64 // at each probe, under the predictor so far
	stencil   []tap    // the predictor so far, as a weighted sum
	reach     int      // the largest offset in stencil

	trial, best []uint64
}

// A tap is one term of a stencil: the word that lies offset words back, multiplied by weight.
type tap struct {
	offset int
	weight uint64
}

func (s *search) choose(column []byte, word int, lags []int) (p predictor) {
	if len(column) < 8 {
		return p
	}
	s.column, s.word = column, word
	s.placeProbes()
	for i, lag := range lags {
		p[i].lag = lag
	}
	for range maxPasses {
		s.expand(&p)
		cost, centre := s.spread()
		// A pass takes time, so it must save an eighth of a bit per word.
		bestAxis, bestCost := -1, cost-len(s.at)/8
		for i, lag := range lags {
			if p[i].order == maxOrder || s.reach+lag >= len(column)/word {
				continue
			}
			if c := s.try(lag, centre); c < bestCost {
				bestAxis, bestCost = i, c
				s.trial, s.best = s.best, s.trial
			}
		}
		if bestAxis < 0 {
			break
		}
		p[bestAxis].order++
		s.residuals, s.best = s.best, s.residuals
	}
	s.column = nil // Do not keep the caller's memory alive.
	return p
}

// placeProbes spreads the probes by the golden ratio, so that they do not line up with rows of any
// length. Eight bytes can be read at each probe.
func (s *search) placeProbes() {
	words := (len(s.column)-8)/s.word + 1
	s.at, s.residuals = s.at[:0], s.residuals[:0]
	for i := range min(max(words/1024, minProbes), maxProbes) {
		at, _ := bits.Mul64(uint64(i+1)*0x9e3779b97f4a7c15, uint64(words))
		s.at = append(s.at, int(at))
		s.residuals = append(s.residuals, load(s.column[int(at)*s.word:], s.word))
	}
}

// spread estimates how many bits the current residuals cost. An offset that they all have in
// common costs nothing, so it measures them from a centre, which is either zero or the median of
// the first few.
func (s *search) spread() (cost int, centre uint64) {
	few := [minProbes]uint64(s.residuals)
	for i := range few {
		few[i] <<= 64 - 8*s.word
	}
	slices.Sort(few[:])
	median := few[minProbes/2] >> (64 - 8*s.word)
	var fromZero, fromMedian int
	for _, v := range s.residuals {
		fromZero += s.bitLen(v)
		fromMedian += s.bitLen(v - median)
	}
	fromMedian += fromMedian / (len(s.at) - 1) // Correct for the median's own probe, which cost nothing.
	if fromMedian < fromZero {
		return fromMedian, median
	}
	return fromZero, 0
}

// expand writes p as a weighted sum of words into s.stencil.
func (s *search) expand(p *predictor) {
	s.stencil, s.reach = append(s.stencil[:0], tap{weight: 1}), 0
	for _, a := range p {
		inner, binomial := s.stencil, 1
		for k := 1; k <= a.order; k++ {
			binomial = -binomial * (a.order - k + 1) / k
			for _, t := range inner {
				s.stencil = append(s.stencil, tap{t.offset + k*a.lag, t.weight * uint64(binomial)})
			}
		}
		s.reach += a.order * a.lag
	}
}

// try computes the residuals after one more difference with the given lag. It stores them in
// s.trial, and returns their cost.
func (s *search) try(lag int, centre uint64) (cost int) {
	s.trial = append(s.trial[:0], s.residuals...)
	for i, at := range s.at {
		if at-lag < s.reach { // This probe is too near the start to change, so its cost stays the same.
			cost += s.bitLen(s.trial[i] - centre)
			continue
		}
		s.trial[i] -= s.residual(at - lag)
		cost += s.bitLen(s.trial[i])
	}
	return cost
}

func (s *search) residual(at int) (sum uint64) {
	column, word := s.column, s.word
	for _, t := range s.stencil {
		// For a word shorter than eight bytes, the extra bytes affect only bits that bitLen
		// ignores.
		i := (at - t.offset) * word
		sum += t.weight * le.Uint64(column[i:i+8])
	}
	return sum
}

// bitLen returns the number of bits in a signed word, including the sign. It returns 0 for 0.
func (s *search) bitLen(v uint64) int {
	unused := (64 - 8*s.word) & 63
	x := int64(v<<unused) >> unused
	return bits.Len64(uint64(x<<1 ^ x>>63))
}
