package codec

import "slices"

// A field of few values, such as the density of some materials, has large jumps but little to say.
// A palette lists those values, its colours, in order, and the cells then hold indexes into it.

const maxColours = 256

// A palette finds the colours of a column with a hash table.
type palette struct {
	colours []int32
	slots   [4 * maxColours]slot
}

type slot struct {
	colour int32
	used   bool
	index  uint8
}

// slotOf returns the slot that has a colour, or else is free for it.
func (p *palette) slotOf(colour int32) *slot {
	for i := uint64(uint32(colour)*0x9e3779b1) * uint64(len(p.slots)) >> 32; ; i++ {
		if s := &p.slots[i%uint64(len(p.slots))]; !s.used || s.colour == colour {
			return s
		}
	}
}

// add notes a colour, and reports whether there is room for it.
func (p *palette) add(colour int32) bool {
	if s := p.slotOf(colour); !s.used {
		*s, p.colours = slot{colour: colour, used: true}, append(p.colours, colour)
	}
	return len(p.colours) <= maxColours
}

// sparse reports whether the colours so far leave most of their range empty.
func (p *palette) sparse() bool {
	slices.Sort(p.colours)
	if len(p.colours) < 2 {
		return false
	}
	gaps := 0
	for i, colour := range p.colours[1:] {
		if int64(colour)-int64(p.colours[i]) > 2 {
			gaps++
		}
	}
	return 2*gaps >= len(p.colours)
}

// apply replaces the multiples in the runs of v by indexes, and returns their colours. If that would
// not pay, it changes nothing and returns none.
func (p *palette) apply(v *volume, multiples []int32) (colours []int32) {
	if len(v.runs) == 0 {
		return nil
	}
	p.colours, p.slots = p.colours[:0], [len(p.slots)]slot{}
	for i := range maxColours {
		cells := v.cellsOf(multiples, v.runs[probe(i, len(v.runs))])
		p.add(cells[scatter(i, len(cells))])
	}
	if len(p.colours) > maxColours/2 || !p.sparse() {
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
		p.slotOf(colour).index = uint8(i)
	}
	for _, r := range v.runs {
		cells := v.cellsOf(multiples, r)
		for i, k := range cells {
			cells[i] = int32(p.slotOf(k).index)
		}
	}
	return p.colours
}
