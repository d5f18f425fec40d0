package h5

// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/layout"
)

const (
	unlimited = ^C.hsize_t(0)
	// maxNesting bounds virtual datasets within others. The library would follow a loop until it crashed.
	maxNesting = 8
)

// checkStorage returns an error unless the library can read all of a dataset.
func (s *session) checkStorage(set C.hid_t, depth int) error {
	properties := s.own(C.H5Dget_create_plist(set))
	if s.check(C.H5Pget_external_count(properties)) > 0 {
		return errors.New("its data lies in raw files, and HDF5 would read missing parts as zeros; copy it into one file with h5repack")
	}
	for i := range s.check(C.H5Pget_nfilters(properties)) {
		var label [100]C.char
		filter := s.check(C.H5Pget_filter2(properties, C.uint(i), nil, nil, nil, C.size_t(len(label)), &label[0], nil))
		if C.H5Zfilter_avail(filter) <= 0 {
			return fmt.Errorf("it needs the filter %d %q, which is not installed; set HDF5_PLUGIN_PATH to its directory", filter, C.GoString(&label[0]))
		}
	}
	var err error
	for i := range s.mappings(properties) {
		s.scope(func() { err = s.openSource(set, properties, i, depth) })
		if err != nil {
			break
		}
	}
	return err
}

// holdSources keeps the sources of a box of a virtual dataset open for the session. The library
// silently reads the fill value for a source that it cannot open, as when this node does not see
// the file, or the process has too many open.
func (s *session) holdSources(set C.hid_t, box layout.Box) {
	properties := s.own(C.H5Dget_create_plist(set))
	for i := range s.mappings(properties) {
		var bounds layout.Box
		s.scope(func() { bounds = s.bounds(s.own(C.H5Pget_virtual_vspace(properties, i))) })
		if s.err == nil && (len(bounds.Size) != len(box.Size) || len(box.Size) == 0 || bounds.Overlaps(box)) {
			s.fail(s.openSource(set, properties, i, 0))
		}
	}
}

// mappings returns the number of parts of a virtual dataset, and 0 for any other.
func (s *session) mappings(properties C.hid_t) (count C.size_t) {
	if C.H5Pget_layout(properties) == C.H5D_VIRTUAL {
		s.check(C.H5Pget_virtual_count(properties, &count))
	}
	return count
}

// bounds returns the box around a selection. It has no axes if the selection is empty or unlimited.
func (s *session) bounds(space C.hid_t) (box layout.Box) {
	var first, last [C.H5S_MAX_RANK]C.hsize_t
	if C.H5Sget_select_bounds(space, &first[0], &last[0]) < 0 || slices.Contains(last[:], unlimited) {
		return box
	}
	for i := range C.H5Sget_simple_extent_ndims(space) {
		box.Offset, box.Size = append(box.Offset, int(first[i])), append(box.Size, int(last[i]-first[i]+1))
	}
	return box
}

// openSource opens the source of one part of a virtual dataset, and checks that it holds the part.
func (s *session) openSource(set, properties C.hid_t, i C.size_t, depth int) error {
	file := s.label(func(text *C.char, size C.size_t) C.ssize_t {
		return C.H5Pget_virtual_filename(properties, i, text, size)
	})
	path := s.label(func(text *C.char, size C.size_t) C.ssize_t {
		return C.H5Pget_virtual_dsetname(properties, i, text, size)
	})
	refuse := func(cause error) error {
		return fmt.Errorf("it is virtual, with the source %q in %q: %w", path, file, cause)
	}
	switch {
	case depth == maxNesting:
		return errors.New("its sources form a loop, or are nested too deeply")
	case strings.Contains(strings.ReplaceAll(file+"/"+path, "%%", ""), "%"):
		return refuse(errors.New("a pattern does not tell whether all sources are present; copy it into one file with h5repack"))
	}
	file, path = strings.ReplaceAll(file, "%%", "%"), strings.ReplaceAll(path, "%%", "%")
	root, ok := s.openSourceFile(set, file)
	if !ok {
		return refuse(errors.New("that file is missing, unreadable, or locked by a writer"))
	}
	source, found := s.find(root, path)
	if !found || C.H5Iget_type(source) != C.H5I_DATASET {
		return refuse(errors.New("that file holds no such dataset"))
	}
	if err := s.checkStorage(source, depth+1); err != nil {
		return refuse(err)
	}
	from, to := s.own(C.H5Pget_virtual_srcspace(properties, i)), s.own(C.H5Pget_virtual_vspace(properties, i))
	shape, fits := s.shape(s.own(C.H5Dget_space(source))), true
	if C.H5Sget_select_type(from) == C.H5S_SEL_ALL {
		fits = layout.Box{Size: shape}.Len() == int(C.H5Sget_select_npoints(to))
	} else if bounds := s.bounds(from); bounds.Size != nil {
		fits = bounds.Within(shape)
	}
	if !fits {
		return refuse(fmt.Errorf("its shape %v does not hold the part that is taken from it", shape))
	}
	return nil
}

// openSourceFile tries the places that the library tries, in the same order.
func (s *session) openSourceFile(set C.hid_t, file string) (C.hid_t, bool) {
	own := s.own(C.H5Iget_file_id(set))
	if file == "." {
		return own, true
	}
	var places []string
	if filepath.IsAbs(file) {
		places, file = append(places, file), filepath.Base(file)
	}
	parent := s.label(func(text *C.char, size C.size_t) C.ssize_t { return C.H5Fget_name(set, text, size) })
	resolved, _ := filepath.EvalSymlinks(parent)
	prefix := os.Getenv("HDF5_VDS_PREFIX")
	dirs := filepath.SplitList(prefix)
	if rest, ok := strings.CutPrefix(prefix, "${ORIGIN}"); ok {
		dirs = append(dirs, filepath.Dir(parent)+"/"+rest)
	}
	for _, dir := range append(dirs, filepath.Dir(parent), ".", filepath.Dir(resolved)) {
		places = append(places, dir+"/"+file) // Join would resolve ".." without regard to links
	}
	// These are the properties that the library will use. Some versions lock a source although its
	// parent is not locked, and take it for missing if it is open already without a lock.
	access := s.own(C.H5Fget_access_plist(own))
	for _, place := range places {
		if id := C.ckpt_h5_open(name(place), access); id >= 0 {
			return s.own(id), true
		}
	}
	return 0, false
}

// label returns the text that get stores, given that it returns the text's length.
func (s *session) label(get func(*C.char, C.size_t) C.ssize_t) string {
	text := make([]C.char, max(0, s.check(C.int(get(nil, 0))))+1)
	s.check(C.int(get(&text[0], C.size_t(len(text)))))
	return C.GoString(&text[0])
}
