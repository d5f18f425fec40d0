package h5

// #include "listing.h"
import "C"

import (
	"path"
	"slices"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/foreign"
)

// netCDF-4 stores each dimension as a dimension scale, which is a dataset of the dimension's name.
const (
	// bareDimension starts the attribute NAME of a scale that is no variable.
	bareDimension = "This is a netCDF dimension but not a netCDF variable"
	// renamed starts the name of a variable whose own name is taken by a scale.
	renamed = "_nc4_non_coord_"
)

// A catalog is what only a walk through the whole file can tell.
type catalog struct {
	names []string                // of the datasets, as netCDF shows them
	axes  map[string][]*dimension // by the path of a dataset, if all its axes have a scale
}

type dimension struct {
	name string
	// grows says that it is an unlimited dimension of netCDF. Each variable then holds only the
	// records up to its last written one, and the length is that of the longest.
	grows  bool
	length int
}

func (s *session) isScale(set C.hid_t) bool {
	return s.attributeText(set, "CLASS") == "DIMENSION_SCALE"
}

func (s *session) isBareDimension(set C.hid_t) bool {
	return s.isScale(set) && strings.HasPrefix(s.attributeText(set, "NAME"), bareDimension)
}

// addDimensions names the axes of d, and extends it to the length of its dimensions.
func (f *File) addDimensions(s *session, set C.hid_t, d *foreign.Dataset) {
	if !s.isScale(set) && s.check(C.H5Aexists(set, name("DIMENSION_LIST"))) <= 0 {
		return
	}
	written := slices.Clone(d.Shape)
	if axes := f.survey(s).axes[strings.TrimPrefix(path.Clean(d.Path), "/")]; len(axes) == len(d.Shape) {
		for i, axis := range axes {
			d.Axes = append(d.Axes, axis.name)
			if axis.grows {
				d.Shape[i] = axis.length
			}
		}
	}
	if !slices.Equal(written, d.Shape) {
		d.Written = written
	}
}

// survey walks through the file, once.
func (f *File) survey(s *session) *catalog {
	if f.catalog != nil {
		return f.catalog
	}
	// A scale is known by a reference to it. A scale of several axes cannot refer
	// to others, and lists netCDF's numbers of its dimensions instead.
	type key struct {
		reference C.hobj_ref_t
		number    string
	}
	type user struct {
		path  string
		shape []int
		axes  []key
	}
	var users []user
	c, dimensions := &catalog{axes: map[string][]*dimension{}}, map[key]*dimension{}
	isNetCDF := s.check(C.H5Aexists(f.id, name("_NCProperties"))) > 0
	f.eachDataset(s, func(link string, set C.hid_t) {
		space := s.own(C.H5Dget_space(set))
		u, bare := user{path: link, shape: s.shape(space)}, s.isBareDimension(set)
		for _, reference := range s.scales(set) {
			u.axes = append(u.axes, key{reference: reference})
		}
		if s.isScale(set) && len(u.shape) > 0 {
			own := C.ckpt_h5_reference(set)
			var limits [C.H5S_MAX_RANK]C.hsize_t
			s.check(C.H5Sget_simple_extent_dims(space, nil, &limits[0]))
			number := s.attributeText(set, "_Netcdf4Dimid")
			if dimensions[key{reference: own}] == nil { // it may have several links
				d := &dimension{name: path.Base(link), grows: limits[0] == unlimited && (isNetCDF || bare || number != "")}
				dimensions[key{reference: own}], dimensions[key{number: number}] = d, d
			}
			u.axes = []key{{reference: own}}
			for i, number := range strings.Fields(s.attributeText(set, "_Netcdf4Coordinates")) {
				if i > 0 {
					u.axes = append(u.axes, key{number: number})
				}
			}
		}
		if dir, base := path.Split(link); !bare {
			c.names, users = append(c.names, dir+strings.TrimPrefix(base, renamed)), append(users, u)
		}
	})
	for _, u := range users {
		if len(u.axes) != len(u.shape) || slices.ContainsFunc(u.axes, func(k key) bool { return dimensions[k] == nil }) {
			continue
		}
		for i, k := range u.axes {
			d := dimensions[k]
			d.length, c.axes[u.path] = max(d.length, u.shape[i]), append(c.axes[u.path], d)
		}
	}
	f.catalog = c
	return c
}

// eachDataset passes over soft and external links that lead nowhere.
func (f *File) eachDataset(s *session, visit func(link string, set C.hid_t)) {
	for _, link := range s.names(func(all *C.ckpt_h5_names) C.herr_t { return C.ckpt_h5_list_links(f.id, all) }) {
		if s.err != nil || C.H5Oexists_by_name(f.id, name(link), C.H5P_DEFAULT) <= 0 {
			continue
		}
		s.scope(func() {
			if object := s.own(C.H5Oopen(f.id, name(link), C.H5P_DEFAULT)); C.H5Iget_type(object) == C.H5I_DATASET {
				visit(link, object)
			}
		})
	}
}

// scales returns a reference to the first scale of each axis that has one.
func (s *session) scales(set C.hid_t) (first []C.hobj_ref_t) {
	s.withAttribute(set, "DIMENSION_LIST", func(id, t C.hid_t, count int) {
		lists, want := make([]C.hvl_t, count+1), s.own(C.H5Tvlen_create(C.H5T_STD_REF_OBJ_g))
		if C.H5Tequal(t, want) <= 0 || s.check(C.H5Aread(id, want, unsafe.Pointer(&lists[0]))) < 0 {
			return
		}
		for _, list := range lists[:count] {
			if list.len > 0 {
				first = append(first, *(*C.hobj_ref_t)(list.p))
			}
			C.H5free_memory(list.p)
		}
	})
	return first
}
