package value

import (
	"cmp"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
)

// A survey finds all the memory that a root reaches. A pointer does not tell what encloses its
// target, so only after that is it known what the objects are.
//
// Addresses serve as names, which is sound because the collector moves nothing on the heap. They
// never turn back into pointers.
type survey struct {
	*graphTypes
	pending []stretch
	// Short stretches are bits, so that a small node costs far less than its own size.
	short map[cluster]uint64
	// Slices of one array mostly end together, so a long one is known by its end, and has the lowest start so far.
	long map[tail]uintptr
	// Maps and boxes have an identity, but nothing can point into them. The encoder gives them their numbers.
	closed   map[reference]uint32
	estimate int // of the bytes in the nodes of those, and of strings
}

// A stretch is some values that lie side by side. A count of 0 stands for the entries of a map.
type stretch struct {
	plan  *plan
	start unsafe.Pointer
	count int
}

const maxShort = 64

// A cluster is 64 successive addresses at which stretches of one kind can start.
type cluster struct {
	first       uintptr
	plan, count uint32
}

type tail struct {
	end  uintptr
	plan *plan
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func surveyOf(types *graphTypes, root unsafe.Pointer) *survey {
	s := &survey{graphTypes: types, short: map[cluster]uint64{}, long: map[tail]uintptr{}, closed: map[reference]uint32{}}
	s.add(types.root, root, 1)
	for len(s.pending) > 0 {
		top := &s.pending[len(s.pending)-1]
		next := *top
		if top.count > 1 { // One item at a time, or the stack would hold the targets of all.
			top.start, top.count = unsafe.Add(top.start, top.plan.size), top.count-1
		} else {
			s.pending = s.pending[:len(s.pending)-1]
		}
		if next.count == 0 {
			s.scanMap(next.plan, mapAt(next.plan, next.start))
		} else {
			s.scan(next.plan, next.start)
		}
	}
	return s
}

func mapAt(p *plan, m unsafe.Pointer) reflect.Value { return valueAt(p, unsafe.Pointer(&m)) }

func valueAt(p *plan, at unsafe.Pointer) reflect.Value { return reflect.NewAt(p.goType, at).Elem() }

// boxOf returns where an interface keeps its value, which must be larger than a pointer.
func boxOf(iface unsafe.Pointer) unsafe.Pointer { return (*[2]unsafe.Pointer)(iface)[1] }

// alignShift returns the number of bits that are 0 in the address of any value of plan p.
func (p *plan) alignShift() int { return bits.TrailingZeros(uint(p.goType.Align())) }

// add notes a stretch, and queues what is new of it.
func (s *survey) add(p *plan, start unsafe.Pointer, count int) {
	at := uintptr(start)
	switch {
	case start == nil || count == 0 || p.size == 0:
		return
	case count <= maxShort:
		shift := p.alignShift()
		c, bit := cluster{at &^ (64<<shift - 1), p.id, uint32(count)}, uint64(1)<<(at>>shift%64)
		seen := s.short[c]
		if seen&bit != 0 {
			return
		}
		s.short[c] = seen | bit
	default:
		t := tail{at + uintptr(count)*p.size, p}
		lowest := cmp.Or(s.long[t], t.end)
		if at >= lowest {
			return
		}
		s.long[t], count = at, int((lowest-at)/p.size)
	}
	if p.refers {
		s.pending = append(s.pending, stretch{p, start, max(count, 1)})
	}
}

// enter queues a map or a box, unless it is known.
func (s *survey) enter(r reference, contents stretch) {
	if _, known := s.closed[r]; !known && r.address != nil {
		s.closed[r], s.pending = 0, append(s.pending, contents)
	}
}

// scan follows the references in one value.
func (s *survey) scan(p *plan, at unsafe.Pointer) {
	if !p.refers {
		return
	}
	switch p.goType.Kind() {
	case reflect.Struct:
		for i := range p.fields {
			if f := &p.fields[i]; f.plan.refers {
				s.scan(f.plan, unsafe.Add(at, f.Field.Offset))
			}
		}
	case reflect.Array:
		for i := range uintptr(p.goType.Len()) {
			s.scan(p.elem, unsafe.Add(at, i*p.elem.size))
		}
	case reflect.Pointer:
		item, count := p.target()
		s.add(item, *(*unsafe.Pointer)(at), count)
	case reflect.Slice:
		s.add(p.elem, (*sliceHeader)(at).data, (*sliceHeader)(at).cap)
	case reflect.Map:
		m := *(*unsafe.Pointer)(at)
		s.enter(reference{address: m}, stretch{p, m, 0})
	case reflect.Interface:
		s.scanInterface(valueAt(p, at))
	default:
		s.estimate += min(len(*(*string)(at)), maxInlineString)
	}
}

func (s *survey) scanInterface(v reflect.Value) {
	if v.IsNil() {
		return
	}
	p, err := s.dynamic(v.Elem().Type())
	if err != nil {
		return // The encoder meets it too, and knows the path.
	}
	s.estimate += p.estimate
	if p.nests {
		box := boxOf(elem.Address(v))
		s.enter(reference{plan: p, address: box}, stretch{p, box, 1})
	} else if p.refers {
		s.scan(p, elem.Address(p.unbox(v)))
	}
}

// unbox returns an addressable copy of what an interface holds, or else a zero. It is valid until the next call.
func (p *plan) unbox(iface reflect.Value) reflect.Value {
	if !p.scratch.IsValid() {
		p.scratch = reflect.New(p.goType).Elem()
	}
	if held := iface.Elem(); held.IsValid() && held.Type() == p.goType {
		p.scratch.Set(held)
	} else {
		p.scratch.SetZero()
	}
	return p.scratch
}

func (s *survey) scanMap(p *plan, m reflect.Value) {
	s.estimate += m.Len() * (p.key.estimate + p.elem.estimate)
	if !p.key.refers && !p.elem.refers {
		return
	}
	key, value := reflect.New(p.key.goType).Elem(), reflect.New(p.elem.goType).Elem()
	for it := m.MapRange(); it.Next(); {
		key.SetIterKey(it)
		value.SetIterValue(it)
		s.scan(p.key, elem.Address(key))
		s.scan(p.elem, elem.Address(value))
	}
}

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
	shapes []shape
}

