package window

import (
	"bufio"
	"errors"
	"io"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	maxRereads   = 1.5
	streamWindow = 8 << 20  // smaller than Size, since a list may need six at once
	goodWrite    = 16 << 10 // a longer write saves less than a reread costs
)

// CopyTo writes a box to dst, row-major but in no particular order. It may leave
// holes unwritten.
func (a *Array) CopyTo(dst io.WriterAt, box layout.Box) error {
	write := grid.Slab(box.Size, max(goodWrite/a.Type.Size, 1))
	tile := bestTile(box.Size, max(2*Size/a.Type.Size, 1), [][]int{a.grain, write})
	return a.Each(box, tile, func(w *Window) error {
		run := grid.RunLength(box.Size, w.Box)
		for n := 0; n < w.Box.Len(); n += run {
			at := grid.Ordinal(box, grid.Position(w.Box, n))
			if _, err := dst.WriteAt(w.Data[n*w.Elem:][:run*w.Elem], int64(at*w.Elem)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Stream returns the bytes of a box in row-major order, with zeros for holes.
// If that order would read the chunks many times, it goes through a temporary file.
func (a *Array) Stream(box layout.Box) (io.ReadCloser, error) {
	slab := grid.Slab(box.Size, max(streamWindow/a.Type.Size, 1))
	if rereads(box.Size, slab, [][]int{a.grain}) > maxRereads {
		return a.spool(box)
	}
	s, err := a.Scan(box, slab)
	if err != nil {
		return nil, err
	}
	return &slabReader{scanner: s}, nil
}

func (a *Array) spool(box layout.Box) (io.ReadCloser, error) {
	f, err := spill.TempFile()
	if err != nil {
		return nil, err
	}
	if err = f.Truncate(int64(box.Len() * a.Type.Size)); err == nil {
		err = a.CopyTo(f, box)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{bufio.NewReaderSize(f, goodWrite), f}, nil
}

type slabReader struct {
	scanner *Scanner
	rest    []byte
}

func (r *slabReader) Read(dst []byte) (int, error) {
	if s := r.scanner; len(r.rest) == 0 {
		if s.loaded == s.tiling.Count() {
			return 0, io.EOF
		}
		w, err := s.Load(s.loaded)
		if err != nil {
			return 0, err
		}
		r.rest = w.Data
	}
	n := copy(dst, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func (r *slabReader) Close() error {
	r.scanner.Close()
	return nil
}
