package hdf5

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// longRun is the length from which a run of the file is worth a write of its own.
	longRun = 256 << 10
	// maxWindow is about the most that a rank assembles in one round.
	maxWindow = 4 << 20
	// minFiltered is the smallest array to compress. The index of a chunked
	// dataset takes 2 KiB or more.
	minFiltered = 4 << 10
)

// A route is the way by which an array's cells reach the file.
type route int

const (
	own      route = iota // contiguous; each rank writes its own long runs
	pooled                // contiguous; ranks assemble slabs
	filtered              // chunked; ranks assemble slabs and compress them
	sparse                // chunked; ranks assemble the bricks that hold any cell
)

// An array is a dataset, and the way in which it is written.
type array struct {
	*h5.Dataset
	tiling grid.Tiling // unless its route is own
	route  route
	runs   int64 // the number of runs on all ranks, if its route is own
	pad    int   // the number of zeros up to the next contiguous dataset
	pool   *pool
	base   int64 // its position in the pool
}

// A pool is a series of arrays that all ranks assemble together. It is cut into
// windows of equal width, and a slab belongs to the window in which it starts.
// Each rank owns consecutive windows, one in each round, so a large array that
// is split along its first axis is mostly in place already.
type pool struct {
	route         route
	arrays        []int
	bytes, width  int64 // of the whole pool, and of a window
	first, rounds int   // its first round, and how many it takes
}

// A placement says which rank writes what, and where. All ranks compute the same one,
// apart from room and staged. Its size does not depend on the size of the data.
type placement struct {
	a      *stage.Attempt
	sets   []h5.Dataset
	arrays []array
	pools  []*pool

	compress  bool
	allPooled bool  // no array takes the route own, so offsets do not depend on the ranks' boxes
	end       int64 // where the contiguous datasets end
	chunked   bool  // chunked datasets follow the contiguous ones
	page      int64 // the unit in which ranks divide the file
	window    int64 // about the most that a rank assembles in one round
	room      int   // the most that the caller asks of its ring at once
	staged    int64 // about how much passes through the caller's ring
}

// newPlacement places an attempt's arrays. It is collective, and fails on all ranks or none.
func newPlacement(a *stage.Attempt, allPooled bool) (*placement, error) {
	sets, err := h5.Datasets(a.Manifest.Arrays)
	if err != nil {
		return nil, team.Blame(0, err) // all ranks have the same names
	}
	p := &placement{a: a, sets: sets, arrays: make([]array, len(sets)), page: a.SharedPage(), window: maxWindow, compress: compresses(a), allPooled: allPooled}
	a.Compress = stage.CompressNone // the ring must not apply its own codecs, which HDF5 lacks
	if a.Buffer > 0 {
		p.window = min(p.window, a.Buffer/4)
	}
	if err := p.chooseRoutes(); err != nil {
		return nil, err
	}
	p.place()
	p.fillPools(pooled)
	p.fillPools(filtered)
	if err := p.poolSparse(); err != nil {
		return nil, err
	}
	p.schedule()
	return p, nil
}

// compresses reports whether the user has asked for compression. The layout never chooses it by
// itself, because other programs need a plugin to read compressed datasets.
func compresses(a *stage.Attempt) bool { return a.Compress == stage.CompressAll }

// chooseRoutes gives each array its route. For that it counts, over all ranks, the runs
// of dense arrays and the boxes of sparse ones. It is collective.
func (p *placement) chooseRoutes() error {
	starts := make([]int, len(p.sets)+1)
	for i, d := range p.sets {
		starts[i+1] = starts[i] + 1
		if d.Sparse {
			starts[i+1] += len(d.Shape)
		}
	}
	counts := make([]int64, starts[len(p.sets)])
	for _, src := range p.a.Sources {
		if d, count := &p.sets[src.Array], counts[starts[src.Array]:]; d.Sparse {
			h5.Census(count).Add(src.Box)
		} else {
			count[0] += int64(src.Box.Len() / grid.RunLength(d.Shape, src.Box))
		}
	}
	if err := p.a.Group.All().Allreduce(counts, team.Sum); err != nil {
		return err
	}
	for i := range p.sets {
		p.arrays[i] = p.choose(&p.sets[i], counts[starts[i]:starts[i+1]])
	}
	return nil
}

func (p *placement) choose(d *h5.Dataset, counts []int64) array {
	r := array{Dataset: d, tiling: grid.Tiling{Region: layout.Whole(d.Shape)}}
	cells := max(1, p.a.ChunkSize()/d.Type.Size)
	switch {
	case d.Len() == 0:
	case d.Sparse:
		r.route, r.tiling.Tile = sparse, h5.Census(counts).Tile(d.Array)
	case p.compress && !d.Scalar() && d.Bytes() >= minFiltered:
		r.route, r.tiling.Tile = filtered, evenSlab(d.Shape, cells)
	case p.allPooled || d.Bytes()/max(counts[0], 1) < longRun:
		r.route, r.tiling.Tile = pooled, grid.Slab(d.Shape, cells)
	default:
		r.runs = counts[0]
	}
	if r.route == filtered || r.route == sparse {
		d.Tile, d.Filtered, p.chunked = r.tiling.Tile, p.compress, true
	}
	return r
}