// atlas joins the stretches that overlap. One that lies within another, or overlaps it as another
// type, leaves no trace: the encoder finds out whether a reference fits its object.
func (s *survey) atlas() (a atlas) {
	total := len(s.long)
	for _, seen := range s.short {
		total += bits.OnesCount64(seen)
	}
	a.sites = make([]site, 0, total)
	indexes := map[shape]uint32{}
	intern := func(sh shape) uint32 {
		i, ok := indexes[sh]
		if !ok {
			i, a.shapes = uint32(len(a.shapes)), append(a.shapes, sh)
			indexes[sh] = i
		}
		return i
	}
	// In the order of the clusters, the sites are nearly sorted.
	clusters := make([]cluster, 0, len(s.short))
	for c := range s.short {
		clusters = append(clusters, c)
	}
	slices.SortFunc(clusters, func(a, b cluster) int { return cmp.Compare(a.first, b.first) })
	for _, c := range clusters {
		p := s.byID[c.plan]
		sh, shift := intern(shape{p, int(c.count)}), p.alignShift()
		for seen := s.short[c]; seen != 0; seen &= seen - 1 {
			a.sites = append(a.sites, site{start: c.first + uintptr(bits.TrailingZeros64(seen))<<shift, shape: sh})
		}
	}
	for t, start := range s.long {
		a.sites = append(a.sites, site{start: start, shape: intern(shape{t.plan, int((t.end - start) / t.plan.size)})})
	}
	s.short, s.long = nil, nil
	slices.SortFunc(a.sites, func(x, y site) int {
		if x.start != y.start {
			return cmp.Compare(x.start, y.start)
		}
		return outerFirst(a.shapes[x.shape], a.shapes[y.shape])
	})
	joined := a.sites[:0]
	for _, next := range a.sites {
		if len(joined) > 0 {
			last := &joined[len(joined)-1]
			outer, inner, offset := a.shapes[last.shape], a.shapes[next.shape], next.start-last.start
			if offset < outer.bytes() {
				if offset+inner.bytes() > outer.bytes() && offset%outer.size == 0 && alike(outer.plan, inner.plan) {
					last.shape = intern(shape{outer.plan, int(offset/outer.size) + inner.count})
				}
				continue
			}
		}
		joined = append(joined, next)
	}
	a.sites = joined
	return a
}

// outerFirst orders shapes that start at one address, so that each can enclose the later ones.
func outerFirst(a, b shape) int {
	if order := cmp.Or(cmp.Compare(b.bytes(), a.bytes()), cmp.Compare(b.depth, a.depth)); order != 0 {
		return order
	}
	return cmp.Compare(typeName(a.goType), typeName(b.goType))
}

// find returns the site that holds an address, or nil.
func (a *atlas) find(at unsafe.Pointer) *site {
	sites := a.sites
	for len(sites) > 1 {
		half := len(sites) / 2
		if sites[half].start <= uintptr(at) {
			sites = sites[half:]
		} else {
			sites = sites[:half]
		}
	}
	if len(sites) == 0 || uintptr(at)-sites[0].start >= a.shapes[sites[0].shape].bytes() {
		return nil
	}
	return &sites[0]
}
