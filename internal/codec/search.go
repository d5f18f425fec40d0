package codec

import (
	"slices"
)

const (
	minProbes, maxProbes = 16, 128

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
	for pass := 1; pass <= maxPasses; pass++ {
		s.expand(&p)
		if len(s.stencil) > 4 {
			n := min(len(s.at), maxProbes/2) // Probes become expensive.
			s.at, s.residuals = s.at[:n], s.residuals[:n]
		}
		cost, centre := s.spread()
		// A pass takes time, so it must save an eighth of a bit per word, and ever more of the cost.
		bestAxis, bestCost := -1, cost-max(pass*cost/400, len(s.at)/8)
		// Noise has one bit less than a word on average, and must not gain a pass by chance.
		bestCost = min(bestCost, (32*word-7)*len(s.at)/4)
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

// placeProbes chooses the probes, and reads the words there.
func (s *search) placeProbes() {
	words := len(s.column) / s.word
	s.at, s.residuals = s.at[:0], s.residuals[:0]
	for i := range min(max(words/512, minProbes), maxProbes) {
		at := probe(i, words)
		s.at = append(s.at, at)
		s.residuals = append(s.residuals, load(s.column[at*s.word:], s.word))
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
		fromZero += signedBits(v, s.word)
		fromMedian += signedBits(v-median, s.word)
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
	switch s.word {
	case 8:
		return try[uint64](s, lag, centre)
	case 4:
		return try[uint32](s, lag, centre)
	case 2:
		return try[uint16](s, lag, centre)
	}
	return try[uint8](s, lag, centre)
}

func try[T unsigned](s *search, lag int, centre uint64) (cost int) {
	words := view[T](s.column)
	for i, at := range s.at {
		if at-lag < s.reach { // This probe is too near the start to change, so its cost stays the same.
			cost += signedBits(s.trial[i]-centre, s.word)
			continue
		}
		s.trial[i] -= uint64(residual(words, at-lag, s.stencil))
		cost += signedBits(s.trial[i], s.word)
	}
	return cost
}

func residual[T unsigned](words []T, at int, stencil []tap) (sum T) {
	for _, t := range stencil {
		sum += T(t.weight) * words[at-t.offset]
	}
	return sum
}
