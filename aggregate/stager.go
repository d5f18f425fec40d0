package aggregate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	// streamingRing is the size of ring that suffices when a save waits for the disk anyway.
	streamingRing = 16 << 20
	// segmentSize is the usual size of a write.
	segmentSize = 4 << 20
)

// A stager implements stage.Stager.
type stager struct {
	stage.Attempt // a copy, since the caller may reuse its own
	group         *group
	history       *history // nil unless the attempt is incremental

	began         time.Time
	groupBytes    int64   // of all members' sources
	storageRate   float64 // the caller's part of it, in bytes a second, or zero if it is not known
	seesFile      bool    // the file lies in memory, where the caller can open it; after Reserve, where all members can
	ring, segment int     // the bytes of the ring to use, and of a full segment; set by Reserve
	// headStart is how long the leader may put off writing. When all the data fits
	// the rings, the copy that stalls the program gets the memory bus to itself.
	headStart time.Duration
}

func (g *group) Stage(attempt *stage.Attempt, layout stage.Layout) (stage.Transfer, error) {
	a := &stager{Attempt: *attempt, group: g, began: time.Now()}
	if a.Manifest.Incremental {
		if g.history.linked != a.Dir {
			g.Forget() // the attempt's directory lacks the files that it would refer to
		}
		a.history = &g.history
	}
	t, err := layout.Begin(&a.Attempt, a)
	if err != nil {
		g.release()
	}
	return t, err
}

// ringSize returns the size of a ring that holds the given bytes all at once, with the
// padding of their segments.
func ringSize(bytes int64) int {
	page := vfs.NodePageSize
	return vfs.RoundUp(int(bytes)+int(bytes)/(segmentSize/2/page), page) + 2*page
}

// streamingSize returns the size of a foreground save's ring. The leader maps the rings
// of all members, so by default they are smaller in a larger group.
func (a *stager) streamingSize() int {
	if a.Buffer > 0 {
		return streamingRing
	}
	return min(max(3*streamingRing/a.group.members.Size()&^(1<<20-1), 6<<20), streamingRing)
}

func (a *stager) Reserve(bytes int64) (groupBytes int64, _ error) {
	if a.group.Leads() {
		a.FS.Refresh(a.Dir) // another node has just made it
	}
	page := vfs.NodePageSize
	chunk := a.ChunkSize()
	for i := range a.Manifest.Arrays {
		chunk = max(chunk, a.Manifest.Arrays[i].Type.Size)
	}
	want := ringSize(bytes)
	least := min(want, vfs.RoundUp(2*chunk, page)+page)
	if !a.Background {
		want = min(want, a.streamingSize())
	}
	err := a.survey()
	if a.InMemory && a.Compress == stage.CompressAuto {
		a.Compress = stage.CompressNone // no codec is as fast as a copy
	}
	a.ring = a.group.grow(want, a.Buffer) &^ (page - 1)
	if a.ring < least {
		a.ring, err = least, cmp.Or(err, a.group.require(least, a.Compresses(stage.CompressAll)))
	}
	a.segment = max(segmentSize, a.ring/2048)
	if int64(a.ring) < bytes {
		a.segment = min(a.segment, a.ring/4)
	}
	const bound, overflowing, seeing = 0, 1, 2
	sums := []int64{bound: vfs.RoundUp(bytes, int64(page)), seeing: 0}
	if a.seesFile {
		sums[seeing] = 1
	}
	if bytes > int64(a.segment) || bytes > int64(a.ring) {
		// A segment is padded to a page, and ends when it is full or the ring wraps.
		sums[bound] += (bytes/int64(a.segment) + 2*bytes/int64(a.ring) + 1) * int64(page)
	}
	if a.ring < ringSize(bytes) {
		sums[overflowing] = 1
	}
	if failure := a.group.members.Allreduce(sums, team.Sum); failure != nil {
		return 0, failure
	}
	a.seesFile = sums[seeing] == int64(a.group.members.Size())
	if a.Background && sums[overflowing] == 0 {
		a.headStart = time.Duration(bytes) // at the slowest copy, a byte a nanosecond
	}
	for _, other := range a.group.others {
		if err == nil {
			err = other.Follow()
		}
	}
	return sums[bound], team.Agree(a.group.all, err)
}

func (a *stager) Widen(n int) error {
	return cmp.Or(a.survey(), a.group.require(ringSize(int64(n))+vfs.PageSize, true))
}

func (a *stager) CanHold(bytes int64) bool {
	size := ringSize(bytes) + vfs.PageSize + vfs.RoundUp(int(a.Bytes()), vfs.PageSize)
	return a.group.grow(size, a.Buffer) == size
}

// Hold puts the copies in the ring's memory, behind the part that the stream uses.
func (a *stager) Hold() ([]stage.Source, error) {
	free := a.group.ring.Data()[a.ring:]
	held := make([]stage.Source, len(a.Sources))
	for i := range a.Sources {
		src := &a.Sources[i]
		array := &a.Manifest.Arrays[src.Array]
		n := src.Box.Len() * array.Type.Size
		held[i] = stage.Source{Array: src.Array, Box: src.Box, View: grid.View{Data: free[:n], Box: src.Box, Elem: array.Type.Size}}
		if err := src.CopyTo(held[i].View, src.Box); err != nil {
			return nil, fmt.Errorf("variable %q: %w", array.Name, err)
		}
		free = free[n:]
	}
	return held, nil
}
