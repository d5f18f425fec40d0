package diff

import (
	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// runCells is how many cells are compared number by number when one of their bytes differs.
	runCells = 4096
	// sparseWindow is small, since a window costs its size however little it holds.
	sparseWindow = 4 << 20
)

// arrays compares arrays of the same shape, place by place.
func (t *tally) arrays(a, b *window.Array) error {
	box, bytes := layout.Whole(a.Shape), window.Size
	if a.Sparse && b.Sparse {
		bytes = sparseWindow
	}
	tile := window.Tile(box, bytes, a, b)
	left, err := a.Scan(box, tile)
	if err != nil {
		return err
	}
	defer left.Close()
	right, err := b.Scan(box, tile)
	if err != nil {
		return err
	}
	defer right.Close()
	for {
		number := min(left.Next(), right.Next())
		if number == window.End {
			return nil
		}
		x, err := left.Load(number)
		if err != nil {
			return err
		}
		y, err := right.Load(number)
		if err != nil {
			return err
		}
		t.windows(x, y)
	}
}

func (t *tally) windows(a, b *window.Window) {
	var from int
	place := func(n int) Place { return Place{Index: grid.Position(a.Box, from+n)} }
	for cells := a.Box.Len(); from < cells; {
		inA, inB, to := a.Has(from), b.Has(from), min(from+runCells, cells)
		if a.Sparse() || b.Sparse() {
			limit := to
			for to = from + 1; to < limit && a.Has(to) == inA && b.Has(to) == inB; {
				to++
			}
		}
		switch {
		case inA && inB:
			t.run(a.Data[from*a.Elem:to*a.Elem], b.Data[from*b.Elem:to*b.Elem], place)
		case inA:
			t.unmatched(to-from, 0, place)
		case inB:
			t.unmatched(0, to-from, place)
		}
		from = to
	}
}
