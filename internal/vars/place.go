package vars

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// Blocks of fewer than smallBlock bytes are joined, up to packSize. A chunk for
	// each would swell the index and compress badly.
	smallBlock = 32 << 10
	packSize   = 256 << 10
	// copySize is the most bytes that a save copies at once out of memory that is not Host.
	copySize = 4 << 20
)

// Place returns the stored arrays, which are the same on all ranks, and the
// caller's boxes of them. It checks that the boxes of each Array cover it exactly
// once, and that no id is saved twice. With checkFinite, the sources refuse NaN
// and infinities.
//
// It is collective, with at most two reductions however many arrays there are, and two
// more if any has ids or a tolerance. Ids that are new to the process take further collectives.
func (p *Parts) Place(t team.Team, checkFinite bool) ([]layout.Array, []stage.Source, error) {
	if err := checkUnique(t, p.all); err != nil {
		return nil, nil, err
	}
	sums := make([]int64, 2*len(p.all)) // an Array's measure, a list's length, or a file's holders
	var counts []int64                  // the caller's elements of each list
	for i := range p.all {
		c, sum := &p.all[i], (*grid.Measure)(sums[2*i:])
		switch {
		case isMark(&c.Array):
			sum[0] = int64(c.count(t.Rank()))
		case c.Kind == layout.KindArray:
			for _, r := range c.regions {
				sum.Add(r.box)
			}
		default:
			sum[0] = int64(c.count(t.Rank()))
			counts = append(counts, sum[0])
		}
	}
	if err := t.Allreduce(sums, team.Sum); err != nil {
		return nil, nil, err
	}
	var offsets []int64
	if len(counts) > 0 {
		var err error
		if offsets, err = t.Exscan(counts); err != nil {
			return nil, nil, err
		}
	}
	arrays := make([]layout.Array, len(p.all))
	out := &sourceList{sources: make([]stage.Source, 0, len(p.all))}
	suspect, dataEnd, tolerances := -1, int64(0), map[int]quantize.Tolerance{}
	for i := range p.all {
		c := &p.all[i]
		out.common = stage.Source{Array: i, Narrow: c.narrow}
		if checkFinite && c.Form == "" {
			out.common.Finite = c.Type
		}
		arrays[i] = c.Array
		if c.Asked != nil {
			tolerances[i] = *c.Asked
		}
		if isMark(&c.Array) {
			if err := out.addMark(c, sums[2*i], t.Rank()); err != nil {
				return nil, nil, err
			}
			continue
		}
		if c.Kind == layout.KindArray {
			for _, r := range c.regions {
				out.addRegion(r)
			}
			if suspect < 0 && !c.Sparse && !grid.Measure(sums[2*i:]).Tiles(c.Shape) {
				suspect = i
			}
			continue
		}
		arrays[i].Shape = []int{int(sums[2*i])}
		switch c.Part {
		case layout.PartData:
			dataEnd = offsets[0] + counts[0]
		case layout.PartEnds: // it comes right after its data
			c.numbers[0] = dataEnd
		default:
		}
		if counts[0] > 0 {
			out.addList(c, int(offsets[0]))
		}
		offsets, counts = offsets[1:], counts[1:]
	}
	if err := checkTiling(t, arrays, out.sources, suspect); err != nil {
		return nil, nil, err
	}
	return arrays, out.sources, stage.Tolerate(t, arrays, out.sources, tolerances)
}

// A sourceList collects the sources of a save. Those that cannot be staged from
// where they lie take turns in one buffer.
type sourceList struct {
	sources []stage.Source
	common  stage.Source // what all sources of the current array have alike

	buffer []byte
	holds  int // the index of the source that is in the buffer, plus one
}

// add appends the source of a box that lies in view.
func (l *sourceList) add(box layout.Box, view grid.View) {
	s := l.common
	s.Box, s.View = box, view
	l.sources = append(l.sources, s)
}

// addCopied appends the source of a box that fill copies into the buffer when it is staged.
func (l *sourceList) addCopied(box layout.Box, size int, fill func(dst grid.View) error) {
	l.add(box, grid.View{Box: box, Elem: size})
	number := len(l.sources)
	l.sources[number-1].Load = func() ([]byte, error) {
		if l.holds != number {
			bytes := box.Len() * size
			l.buffer, l.holds = slices.Grow(l.buffer[:0], bytes)[:bytes], 0
			if err := fill(grid.View{Data: l.buffer, Box: box, Elem: size}); err != nil {
				return nil, err
			}
			l.holds = number
		}
		return l.buffer, nil
	}
}

func (l *sourceList) addRegion(r region) {
	if r.box.Len() == 0 {
		return
	}
	if view, ok := r.inPlace(); ok {
		l.add(r.box, view)
		return
	}
	for box := range grid.Tiles(r.box, grid.Slab(r.box.Size, copySize/r.size)) {
		l.addCopied(box, r.size, func(dst grid.View) error { return r.memory.CopyOut(dst, r.held) })
	}
}

// addList appends the caller's elements of a list, which start at offset.
func (l *sourceList) addList(c *contribution, offset int) {
	for _, r := range c.regions {
		l.addRegion(listRegion(r.memory, offset, r.size))
	}
	for rest := c.blocks; len(rest) > 0; {
		pack, bytes := nextPack(rest)
		box := grid.Span(offset, offset+bytes/c.size)
		rest, offset = rest[len(pack):], offset+box.Len()
		switch {
		case bytes == 0:
		case len(pack) == 1:
			l.add(box, grid.View{Data: pack[0], Box: box, Elem: c.size})
		default:
			l.addCopied(box, c.size, func(dst grid.View) error {
				for _, block := range pack {
					dst.Data = dst.Data[copy(dst.Data, block):]
				}
				return nil
			})
		}
	}
}

// nextPack returns the leading blocks that are stored as one box, and their bytes.
func nextPack(blocks [][]byte) (pack [][]byte, bytes int) {
	n := 0
	for n < len(blocks) && len(blocks[n]) < smallBlock && bytes+len(blocks[n]) <= packSize {
		n, bytes = n+1, bytes+len(blocks[n])
	}
	if n == 0 {
		return blocks[:1], len(blocks[0])
	}
	return blocks[:n], bytes
}

// checkTiling looks for overlaps and holes by intersecting boxes, which costs far
// more than the sums of Place. It does so for the suspect, an array whose sum was
// wrong, to name the fault. If suspect is negative it checks the sparse arrays,
// of which a sum proves nothing.
func checkTiling(t team.Team, arrays []layout.Array, sources []stage.Source, suspect int) error {
	if suspect < 0 && !slices.ContainsFunc(arrays, func(a layout.Array) bool { return a.Sparse }) {
		return nil
	}
	var boxes []fetch.Want
	for _, s := range sources {
		if s.Array == suspect || suspect < 0 && arrays[s.Array].Sparse {
			boxes = append(boxes, fetch.Want{Array: s.Array, Box: s.Box})
		}
	}
	if err := fetch.CheckDisjoint(t, arrays, boxes); err != nil || suspect < 0 {
		return err
	}
	return cmp.Or(fetch.CheckCovered(t, arrays, suspect, boxes), errors.New("the boxes do not tile their array"))
}
