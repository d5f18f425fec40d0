package h5

// #include "binding.h"
import "C"

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	// readSize is the most bytes in one read, unless a chunk has more.
	readSize = 8 << 20
	maxText  = 1 << 30
)

// A File is any HDF5 file, open for reading.
type File struct {
	id     C.hid_t
	buffer []byte
	kept   map[string]C.hid_t // the datasets that stay open for the sake of their caches, by path
}

// Open opens a file without locking it, since many ranks read at once and not
// all file systems have locks.
func Open(path string) (*File, error) {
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

// Contents describes a dataset.
type Contents struct {
	Shape []int
	// Type is the narrowest that holds its elements, or nil if it is one string.
	Type *layout.Type
	Text []byte
	// Tagged says that its bytes are an encoded Go value.
	Tagged bool
}

// Inspect describes the dataset at path, or returns nil if there is nothing. It
// is ErrMismatch if the dataset cannot be read in full and without loss.
func (f *File) Inspect(path string) (c *Contents, _ error) {
	err := with(func(s *session) {
		object, found := s.find(f.id, path)
		switch {
		case !found || s.err != nil:
		case C.H5Iget_type(object) != C.H5I_DATASET:
			s.fail(errs.Mismatch("it is a group or a type, and not a dataset"))
		default:
			var err error
			if c, err = s.inspect(object); err != nil {
				s.fail(errs.Mismatch("%w", err))
			}
		}
	})
	return c, err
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

func (s *session) inspect(set C.hid_t) (*Contents, error) {
	if err := s.checkStorage(s.own(C.H5Dget_create_plist(set))); err != nil {
		return nil, err
	}
	space, t := s.own(C.H5Dget_space(set)), s.own(C.H5Dget_type(set))
	if C.H5Sget_simple_extent_type(space) == C.H5S_NULL {
		return nil, errors.New("it has no shape and no data")
	}
	c := &Contents{Shape: s.shape(space), Tagged: s.check(C.H5Aexists(set, name(taggedMark))) > 0}
	var err error
	// netCDF's classic strings are lists of characters.
	if n := int(C.H5Sget_simple_extent_npoints(space)); C.H5Tget_class(t) == C.H5T_STRING && (n == 1 || len(c.Shape) == 1 && C.H5Tget_size(t) == 1) {
		c.Text, err = s.readText(set, t, n)
	} else if c.Type, err = s.element(t); err == nil {
		err = c.Type.Validate()
	}
	return c, err
}

func (s *session) shape(space C.hid_t) []int {
	return s.dimensions(func(dims *C.hsize_t) C.int { return C.H5Sget_simple_extent_dims(space, dims, nil) })
}

func (s *session) checkStorage(properties C.hid_t) error {
	if C.H5Pget_layout(properties) == C.H5D_VIRTUAL || s.check(C.H5Pget_external_count(properties)) > 0 {
		return errors.New("its data lies in other files, and HDF5 would read missing parts as zeros; copy it into one file with h5repack")
	}
	for i := range s.check(C.H5Pget_nfilters(properties)) {
		var label [100]C.char
		filter := s.check(C.H5Pget_filter2(properties, C.uint(i), nil, nil, nil, C.size_t(len(label)), &label[0], nil))
		if C.H5Zfilter_avail(filter) <= 0 {
			return fmt.Errorf("it needs the filter %d %q, which is not installed; set HDF5_PLUGIN_PATH to its directory", filter, C.GoString(&label[0]))
		}
	}
	return nil
}

func (s *session) readText(set, t C.hid_t, count int) ([]byte, error) {
	if s.check(C.H5Tis_variable_str(t)) > 0 {
		var text *C.char
		s.readAll(unsafe.Pointer(&text), set, t)
		defer C.H5free_memory(unsafe.Pointer(text))
		return []byte(C.GoString(text)), nil
	}
	size := int(C.H5Tget_size(t)) * count
	if size < 0 || size > maxText {
		return nil, errors.New("its string exceeds the limit of 1 GiB")
	}
	text := make([]byte, size+1)
	s.readAll(unsafe.Pointer(&text[0]), set, t)
	switch C.H5Tget_strpad(t) {
	case C.H5T_STR_NULLTERM:
		return text[:bytes.IndexByte(text, 0)], nil
	case C.H5T_STR_SPACEPAD:
		return bytes.TrimRight(text[:size], " "), nil
	}
	return bytes.TrimRight(text, "\x00"), nil
}

func (s *session) readAll(dst unsafe.Pointer, set, t C.hid_t) {
	s.check(C.H5Dread(set, t, C.H5S_ALL, C.H5S_ALL, C.H5P_DEFAULT, dst))
}

// Read calls visit with the cells of box, a part at a time, in the type that
// Inspect gave. The box may lack the last axes of the dataset, which then lie
// within its elements. The view is valid during the call, which must not use
// this package.
//
// Onward says that the next read of the dataset will go on along the first axis. The
// chunks in which box ends then stay in memory, and are not decompressed again.
func (f *File) Read(path string, box layout.Box, onward bool, visit func(grid.View)) error {
	return with(func(s *session) {
		set := f.dataset(s, path, onward)
		element, err := s.element(s.own(C.H5Dget_type(set)))
		space := s.own(C.H5Dget_space(set))
		shape, axes := s.shape(space), len(box.Size)
		s.fail(err)
		if axes > len(shape) {
			s.fail(errors.New("it has changed since it was opened"))
		}
		if s.err != nil {
			return
		}
		t, inner := s.datatype(element), layout.Whole(shape[axes:])
		size := element.Size * inner.Len()
		tiling := grid.Tiling{Region: layout.Whole(shape[:axes]), Tile: s.readingTile(set, box, size)}
		for _, part := range tiling.Touching(box) {
			f.buffer = slices.Grow(f.buffer[:0], part.Len()*size)[:part.Len()*size]
			s.scope(func() {
				s.read(f.buffer, set, t, space, layout.Box{Offset: slices.Concat(part.Offset, inner.Offset), Size: slices.Concat(part.Size, inner.Size)})
			})
			if s.err != nil {
				return
			}
			visit(grid.View{Data: f.buffer, Box: part, Elem: size})
		}
	})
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
	chunk, chunks := slices.Repeat([]int{1}, len(box.Size)), max(1, readSize/size)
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

func (s *session) read(dst []byte, set, t, space C.hid_t, box layout.Box) {
	if len(box.Size) > 0 {
		s.check(C.H5Sselect_hyperslab(space, C.H5S_SELECT_SET, sizes(box.Offset), nil, sizes(box.Size), nil))
	}
	clear(dst) // the library skips cells that were never written, if they have no fill value
	s.check(C.H5Dread(set, t, s.space(box.Size), space, C.H5P_DEFAULT, unsafe.Pointer(&dst[0])))
}
