package codec

import "fmt"

const (
	maxAxes  = 4
	maxOrder = 7
)

// A predictor turns a column into residuals by taking repeated differences
// along its axes. Order 1 on every axis is the Lorenzo predictor; each further
// order cancels one more degree of a smooth field. The arithmetic is on
// wrapping integers, so every bit pattern survives.
//
// Differences run over the flat column and so cross the ends of rows, where
// the other axes still predict. That keeps every pass one vector loop.
type predictor [maxAxes]axis

// An axis of order 0 is unused.
type axis struct {
	lag   int // words between neighbours
	order int // times that the difference is taken
}

func (p *predictor) none() bool { return p.passes() == 0 }

func (p *predictor) passes() (n int) {
	for _, a := range p {
		n += a.order
	}
	return n
}

// bias is the argument of split and merge: residuals are signed, while plain
// values are best left as they are.
func (p *predictor) bias() byte {
	if p.none() {
		return 0
	}
	return 0x80
}

// apply replaces values by residuals. Each pass along an axis starts one lag
// later, so that the first words get the highest order that they have
// neighbours for.
func (p *predictor) apply(column []byte, word int) {
	for _, a := range p {
		for pass := range a.order {
			difference(column[pass*a.lag*word:], a.lag*word, word)
		}
	}
}

// invert undoes apply.
func (p *predictor) invert(column []byte, word int) {
	for i := len(p) - 1; i >= 0; i-- {
		a := p[i]
		for pass := a.order - 1; pass >= 0; pass-- {
			accumulate(column[pass*a.lag*word:], a.lag*word, word)
		}
	}
}

func (p *predictor) write(w *writer) {
	var used byte
	for _, a := range p {
		if a.order > 0 {
			used++
		}
	}
	w.bytes(used)
	for _, a := range p {
		if a.order > 0 {
			w.uvarint(a.order)
			w.uvarint(a.lag)
		}
	}
}

// readPredictor reads the predictor of a column of that many words.
func readPredictor(r *reader, words int) (p predictor, err error) {
	used, err := r.byte()
	if err != nil {
		return p, err
	}
	if used > maxAxes {
		return p, fmt.Errorf("%d axes", used)
	}
	for i := range used {
		if p[i].order, err = r.uvarint(maxOrder); err != nil {
			return p, err
		}
		if p[i].lag, err = r.uvarint((words - 1) / p[i].order); err != nil {
			return p, err
		}
	}
	return p, nil
}
