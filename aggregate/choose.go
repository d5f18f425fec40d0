package aggregate

import (
	"cmp"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/stage"
)

const (
	// foregroundBacklog is how many of a rank's bytes must wait for the storage to keep it busy
	// while the rank compresses another chunk.
	foregroundBacklog = 8 << 20
	// backgroundBacklog is larger, because the program may keep the rank's goroutines from running.
	backgroundBacklog = 32 << 20
)

// A chooser decides which of a rank's chunks one attempt compresses. Under stage.CompressAuto, it
// compresses a chunk if its array shrinks, and if one of these holds:
//
//   - The processor time is free, because the program is waiting or leaves cores idle. The storage
//     must stay busy meanwhile: either it has a backlog, or it is slower than the codec's output.
//   - The attempt would end after the program needs it to, and the chunk would take less time
//     to compress than it saves the storage.
//
// The backlog needs no earlier measurement, so the first save of a job is no slower for it.
type chooser struct {
	a           *stager
	small       bool // so little is saved that its time is mostly latency
	mayCompress bool
	enough      int     // the backlog that keeps the storage busy
	gains       []*gain // by array; nil for an array that the rank has no part of
	likely      []bool  // by array, whether it is expected to be compressed
	affords     func() bool
	onlyCopies  bool // the program goes on as soon as its data is in the ring
}

// newChooser returns the chooser of an attempt whose ring has the given size.
func newChooser(a *stager, ring int) *chooser {
	n, g := len(a.Manifest.Arrays), &a.group.gauges
	c := &chooser{a: a, enough: min(ring/2, foregroundBacklog), affords: sync.OnceValue(a.affordsEncoders)}
	c.onlyCopies = a.Background && ringSize(a.Bytes()) <= ring
	c.small = a.Bytes() <= int64(min(a.ChunkSize(), c.enough))
	c.mayCompress = a.Compresses(stage.CompressAll) || a.Compress == stage.CompressAuto && !c.small
	if !c.mayCompress {
		return c
	}
	// Only the gains of this attempt's arrays are kept, since a program may invent names as it goes.
	before := g.gains
	c.gains, c.likely, g.gains = make([]*gain, n), make([]bool, n), map[arrayName]*gain{}
	for _, src := range a.Sources {
		if i := src.Array; c.gains[i] == nil {
			name := arrayName{a.Manifest.Arrays[i].Name, a.Manifest.Arrays[i].Part}
			known := before[name]
			c.gains[i], c.likely[i] = cmp.Or(known, new(gain)), known == nil || known.tried && known.shrinks()
			c.gains[i].tried, g.gains[name] = false, c.gains[i]
		}
	}
	return c
}

// mode returns which chunks of an array to compress.
func (c *chooser) mode(array int) stage.Compression {
	if mode := c.a.Compression(array); mode != stage.CompressAuto || !c.small {
		return mode
	}
	return stage.CompressNone
}

func (c *chooser) gainOf(array int) *gain { return c.gains[array] }

// tiling returns how to cut an array into chunks. Bricks compress better, but take nearly twice as
// long to copy. So they are not for a background save whose stall is only that copy.
func (c *chooser) tiling(array int) stage.Tiling {
	switch mode := c.mode(array); {
	case c.a.Tiling != stage.Adaptive:
		return c.a.Tiling
	case mode == stage.CompressAll, mode == stage.CompressAuto && c.likely[array] && !c.onlyCopies:
		return stage.Bricks
	}
	return stage.Slabs
}

// compresses reports whether to compress the next chunk of an array. Stalled says that the program
// waits for this very chunk. Backlog is the rank's bytes that wait for the storage, and left is
// those that it has yet to hand over.
func (c *chooser) compresses(array int, stalled bool, backlog int, left int64) bool {
	if mode := c.mode(array); mode != stage.CompressAuto {
		return mode == stage.CompressAll
	}
	g, rate := c.gains[array], c.a.storageRate
	if g.skip > 0 {
		g.skip--
		return false
	}
	const margin = 1.25 // for the copies and checksums around the codec
	outrunsStorage := rate > 0 && g.raw > 0 && g.stored*float64(c.a.cores()) >= margin*rate*g.seconds
	if (backlog >= c.enough || outrunsStorage) && (stalled || c.free()) {
		return c.affords()
	}
	return c.late(left+int64(backlog)) && (g.raw == 0 || g.pause > 0 || g.raw-g.stored > rate*g.seconds) && c.affords()
}

// putsOff reports whether a background attempt would not compress now, but may do so later.
func (c *chooser) putsOff(left int64) bool {
	return c.a.Compress == stage.CompressAuto && !c.small && !c.free() && !c.late(left)
}

// free reports whether a background attempt can use the processor at no cost to the program.
func (c *chooser) free() bool { return c.a.Awaited != nil && c.a.Awaited() || c.a.group.gauges.idle() }

// late reports whether writing so many more bytes would make the program wait for a background attempt.
func (c *chooser) late(bytes int64) bool {
	a := c.a
	return a.Background && a.Leisure > 0 && a.storageRate > 0 && float64(bytes)/a.storageRate > (a.Leisure-time.Since(a.began)).Seconds()
}
