package h5

// #include "binding.h"
import "C"

import (
	"errors"
	"math/bits"
	"path"
	"slices"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

// A File is any HDF5 file, open for reading.
type File struct {
	id      C.hid_t
	buffer  []byte
	kept    map[string]C.hid_t // the datasets that stay open for the sake of their caches, by path
	catalog *catalog           // once it was needed
}

// Open opens a file without locking it, since many ranks read at once and not
// all file systems have locks.
func Open(path string) (foreign.File, error) {
	f := &File{kept: map[string]C.hid_t{}}
	return f, with(func(s *session) {
		s.check(C.ckpt_h5_need_zstd())
		access := s.own(C.H5Pcreate(C.H5P_CLS_FILE_ACCESS_ID_g))
		s.check(C.H5Pset_file_locking(access, false, true))
		f.id = C.ckpt_h5_open(name(path), access)
		if f.id < 0 {
			s.check(-1)
		}
	})
}

// Close closes the file.
func (f *File) Close() error {
	return with(func(s *session) {
		for _, set := range f.kept {
			s.check(C.H5Dclose(set))
		}
		s.check(C.H5Fclose(f.id))
	})
}

// List implements foreign.File.
func (f *File) List() (names []string, attrs foreign.Attributes, _ error) {
	err := with(func(s *session) {
		names, attrs = f.survey(s).names, s.attributes(s.own(C.H5Oopen(f.id, name("/"), C.H5P_DEFAULT)))
	})
	return names, attrs, err
}

// Inspect implements foreign.File. It knows a netCDF variable by the name that netCDF shows.
func (f *File) Inspect(link string) (*foreign.Dataset, error) {
	dir, base := path.Split(link)
	d := &foreign.Dataset{Path: dir + renamed + base}
	err := with(func(s *session) {
		object, found := s.find(f.id, d.Path)
		if !found {
			d.Path = link
			object, found = s.find(f.id, link)
		}
		switch {
		case !found || s.err != nil:
			s.fail(foreign.ErrAbsent)
		case C.H5Iget_type(object) != C.H5I_DATASET:
			s.fail(errs.Mismatch("it is a group or a type, and not a dataset"))
		case s.isBareDimension(object):
			s.fail(foreign.ErrDimension)
		default:
			d.Attrs, d.Refusal = s.attributes(object), s.inspect(object, d)
			f.addDimensions(s, object, d)
		}
	})
	return d, err
}

// find opens the object at path. It goes link by link, so that it never takes damage for absence.
func (s *session) find(object C.hid_t, path string) (_ C.hid_t, found bool) {
	for link := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if s.err != nil || C.H5Iget_type(object) == C.H5I_DATASET || s.check(C.H5Lexists(object, name(link), C.H5P_DEFAULT)) <= 0 {
			return 0, false
		}
		object = s.own(C.H5Oopen(object, name(link), C.H5P_DEFAULT))
	}
	return object, true
}

// inspect sets the shape and the type or text of d, and returns why it cannot be read, if so.
func (s *session) inspect(set C.hid_t, d *foreign.Dataset) error {
	err := s.checkStorage(set, 0)
	space, t := s.own(C.H5Dget_space(set)), s.own(C.H5Dget_type(set))
	var fill C.H5D_fill_value_t
	s.check(C.H5Pfill_value_defined(s.own(C.H5Dget_create_plist(set)), &fill))
	d.Shape, d.Tagged, d.Unfilled = s.shape(space), s.check(C.H5Aexists(set, name(taggedMark))) > 0, fill != C.H5D_FILL_VALUE_USER_DEFINED
	d.Vector = s.check(C.H5Aexists(set, name(vectorMark))) > 0
	switch n := int(C.H5Sget_simple_extent_npoints(space)); {
	case err != nil:
	case C.H5Sget_simple_extent_type(space) == C.H5S_NULL:
		err = errors.New("it has no shape and no data")
	case C.H5Tget_class(t) == C.H5T_STRING && (n == 1 || len(d.Shape) == 1 && C.H5Tget_size(t) == 1): // netCDF's classic strings are lists of characters
		d.Text, err = s.readText(set, t, n)
	default:
		if d.Type, err = s.element(t); err == nil {
			err = d.Type.Validate()
		}
	}
	return err
}

func (s *session) shape(space C.hid_t) []int {
	return s.dimensions(func(dims *C.hsize_t) C.int { return C.H5Sget_simple_extent_dims(space, dims, nil) })
}

func (s *session) readText(set, t C.hid_t, count int) ([]byte, error) {
	if s.check(C.H5Tis_variable_str(t)) > 0 {
		var text *C.char
		s.readAll(unsafe.Pointer(&text), set, t)
		defer C.H5free_memory(unsafe.Pointer(text))
		return []byte(C.GoString(text)), nil
	}
	size := int(C.H5Tget_size(t)) * count
	if size < 0 || size > foreign.MaxText {
		return nil, foreign.ErrLongText
	}
	text := make([]byte, size+1)
	s.readAll(unsafe.Pointer(&text[0]), set, t)
	return unpad(text[:size], t), nil
}

func (s *session) readAll(dst unsafe.Pointer, set, t C.hid_t) {
	s.check(C.H5Dread(set, t, C.H5S_ALL, C.H5S_ALL, C.H5P_DEFAULT, dst))
}

