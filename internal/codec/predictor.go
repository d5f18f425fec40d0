package codec

import (
	"fmt"
	"slices"
)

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

func (p *predictor) none() bool {
	return !slices.ContainsFunc(p[:], func(a axis) bool { return a.order > 0 })
}

// bias is the argument of split and merge: residuals are signed, while plain
// values are best left as they are.
func (p *predictor) bias() byte {
	if p.none() {
		return 0
	}
	return 0x80
}

// A pass takes one difference over a column. All its fields count bytes.
//
// To stay in cache, the passes sweep the column together, a tile at a time.
// Each keeps at least its lag above the one before, so that neither overwrites a word
// that the other has yet to read.
type pass struct {
	lag   int
	start int // the first word that changes
	shift int // from the sweep's position to this pass's tile
}

const (
	tileBytes = 8 << 10
	cacheLine = 64
)

// appendPasses lists the passes in the encoder's order. Along an axis each
// starts one lag later, so that the first words get the highest order that
// they have neighbours for.
func (p *predictor) appendPasses(passes []pass, word int) []pass {
	shift := 0
	for _, a := range p {
		for k := 1; k <= a.order; k++ {
			shift += (a.lag*word + cacheLine - 1) &^ (cacheLine - 1)
			passes = append(passes, pass{lag: a.lag * word, start: k * a.lag * word, shift: shift})
		}
	}
	return passes
}

// tile returns what the pass changes while the sweep is at that byte, preceded
// by one lag, or else nothing.
func (p pass) tile(column []byte, at int) []byte {
	from, to := max(at+p.shift, p.start), min(at+p.shift+tileBytes, len(column))
	if from >= to {
		return nil
	}
	return column[from-p.lag : to]
}

// apply writes the residuals of src to dst, which may be src itself. The
// predictor must have a pass.
func (p *predictor) apply(dst, src []byte, word int) {
	passes := p.appendPasses(make([]pass, 0, maxAxes*maxOrder), word)
	reach := passes[len(passes)-1].shift
	for at := len(dst) - tileBytes; at+reach+tileBytes > 0; at -= tileBytes {
		if to := at + tileBytes; to > 0 {
			copy(dst[max(at, 0):to], src[max(at, 0):])
		}
		for _, pass := range passes {
			difference(pass.tile(dst, at), pass.lag, word)
		}
	}
}

// invert undoes apply, in place. The predictor must have a pass.
func (p *predictor) invert(column []byte, word int) {
	passes := p.appendPasses(make([]pass, 0, maxAxes*maxOrder), word)
	for at := -passes[len(passes)-1].shift; at < len(column); at += tileBytes {
		for _, pass := range slices.Backward(passes) {
			accumulate(pass.tile(column, at), pass.lag, word)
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
