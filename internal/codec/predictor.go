package codec

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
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
// Differences are taken over the flat column, so they cross the ends of rows. The other axes still
// predict well there, and each pass remains a single vector loop.
type predictor [maxAxes]axis

// An axis of order 0 is unused.
type axis struct {
	lag   int // words between neighbours
	order int // times that the difference is taken
}

func (p *predictor) none() bool {
	return !slices.ContainsFunc(p[:], func(a axis) bool { return a.order > 0 })
}

// reach returns how many words before a word the prediction starts.
func (p *predictor) reach() (words int) {
	for _, a := range p {
		words += a.order * a.lag
	}
	return words
}

// bias returns the bias for split and merge. Residuals are signed and need one, while values
// without prediction are best left as they are.
func (p *predictor) bias() byte {
	if p.none() {
		return 0
	}
	return 0x80
}

// A pass takes one difference over a column. All its fields count bytes.
//
// To stay in the cache, all passes sweep the column together, one tile at a time. Each pass works
// at least its lag further up than the previous pass, so that neither overwrites a word that the
// other has yet to read.
type pass struct {
	lag   int
	start int // the first word that changes
	shift int // from the sweep's position to this pass's tile
}

const (
	tileBytes = 8 << 10
	cacheLine = 64
)

// appendPasses appends the passes in the order in which the encoder runs them. Along an axis, each
// pass starts one lag later than the previous one, so that the first words get the highest order
// for which they have enough neighbours.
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

// tile returns the bytes that the pass changes when the sweep is at position at, preceded by one
// lag of earlier bytes. It returns nil if the pass has nothing to do there.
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

// write starts a column. The flags share a byte with the number of axes.
func (p *predictor) write(w *writer, flags byte) {
	axes := *p
	used := slices.DeleteFunc(axes[:], func(a axis) bool { return a.order == 0 })
	w.bytes(flags | byte(len(used)))
	for _, a := range used {
		w.uvarint(a.order)
		w.uvarint(a.lag)
	}
}

// readPredictor reads the axes that the predictor of a column with the given number of words uses.
func readPredictor(r *format.Reader, used byte, words int) (p predictor) {
	if used > maxAxes {
		r.Fail(fmt.Errorf("a predictor has %d axes", used))
		return p
	}
	for i := range used {
		p[i].order = readNumber(r, maxOrder)
		p[i].lag = readNumber(r, (words-1)/p[i].order)
	}
	return p
}
