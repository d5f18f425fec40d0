// Package fetch reads checkpoints, for a job's restore, for package restart and for the
// commands. It needs neither MPI nor cgo.
//
// A [Source] is a checkpoint's files, and reads their index. A [Pipeline] reads chunks,
// verifies them and decodes them. A [Directory] and a [Match] plan which rank reads which
// chunk. Their steps are functions from messages to messages, so that ckbench can also run
// them for a simulated job. [NewReader] joins these parts.
package fetch

import (
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// A Reader reads boxes of one checkpoint on a team. Its methods are collective, and
// return the same error on every rank.
type Reader interface {
	// Read fills the wants of all ranks, and reads each chunk at most once. Whole, which is
	// the same on every rank and may be nil, marks the arrays that must be read in full. It is
	// ErrMismatch if no rank wants some of their stored cells.
	Read(wants []Want, whole []bool) error
	// Verify reads every chunk and checks it against its checksums.
	Verify() error
}

// A Want asks for a box of an array. The box lies within the array's shape. Planning
// and the checks of boxes look only at Array and Box.
type Want struct {
	Array   int
	Box     layout.Box
	Into    grid.View       // the memory to fill, which holds Box
	Convert *elem.Converter // from the stored type; nil if it is the same
	Holes   bool            // cells that were not stored are left as they are
	Onward  bool            // the next Read wants the cells that follow Box in this list
}

// Dense returns the want of a box whose elements, of the given size, fill dst.
func Dense(dst []byte, array int, box layout.Box, size int) Want {
	return Want{Array: array, Box: box, Into: grid.View{Data: dst, Box: box, Elem: size}}
}

// Fill copies region from stored elements into the want's memory.
func (w *Want) Fill(src grid.View, region layout.Box) {
	if w.Convert == nil {
		grid.Stream(w.Into, src, region)
	} else {
		grid.Runs(w.Into, src, region, w.Convert.Convert)
	}
}
