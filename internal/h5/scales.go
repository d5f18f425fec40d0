package h5

// #include "binding.h"
import "C"

import (
	"fmt"
	"path"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/layout"
)

// maxCoordinates is the most coordinates in a file, since they are built in one rank's memory.
const maxCoordinates = 1 << 21

// A scale is a dimension scale: the dataset that stands for an axis, which netCDF calls a dimension.
type scale struct {
	axis
	path     string
	variable bool // a variable holds its coordinates
	users    []C.ckpt_h5_user
}

// An axis is what a variable says of one of its axes. Its spacing is 0 without a grid.
type axis struct {
	name            string // with the path of the variable's group
	length          int
	origin, spacing float64
}

func (a axis) withoutGrid() axis { return axis{name: a.name, length: a.length} }

// axesOf returns the axes of a dataset. Those without a name get the one that Python's package gives them.
func axesOf(d *Dataset) []axis {
	_, shape := d.unfolded()
	axes := make([]axis, len(shape))
	for i, n := range shape {
		name := fmt.Sprintf("dim%d_%d", i, n)
		switch {
		case i < len(d.Axes):
			name = d.Axes[i]
		case i < len(d.Origin):
			name = fmt.Sprint("axis", i)
		}
		group, _ := path.Split(d.Path)
		axes[i] = axis{name: group + name, length: n}
		if i < len(d.Origin) {
			axes[i].origin, axes[i].spacing = d.Origin[i], d.Spacing[i]
		}
	}
	return axes
}

// isCoordinate reports whether d is a list of numbers with the name of its axis.
func isCoordinate(d *Dataset) bool {
	class := d.Type.Class
	return len(d.Axes) == 1 && d.Axes[0] == path.Base(d.Path) && (class == layout.Float || class == layout.Int || class == layout.Uint)
}

// A namespace holds the paths that are taken in a file, with how often each was asked for again.
type namespace map[string]int

func namespaceOf(sets []Dataset) namespace {
	taken := namespace{}
	for _, d := range sets {
		for p := d.Path; p != ""; p = p[:max(strings.LastIndexByte(p, '/'), 0)] {
			taken[p] = 1
		}
	}
	return taken
}

// claim returns wanted, or else the first free path among wanted_2, wanted_3 and so on.
func (taken namespace) claim(wanted string) string {
	p := wanted
	for taken[p] > 0 {
		taken[wanted]++
		p = fmt.Sprint(wanted, "_", taken[wanted])
	}
	taken[p] = 1
	return p
}

// planScales returns the scales of a file, and those of each dataset's axes. Axes of one name and
// length share a scale, unless their grids differ.
func planScales(sets []Dataset, taken namespace) (all []*scale, attached [][]*scale) {
	known := map[axis]*scale{} // Under an axis without a grid is the first of its name and length.
	find := func(a axis, create func() *scale) *scale {
		s, first := known[a], known[a.withoutGrid()]
		switch {
		case s != nil:
			return s
		case first != nil && first.spacing == 0:
			s, first.axis = first, a
		default:
			s = create()
			all = append(all, s)
		}
		if first == nil {
			known[a.withoutGrid()] = s
		}
		known[a] = s
		return s
	}
	// In a group with a scale, all axes need one. netCDF would lend them any of the same length.
	described := map[string]bool{}
	for i := range sets {
		d := &sets[i]
		if len(d.Axes)+len(d.Origin) > 0 {
			described[path.Dir(d.Path)] = true
		}
		if isCoordinate(d) {
			a := axesOf(d)[0]
			find(a, func() *scale { return &scale{axis: a, path: d.Path, variable: true} })
		}
	}
	attached = make([][]*scale, len(sets))
	for i := range sets {
		if isCoordinate(&sets[i]) || !described[path.Dir(sets[i].Path)] {
			continue
		}
		for _, a := range axesOf(&sets[i]) {
			attached[i] = append(attached[i], find(a, func() *scale { return &scale{axis: a, path: taken.claim(a.name)} }))
		}
	}
	return all, attached
}

// addScales gives the datasets, which exist, their dimension scales. It writes the attributes of
// HDF5's specification itself, so that programs need not link libhdf5_hl.
func (b *builder) addScales(sets []Dataset) {
	scales, attached := planScales(sets, b.taken)
	room := maxCoordinates
	for _, s := range scales {
		filled := !s.variable && s.spacing != 0 && 0 < s.length && s.length <= room
		if filled {
			room -= s.length
		}
		b.scope(func() { b.addScale(s, filled) })
	}
	for i, list := range attached {
		if list != nil {
			b.scope(func() { b.attach(sets[i].Path, list) })
		}
	}
	for _, s := range scales {
		if s.users != nil {
			b.scope(func() {
				b.check(C.ckpt_h5_list_users(b.object(s.path), &s.users[0], C.hsize_t(len(s.users))))
			})
		}
	}
}

func (b *builder) addScale(s *scale, filled bool) {
	var set C.hid_t
	if s.variable {
		set = b.object(s.path)
	} else {
		properties := b.creation(C.H5P_CLS_DATASET_CREATE_ID_g)
		set = b.own(C.H5Dcreate2(b.file, name(s.path), C.H5T_IEEE_F64LE_g, b.space([]int{s.length}), b.links, properties, C.H5P_DEFAULT))
	}
	title := path.Base(s.path)
	switch {
	case filled:
		coordinates := make([]float64, s.length)
		for i := range coordinates {
			coordinates[i] = s.origin + float64(float64(i)*s.spacing) // unfused, as in numpy
		}
		b.check(C.H5Dwrite(set, C.H5T_NATIVE_DOUBLE_g, C.H5S_ALL, C.H5S_ALL, C.H5P_DEFAULT, unsafe.Pointer(&coordinates[0])))
	case !s.variable:
		title = fmt.Sprintf("This is a netCDF dimension but not a netCDF variable.%10d", s.length)
	}
	b.terminated(set, "CLASS", "DIMENSION_SCALE")
	b.terminated(set, "NAME", title)
}

// attach makes scales the dimensions of the dataset at a path.
func (b *builder) attach(dataset string, scales []*scale) {
	references := make([]C.hobj_ref_t, len(scales))
	for i, s := range scales {
		references[i] = b.reference(s.path)
		s.users = append(s.users, C.ckpt_h5_user{dataset: b.reference(dataset), dimension: C.int(i)})
	}
	b.check(C.ckpt_h5_list_scales(b.object(dataset), &references[0], C.hsize_t(len(references))))
}

func (b *builder) object(at string) C.hid_t { return b.own(C.H5Oopen(b.file, name(at), C.H5P_DEFAULT)) }

func (b *builder) reference(at string) (r C.hobj_ref_t) {
	into := unsafe.Pointer(&r)
	b.check(C.H5Rcreate(into, b.file, name(at), C.H5R_OBJECT, -1))
	return r
}

// terminated writes an attribute that is a C string of fixed length.
func (b *builder) terminated(object C.hid_t, key, text string) {
	t := b.own(C.H5Tcopy(C.H5T_C_S1_g))
	b.check(C.H5Tset_size(t, C.size_t(len(text)+1)))
	b.check(C.H5Awrite(b.attribute(object, key, t), t, unsafe.Pointer(name(text))))
}
