package h5

// #include "binding.h"
import "C"

import (
	"encoding/json"

	"github.com/ckpt-go/ckpt/layout"
)

// nameTypes stores the compounds and enums within t under names, the inner ones first. netCDF
// ignores a dataset unless it has met its type before, and it meets the root group's links first,
// in the order of their creation.
func (b *builder) nameTypes(t *layout.Type) {
	title := t.String
	switch t.Class {
	case layout.Int, layout.Uint, layout.Float:
		return
	case layout.Vector:
		b.nameTypes(t.Elem)
		return
	case layout.Struct:
		title = func() string { return "struct" }
	}
	key, _ := json.Marshal(t) // which never fails, and unlike String has the offsets
	if b.named[string(key)] {
		return
	}
	b.named[string(key)] = true
	for _, f := range t.Fields {
		if f.Type.Size > 0 {
			b.nameTypes(f.Type)
		}
	}
	// A commit that libhdf5 refuses leaves a file that cannot be closed, and the process crashes as it
	// exits. A dataset is refused cleanly, so one goes first if the description may be too long.
	if len(key) > 32<<10 {
		b.scope(func() {
			b.own(C.H5Dcreate_anon(b.file, b.datatype(t), b.space([]int{0}), C.H5P_DEFAULT, C.H5P_DEFAULT))
		})
	}
	if b.err != nil {
		return
	}
	properties := b.creation(C.H5P_CLS_DATATYPE_CREATE_ID_g)
	b.check(C.H5Tcommit2(b.file, name(b.taken.claim("ckpt_"+title())), b.datatype(t), b.links, properties, C.H5P_DEFAULT))
}