// evenSlab shrinks a slab to overhang the array little, since HDF5 stores the
// chunks at the edge in full.
func evenSlab(shape []int, cells int) []int {
	tile := grid.Slab(shape, cells)
	for i, n := range shape {
		tile[i] = divideUp(n, divideUp(n, tile[i]))
	}
	return tile
}

func divideUp[T int | int64](n, d T) T { return (n + d - 1) / d }

// place lays out the contiguous datasets. The pooled ones are adjacent, so that
// a window is one write however many it holds.
func (p *placement) place() {
	p.end = h5.DataStart
	var last *array
	advance := func(alignment int64) {
		if last != nil {
			last.pad = int(vfs.RoundUp(p.end+last.Terminator(), alignment) - p.end)
			p.end += int64(last.pad)
		}
	}
	for _, route := range [...]route{pooled, own} {
		for i := range p.arrays {
			if r := &p.arrays[i]; r.route == route && r.Len() > 0 {
				advance(alignmentOf(r.Bytes()))
				r.Offset, last = p.end, r
				p.end += r.Bytes()
			}
		}
	}
	advance(alignmentOf(p.end))
	p.end = vfs.RoundUp(p.end, p.page)
}

func alignmentOf(bytes int64) int64 {
	if bytes >= longRun {
		return vfs.PageSize
	}
	return 8
}

// fillPools gives each large array a pool, and puts small arrays together in one. The
// number of rounds thus depends on the bytes, and not on the number of arrays.
func (p *placement) fillPools(route route) {
	round := p.window * int64(p.a.Group.All().Size())
	var open *pool
	for i := range p.arrays {
		r := &p.arrays[i]
		if r.route != route {
			continue
		}
		bytes := r.Bytes() + int64(r.pad)
		if open == nil || open.bytes+bytes > round {
			open = &pool{route: route}
			p.pools = append(p.pools, open)
		}
		r.pool, r.base = open, open.bytes
		open.arrays, open.bytes = append(open.arrays, i), open.bytes+bytes
	}
}

// poolSparse puts all sparse arrays in one pool, sized by the bricks that they touch.
// It is collective.
func (p *placement) poolSparse() error {
	if !slices.ContainsFunc(p.arrays, func(r array) bool { return r.route == sparse }) {
		return nil
	}
	bytes := []int64{0}
	for _, src := range p.a.Sources {
		if r := &p.arrays[src.Array]; r.route == sparse {
			for range r.tiling.Touching(src.Box) {
				bytes[0] += int64(r.tileBytes())
			}
		}
	}
	err := p.a.Group.All().Allreduce(bytes, team.Sum)
	all := &pool{route: sparse, bytes: bytes[0]}
	for i := range p.arrays {
		if r := &p.arrays[i]; r.route == sparse {
			r.pool = all
		}
	}
	p.pools = append(p.pools, all)
	return err
}

func (r *array) tileBytes() int { return r.tiling.Cells() * r.Type.Size }

// schedule gives the pools their rounds, and sizes the ring.
func (p *placement) schedule() {
	ranks, first := int64(p.a.Group.All().Size()), 0
	var stretches int64 // of contiguous datasets, on all ranks
	for _, r := range p.arrays {
		stretches += r.runs
	}
	for _, pl := range p.pools {
		rounds := max(1, divideUp(pl.bytes, p.window*ranks))
		pl.width = max(divideUp(pl.bytes, ranks*rounds), min(longRun, p.window))
		pl.first, pl.rounds = first, int(rounds)
		first += pl.rounds
		slab := int64(0)
		for _, i := range pl.arrays {
			slab = max(slab, int64(p.arrays[i].tileBytes()+p.arrays[i].pad))
		}
		if pl.route == pooled {
			p.room = max(p.room, int(min(pl.width+slab, pl.bytes)))
			stretches += divideUp(pl.bytes, pl.width)
		} else {
			p.room = max(p.room, p.maxWrite())
		}
		p.staged += min(rounds*pl.width+slab, pl.bytes) + 2*int64(vfs.NodePageSize)*rounds
	}
	for _, src := range p.a.Sources {
		if r := &p.arrays[src.Array]; r.route == own {
			runs := src.Box.Len() / grid.RunLength(r.Shape, src.Box)
			p.staged += int64(src.Box.Len()*r.Type.Size + (2*runs+1)*vfs.NodePageSize)
			p.room = max(p.room, min(max(p.a.ChunkSize(), r.Type.Size), src.Box.Len()*r.Type.Size)+r.pad)
		}
	}
	p.staged = max(p.staged, int64(p.room)) + p.ownedBytes(stretches)
}

// start returns the position of box within the bytes of the array.
func (r *array) start(box layout.Box) int64 {
	return int64(grid.Ordinal(r.tiling.Region, box.Offset) * r.Type.Size)
}

// slab returns the cells of the tile with the given number.
func (r *array) slab(number int) layout.Box { return r.tiling.Box(number).Intersect(r.tiling.Region) }

// tileOwner returns the rank that assembles a tile of an array, and in which round.
func (p *placement) tileOwner(array, number int) (rank, round int) {
	r := &p.arrays[array]
	var window int
	if r.route == sparse {
		window = int(grid.Mix(grid.Mix(uint64(array))+uint64(number)) % uint64(divideUp(r.pool.bytes, r.pool.width)))
	} else {
		window = int((r.base + r.start(r.tiling.Box(number))) / r.pool.width)
	}
	return window / r.pool.rounds, r.pool.first + window%r.pool.rounds
}
