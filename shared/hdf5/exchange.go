package hdf5

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/wire"
	"github.com/ckpt-go/ckpt/layout"
)

// maxMessages bounds the messages that a rank has under way.
const maxMessages = 8

// spareMessages keeps buffers between saves: fresh pages are slow.
var spareMessages = sync.Pool{New: func() any { return new([]byte) }}

// A piece is the part of a source that lies in one tile.
type piece struct{ owner, source, number int }

// A window is what one rank assembles in one round.
type window interface {
	// view returns the memory of a tile, of which region is about to be filled.
	// It is safe for concurrent use.
	view(array, number int, region layout.Box) grid.View
	// flush sends the assembled tiles to the file. It is collective.
	flush() error
}

// exchange runs the rounds of all pools. It is collective.
func (w *writer) exchange(p *packer) error {
	pieces := w.pieces()
	for _, pl := range w.pools {
		for round := range pl.rounds {
			var win window = p
			if pl.route == pooled {
				win = w.openSpan(pl, round)
			}
			if err := w.assemble(win, pieces[pl.first+round]); err != nil {
				return err
			}
			if err := win.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// pieces returns what the caller contributes to each round. Its own come last,
// to be copied while the others travel.
func (w *writer) pieces() map[int][]piece {
	rounds := map[int][]piece{}
	for i, src := range w.sources {
		if r := &w.arrays[src.Array]; r.route != own {
			for number := range r.tiling.Touching(src.Box) {
				owner, round := w.owner(src.Array, number)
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

// assemble fills the windows of all ranks. A message is a series of pieces: the
// array, the tile's number, the box and its elements.
func (w *writer) assemble(win window, pieces []piece) error {
	out := make(chan team.Message, maxMessages)
	go func() {
		defer close(out)
		w.send(win, pieces, out)
	}()
	var malformed error
	err := w.team.Exchange(out, func(_ int, message []byte) { malformed = cmp.Or(malformed, w.receive(win, message)) })
	return cmp.Or(err, malformed)
}

func (w *writer) send(win window, pieces []piece, out chan<- team.Message) {
	flying := make(chan struct{}, maxMessages)
	var m team.Message
	flush := func() {
		if m.Sent != nil {
			out <- m
			m = team.Message{}
		}
	}
	defer flush()
	for _, p := range pieces {
		src := &w.sources[p.source]
		r := &w.arrays[src.Array]
		region := r.tiling.Box(p.number).Intersect(src.Box)
		size := region.Len() * r.Type.Size
		if m.To != p.owner || len(m.Data)+size > w.a.ChunkSize() {
			flush()
		}
		if p.owner == w.team.Rank() {
			w.copyFrom(src, win.view(src.Array, p.number, region), region)
			continue
		}
		if m.Sent == nil {
			m = w.newMessage(p.owner, size, flying)
		}
		m.Data = wire.AppendBox(wire.AppendInt(wire.AppendInt(m.Data, src.Array), p.number), region)
		at := len(m.Data)
		m.Data = slices.Grow(m.Data, size)[:at+size]
		w.copyFrom(src, grid.View{Data: m.Data[at:], Box: region, Elem: r.Type.Size}, region)
	}
}

// newMessage waits for a place among those flying.
func (w *writer) newMessage(to, size int, flying chan struct{}) team.Message {
	const header = 512 // at most, of one piece
	flying <- struct{}{}
	buffer := spareMessages.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], max(size, w.a.ChunkSize())+header)
	return team.Message{To: to, Data: *buffer, Sent: func() {
		spareMessages.Put(buffer)
		<-flying
	}}
}

func (w *writer) copyFrom(src *stage.Source, dst grid.View, region layout.Box) {
	if w.failure != nil {
		return
	}
	if err := src.CopyTo(dst, region); err != nil {
		w.failure = fmt.Errorf("variable %q: %w", w.sets[src.Array].Name, err)
	}
}

func (w *writer) receive(win window, message []byte) error {
	for r := wire.NewReader(message); r.More(); {
		array, number := r.Int(), r.Int()
		d := &w.sets[array]
		piece := grid.View{Box: r.Box(len(d.Shape)), Elem: d.Type.Size}
		if piece.Data = r.Bytes(piece.Box.Len() * piece.Elem); r.Err() != nil {
			return r.Err()
		}
		grid.Copy(win.view(array, number, piece.Box), piece, piece.Box)
	}
	return nil
}
