package hdf5

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/layout"
)

// maxMessages bounds the messages that a rank has under way.
const maxMessages = 8

// A piece is the part of a source that lies in one tile.
type piece struct{ owner, source, number int }

// A window is what one rank assembles in one round.
type window interface {
	// view returns the memory of a tile, of which region is about to be filled.
	// Region is valid only during the call. It is safe for concurrent use.
	view(array, number int, region layout.Box) grid.View
	// flush sends the assembled tiles to the file. It is collective.
	flush() error
}

// exchange runs the rounds of all pools. It is collective.
func (w *writer) exchange(p *packer) error {
	x := grid.NewExchanger(w.team, w.a.Manifest.Arrays, maxMessages, w.a.ChunkSize())
	defer x.Recycle()
	pieces := w.pieces()
	for _, pl := range w.pools {
		for round := range pl.rounds {
			var win window = p
			if pl.route == pooled {
				win = w.openSpan(pl, round)
			}
			if err := w.assemble(x, win, pieces[pl.first+round]); err != nil {
				return err
			}
			if err := win.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// pieces returns what the caller contributes to each round. The pieces for its own
// window come last, so that it copies them while the others travel.
func (w *writer) pieces() map[int][]piece {
	rounds := map[int][]piece{}
	for i, src := range w.sources {
		if r := &w.arrays[src.Array]; r.route != own {
			for number := range r.tiling.Touching(src.Box) {
				owner, round := w.tileOwner(src.Array, number)
				rounds[round] = append(rounds[round], piece{owner, i, number})
			}
		}
	}
	rank, ranks := w.team.Rank(), w.team.Size()
	turn := func(p piece) int { return (p.owner - rank - 1 + ranks) % ranks }
	for _, pieces := range rounds {
		slices.SortStableFunc(pieces, func(p, q piece) int { return turn(p) - turn(q) })
	}
	return rounds
}

// assemble sends the caller's pieces to their owners, and fills its own window with the
// pieces of all ranks. It is collective.
func (w *writer) assemble(x *grid.Exchanger, win window, pieces []piece) error {
	send := func(senders []grid.Sender) {
		for _, p := range pieces {
			src := &w.sources[p.source]
			region := w.arrays[src.Array].tiling.Box(p.number).Intersect(src.Box)
			if p.owner == w.team.Rank() {
				senders[0].Flush()
				w.copyFrom(src, win.view(src.Array, p.number, region), region)
			} else {
				w.copyFrom(src, senders[0].Add(p.owner, src.Array, p.number, region), region)
			}
		}
	}
	return x.Run(1, send, func(array, number int, piece grid.View) {
		grid.Copy(win.view(array, number, piece.Box), piece, piece.Box)
	})
}

func (w *writer) copyFrom(src *stage.Source, dst grid.View, region layout.Box) {
	if w.failure != nil {
		return
	}
	if err := src.CopyTo(dst, region); err != nil {
		w.failure = fmt.Errorf("variable %q: %w", w.sets[src.Array].Name, err)
	}
}
