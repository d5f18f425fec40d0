package codec

import "slices"

// A field of few values, such as the density of some materials or a temperature to two decimals, skips
// most multiples. A palette lists those values, its colours, in order, and the cells then hold indexes into it.

const (
	maxColours    = 4096
	paletteProbes = 512
)

// A palette finds the colours of a column with a hash table.
type palette struct {
	colours []int32
	slots   [2 * maxColours]slot
}

type slot struct {
	colour int32
	seen   uint16 // how often it was added, up to 2
	index  uint16
}

// slotOf returns the slot that has a colour, or else is free for it.
func (p *palette) slotOf(colour int32) *slot {
	for i := uint64(uint32(colour)*0x9e3779b1) * uint64(len(p.slots)) >> 32; ; i++ {
		if s := &p.slots[i%uint64(len(p.slots))]; s.seen == 0 || s.colour == colour {
			return s
		}
	}
}

// add notes a colour, and reports whether there is room for it.
func (p *palette) add(colour int32) bool {
	s := p.slotOf(colour)
	if s.seen == 0 {
		p.colours = append(p.colours, colour)
	}
	s.colour, s.seen = colour, min(s.seen+1, 2)
	return len(p.colours) <= maxColours
}

// sparse reports whether the colours so far recur, but seldom lie close together. Among the multiples
// of an ordinary field, the two are about equally likely.
func (p *palette) sparse() bool {
	recurring := 0
	for _, colour := range p.colours {
		recurring += int(p.slotOf(colour).seen / 2)
	}
	if recurring < max(len(p.colours)/32, 2) {
		return false
	}
	slices.Sort(p.colours)
	near := 0
	for i, colour := range p.colours[1:] {
		if int64(colour)-int64(p.colours[i]) <= 2 {
			near++
		}
	}
	return 2*near < recurring
}

// apply replaces the multiples in the runs of v by indexes, and returns their colours. If that would
// not pay, it changes nothing and returns none.
func (p *palette) apply(v *volume, multiples []int32) (colours []int32) {
	if len(v.runs) == 0 {
		return nil
	}
	p.colours, p.slots = p.colours[:0], [len(p.slots)]slot{}
	for i := range paletteProbes {
		cells := v.cellsOf(multiples, v.runs[probe(i, len(v.runs))])
		p.add(cells[scatter(i, len(cells))])
	}
	if !p.sparse() {
		return nil
	}
	for _, r := range v.runs {
		cells := v.cellsOf(multiples, r)
		for i, k := range cells {
			if (i == 0 || k != cells[i-1]) && !p.add(k) {
				return nil
			}
		}
	}
	if !p.sparse() || 16*len(p.colours) > v.cells {
		return nil
	}
	for i, colour := range p.colours {
		p.slotOf(colour).index = uint16(i)
	}
	for _, r := range v.runs {
		cells := v.cellsOf(multiples, r)
		for i, k := range cells {
			cells[i] = int32(p.slotOf(k).index)
		}
	}
	return p.colours
}
