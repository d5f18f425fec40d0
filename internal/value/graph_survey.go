package value

import (
	"cmp"
	"math/bits"
	"reflect"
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
	short map[cluster]*bitmap
	// Slices of one array mostly end together, so a long one is known by its end, and has the lowest start so far.
	long map[border]uintptr
	// Others start together. This has the highest end for each start.
	scanned map[border]uintptr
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

const clusterSize = 1024

// A bitmap has a bit for each address of a cluster.
type bitmap [clusterSize / 64]uint64

// A cluster is some successive addresses at which stretches of one kind can start.
type cluster struct {
	first       uintptr
	plan, count uint32
}

// A border is the start or the end of some values.
type border struct {
	at   uintptr
	plan *plan
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func surveyOf(types *graphTypes, root unsafe.Pointer) *survey {
	s := &survey{graphTypes: types, short: map[cluster]*bitmap{}, long: map[border]uintptr{}, scanned: map[border]uintptr{}, closed: map[reference]uint32{}}
	s.add(types.root, root, 1)
	var starts [batch]unsafe.Pointer
	var next [batch]stretch
	for len(s.pending) > 0 {
		n := 0
		for ; n < batch && len(s.pending) > 0; n++ {
			next[n] = s.pop()
			starts[n] = next[n].start
		}
		prefetch(starts[:n])
		for _, x := range next[:n] {
			if x.count == 0 {
				s.scanMap(x.plan, mapAt(x.plan, x.start))
			} else {
				s.scan(x.plan, x.start)
			}
		}
	}
	return s
}

// pop takes one item of a stretch at a time, or the stack would hold the targets of all.
func (s *survey) pop() stretch {
	top := &s.pending[len(s.pending)-1]
	next := *top
	if top.count > 1 {
		top.start, top.count = unsafe.Add(top.start, top.plan.size), top.count-1
	} else {
		s.pending = s.pending[:len(s.pending)-1]
	}
	return next
}

const batch = 32

// prefetch reads a byte at each address. The processor waits for them all together, where a walk
// through the graph would wait for one after the other. A skipped field may change meanwhile.
//
//go:noinline
//go:norace
func prefetch(addresses []unsafe.Pointer) (sum byte) { //nolint:unparam // The result keeps the compiler from dropping the reads.
	for _, at := range addresses {
		sum += *(*byte)(at)
	}
	return sum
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
		c, i := cluster{at &^ (clusterSize<<shift - 1), p.id, uint32(count)}, at>>shift%clusterSize
		seen := s.short[c]
		if seen == nil {
			seen = new(bitmap)
			s.short[c] = seen
		}
		if seen[i/64]&(1<<(i%64)) != 0 {
			return
		}
		seen[i/64] |= 1 << (i % 64)
	default:
		end := border{at + uintptr(count)*p.size, p}
		lowest := cmp.Or(s.long[end], end.at)
		if at >= lowest {
			return
		}
		from := max(at, s.scanned[border{at, p}])
		s.long[end], s.scanned[border{at, p}] = at, max(from, end.at)
		if from >= lowest {
			return
		}
		start, count = unsafe.Add(start, from-at), int((lowest-from)/p.size)
	}
	if p.refers {
		s.pending = append(s.pending, stretch{p, start, count})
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
	switch p.kind {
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
