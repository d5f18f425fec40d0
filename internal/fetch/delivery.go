package fetch

import (
	"slices"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/plan"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/wire"
	"github.com/ckpt-go/ckpt/layout"
)

// A Want asks for a box of an array, which lies within its shape.
type Want struct {
	Array   int
	Box     layout.Box
	Into    grid.View       // holds Box
	Convert *elem.Converter // from the stored type; nil if it is the same
	Holes   bool            // cells that were not stored are left as they are
}

// Dense returns the want of a box whose elements, of the given size, fill dst.
func Dense(dst []byte, array int, box layout.Box, size int) Want {
	return Want{Array: array, Box: box, Into: grid.View{Data: dst, Box: box, Elem: size}}
}

// Fill copies region from stored elements into the want's memory.
func (w *Want) Fill(src grid.View, region layout.Box) {
	if w.Convert == nil {
		grid.Copy(w.Into, src, region)
	} else {
		grid.Runs(w.Into, src, region, w.Convert.Convert)
	}
}

// A delivery moves the pieces of chunks to the wants that they answer. A message
// is a series of pieces: the want, the box and its elements.
type delivery struct {
	*Reader
	wants  []Want
	filled []atomic.Int64 // cells, by want
}

func newDelivery(r *Reader, wants []Want) *delivery {
	return &delivery{Reader: r, wants: wants, filled: make([]atomic.Int64, len(wants))}
}

func (d *delivery) fill(want int, src grid.View, region layout.Box) {
	d.wants[want].Fill(src, region)
	d.filled[want].Add(int64(region.Len()))
}

func (d *delivery) send(tasks []plan.Task, out chan<- team.Message) error {
	open := make([]team.Message, len(d.pipeline.workers))
	flush := func(m *team.Message) {
		if data := m.Data; len(data) > 0 {
			m.Sent = func() { d.buffers <- data[:0] }
			out <- *m
			*m = team.Message{}
		}
	}
	rank := d.team.Rank()
	err := d.pipeline.Run(tasks, func(worker int, t *plan.Task, raw []byte) {
		chunk := grid.View{Data: raw, Box: t.Box, Elem: d.src.Manifest.Arrays[t.Array].Type.Size}
		m := &open[worker]
		for _, p := range t.Pieces {
			if p.Rank == rank {
				d.fill(p.Want, chunk, p.Box)
				continue
			}
			size := p.Box.Len() * chunk.Elem
			if m.To != p.Rank || len(m.Data)+size > messageSize {
				flush(m)
			}
			if len(m.Data) == 0 {
				m.To, m.Data = p.Rank, <-d.buffers
			}
			m.Data = wire.AppendBox(wire.AppendInt(m.Data, p.Want), p.Box)
			at := len(m.Data)
			m.Data = slices.Grow(m.Data, size)[:at+size]
			grid.Copy(grid.View{Data: m.Data[at:], Box: p.Box, Elem: chunk.Elem}, chunk, p.Box)
		}
	})
	for i := range open {
		flush(&open[i])
	}
	return err
}

func (d *delivery) receive(message []byte) error {
	for r := wire.NewReader(message); r.More(); {
		want := r.Int()
		a := &d.src.Manifest.Arrays[d.wants[want].Array]
		piece := grid.View{Box: r.Box(len(a.Shape)), Elem: a.Type.Size}
		if piece.Data = r.Bytes(piece.Box.Len() * piece.Elem); r.Err() != nil {
			return r.Err()
		}
		d.fill(want, piece, piece.Box)
	}
	return nil
}

func (d *delivery) checkFilled() error {
	for i, w := range d.wants {
		a, got := &d.src.Manifest.Arrays[w.Array], int(d.filled[i].Load())
		switch {
		case got == w.Box.Len(), got < w.Box.Len() && a.Sparse && w.Holes:
		case got < w.Box.Len() && a.Sparse:
			return errs.Mismatch("variable %q: only %d of the %d cells in %v were saved; mark it Sparse to leave the others as they are", a.Name, got, w.Box.Len(), w.Box)
		default:
			return errs.Corrupt("%s: variable %q: the index lists %d cells for the %d in %v", d.src.Dir, a.Name, got, w.Box.Len(), w.Box)
		}
	}
	return nil
}
