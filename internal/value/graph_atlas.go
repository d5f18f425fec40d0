package value

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"unsafe"
)

// A shape is some values of one type.
type shape struct {
	*plan
	count int
}

func (s shape) bytes() uintptr { return uintptr(s.count) * s.size }

// A site is the memory of an object.
type site struct {
	start  uintptr
	shape  uint32
	number uint32 // of the object, plus one, once the encoder has met it
}

// An atlas is the objects of a graph, by address.
type atlas struct {
	sites  []site
	shapes table[shape]
	pages  map[uintptr]span // the sites that start in each page of memory
}

// A span is the sites from first to first+more. They start from low to high within their page.
type span struct {
	first           uint32
	more, low, high uint16
}

const pageSize = 8 << 10

func (a *atlas) intern(s shape) uint32 { return uint32(a.shapes.index(s)) }

// atlas joins the stretches that overlap. One that lies within another, or overlaps it as another
// type, leaves no trace: the encoder finds out whether a reference fits its object.
func (s *survey) atlas() (a atlas) {
	total := len(s.long)
	for _, seen := range s.short {
		for _, word := range seen {
			total += bits.OnesCount64(word)
		}
	}
	a.sites = make([]site, 0, total)
	// In the order of the clusters, the sites are nearly sorted.
	clusters := slices.SortedFunc(maps.Keys(s.short), func(a, b cluster) int { return cmp.Compare(a.first, b.first) })
	for _, c := range clusters {
		p := s.byID[c.plan]
		sh, shift := a.intern(shape{p, int(c.count)}), p.alignShift()
		for i, word := range s.short[c] {
			for ; word != 0; word &= word - 1 {
				a.sites = append(a.sites, site{start: c.first + uintptr(64*i+bits.TrailingZeros64(word))<<shift, shape: sh})
			}
		}
	}
	for end, start := range s.long {
		a.sites = append(a.sites, site{start: start, shape: a.intern(shape{end.plan, int((end.at - start) / end.plan.size)})})
	}
	s.short, s.long, s.scanned = nil, nil, nil
	slices.SortFunc(a.sites, func(x, y site) int {
		if x.start != y.start {
			return cmp.Compare(x.start, y.start)
		}
		return outerFirst(a.shapes.entries[x.shape], a.shapes.entries[y.shape])
	})
	joined := a.sites[:0]
	for _, next := range a.sites {
		if len(joined) > 0 {
			last := &joined[len(joined)-1]
			outer, inner, offset := a.shapes.entries[last.shape], a.shapes.entries[next.shape], next.start-last.start
			if offset < outer.bytes() {
				if offset+inner.bytes() > outer.bytes() && offset%outer.size == 0 && alike(outer.plan, inner.plan) {
					last.shape = a.intern(shape{outer.plan, int(offset/outer.size) + inner.count})
				}
				continue
			}
		}
		joined = append(joined, next)
	}
	a.sites = joined
	a.pages = map[uintptr]span{}
	for first, end := 0, 0; first < len(a.sites); first = end {
		page := a.sites[first].start / pageSize
		for end < len(a.sites) && a.sites[end].start/pageSize == page {
			end++
		}
		a.pages[page] = span{uint32(first), uint16(end - 1 - first), uint16(a.sites[first].start % pageSize), uint16(a.sites[end-1].start % pageSize)}
	}
	return a
}

// outerFirst orders shapes that start at one address, so that each can enclose the later ones.
func outerFirst(a, b shape) int {
	if order := cmp.Or(cmp.Compare(b.bytes(), a.bytes()), cmp.Compare(b.depth, a.depth)); order != 0 {
		return order
	}
	return cmp.Compare(typeName(a.goType), typeName(b.goType))
}

// guess returns the index of a site near an address. Objects of one size lie evenly spaced, so it is mostly the right one.
func (a *atlas) guess(at uintptr) int {
	if s, ok := a.pages[at/pageSize]; ok {
		offset := min(max(uint16(at%pageSize), s.low), s.high) - s.low
		return int(s.first + uint32(offset)*uint32(s.more)/uint32(max(s.high-s.low, 1)))
	}
	i, _ := slices.BinarySearchFunc(a.sites, at, func(s site, at uintptr) int { return cmp.Compare(s.start, at) })
	return max(i-1, 0)
}

// find returns the site that holds an address, or nil.
func (a *atlas) find(address unsafe.Pointer) *site {
	if len(a.sites) == 0 || address == nil {
		return nil
	}
	at := uintptr(address)
	i := a.guess(at)
	for i > 0 && a.sites[i].start > at {
		i--
	}
	for a.sites[i].start < at && i+1 < len(a.sites) && a.sites[i+1].start <= at {
		i++
	}
	if s := &a.sites[i]; at-s.start < a.shapes.entries[s.shape].bytes() {
		return s
	}
	return nil
}
