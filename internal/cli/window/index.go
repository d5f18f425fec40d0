// Package window reads arrays of any size in bounded memory, one window at a
// time. The index is read once and sorted by array and then by window, on disk
// if it is large. Windows are shaped so that few chunks straddle them.
package window

import (
	"fmt"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	sortMemory  = 4 << 20
	readMemory  = 24 << 20 // for the buffers of all workers
	readWorkers = 4
	readRequest = 2 << 20
)

// An Index knows the chunks of some of a checkpoint's variables. It, and all
// that it returns, serves one goroutine at a time.
type Index struct {
	*fetch.Source
	arrays   map[arrayName]*Array
	log      spill.Log // the entries, array by array
	pipeline *fetch.Pipeline
}

type arrayName struct {
	variable string
	part     layout.Part
}

// An Array is a stored array that can be read.
type Array struct {
	*layout.Array
	index   *Index
	number  int // its place among the manifest's arrays
	entries spill.Span
	grain   []int // the longest side of any chunk, along each axis
}

// Open reads the index, and keeps the entries of the wanted arrays.
func Open(src *fetch.Source, wanted func(*layout.Array) bool) (*Index, error) {
	x := &Index{Source: src, arrays: map[arrayName]*Array{}}
	numbered := make([]*Array, len(src.Manifest.Arrays))
	for i := range numbered {
		if a := &src.Manifest.Arrays[i]; wanted(a) {
			numbered[i] = &Array{Array: a, index: x, number: i, grain: make([]int, len(a.Shape))}
			x.arrays[arrayName{a.Name, a.Part}] = numbered[i]
		}
	}
	if err := x.load(numbered); err != nil {
		x.Close()
		return nil, err
	}
	return x, nil
}

func (x *Index) load(arrays []*Array) error {
	sorter := spill.Sorter{Memory: sortMemory}
	defer sorter.Close()
	var entry []byte
	largest := 0
	add := func(chunks []format.Chunk) error {
		for _, c := range chunks {
			a := arrays[c.Array]
			if a == nil {
				continue
			}
			for i, n := range c.Box.Size {
				a.grain[i] = max(a.grain[i], n)
			}
			largest = max(largest, c.Length, c.Box.Len()*a.Type.Size)
			entry = format.AppendChunk(entry[:0], &c)
			if err := sorter.Add(spill.Record{Key: spill.Key{Major: int64(c.Array)}, Data: entry}); err != nil {
				return err
			}
		}
		return nil
	}
	faults, err := x.ReadWholeIndex(add, nil)
	if err != nil {
		return err
	}
	for i, fault := range faults {
		if fault != nil && arrays[i] != nil {
			return fault
		}
	}
	x.pipeline = fetch.NewPipeline(x.Source, min(max(readMemory/(readRequest+3*largest), 1), readWorkers), readRequest)
	sorted, err := sorter.Sort()
	if err != nil {
		return err
	}
	return sorted.Each(func(r spill.Record) error {
		span := &arrays[r.Major].entries
		if span.To == 0 {
			span.From = x.log.End()
		}
		err := x.log.Append(r)
		span.To = x.log.End()
		return err
	})
}

// Close frees the index.
func (x *Index) Close() { x.log.Close() }

// Array returns a part of a variable, or nil.
func (x *Index) Array(variable string, part layout.Part) *Array {
	return x.arrays[arrayName{variable, part}]
}

// Companion returns another part of a's variable, which must exist.
func (a *Array) Companion(part layout.Part) (*Array, error) {
	if other := a.index.Array(a.Name, part); other != nil {
		return other, nil
	}
	return nil, a.Damaged("its %s are not recorded", part)
}

// Damaged returns an ErrCorrupt that names the checkpoint and the variable.
func (a *Array) Damaged(format string, args ...any) error {
	return errs.Corrupt("%s: variable %q: %s", a.index.Dir, a.Name, fmt.Sprintf(format, args...))
}
