package shuffle

import (
	"fmt"
	"math/bits"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/grid"
)

func hash(id int64) uint64 { return grid.Mix(uint64(id)) }

// scale maps a hash onto 0 up to n, by its high bits.
func scale(h uint64, n int) int {
	high, _ := bits.Mul64(h, uint64(n))
	return int(high)
}

// slotOf maps an id onto a table of n slots. The high bits of its hash have
// chosen the rank, so this takes the low ones.
func slotOf(id int64, n int) int { return scale(bits.RotateLeft64(hash(id), 32), n) }

// A claim says who asks for an id: a rank and an index into its ids or, with
// the chained bit, the slot of a link that holds that and a further claim.
type claim uint64

const (
	used    claim = 1 << (63 - iota) // so that no claim is zero
	chained                          // the payload is a slot
	link                             // the slot's id is a claim
	parity                           // flips when the id is found in a stored list

	payload   = parity - 1
	indexBits = 38
)

type slot struct {
	id    int64
	claim claim
}

// A table maps ids to claims, with open addressing. Each further claim on an id
// takes a free slot anywhere, so ghosts cost no more memory than other ids, and
// an id that every rank asks for slows no search.
type table struct {
	slots    []slot
	distinct int
	found    claim // the parity of the ids that the current list has
}

// lookahead is how many slots are loaded before they are used, so that their
// cache misses overlap.
const lookahead = 128

// allocate makes room for n claims, at 24 bytes each. The memory lies outside
// the heap so that it can have huge pages, and is gone as soon as it is freed.
func (t *table) allocate(n int) error {
	size := (n + n/2 + 1) * 16
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("%d bytes for a table of ids: %w", size, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // small pages are only slower
	// A page that is first read and then written would fault twice.
	for i := 0; i < size; i += 4096 {
		memory[i] = 0
	}
	t.slots = viewAs[slot](memory)
	return nil
}

func (t *table) free() {
	if t.slots != nil {
		_ = unix.Munmap(bytesOf(t.slots)) // it fails only for memory that is not mapped
		t.slots = nil
	}
}

// each calls visit with each record, which starts with an id, and the slot that
// has or would have that id.
func (t *table) each(records []byte, size int, visit func(record []byte, s *slot)) {
	var starts [lookahead]int
	for slots := t.slots; len(records) > 0; {
		n := min(lookahead, len(records)/size)
		for i := range n {
			starts[i] = slotOf(getInt(records[i*size:]), len(slots))
		}
		var touched claim
		for _, at := range starts[:n] {
			touched += slots[at].claim + slots[min(at+2, len(slots)-1)].claim
		}
		runtime.KeepAlive(touched)
		for _, at := range starts[:n] {
			id := getInt(records)
			for slots[at].claim != 0 && (slots[at].id != id || slots[at].claim&link != 0) {
				if at++; at == len(slots) {
					at = 0
				}
			}
			visit(records[:size], &slots[at])
			records = records[size:]
		}
	}
}

// add enters a rank's records, each an id and its index.
func (t *table) add(rank int, records []byte) {
	t.each(records, 16, func(record []byte, s *slot) {
		c := used | claim(rank)<<indexBits | claim(getInt(record[8:]))
		if s.claim == 0 {
			*s = slot{getInt(record), c}
			t.distinct++
			return
		}
		at := slotOf(int64(c), len(t.slots))
		for t.slots[at].claim != 0 {
			at = (at + 1) % len(t.slots)
		}
		t.slots[at] = slot{int64(s.claim), c | link}
		s.claim = used | chained | claim(at)
	})
}

// pop returns the first asker of a claim, and the claim of the others or zero.
func (t *table) pop(c claim) (rank int32, index int64, rest claim) {
	if c&chained != 0 {
		s := t.slots[c&payload]
		c, rest = s.claim, claim(s.id)
	}
	return int32(c & payload >> indexBits), int64(c & (1<<indexBits - 1)), rest
}

// leastMissing returns the slot of the least id that the current list lacks.
func (t *table) leastMissing() (least slot) {
	for _, s := range t.slots {
		if s.claim&(used|link) == used && s.claim&parity != t.found && (least.claim == 0 || s.id < least.id) {
			least = s
		}
	}
	return least
}
