// Package cdf reads the classic formats of netCDF: CDF-1, CDF-2 and CDF-5. Their header gives the
// offset of each variable, so this needs no libnetcdf, which would link a second libhdf5.
package cdf

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// Is reports whether a file that starts with the given four bytes has a classic format.
func Is(magic []byte) bool {
	return slices.Contains([]string{"CDF\x01", "CDF\x02", "CDF\x05"}, string(magic))
}

// A file implements foreign.File.
type file struct {
	vfs.File
	header func() (*header, error) // is read on demand, so by one rank of a job
	buffer []byte
}

// Open takes over a file of the given size.
func Open(f vfs.File, size int64) foreign.File {
	opened := &file{File: f}
	opened.header = sync.OnceValues(func() (*header, error) { return parse(io.NewSectionReader(opened, 0, size), int(size)) })
	return opened
}

// ReadAt implements io.ReaderAt.
func (f *file) ReadAt(dst []byte, offset int64) (int, error) {
	if err := vfs.ReadFull(f.File, dst, offset); err != nil {
		return 0, err
	}
	return len(dst), nil
}

func (f *file) List() ([]string, foreign.Attributes, error) {
	h, err := f.header()
	if err != nil {
		return nil, nil, err
	}
	return slices.Collect(maps.Keys(h.byName)), h.attrs, nil
}

func (f *file) Inspect(name string) (*foreign.Dataset, error) {
	h, err := f.header()
	if err != nil {
		return nil, err
	}
	v := h.byName[name]
	name = strings.TrimPrefix(name, "/")
	if v == nil {
		v = h.byName[name]
	}
	switch {
	case v == nil && slices.ContainsFunc(h.dimensions, func(d dimension) bool { return d.name == name }):
		return nil, foreign.ErrDimension
	case v == nil:
		return nil, foreign.ErrAbsent
	}
	d := v.Dataset
	d.Attrs = maps.Clone(d.Attrs)
	switch length := (layout.Box{Size: d.Shape}).Len(); {
	case d.Type != nil || d.Refusal != nil:
	case len(d.Shape) > 1 && length != 1:
		d.Refusal = foreign.ErrStrings
	case length > foreign.MaxText:
		d.Refusal = foreign.ErrLongText
	default:
		chars := d
		chars.Type = elem.Byte
		err = f.Read(&chars, layout.Whole(d.Shape[:min(1, len(d.Shape))]), false, func(part grid.View) { d.Text = append(d.Text, part.Data...) })
		d.Text, _, _ = bytes.Cut(d.Text, []byte{0})
	}
	return &d, err
}

func (f *file) Read(d *foreign.Dataset, box layout.Box, _ bool, visit func(grid.View)) error {
	if box.Len() == 0 {
		return nil
	}
	axes := len(box.Size)
	if axes == 0 && d.Stride > 0 { // one element, whose records do not lie side by side
		var all []byte
		err := f.Read(d, layout.Whole(d.Shape[:1]), false, func(part grid.View) { all = append(all, part.Data...) })
		if err == nil {
			visit(grid.View{Data: all, Elem: len(all)})
		}
		return err
	}
	size := d.Type.Size * layout.Box{Size: d.Shape[axes:]}.Len()
	strides := make([]int, axes)
	for i, stride := axes-1, size; i >= 0; i-- {
		strides[i], stride = stride, stride*d.Shape[i]
	}
	if d.Stride > 0 {
		strides[0] = d.Stride
	}
	for part := range grid.Tiles(box, grid.Slab(box.Size, max(1, foreign.ReadSize/size))) {
		f.buffer = slices.Grow(f.buffer[:0], part.Len()*size)[:part.Len()*size]
		if err := f.readRuns(part, d.Offset, strides, size); err != nil {
			return err
		}
		swap(f.buffer, d.Type.Size)
		visit(grid.View{Data: f.buffer, Box: part, Elem: size})
	}
	return nil
}

// readRuns fills the buffer with a box of elements of the given size. It reads each run of
// them that is contiguous in the file, and nothing between.
func (f *file) readRuns(box layout.Box, start int, strides []int, size int) error {
	run, outer := size, len(strides)
	for outer > 0 && strides[outer-1] == run {
		outer--
		run *= box.Size[outer]
	}
	for i, stride := range strides {
		start += box.Offset[i] * stride
	}
	for n := range len(f.buffer) / run {
		offset := start
		for i, rest := outer-1, n; i >= 0; i-- {
			offset, rest = offset+rest%box.Size[i]*strides[i], rest/box.Size[i]
		}
		if err := vfs.ReadFull(f.File, f.buffer[n*run:][:run], int64(offset)); err != nil {
			return err
		}
	}
	return nil
}

// swap turns big-endian numbers of the given size into little-endian ones.
func swap(data []byte, size int) {
	big, little := binary.BigEndian, binary.LittleEndian
	for ; size > 1 && len(data) > 0; data = data[size:] {
		switch size {
		case 2:
			little.PutUint16(data, big.Uint16(data))
		case 4:
			little.PutUint32(data, big.Uint32(data))
		default:
			little.PutUint64(data, big.Uint64(data))
		}
	}
}
