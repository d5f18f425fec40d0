package window

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/layout"
)

// A List reads a variable whose data falls into items, in saved order: the ids
// of a Keyed, the keys of Blocks, the ranks of a Local, or a Value as one item.
type List struct {
	array               *Array
	data, keys, lengths io.ReadCloser
	items               int // in all
	read                int // items
	end                 int // of the current item, in elements
	left                int // elements of the current item not yet taken
	buffer              []byte
	word                [8]byte
}

// List opens the variable whose data is a.
func (a *Array) List() (*List, error) {
	l := &List{array: a, items: 1}
	var err error
	switch a.Kind {
	case layout.KindKeyed:
		l.keys, err = l.open(layout.PartKeys)
	case layout.KindBlocks:
		l.keys, err = l.open(layout.PartKeys)
		if keys := l.items; err == nil {
			if l.lengths, err = l.open(layout.PartLengths); err == nil && l.items != keys {
				err = a.Damaged("it has %d keys and %d lengths", keys, l.items)
			}
		}
	case layout.KindLocal:
		l.lengths, err = l.open(layout.PartEnds)
	}
	if err == nil {
		l.data, err = a.Stream(layout.Whole(a.Shape))
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *List) open(part layout.Part) (io.ReadCloser, error) {
	a, err := l.array.Companion(part)
	if err != nil {
		return nil, err
	}
	l.items = a.Len()
	return a.Stream(layout.Whole(a.Shape))
}

// Close frees the list.
func (l *List) Close() {
	for _, stream := range []io.Closer{l.data, l.keys, l.lengths} {
		if stream != nil {
			_ = stream.Close() // only read
		}
	}
}

// Next moves to the next item, and returns its key and its number of elements,
// or io.EOF.
func (l *List) Next() (key int64, length int, err error) {
	if l.left > 0 {
		if _, err := io.CopyN(io.Discard, l.data, int64(l.left*l.array.Type.Size)); err != nil {
			return 0, 0, err
		}
		l.left = 0
	}
	total := l.array.Len()
	if l.read == l.items {
		if l.end != total {
			return 0, 0, l.array.Damaged("its items account for %d of %d elements", l.end, total)
		}
		return 0, 0, io.EOF
	}
	key, keyErr := l.number(l.keys, int64(l.read))
	n, lengthErr := l.number(l.lengths, 1)
	if err := errors.Join(keyErr, lengthErr); err != nil {
		return 0, 0, err
	}
	length = int(n)
	switch l.array.Kind {
	case layout.KindValue:
		length = total
	case layout.KindLocal:
		length -= l.end
	}
	if length < 0 || length > total-l.end {
		return 0, 0, l.array.Damaged("an item of %d elements at %d does not fit in %d", length, l.end, total)
	}
	l.read, l.end, l.left = l.read+1, l.end+length, length
	return key, length, nil
}

func (l *List) number(stream io.Reader, otherwise int64) (int64, error) {
	if stream == nil {
		return otherwise, nil
	}
	_, err := io.ReadFull(stream, l.word[:])
	return int64(binary.LittleEndian.Uint64(l.word[:])), err
}

// Take returns up to n more elements of the item. They are valid until the next call.
func (l *List) Take(n int) ([]byte, error) {
	n = min(n, l.left)
	l.left -= n
	l.buffer = resize(l.buffer, n*l.array.Type.Size)
	_, err := io.ReadFull(l.data, l.buffer)
	return l.buffer, err
}

// Pieces returns the rest of the list in records of up to n elements, under the
// item's key and the position within the item. An empty item has one record.
func (l *List) Pieces(n int) spill.Cursor {
	var at spill.Key
	return func() (_ spill.Record, err error) {
		at.Minor += int64(n)
		if l.left == 0 {
			at.Minor = 0
			if at.Major, _, err = l.Next(); err != nil {
				return spill.Record{}, err
			}
		}
		data, err := l.Take(n)
		return spill.Record{Key: at, Data: data}, err
	}
}
