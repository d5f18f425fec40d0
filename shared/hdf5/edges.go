package hdf5

import (
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/internal/wire"
)

// No page of the file may have two writers, yet a contiguous dataset has no room
// for gaps between them. So of each stretch of the file that a rank fills, it
// writes only the whole pages. The ragged ends, its edges, go to the keeper of
// their page, which so writes all of that page, whenever its parts arrive.

// A stretch is a range of the file.
type stretch struct{ from, to int64 }

// interior returns the whole pages of a stretch. If it has none, the result is
// empty, and lies where the stretch passes from one page to the next, if it does.
func (p *scheme) interior(s stretch) stretch {
	from := vfs.RoundUp(s.from, p.page)
	return stretch{from, max(from, s.to/p.page*p.page)}
}

// keeper returns the rank that writes a shared page. The first holds the
// superblock, and so is rank 0's. The hash spreads pages that lie a stride apart.
func (w *writer) keeper(offset int64) int {
	if offset < w.page {
		return 0
	}
	return int(grid.Mix(uint64(offset/w.page)) % uint64(w.team.Size()))
}

// sendPart takes room from the stream, which holds the part of a stretch that
// starts at offset. It sends on what is interior, and sets the rest aside.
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

// setAside copies an edge for its keeper: the offset, the length and the bytes.
func (w *writer) setAside(edge []byte, offset int64) {
	for part := range slices.Chunk(edge, w.part()) {
		to := w.keeper(offset)
		w.edges[to] = append(wire.AppendInt(wire.AppendInt(w.edges[to], offset), len(part)), part...)
		offset += int64(len(part))
	}
	w.edgeBytes += int64(len(edge))
}

// deliverEdges has the keepers write what was set aside. It is collective.
func (w *writer) deliverEdges() error {
	if w.page == 1 {
		return nil
	}
	var malformed error
	err := team.Deliver(w.team, w.edges, func(_ int, message []byte) {
		r := wire.NewReader(message)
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

// write copies data, of at most one part, into the ring.
func (w *writer) write(data []byte, offset int64) {
	room := w.stream.Next(len(data), offset)
	copy(room, data)
	w.stream.Send(room)
}

// pauseForEdges is deliverEdges for ranks that work at their own pace. Each calls
// it when it must, and once it is done, until no rank is busy.
func (w *writer) pauseForEdges(done bool) (busy bool, _ error) {
	if w.page == 1 {
		return false, nil
	}
	if err := w.deliverEdges(); err != nil {
		return false, err
	}
	working := []int64{1}
	if done {
		working[0] = 0
	}
	err := w.team.Allreduce(working, team.Max)
	return err == nil && working[0] == 1, err
}

// keptBytes returns room for the pages that the caller keeps, with a margin for
// the luck of the hash. With less, a background save waits for the disk.
func (p *scheme) keptBytes(stretches int64) int64 {
	if p.page == 1 {
		return 0
	}
	pages := min(2*stretches/int64(p.a.Group.All().Size())+8, 2*stretches)
	return min(pages*p.page, p.end) + 4*pages*int64(vfs.NodePageSize)
}
