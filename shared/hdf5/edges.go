package hdf5

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// No page of the file may have two writers, yet a contiguous dataset has no room for
// gaps between them. A rank therefore writes only the whole pages of each stretch of the
// file that it fills. It sends the partial pages at the ends, called edges, to the rank
// that owns the page. That owner writes all of the page, as its edges arrive.

// A stretch is a range of the file.
type stretch struct{ from, to int64 }

// interior returns the whole pages of a stretch. If it has none, the result is
// empty, and lies where the stretch passes from one page to the next, if it does.
func (p *placement) interior(s stretch) stretch {
	from := vfs.RoundUp(s.from, p.page)
	return stretch{from, max(from, s.to/p.page*p.page)}
}

// pageOwner returns the rank that writes the page at offset. The first page holds the
// superblock, and so is rank 0's. The hash spreads pages that lie a stride apart.
func (w *writer) pageOwner(offset int64) int {
	if offset < w.page {
		return 0
	}
	return int(grid.Mix(uint64(offset/w.page)) % uint64(w.team.Size()))
}

// sendPart is given room from Stream.Next, filled with the part of a stretch that starts
// at offset. It sends the stretch's whole pages to the leader, and sets its edges aside.
func (w *writer) sendPart(whole stretch, room []byte, offset int64) {
	inner := w.interior(whole)
	within := func(at int64) int64 { return min(max(at-offset, 0), int64(len(room))) }
	from, to := within(inner.from), within(inner.to)
	w.setAside(room[:from], offset)
	w.setAside(room[to:], offset+to)
	if from < to {
		w.stream.Skip(int(from))
		w.stream.Send(room[from:to])
	}
}

// setAside adds an edge to the message for its page's owner, as offset, length and bytes.
func (w *writer) setAside(edge []byte, offset int64) {
	for part := range slices.Chunk(edge, w.maxWrite()) {
		to := w.pageOwner(offset)
		w.edges[to] = append(format.AppendInt(format.AppendInt(w.edges[to], offset), len(part)), part...)
		offset += int64(len(part))
	}
	w.edgeBytes += int64(len(edge))
}

// deliverEdges has the owners of the pages write the edges. It is collective.
func (w *writer) deliverEdges() error {
	if w.page == 1 {
		return nil
	}
	var malformed error
	err := team.Deliver(w.team, w.edges, func(_ int, message []byte) {
		r := format.NewReader(message)
		for r.More() {
			offset := int64(r.Int())
			if part := r.Bytes(r.Int()); r.Err() == nil {
				w.write(part, offset)
			}
		}
		malformed = cmp.Or(malformed, r.Err())
	})
	clear(w.edges)
	w.edgeBytes = 0
	return cmp.Or(err, malformed)
}

// write sends at most maxWrite bytes to the leader, through the ring.
func (w *writer) write(data []byte, offset int64) {
	room := w.stream.Next(len(data), offset)
	copy(room, data)
	w.stream.Send(room)
}

// pauseForEdges is deliverEdges for ranks that work at their own pace. Each calls
// it whenever its edges fill a window and then, with done set, until no rank is busy.
func (w *writer) pauseForEdges(done bool) (busy bool, _ error) {
	if w.page == 1 {
		return false, nil
	}
	if err := w.deliverEdges(); err != nil {
		return false, err
	}
	allDone, err := team.All(w.team, done)
	return err == nil && !allDone, err
}

// ownedBytes returns the room that the caller's ring needs for the pages it owns, with
// a margin for an uneven hash. With less, a background save waits for the disk.
func (p *placement) ownedBytes(stretches int64) int64 {
	if p.page == 1 {
		return 0
	}
	pages := min(2*stretches/int64(p.a.Group.All().Size())+8, 2*stretches)
	return min(pages*p.page, p.end) + 4*pages*int64(vfs.NodePageSize)
}
