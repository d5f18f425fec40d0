package shuffle

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/elem"
)

// hash mixes well in all but its lowest bits, at half the cost of a full mixer.
func hash(id int64) uint64 {
	x := uint64(id) * 0x9e3779b97f4a7c15
	return (x ^ x>>32) * 0xbf58476d1ce4e5b9
}

// scale maps a hash onto 0 up to n, by its high bits.
func scale(h uint64, n int) int {
	high, _ := bits.Mul64(h, uint64(n))
	return int(high)
}

// placeOf maps an id onto a table of n places. The high bits of its hash have
// chosen the rank, so this takes the middle ones.
func placeOf(id int64, n int) int { return scale(bits.RotateLeft64(hash(id), 24), n) }

// group is how many places are fetched at a time.
const group = 32

// prefetched calls visit with groups of records, each of which starts with an id,
// and the places of those ids in table. Nearly each place is a cache miss, so it
// prefetches the places two groups ahead. One group ahead, it prefetches the successor
// of each place that has turned out to be full.
func prefetched[T any](table []T, records []byte, size int, visit func(records []byte, places []int)) {
	var ring [4][group]int
	base, width, n := unsafe.Pointer(&table[0]), int(unsafe.Sizeof(table[0])), len(records)/size
	placesOf := func(g int) []int { return ring[g&3][:max(0, min(group, n-g*group, (g+1)*group))] }
	for g := -2; g*group < n; g++ {
		if far := placesOf(g + 2); len(far) > 0 {
			locate(far, records[(g+2)*group*size:], size, len(table))
			prefetch(base, width, far)
		}
		prefetchOverflow(base, width, placesOf(g+1))
		if g >= 0 {
			visit(records[g*group*size:], placesOf(g))
		}
	}
}

// locate sets the places of records in a table of n.
func locate(places []int, records []byte, size, n int) {
	for i := range places {
		places[i] = placeOf(int64(binary.LittleEndian.Uint64(records[i*size:i*size+8])), n)
	}
}

// An asker says who asks for an id: a rank and an index into its ids. With the chained
// bit, it instead names a slot, called a link, that holds one asker and the rest of the chain.
type asker uint64

const (
	used    asker = 1 << (63 - iota) // so that no asker is zero
	chained                          // the payload is a slot
	link                             // the slot's id is an asker
	parity                           // flips when the id is found in a stored list

	payload   = parity - 1
	indexBits = 38
)

func (c asker) rank() int32 { return int32(c & payload >> indexBits) }
func (c asker) index() int  { return int(c & (1<<indexBits - 1)) }

type slot struct {
	id    int64
	asker asker
}

// A bucket is one cache line. It fills from the front, and overflows into the next.
type bucket [4]slot

// free returns the number of the first free slot, if the last is free.
func (b *bucket) free() int { return int(b[0].asker>>63+b[1].asker>>63+b[2].asker>>63) & 3 }

// A table maps ids to askers. Each further asker of an id takes a free slot
// anywhere, so ghosts cost no more memory than other ids, and an id that every
// rank asks for slows no search.
type table struct {
	buckets  []bucket
	distinct int
	links    int
	found    asker // the parity of the ids that the current list has
}

// bytesPerAsker leaves 38% of the slots free, so that few buckets overflow.
const bytesPerAsker = 26

// allocate makes room for n askers. The memory lies outside the heap so that it
// can have huge pages, and is gone as soon as it is released.
func (t *table) allocate(n int) error {
	size := (n*bytesPerAsker/64 + 2) * 64
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("%d bytes for a table of ids: %w", size, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // small pages are only slower
	// A page that is first read and then written would fault twice.
	for i := 0; i < size; i += 4096 {
		memory[i] = 0
	}
	t.buckets = viewAs[bucket](memory)
	return nil
}

func (t *table) release() {
	if t.buckets != nil {
		_ = unix.Munmap(elem.Bytes(t.buckets)) // it fails only for memory that is not mapped
		t.buckets = nil
	}
}

func bit(set bool) uint {
	if set {
		return 1
	}
	return 0
}

// find returns the slot that has or would have an id, whose place is at.
func (t *table) find(id int64, at int) *slot {
	for {
		b := &t.buckets[at]
		// Comparing all four at once spares a branch that could not be predicted.
		for equal := bit(b[0].id == id) | bit(b[1].id == id)<<1 | bit(b[2].id == id)<<2 | bit(b[3].id == id)<<3; equal != 0; equal &= equal - 1 {
			if s := &b[bits.TrailingZeros(equal)&3]; s.asker&(used|link) == used {
				return s
			}
		}
		if b[3].asker == 0 {
			return &b[b.free()]
		}
		at++
		if at == len(t.buckets) {
			at = 0
		}
	}
}

// add enters a rank's records, each an id and its index.
func (t *table) add(rank int, records []byte) {
	prefetched(t.buckets, records, 16, func(records []byte, places []int) {
		for i, p := range viewAs[pair](records)[:len(places)] {
			c := used | asker(rank)<<indexBits | asker(p.value)
			if s := t.find(p.number, places[i]); s.asker == 0 {
				*s = slot{p.number, c}
				t.distinct++
			} else {
				s.asker = t.chain(c, s.asker)
			}
		}
	})
}

// chain returns an asker that stands for first and rest.
func (t *table) chain(first, rest asker) asker {
	at := placeOf(int64(first), len(t.buckets))
	for t.buckets[at][3].asker != 0 {
		at = (at + 1) % len(t.buckets)
	}
	t.links++
	i := t.buckets[at].free()
	t.buckets[at][i] = slot{int64(rest), first | link}
	return used | chained | asker(4*at+i)
}

// pop splits a chain into its first asker and the rest, which is zero if there are no others.
func (t *table) pop(c asker) (first, rest asker) {
	if c&chained == 0 {
		return c, 0
	}
	s := t.buckets[c&payload/4][c%4]
	return s.asker, asker(s.id)
}

// leastMissing returns the slot of the least id that the current list lacks.
func (t *table) leastMissing() (least slot) {
	for _, s := range viewAs[slot](elem.Bytes(t.buckets)) {
		if s.asker&(used|link) == used && s.asker&parity != t.found && (least.asker == 0 || s.id < least.id) {
			least = s
		}
	}
	return least
}
