package stage

import (
	"log/slog"
	"time"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

const (
	// chunkSize is small enough to checksum and compress within the cache.
	chunkSize = 1 << 20
	// incrementalChunkSize is smaller, so that a local change rewrites little.
	incrementalChunkSize = 256 << 10
)

// An Attempt is one try at writing a checkpoint, as one rank sees it.
type Attempt struct {
	Group    Group
	FS       vfs.FS
	Log      *slog.Logger
	Watchdog *clock.Watchdog
	// Dir is the attempt's directory, which exists.
	Dir string
	// Manifest is complete except for the files, the index and the sizes, which
	// Transfer.Finish adds on rank 0.
	Manifest *format.Manifest
	Sources  []Source

	// Background says that the program goes on once Begin has returned. Until
	// Transfer.Finish, only a team that is Concurrent may then communicate.
	Background bool
	Compress   Compression
	// Buffer, if it is positive, is the most bytes in a rank's ring.
	Buffer int64
	// Tiling cuts the sources into chunks.
	Tiling Tiling
	// Immutable says that the sources never change, so Begin need not wait for them.
	Immutable bool
	// Leisure is about how long a background attempt may take before the program has to
	// wait for it, or zero if that is not known. Awaited, if not nil, reports whether the
	// program is waiting already. Any goroutine may call it.
	Leisure time.Duration
	Awaited func() bool
	// InMemory says that the files take the node's memory. Stager.Reserve sets it.
	InMemory bool
	// OnCaller is set if the program does not know that this attempt is in progress, and
	// so may be using libhdf5 at any time. It runs work on the program's goroutine,
	// in a later call on the store.
	OnCaller func(work func())
}

// Bytes returns the size of the caller's sources, before compression. It is local.
func (a *Attempt) Bytes() (n int64) {
	for _, s := range a.Sources {
		n += int64(s.Box.Len() * a.Manifest.Arrays[s.Array].Type.Size)
	}
	return n
}

// Compression returns which chunks of an array are compressed. A program gives up accuracy only
// to save space, so an array with a tolerance is compressed whatever Compress says. It is local.
func (a *Attempt) Compression(array int) Compression {
	if a.Manifest.Arrays[array].Tolerance > 0 {
		return CompressAll
	}
	return a.Compress
}

// Compresses reports whether any array's Compression is c. It is local, and the same on every rank.
func (a *Attempt) Compresses(c Compression) bool {
	for i := range a.Manifest.Arrays {
		if a.Compression(i) == c {
			return true
		}
	}
	return false
}

// Uncompressed reports whether all chunks are stored as they are. It is local.
func (a *Attempt) Uncompressed() bool {
	return !a.Compresses(CompressAll) && !a.Compresses(CompressAuto)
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

// SharedPage returns the unit in which leaders divide a file that they all write. That
// is the largest page that any node may have, or one byte if there is only one leader.
// It is local, and the same on every rank.
func (a *Attempt) SharedPage() int64 {
	if a.Group.Members().Size() == a.Group.All().Size() {
		return 1
	}
	return vfs.MaxPageSize
}

// Allocate prepares a range of a file for plain writes, and reserves its space unless the file
// lies in memory. There it only extends the file, because a write gets its pages faster than
// a reservation does. It is local.
func (a *Attempt) Allocate(f vfs.File, offset, length int64) error {
	if a.InMemory && length > 0 {
		offset, length = offset+length-1, 1
	}
	return f.Allocate(offset, length)
}

// A Compression says which chunks are compressed.
type Compression int

// The compressions.
const (
	CompressNone Compression = iota
	CompressAll
	CompressAuto // those for which it shortens the time that the program loses
)

// A Tiling is a shape of chunks.
type Tiling int

// The tilings.
const (
	Slabs    Tiling = iota // runs of memory, which are the fastest to copy
	Bricks                 // blocks that extend along every axis, which compress best
	Cubes                  // small blocks, of which a local change touches few
	Adaptive               // bricks for an array that is likely to be compressed on its way, and slabs for any other
)
