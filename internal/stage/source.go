package stage

import (
	"errors"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/quantize"
	"github.com/ckpt-go/ckpt/layout"
)

// A Source is a box of an array that the caller saves. One goroutine uses it at a time.
type Source struct {
	Array int
	Box   layout.Box
	View  grid.View // holds Box
	// Load, if not nil, fetches the data of View, which is then not in memory.
	// Its result is valid until the next call of any source's Load.
	Load func() ([]byte, error)
	// Encoded, if not nil, is the compressed chunk that Load decodes. LoadEncoded fetches its
	// bytes as they are stored, and its result is valid for as long as that of Load.
	Encoded     *format.Chunk
	LoadEncoded func() ([]byte, error)
	// Narrow, if not nil, rounds the elements to the stored type.
	Narrow *elem.Narrower
	// Round, if not nil, rounds the numbers within their array's tolerance. It excludes Narrow.
	Round *quantize.Rounder
	// Finite, if not nil, is the stored type, and makes CopyTo refuse NaN and infinities.
	Finite *layout.Type
}

// Stored returns the source of a chunk of a checkpoint, which loader verifies as it reads it.
func Stored(loader *fetch.Loader, c *format.Chunk) Source {
	s := Source{
		Array: c.Array, Box: c.Box, View: grid.View{Box: c.Box, Elem: loader.Source.Manifest.Arrays[c.Array].Type.Size},
		Load: func() ([]byte, error) { return loader.Load(c) },
	}
	// HDF5's filter may have enlarged the chunk, and layouts have room only for its elements.
	if c.Codec != format.Raw && c.Length <= c.Box.Len()*s.View.Elem {
		s.Encoded, s.LoadEncoded = c, func() ([]byte, error) { return loader.LoadEncoded(c) }
	}
	return s
}

var errNotFinite = errors.New("it holds NaN or an infinity, which CKPT_CHECK_FINITE refuses")

// Run returns the memory of region, a part of the source, if it is one run that
// can be stored as it is. Otherwise, use CopyTo.
func (s *Source) Run(region layout.Box) ([]byte, bool) {
	if s.Load != nil || s.Narrow != nil || s.Round != nil || s.Finite != nil {
		return nil, false
	}
	return s.View.Contiguous(region)
}

// loaded returns the view with its data.
func (s *Source) loaded() (_ grid.View, err error) {
	view := s.View
	if s.Load != nil {
		view.Data, err = s.Load()
	}
	return view, err
}

// CopyTo copies region, a part of the source, into a view of the stored type.
func (s *Source) CopyTo(dst grid.View, region layout.Box) error {
	src, err := s.loaded()
	if err != nil {
		return err
	}
	if s.Narrow == nil && s.Round == nil && s.Finite == nil {
		grid.Copy(dst, src, region)
		return nil
	}
	grid.Runs(dst, src, region, func(to, from []byte) {
		switch {
		case err != nil:
			return
		case s.Narrow != nil:
			err = s.Narrow.Narrow(to, from)
		case s.Round != nil:
			s.Round.Round(to, from)
		default:
			copy(to, from)
		}
		if err == nil && s.Finite != nil && elem.FirstNonFinite(s.Finite, to) >= 0 {
			err = errNotFinite
		}
	})
	return err
}
