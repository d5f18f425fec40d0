package scratch

import (
	"cmp"
	"encoding/binary"
	"path/filepath"
	"strconv"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// Piece is the most bytes of a tree that a save holds at once.
	Piece = 4 << 20
	// A window holds whole pieces, so that a restore reads no chunk twice.
	window = 4 * Piece
)

// A List is a stored array of bytes, with the array of where each rank's share ends.
type List struct{ Array, Ends, Len int }

// Stored is the trees of all ranks in a checkpoint.
type Stored struct {
	Team team.Team
	// Read is collective, and returns the same error on every rank.
	Read           func([]fetch.Want) error
	Listings, Data List
}

// Restore rebuilds the trees of some old ranks, each in a subdirectory of dir. It
// is collective.
func (s Stored) Restore(dir string, ranks []int) ([]*Tree, error) {
	listings, err := s.spans(s.Listings, ranks)
	if err != nil {
		return nil, err
	}
	data, err := s.spans(s.Data, ranks)
	if err != nil {
		return nil, err
	}
	wants := make([]fetch.Want, len(ranks))
	for i, span := range listings {
		wants[i] = fetch.Dense(make([]byte, span.Len()), s.Listings.Array, span, 1)
	}
	if err := s.Read(wants); err != nil {
		return nil, err
	}
	trees := make([]*Tree, len(ranks))
	for i := 0; i < len(ranks) && err == nil; i++ {
		var l Listing
		if l, err = Decode(wants[i].Into.Data, data[i].Len()); err == nil {
			trees[i] = NewTree(filepath.Join(dir, strconv.Itoa(ranks[i])), l)
			err = trees[i].Create()
		}
	}
	if err := team.Agree(s.Team, err); err != nil {
		return nil, err
	}
	return trees, s.fill(trees, data)
}

// spans returns the shares of some old ranks in a list.
func (s Stored) spans(l List, ranks []int) ([]layout.Box, error) {
	bounds, wants := make([][16]byte, len(ranks)), make([]fetch.Want, len(ranks))
	for i, rank := range ranks {
		box := grid.Span(max(rank-1, 0), rank+1)
		wants[i] = fetch.Dense(bounds[i][16-8*box.Len():], l.Ends, box, 8)
	}
	if err := s.Read(wants); err != nil {
		return nil, err
	}
	var err error
	spans := make([]layout.Box, len(ranks))
	for i, b := range bounds {
		lo, hi := binary.LittleEndian.Uint64(b[:]), binary.LittleEndian.Uint64(b[8:])
		if spans[i] = grid.Span(int(lo), int(hi)); lo > hi || hi > uint64(l.Len) {
			err = errs.Corrupt("the files of rank %d lie outside the %d bytes of all", ranks[i], l.Len)
		}
	}
	return spans, team.Agree(s.Team, err)
}

// A piece is a part of the data of the tree with the given index.
type piece struct{ tree, offset, size int }

// windows divides the trees' data into groups of pieces that each fit a window.
func windows(trees []*Tree) (all [][]piece, largest int) {
	used := window
	for i, t := range trees {
		for offset := 0; offset < t.Size(); offset += Piece {
			p := piece{i, offset, min(Piece, t.Size()-offset)}
			if used+p.size > window {
				all, used = append(all, nil), 0
			}
			all[len(all)-1], used = append(all[len(all)-1], p), used+p.size
			largest = max(largest, used)
		}
	}
	return all, largest
}

// fill writes the data of trees, which lies at spans, a window at a time.
func (s Stored) fill(trees []*Tree, spans []layout.Box) error {
	mine, largest := windows(trees)
	rounds := []int64{int64(len(mine))}
	if err := s.Team.Allreduce(rounds, team.Max); err != nil {
		return err
	}
	buffer := make([]byte, largest)
	for _, pieces := range append(mine, make([][]piece, int(rounds[0])-len(mine))...) {
		wants, room := make([]fetch.Want, len(pieces)), buffer
		for i, p := range pieces {
			at := spans[p.tree].Offset[0] + p.offset
			wants[i], room = fetch.Dense(room[:p.size], s.Data.Array, grid.Span(at, at+p.size), 1), room[p.size:]
		}
		err := s.Read(wants)
		if err != nil {
			return err
		}
		for i, p := range pieces {
			err = cmp.Or(err, trees[p.tree].Write(wants[i].Into.Data, p.offset))
		}
		if err := team.Agree(s.Team, err); err != nil {
			return err
		}
	}
	return nil
}
