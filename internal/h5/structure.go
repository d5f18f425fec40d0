package h5

// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/value"
)

// DataStart is the lowest offset at which data may lie.
const DataStart = C.CKPT_H5_HEAD

const (
	// taggedMark is an attribute of the datasets that hold encoded Go values.
	taggedMark = "ckpt_tagged"
	// vectorMark tells a Value that is a vector of one element from a single number, which other
	// programs store with the same shape.
	vectorMark = "ckpt_vector"
	// maxAttributeName leaves room within the 16 bits that count a name's bytes.
	maxAttributeName = 60 << 10
)

// A Structure is all of an HDF5 file but its data. Readers ignore what follows it.
type Structure struct {
	Head []byte // fills the file up to DataStart
	Tail []byte // follows the data
}

// Describe returns the structure of a file that holds the datasets of the
// checkpoint m, all of which lie between DataStart and dataEnd.
func Describe(m *format.Manifest, sets []Dataset, dataEnd int64) (Structure, error) {
	image := (*C.ckpt_h5_image)(C.calloc(1, C.sizeof_ckpt_h5_image))
	defer func() {
		C.free(unsafe.Pointer(image.tail))
		C.free(unsafe.Pointer(image))
	}()
	err := with(func(s *session) {
		b := builder{session: s, image: image, taken: namespaceOf(sets), named: map[string]bool{}}
		b.create(dataEnd)
		b.annotate(m)
		for i := 0; i < len(sets) && s.err == nil; i++ {
			s.scope(func() { b.add(&sets[i]) })
			if s.err != nil {
				s.err = fmt.Errorf("variable %q: %w", sets[i].Name, s.err)
			}
		}
		b.addScales(sets)
	})
	if err != nil {
		return Structure{}, err
	}
	return Structure{
		Head: bytes.Clone(unsafe.Slice((*byte)(&image.head[0]), DataStart)),
		Tail: bytes.Clone(unsafe.Slice((*byte)(image.tail), int64(image.end)-dataEnd)),
	}, nil
}

type builder struct {
	*session
	image *C.ckpt_h5_image
	file  C.hid_t
	// These are property lists.
	links, contiguous C.hid_t

	taken namespace
	named map[string]bool // the types that have names
}

func (b *builder) create(dataEnd int64) {
	driver := b.own(C.ckpt_h5_driver())
	access := b.own(C.H5Pcreate(C.H5P_CLS_FILE_ACCESS_ID_g))
	b.check(C.H5Pset_driver(access, driver, nil))
	// The format of 1.8 opens everywhere, and its chunk index suits sparse arrays.
	b.check(C.H5Pset_libver_bounds(access, C.H5F_LIBVER_V18, C.H5F_LIBVER_V18))
	root := b.creation(C.H5P_CLS_FILE_CREATE_ID_g)
	b.check(C.H5Pset_link_creation_order(root, C.H5P_CRT_ORDER_TRACKED|C.H5P_CRT_ORDER_INDEXED)) // for nameTypes
	b.file = b.own(C.ckpt_h5_create(b.image, C.haddr_t(dataEnd), root, access))

	b.links = b.own(C.H5Pcreate(C.H5P_CLS_LINK_CREATE_ID_g))
	b.check(C.H5Pset_create_intermediate_group(b.links, 1))
	b.check(C.H5Pset_char_encoding(b.links, C.H5T_CSET_UTF8))
	b.contiguous = b.creation(C.H5P_CLS_DATASET_CREATE_ID_g)
	b.check(C.H5Pset_alloc_time(b.contiguous, C.H5D_ALLOC_TIME_EARLY))
	b.check(C.H5Pset_fill_time(b.contiguous, C.H5D_FILL_TIME_NEVER))
}

func (b *builder) creation(class C.hid_t) C.hid_t {
	list := b.own(C.H5Pcreate(class))
	b.check(C.H5Pset_obj_track_times(list, false))
	return list
}

func (b *builder) annotate(m *format.Manifest) {
	b.number(b.file, "step", m.Step)
	b.number(b.file, "ranks", m.Ranks)
	b.number(b.file, "version", m.ProgramVersion)
	b.label(b.file, "saved", m.Time.Format(time.RFC3339Nano))
	for _, key := range slices.Sorted(maps.Keys(m.Attrs)) {
		text := m.Attrs[key]
		if strings.ContainsRune(text, 0) {
			text = strconv.Quote(text)
		}
		// Quoting keeps the program's names apart from ours, and from each other.
		if slices.Contains([]string{"", "step", "ranks", "version", "saved"}, key) || strings.ContainsAny(key, "\"\x00") {
			key = strconv.Quote(key)
		}
		if len(key) > maxAttributeName {
			b.fail(fmt.Errorf("attribute %.100q: in HDF5, a name has at most %d bytes", key, maxAttributeName))
			return
		}
		b.scope(func() { b.label(b.file, key, text) })
	}
}

