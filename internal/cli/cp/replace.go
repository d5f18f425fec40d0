package cp

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A replacement is a .npy file that holds the data of an array. Where the array's elements are
// arrays themselves, the file has more axes, and its elements are their items.
type replacement struct {
	*npyHeader
	name    string
	data    *io.SectionReader // row-major
	array   *layout.Array
	item    *layout.Type
	convert *elem.Converter // from the file's elements to items, if they differ
	bools   []window.Leaf   // in an item
}

// addFile adds the sources of a variable whose data a file replaces, given its old chunks.
func (p *Plan) addFile(v *variable, number int, chunks []format.Chunk) error {
	r, err := p.openFile(v)
	if err != nil {
		return refuse("cannot replace %q from %s: %w", v.Name, v.file, err)
	}
	if r.fortran && len(r.shape) > 1 {
		f, err := spill.TempFile()
		if err != nil {
			return err
		}
		p.files = append(p.files, f)
		if err := r.transposeInto(f); err != nil {
			return err
		}
	}
	boxes := slabsOf(v.Array)
	if v.Sparse { // a restore refuses cells that no rank asks for, so the holes stay
		boxes = func(yield func(layout.Box) bool) {
			_ = slices.ContainsFunc(chunks, func(c format.Chunk) bool { return !yield(c.Box) })
		}
	}
	p.addSlabs(number, boxes, r.read)
	return nil
}

// openFile opens the file of a variable, and checks that it fits.
func (p *Plan) openFile(v *variable) (*replacement, error) {
	if window.Opaque(v.Array) {
		return nil, fmt.Errorf("the variable holds a %s, not numbers", window.TypeName(v.Array))
	}
	if vfs.IsURL(v.file) {
		return nil, errors.New("it is a URL, and must be a local file")
	}
	info, err := os.Stat(v.file)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	f, err := os.Open(v.file)
	if err != nil {
		return nil, err
	}
	p.files = append(p.files, f)
	r := &replacement{name: v.file, array: v.Array, item: v.Type}
	if r.npyHeader, err = readNPYHeader(f); err != nil {
		return nil, err
	}
	if err := r.fit(); err != nil {
		return nil, err
	}
	bytes := int64(layout.Whole(r.shape).Len()) * int64(r.elem.Size)
	if info.Size()-r.length != bytes {
		return nil, fmt.Errorf("it has %d bytes of data, and its header says %d", info.Size()-r.length, bytes)
	}
	r.data = io.NewSectionReader(f, r.length, bytes)
	return r, nil
}

// fit returns an error unless the file has the array's shape, and a type that loses nothing in it.
func (r *replacement) fit() (err error) {
	shape := slices.Clone(r.array.Shape)
	if r.array.Kind == layout.KindValue {
		shape = nil
	}
	for ; r.item.Class == layout.Vector; r.item = r.item.Elem {
		shape = append(shape, r.item.Len)
	}
	if !slices.Equal(r.shape, shape) {
		return fmt.Errorf("it has the shape %v, and the variable needs %v", r.shape, shape)
	}
	leaves := window.Leaves(r.item)
	r.convert, err = elem.Native{Type: r.item}.ConverterFrom(r.elem)
	if err != nil || len(window.Leaves(r.elem)) > len(leaves) {
		return fmt.Errorf("it holds %v, which does not convert to %v without loss; convert it with astype", r.elem, r.item)
	}
	r.bools = slices.DeleteFunc(leaves, func(l window.Leaf) bool { return l.Class != layout.Bool })
	return nil
}

// read fills dst with a box of the array.
func (r *replacement) read(dst []byte, box layout.Box) error {
	items, raw := r.array.Type.Size/r.item.Size, dst
	if r.convert != nil {
		raw = make([]byte, box.Len()*items*r.elem.Size)
	}
	if err := eachRun(r.data.ReadAt, r.array.Shape, grid.View{Data: raw, Box: box, Elem: items * r.elem.Size}); err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	for _, s := range r.swapped {
		for at := s.offset; at < len(raw); at += r.elem.Size {
			slices.Reverse(raw[at:][:s.size])
		}
	}
	if r.convert != nil {
		r.convert.Convert(dst, raw)
	}
	for _, l := range r.bools { // NumPy takes any byte but 0 for true
		for at := int(l.Offset); at < len(dst); at += r.item.Size {
			dst[at] = min(dst[at], 1)
		}
	}
	return nil
}

// eachRun reads or writes the runs of a view in a file that holds a row-major array.
func eachRun(transfer func([]byte, int64) (int, error), shape []int, v grid.View) error {
	whole, run := layout.Whole(shape), grid.RunLength(shape, v.Box)
	for n := 0; n < v.Box.Len(); n += run {
		at := grid.Ordinal(whole, grid.Position(v.Box, n))
		if _, err := transfer(v.Data[n*v.Elem:][:run*v.Elem], int64(at*v.Elem)); err != nil {
			return err
		}
	}
	return nil
}

// transposeInto moves data that is in Fortran's order to a row-major file. It goes by cubes,
// which have long runs in both.
func (r *replacement) transposeInto(f *os.File) error {
	size := r.elem.Size
	var from, to []byte
	for box := range grid.Tiles(layout.Whole(r.shape), grid.Brick(r.shape, max(2*slabSize/size, 1), 1)) {
		from, to = resize(from, box.Len()*size), resize(to, box.Len()*size)
		mirrored := layout.Box{Offset: reversed(box.Offset), Size: reversed(box.Size)}
		if err := eachRun(r.data.ReadAt, reversed(r.shape), grid.View{Data: from, Box: mirrored, Elem: size}); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		gather(to, from, box.Size, size, size)
		if err := eachRun(f.WriteAt, r.shape, grid.View{Data: to, Box: box, Elem: size}); err != nil {
			return err
		}
	}
	r.data = io.NewSectionReader(f, 0, r.data.Size())
	return nil
}

// gather fills the row-major dst from the column-major src, whose first axis has the given stride.
func gather(dst, src []byte, shape []int, stride, size int) {
	step := len(dst) / shape[0]
	for i := range shape[0] {
		if len(shape) == 1 {
			copy(dst[i*size:][:size], src[i*stride:])
		} else {
			gather(dst[i*step:][:step], src[i*stride:], shape[1:], stride*shape[0], size)
		}
	}
}

func reversed(list []int) []int {
	list = slices.Clone(list)
	slices.Reverse(list)
	return list
}
