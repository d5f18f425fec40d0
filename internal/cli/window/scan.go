package window

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// Size is a good number of bytes for a window.
const Size = 24 << 20

// End is the number of the window after the last.
const End = math.MaxInt

const maxTasks = 4096

// A Window is a box of an array in memory.
type Window struct {
	grid.View
	// stored has a byte for each cell of a sparse array, which is 0 for a hole.
	stored []byte
}

// Sparse reports whether the window may have holes. Their bytes are zero.
func (w *Window) Sparse() bool { return w.stored != nil }

// Has reports whether the window's nth cell was saved.
func (w *Window) Has(n int) bool { return w.stored == nil || w.stored[n] != 0 }

// Cell returns the bytes of the window's nth cell.
func (w *Window) Cell(n int) []byte { return w.Data[n*w.Elem:][:w.Elem] }

// A Scanner reads the windows of a box, in rising order of their numbers.
type Scanner struct {
	array  *Array
	tiling grid.Tiling
	sorter spill.Sorter
	next   spill.Cursor
	entry  spill.Record // the first of those not yet used, under its window
	loaded int          // the number after that of the last window
	window Window
	tasks  []fetch.Task
}

// Scan prepares to read a box, which lies within the array, in windows of the
// given shape.
func (a *Array) Scan(box layout.Box, tile []int) (*Scanner, error) {
	s := &Scanner{array: a, tiling: grid.Tiling{Region: box, Tile: tile}, sorter: spill.Sorter{Memory: sortMemory}}
	err := a.index.log.Read(a.entries).Each(func(r spill.Record) error {
		c, err := s.decode(r)
		if err != nil {
			return err
		}
		for number := range s.tiling.Touching(c.Box.Intersect(box)) {
			if err := s.sorter.Add(spill.Record{Key: spill.Key{Major: int64(number)}, Data: r.Data}); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		s.next, err = s.sorter.Sort()
	}
	if err == nil {
		err = s.advance()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close frees the scanner.
func (s *Scanner) Close() { s.sorter.Close() }

func (s *Scanner) decode(r spill.Record) (format.Chunk, error) {
	return format.ReadChunk(format.NewReader(r.Data), s.array.index.Manifest.Arrays)
}

func (s *Scanner) advance() (err error) {
	if s.entry, err = s.next(); errors.Is(err, io.EOF) {
		s.entry.Major, err = End, nil
	}
	return err
}

// Next returns the number of the next window that is not all holes, or End.
func (s *Scanner) Next() int {
	if !s.array.Sparse && s.loaded < s.tiling.Count() {
		return s.loaded
	}
	return int(s.entry.Major)
}

// Load reads a window, whose number is at most Next. It is valid until the next Load.
func (s *Scanner) Load(number int) (*Window, error) {
	w := &s.window
	w.Box, w.Elem = s.tiling.Box(number).Intersect(s.tiling.Region), s.array.Type.Size
	w.Data = resize(w.Data, w.Box.Len()*w.Elem)
	if s.array.Sparse {
		w.stored = resize(w.stored, w.Box.Len())
		clear(w.stored)
		clear(w.Data)
	}
	s.loaded = number + 1
	cells := 0
	for s.entry.Major == int64(number) {
		c, err := s.decode(s.entry)
		if err == nil {
			err = s.advance()
		}
		if err != nil {
			return nil, err
		}
		cells += c.Box.Intersect(w.Box).Len()
		s.tasks = append(s.tasks, fetch.Task{Chunk: c})
		if len(s.tasks) == maxTasks || s.entry.Major != int64(number) {
			if err := s.fill(); err != nil {
				return nil, err
			}
		}
	}
	if err := s.array.index.CheckCells(s.array.number, w.Box, cells); err != nil {
		return nil, err
	}
	return w, nil
}

func (s *Scanner) fill() error {
	w, tasks := &s.window, s.tasks
	s.tasks = s.tasks[:0]
	return s.array.index.pipeline.Run(tasks, func(_ int, t *fetch.Task, chunk grid.View) {
		region := t.Box.Intersect(w.Box)
		grid.Copy(w.View, chunk, region)
		if w.Sparse() {
			mask := grid.View{Data: w.stored, Box: w.Box, Elem: 1}
			grid.Runs(mask, mask, region, func(run, _ []byte) {
				for i := range run {
					run[i] = 1
				}
			})
		}
	})
}

// Each calls visit with the windows of a box that are not all holes.
func (a *Array) Each(box layout.Box, tile []int, visit func(*Window) error) error {
	s, err := a.Scan(box, tile)
	if err != nil {
		return err
	}
	defer s.Close()
	for s.Next() != End {
		w, err := s.Load(s.Next())
		if err == nil {
			err = visit(w)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func resize(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }
