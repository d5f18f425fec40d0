package diff

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	pieceSize  = 64 << 10
	sortMemory = 24 << 20
)

// lists compares the items of two lists by key. Unless they were saved in the
// same order, it sorts both, which reads each once.
func (t *tally) lists(a, b *window.Array) error {
	aligned, err := sameOrder(a, b)
	if err != nil {
		return err
	}
	piece := max(pieceSize/max(a.Type.Size, b.Type.Size), 1)
	var sides [2]side
	for i, array := range []*window.Array{a, b} {
		list, err := array.List()
		if err != nil {
			return err
		}
		sides[i].next = list.Pieces(piece)
		if aligned {
			defer list.Close()
			continue
		}
		sorter := spill.Sorter{Memory: sortMemory}
		defer sorter.Close()
		err = sides[i].next.Each(sorter.Add)
		list.Close()
		if err == nil {
			sides[i].next, err = sorter.Sort()
		}
		if err != nil {
			return err
		}
	}
	return t.join(&sides[0], &sides[1])
}

// sameOrder reports whether the pieces of two lists have the same keys throughout.
func sameOrder(a, b *window.Array) (bool, error) {
	parts := map[layout.Kind][]layout.Part{
		layout.KindKeyed:  {layout.PartKeys},
		layout.KindBlocks: {layout.PartKeys, layout.PartLengths},
	}
	return sameParts(a, b, parts[a.Kind]...)
}

// sameParts reports whether two variables have equal companions.
func sameParts(a, b *window.Array, parts ...layout.Part) (bool, error) {
	for _, part := range parts {
		x, errA := a.Companion(part)
		y, errB := b.Companion(part)
		if err := errors.Join(errA, errB); err != nil || !slices.Equal(x.Shape, y.Shape) {
			return false, err
		}
		t, _ := newTally(x.Array, y.Array, Tolerance{}) // both are int64
		if err := t.arrays(x, y); err != nil || t.Differing > 0 {
			return false, err
		}
	}
	return true, nil
}

// A side is the pieces of one list, and the first that is not yet compared.
type side struct {
	spill.Record
	next spill.Cursor
	done bool
}

func (s *side) advance() (err error) {
	if s.Record, err = s.next(); errors.Is(err, io.EOF) {
		s.done, err = true, nil
	}
	return err
}

func (t *tally) join(a, b *side) error {
	var at spill.Key
	place := func(n int) Place { return t.item(at.Major, int(at.Minor)+n) }
	sizeA, sizeB := t.a.Type.Size, t.b.Type.Size
	err := errors.Join(a.advance(), b.advance())
	for err == nil && (!a.done || !b.done) {
		inA, inB := len(a.Data)/sizeA, len(b.Data)/sizeB
		switch order := a.Compare(b.Key); {
		case b.done || !a.done && order < 0:
			at = a.Key
			t.unmatched(max(inA, 1), 0, place)
			err = a.advance()
		case a.done || order > 0:
			at = b.Key
			t.unmatched(0, max(inB, 1), place)
			err = b.advance()
		default:
			both := min(inA, inB)
			at = a.Key
			t.run(a.Data[:both*sizeA], b.Data[:both*sizeB], place)
			at.Minor += int64(both)
			t.unmatched(inA-both, inB-both, place)
			err = errors.Join(a.advance(), b.advance())
		}
	}
	return err
}

func (t *tally) item(key int64, n int) Place {
	p := Place{Key: &key, kind: t.a.Kind}
	switch t.a.Kind {
	case layout.KindRows:
		p.kind = layout.KindKeyed
	case layout.KindValue:
		p.Key = nil
	case layout.KindBlocks:
		p.Index = []int{n}
	}
	return p
}

// opaque compares encoded Go values, which are equal if their bytes are.
func (t *tally) opaque(a, b *window.Array) error {
	left, err := a.List()
	if err != nil {
		return err
	}
	defer left.Close()
	right, err := b.List()
	if err != nil {
		return err
	}
	defer right.Close()
	for {
		rank, lengthA, errA := left.Next()
		_, lengthB, errB := right.Next()
		if errors.Is(errA, io.EOF) && errors.Is(errB, io.EOF) {
			return nil
		}
		var x, y []byte
		err, same := errors.Join(errA, errB), true
		for taken := 0; err == nil && same && taken <= max(lengthA, lengthB); taken += pieceSize {
			x, errA = left.Take(pieceSize)
			y, errB = right.Take(pieceSize)
			err, same = errors.Join(errA, errB), bytes.Equal(x, y)
		}
		if err != nil {
			return err
		}
		t.Compared++
		if same {
			continue
		}
		t.Differing++
		if t.Largest == nil {
			t.Largest = &Gap{Place: t.item(rank, 0), A: brief(a, x, lengthA), B: brief(b, y, lengthB)}
		}
	}
}

// brief shows a value of the given length, if data is all of it.
func brief(a *window.Array, data []byte, length int) string {
	if len(data) == length {
		if text, err := a.Text(data); err == nil {
			return text
		}
	}
	return fmt.Sprintf("(%d bytes)", length)
}
