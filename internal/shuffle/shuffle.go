// Package shuffle moves the elements of stored lists to the ranks that want
// them by id, by key or by owner. Ranks read a list in windows and pass it on in
// rounds, so none holds more than what it asks for and a few buffers.
//
// Ids are matched through a distributed directory. The hash of an id chooses its directory
// rank, which records who asks for the id. The rank that reads the id's value sends it to
// the directory rank, which forwards it to each asker.
//
// All exported functions and methods are collective, and return the same error
// on every rank, unless they say that they are local.
package shuffle

import (
	"encoding/binary"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A window is the bytes that a rank reads at a time. A chunk that lies in two windows is
// read twice, so windows are as large as memory allows, within these bounds.
const (
	maxWindow = 8 << 20
	minWindow = 64 << 10
)

// A List is a stored array with one axis.
type List struct {
	Name  string // of its variable
	Array int
	Len   int
	Size  int // of an element
}

// Want returns the want of the elements from first on that fill dst. It is local.
func (l List) Want(dst []byte, first int) fetch.Want {
	return fetch.Dense(dst, l.Array, grid.Span(first, first+len(dst)/l.Size), l.Size)
}

// A Target is the program's memory for some elements.
type Target struct {
	Data    []byte
	Size    int             // of an element
	Convert *elem.Converter // from the stored type; nil if it is the same
}

// Want returns the want that fills t with the elements of a list from first on.
// It is local.
func (t *Target) Want(l List, first int) fetch.Want {
	want := fetch.Dense(t.Data, l.Array, grid.Span(first, first+len(t.Data)/t.Size), t.Size)
	want.Convert = t.Convert
	return want
}

// put writes stored elements from the given index on.
func (t *Target) put(index int, stored []byte) {
	if dst := t.Data[index*t.Size:]; t.Convert == nil {
		move(dst, stored)
	} else {
		t.Convert.Convert(dst, stored)
	}
}

// A Reader reads lists of one checkpoint.
type Reader struct {
	router
	held
	source    fetch.Reader
	window    int // bytes
	buffer    []int64
	directory *directory // of the ids last asked for; the next variable may have the same
}

// NewReader returns a reader whose buffers take less than half of memory, if
// that is positive, and leave the rest to the source. It is local.
func NewReader(t team.Team, source fetch.Reader, memory int64) *Reader {
	window, limit := maxWindow, maxWindow
	if memory > 0 {
		window, limit = int(min(max(memory/8, minWindow), maxWindow)), int(min(max(memory/16, minWindow), maxWindow))
	}
	return &Reader{router: router{team: t, limit: limit}, source: source, window: window}
}

// Close releases the reader's memory. It is local.
func (r *Reader) Close() {
	if r.directory != nil {
		r.directory.release()
		r.directory = nil
	}
}

// read returns the elements from lo up to hi of each list. They are aligned to
// 8 bytes, and valid until the next call. Onward says that the next call starts at hi.
func (r *Reader) read(lo, hi int, onward bool, lists ...List) ([][]byte, error) {
	words := func(l List) int { return ((hi-lo)*l.Size + 7) / 8 }
	total := 0
	for _, l := range lists {
		total += words(l)
	}
	r.buffer = resize(r.buffer, total)
	rest, windows, wants := r.buffer, make([][]byte, len(lists)), make([]fetch.Want, len(lists))
	for i, l := range lists {
		windows[i], rest = elem.Bytes(rest)[:(hi-lo)*l.Size], rest[words(l):]
		wants[i] = l.Want(windows[i], lo)
		wants[i].Onward = onward
	}
	return windows, r.source.Read(wants, nil)
}

// scan reads an even part of equally long lists on each rank. It calls visit with
// n rows from first on, at most batch, in order and equally often on all ranks.
func (r *Reader) scan(lists []List, batch int, visit func(first, n int, rows [][]byte) error) error {
	start, end := team.Part(lists[0].Len, r.team.Size(), r.team.Rank())
	most, window := ceilDiv(lists[0].Len, r.team.Size()), max(1, r.window/rowSize(lists))
	rows := make([][]byte, len(lists))
	for done := 0; done < most; done += window {
		lo, hi := min(start+done, end), min(start+done+window, end)
		windows, err := r.read(lo, hi, hi < end, lists...)
		batches := ceilDiv(min(window, most-done), batch)
		for b := 0; b < batches && err == nil; b++ {
			from, to := team.Part(hi-lo, batches, b)
			for i, l := range lists {
				rows[i] = windows[i][from*l.Size : to*l.Size]
			}
			err = visit(lo+from, to-from, rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func rowSize(lists []List) (size int) {
	for _, l := range lists {
		size += l.Size
	}
	return size
}

// resize returns n elements of any content, in the memory of s if it suffices.
// New memory has spare capacity, so that slightly varying sizes leave no garbage.
func resize[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}

// move is copy with a short cut for the commonest size of an element.
func move(dst, src []byte) {
	if len(src) == 8 {
		*(*[8]byte)(dst) = [8]byte(src)
	} else {
		copy(dst, src)
	}
}

func getInt(b []byte) int64    { return int64(binary.LittleEndian.Uint64(b)) }
func putInt(b []byte, n int64) { binary.LittleEndian.PutUint64(b, uint64(n)) }

// viewAs views memory as values of a type without pointers.
func viewAs[T any](b []byte) []T {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/int(unsafe.Sizeof(*new(T))))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