// Read implements foreign.File. If the reading goes onward, the chunks in which box ends
// stay in memory, and are not decompressed again.
func (f *File) Read(d *foreign.Dataset, box layout.Box, onward bool, visit func(grid.View)) error {
	return with(func(s *session) {
		set := f.dataset(s, d.Path, onward)
		space := s.own(C.H5Dget_space(set))
		written, fill := d.Shape, []byte(nil)
		if d.Written != nil {
			written, fill = d.Written, d.FillValue()
		}
		if shape := s.shape(space); !layout.Whole(written).Within(shape) {
			s.fail(errors.New("it has changed since it was opened"))
		}
		axes := len(box.Size)
		inner := layout.Whole(d.Shape[axes:])
		widen := func(b layout.Box) layout.Box {
			return layout.Box{Offset: slices.Concat(b.Offset, inner.Offset), Size: slices.Concat(b.Size, inner.Size)}
		}
		s.holdSources(set, widen(box))
		if s.err != nil {
			return
		}
		t, size := s.datatype(d.Type), d.Type.Size*inner.Len()
		tiling := grid.Tiling{Region: layout.Whole(d.Shape[:axes]), Tile: s.readingTile(set, box, size)}
		for _, part := range tiling.Touching(box) {
			f.buffer = slices.Grow(f.buffer[:0], part.Len()*size)[:part.Len()*size]
			repeat(f.buffer, fill) // the library also skips cells that were never written, if they have no fill value
			s.scope(func() { s.read(f.buffer, set, t, space, widen(part), written) })
			if s.err != nil {
				return
			}
			visit(grid.View{Data: f.buffer, Box: part, Elem: size})
		}
	})
}

// repeat fills dst with copies of an element, or with zeros if there is none.
func repeat(dst, element []byte) {
	clear(dst)
	for n := copy(dst, element); 0 < n && n < len(dst); n *= 2 {
		copy(dst[n:], dst[:n])
	}
}

// dataset opens a dataset, or finds it open. Unless it is to be kept, it is closed with the session.
func (f *File) dataset(s *session, path string, keep bool) C.hid_t {
	set, open := f.kept[path]
	if !open {
		access := C.hid_t(C.H5P_DEFAULT)
		if keep {
			access = s.own(C.H5Pcreate(C.H5P_CLS_DATASET_ACCESS_ID_g))
			// The first opening fixes the size of the cache, so this one must end before the next.
			s.scope(func() { s.sizeCache(access, s.own(C.H5Dopen2(f.id, name(path), C.H5P_DEFAULT))) })
		}
		set = C.H5Dopen2(f.id, name(path), access)
	}
	if keep && set >= 0 {
		f.kept[path] = set
		return set
	}
	delete(f.kept, path)
	return s.own(set)
}

// sizeCache makes room in access for all the chunks of a dataset that hold one index of its
// first axis. It does so only for filtered chunks, since the library can read others in part.
func (s *session) sizeCache(access, set C.hid_t) {
	properties := s.own(C.H5Dget_create_plist(set))
	if s.check(C.H5Pget_nfilters(properties)) <= 0 || C.H5Pget_layout(properties) != C.H5D_CHUNKED {
		return
	}
	chunk, shape := s.chunk(properties), s.shape(s.own(C.H5Dget_space(set)))
	bytes, slots := int(C.H5Tget_size(s.own(C.H5Dget_type(set))))*layout.Box{Size: chunk}.Len(), 2
	for i := 1; i < min(len(chunk), len(shape)); i++ {
		across := max(1, (shape[i]+chunk[i]-1)/chunk[i])
		bytes *= across
		slots <<= bits.Len(uint(across - 1)) // the library's hash gives each axis a whole number of bits
	}
	s.check(C.H5Pset_chunk_cache(access, C.size_t(slots), C.size_t(bytes), 0))
}

// chunk returns the shape of a dataset's chunks, given the properties of its creation.
func (s *session) chunk(properties C.hid_t) []int {
	return s.dimensions(func(dims *C.hsize_t) C.int { return C.H5Pget_chunk(properties, C.H5S_MAX_RANK, dims) })
}

// readingTile returns a whole number of the dataset's chunks, so that reading
// tile by tile decompresses none twice.
func (s *session) readingTile(set C.hid_t, box layout.Box, size int) []int {
	const maxChunks = 1024 // the library takes some kilobytes for each
	chunk, chunks := slices.Repeat([]int{1}, len(box.Size)), max(1, foreign.ReadSize/size)
	if properties := s.own(C.H5Dget_create_plist(set)); C.H5Pget_layout(properties) == C.H5D_CHUNKED {
		copy(chunk, s.chunk(properties))
		chunks = min(max(1, chunks/layout.Box{Size: chunk}.Len()), maxChunks)
	}
	counts := make([]int, len(chunk))
	for i, n := range chunk {
		counts[i] = (box.Size[i] + n - 1) / n
	}
	tile := grid.Slab(counts, chunks)
	for i, n := range chunk {
		tile[i] *= n
	}
	return tile
}

// read reads the cells of box that lie within the written shape into dst, which holds all of box.
func (s *session) read(dst []byte, set, t, space C.hid_t, box layout.Box, written []int) {
	memory, held := s.space(box.Size), box.Intersect(layout.Whole(written))
	if len(box.Size) > 0 {
		if held.Len() == 0 {
			return
		}
		s.check(C.H5Sselect_hyperslab(space, C.H5S_SELECT_SET, sizes(held.Offset), nil, sizes(held.Size), nil))
		s.check(C.H5Sselect_hyperslab(memory, C.H5S_SELECT_SET, sizes(make([]int, len(box.Size))), nil, sizes(held.Size), nil))
	}
	s.check(C.H5Dread(set, t, memory, space, C.H5P_DEFAULT, unsafe.Pointer(&dst[0])))
}