func (b *builder) attribute(object C.hid_t, key string, t C.hid_t) C.hid_t {
	return b.own(C.H5Acreate2(object, name(key), t, b.space(nil), C.H5P_DEFAULT, C.H5P_DEFAULT))
}

func (b *builder) number(object C.hid_t, key string, n int) {
	b.check(C.H5Awrite(b.attribute(object, key, C.H5T_STD_I64LE_g), C.H5T_NATIVE_INT64_g, unsafe.Pointer(new(int64(n)))))
}

func (b *builder) label(object C.hid_t, key, text string) {
	t := b.text(C.H5T_VARIABLE)
	b.check(C.ckpt_h5_write_text(b.attribute(object, key, t), t, name(text)))
}

func (b *builder) numbers(object C.hid_t, key string, list []float64) {
	a := b.own(C.H5Acreate2(object, name(key), C.H5T_IEEE_F64LE_g, b.space([]int{len(list)}), C.H5P_DEFAULT, C.H5P_DEFAULT))
	b.check(C.H5Awrite(a, C.H5T_NATIVE_DOUBLE_g, unsafe.Pointer(&list[0])))
}

func (b *builder) add(d *Dataset) {
	element, shape := d.unfolded()
	b.nameTypes(element)
	t := b.datatype(element)
	if d.Terminator() > 0 {
		t = b.text(C.size_t(d.Bytes() + d.Terminator()))
	}
	var set C.hid_t
	create := func(properties C.hid_t) {
		set = b.own(C.H5Dcreate2(b.file, name(d.Path), t, b.space(shape), b.links, properties, C.H5P_DEFAULT))
	}
	switch {
	case d.Len() == 0:
		create(b.creation(C.H5P_CLS_DATASET_CREATE_ID_g))
	case d.Tile == nil:
		b.place(d.Offset, func() { create(b.contiguous) })
	default:
		inner := shape[len(d.Shape):]
		properties, skipped := b.chunked(d, inner)
		create(properties)
		b.index(set, d, len(inner), skipped)
	}
	if value.Form(d.Form) == value.Tagged {
		b.number(set, taggedMark, format.BaseVersion)
	}
	if d.Scalar() && slices.Equal(shape, []int{1}) {
		b.number(set, vectorMark, 1)
	}
	if d.Tolerance > 0 {
		b.check(C.H5Awrite(b.attribute(set, "ckpt_tolerance", C.H5T_IEEE_F64LE_g), C.H5T_NATIVE_DOUBLE_g, unsafe.Pointer(new(d.Tolerance))))
	}
	if len(d.Origin) > 0 {
		b.numbers(set, "ckpt_origin", d.Origin)
		b.numbers(set, "ckpt_spacing", d.Spacing)
	}
	for _, key := range slices.Sorted(maps.Keys(d.Attrs)) {
		b.label(set, key, d.Attrs[key])
	}
}

// chunked returns the properties of d, whose elements have the inner axes, and the mask of the
// filters that its chunks skip.
func (b *builder) chunked(d *Dataset, inner []int) (list C.hid_t, skipped C.uint32_t) {
	list = b.creation(C.H5P_CLS_DATASET_CREATE_ID_g)
	tile := slices.Concat(d.Tile, inner)
	b.check(C.H5Pset_chunk(list, C.int(len(tile)), sizes(tile)))
	if !d.Filtered {
		return list, 0
	}
	b.check(C.ckpt_h5_need_zstd())
	b.check(C.H5Pset_shuffle(list))
	if len(inner) > 0 {
		// The format shuffles whole elements, but libhdf5 sets the width of the first shuffle
		// to that of one number. A second shuffle keeps its width.
		b.check(C.H5Pset_filter(list, C.H5Z_FILTER_SHUFFLE, C.H5Z_FLAG_OPTIONAL, 1, new(C.uint(d.Type.Size))))
		skipped = 1
	}
	b.check(C.H5Pset_filter(list, C.CKPT_H5_ZSTD, C.H5Z_FLAG_OPTIONAL, 1, new(C.uint(zstdLevel))))
	return list, skipped
}

// index enters the chunks of d. The driver drops their bytes unread, so any
// address serves as the buffer.
func (b *builder) index(set C.hid_t, d *Dataset, innerAxes int, skipped C.uint32_t) {
	tiling := d.Tiling()
	for _, c := range d.Chunks {
		b.place(c.Offset, func() {
			origin := sizes(slices.Concat(tiling.Box(c.Number).Offset, make([]int, innerAxes)))
			b.check(C.H5Dwrite_chunk(set, C.H5P_DEFAULT, skipped, origin, C.size_t(c.Length), unsafe.Pointer(b.image)))
		})
	}
}

// place calls allocate, and makes libhdf5 put the raw data that it allocates at offset.
func (b *builder) place(offset int64, allocate func()) {
	b.image.placed = C.haddr_t(offset)
	allocate()
	if b.image.placed != 0 {
		b.fail(errors.New("libhdf5 did not put the data where it lies"))
	}
}
