package stage

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	// streamingRing is the ring of a save that waits for the disk anyway.
	streamingRing = 16 << 20
	// chunkSize is small enough to checksum and compress within the cache.
	chunkSize = 1 << 20
	// incrementalChunkSize is smaller, so that a local change rewrites little.
	incrementalChunkSize = 256 << 10
	// SegmentSize is the usual size of a write.
	SegmentSize = 4 << 20
)

// A Layout decides where chunks go.
type Layout interface {
	// Begin starts to write an attempt, and returns once its sources may change.
	// It is collective. An error is the same on every rank and leaves no work
	// running; failures that come later are the transfer's.
	Begin(a *Attempt) (*Transfer, error)
}

// A Planner is a Layout that has work to do before the program goes on, when a
// checkpoint is to reach it later, from a local tier.
type Planner interface {
	// Plan returns the layout that is to write the checkpoint of a, or an error if
	// it cannot hold that. It is local, and rank 0's error is the verdict.
	Plan(a *Attempt) (Layout, error)
}

// An Attempt is one try at writing a checkpoint, as one rank sees it.
type Attempt struct {
	Group    *Group
	FS       vfs.FS
	Log      *slog.Logger
	Watchdog *clock.Watchdog
	// Dir is the attempt's directory, which exists.
	Dir string
	// Manifest has all but the files, the index and the sizes, which
	// Transfer.Finish adds on rank 0.
	Manifest *format.Manifest
	Sources  []Source

	// Background says that the program goes on once Begin has returned. Until
	// Transfer.Finish, nothing may then call MPI.
	Background bool
	Compress   bool
	// Buffer caps the ring, if it is positive.
	Buffer int64
	// History, if not nil, makes the checkpoint incremental.
	History *History
	// Tiling cuts the sources into chunks.
	Tiling Tiling
	// Detached makes Start return at once, for sources that do not change. A layout
	// that needs MPI to stage them may turn it off.
	Detached bool
	// Errand, if not nil, says that the program cannot foresee the background work
	// of this attempt. It runs work at a time when the program is in a call on the store.
	Errand func(work func())

	ring, chunk, segment int // sizes in bytes, set by Reserve
	// headStart is how long the leader may put off writing. When all the data fits
	// the rings, the copy that stalls the program gets the memory bus to itself.
	headStart time.Duration
}

// Bytes returns the size of the caller's sources, before compression. It is local.
func (a *Attempt) Bytes() (n int64) {
	for _, s := range a.Sources {
		n += int64(s.Box.Len() * a.Manifest.Arrays[s.Array].Type.Size)
	}
	return n
}

// ChunkSize returns the most bytes in a chunk, unless one element has more. It
// is local, and the same on every rank.
func (a *Attempt) ChunkSize() int {
	size := chunkSize
	if a.Tiling == Cubes {
		size = incrementalChunkSize
	}
	if a.Buffer > 0 {
		size = int(min(int64(size), a.Buffer/4))
	}
	return size
}

// SharedPage returns the unit in which leaders divide a file that they all write:
// the largest page or, for a single leader, a byte. It is local, and the same on
// every rank.
func (a *Attempt) SharedPage() int64 {
	if a.Group.Members.Size() == a.Group.All.Size() {
		return 1
	}
	return vfs.MaxPageSize
}

// RingSize returns the ring that holds the given bytes all at once, with the
// padding of their segments.
func RingSize(bytes int64) int {
	page := vfs.NodePageSize
	return vfs.RoundUp(int(bytes)+int(bytes)/(SegmentSize/2/page), page) + 2*page
}

// streamingSize returns the ring of a foreground save. The leader maps the rings of
// all members, so by default they are smaller in a larger group.
func (a *Attempt) streamingSize() int {
	if a.Buffer > 0 {
		return streamingRing
	}
	return min(max(3*streamingRing/a.Group.Members.Size()&^(1<<20-1), 6<<20), streamingRing)
}

// Reserve sizes the caller's ring for staging the given bytes, and returns the
// most that its group will write. It is collective, and comes before Start.
func (a *Attempt) Reserve(bytes int64) (groupBytes int64, _ error) {
	if a.Group.Leads() {
		a.FS.Refresh(a.Dir) // another node has just made it
	}
	page := vfs.NodePageSize
	a.chunk = a.ChunkSize()
	for i := range a.Manifest.Arrays {
		a.chunk = max(a.chunk, a.Manifest.Arrays[i].Type.Size)
	}
	want := RingSize(bytes)
	least := min(want, vfs.RoundUp(2*a.chunk, page)+page)
	if !a.Background {
		want = min(want, a.streamingSize())
	}
	err := a.survey()
	if a.ring = a.Group.Prepare(want, a.Buffer) &^ (page - 1); a.ring < least {
		a.ring, err = least, cmp.Or(err, a.Group.require(least, a.Compress))
	}
	a.segment = max(SegmentSize, a.ring/2048)
	if int64(a.ring) < bytes {
		a.segment = min(a.segment, a.ring/4)
	}
	// A segment is padded to a page, and ends when it is full or the ring wraps.
	bound, streams := vfs.RoundUp(bytes, int64(page)), int64(0)
	if bytes > int64(a.segment) || bytes > int64(a.ring) {
		bound += (bytes/int64(a.segment) + 2*bytes/int64(a.ring) + 1) * int64(page)
	}
	if a.ring < RingSize(bytes) {
		streams = 1
	}
	sums := []int64{bound, streams}
	if failure := a.Group.Members.Allreduce(sums, team.Sum); failure != nil {
		return 0, failure
	}
	if a.Background && sums[1] == 0 {
		a.headStart = time.Duration(bytes) // at the slowest copy, a byte a nanosecond
	}
	for _, ring := range a.Group.others {
		if err == nil {
			err = ring.Follow()
		}
	}
	return sums[0], team.Agree(a.Group.All, err)
}

// Stage copies all the sources into the stream, in chunks. It is local.
func (a *Attempt) Stage(s *Stream) error {
	for i := range a.Sources {
		src := &a.Sources[i]
		array := &a.Manifest.Arrays[src.Array]
		size := array.Type.Size
		for box := range grid.Tiles(src.Box, a.Tiling.tile(src.Box.Size, max(1, a.ChunkSize()/size))) {
			if run, ok := src.Run(box); ok {
				s.Put(src.Array, box, run, Anywhere)
				continue
			}
			room := s.Next(box.Len()*size, Anywhere)
			if err := src.CopyTo(grid.View{Data: room, Box: box, Elem: size}, box); err != nil {
				return fmt.Errorf("variable %q: %w", array.Name, err)
			}
			s.Add(src.Array, box, room)
		}
	}
	return nil
}

// A Tiling is a shape of chunks.
type Tiling int

// The tilings.
const (
	Slabs  Tiling = iota // runs of memory, the fastest to copy
	Bricks               // with neighbours along every axis, for the codec
	Cubes                // small, so that a local change touches few
)

func (t Tiling) tile(size []int, cells int) []int {
	switch t {
	case Cubes:
		return grid.Brick(size, cells, 1)
	case Bricks:
		return grid.Brick(size, cells, 4)
	}
	return grid.Slab(size, cells)
}

// yield lets the leader's writers run when mpirun has bound it to one core.
func yield() {
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.Gosched()
	}
}
