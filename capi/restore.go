//go:build !nompi

package main

// #include "ckpt.h"
import "C"

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

//export goRestoreBegin
func goRestoreBegin(id C.uintptr_t, checkpoint *C.ckpt_checkpoint) C.int {
	return withStore(id, func(s *store) error {
		err := s.begin(restoring, 0, func(pause func() error) error {
			_, err := s.engine.Restore(func(r *vars.Reader) error {
				s.offered, s.offers = r, r.Vars()
				defer func() { s.offered, s.offers = nil, nil }()
				return pause()
			})
			return err
		})
		if err != nil {
			return err
		}
		s.files, s.restored = nil, nil
		s.lent.free()
		m := s.offered.Manifest
		var attrs []*C.char
		for _, name := range slices.Sorted(maps.Keys(m.Attrs)) {
			attrs = append(attrs, s.lent.string(name), s.lent.string(m.Attrs[name]))
		}
		set(checkpoint, C.ckpt_checkpoint{
			step: C.int64_t(m.Step), version: C.int64_t(m.ProgramVersion), time: C.double(m.Time.UnixMicro()) / 1e6,
			ranks: C.int(m.Ranks), vars: C.int(len(s.offers)), attrs: lend(&s.lent, append(attrs, nil)),
		})
		return nil
	})
}

//export goRestoreEnd
func goRestoreEnd(id C.uintptr_t, status C.int) C.int {
	return withStore(id, func(s *store) error { return s.end(restoring, status) })
}

// withOffer is [withStore] for a call on the checkpoint that ckpt_restore_begin has offered.
func withOffer(id C.uintptr_t, body func(*store) error) C.int {
	return withStore(id, func(s *store) error {
		if err := s.during(restoring); err != nil {
			return err
		}
		return body(s)
	})
}

//export goInquire
func goInquire(id C.uintptr_t, name *C.char, info *C.ckpt_info) C.int {
	return withOffer(id, func(s *store) error {
		a, ok := s.offered.Var(C.GoString(name))
		if !ok {
			return fmt.Errorf("ckpt: variable %.200q: %w in the checkpoint of step %d", C.GoString(name), errNotFound, s.offered.Manifest.Step)
		}
		set(info, s.describe(a))
		return nil
	})
}

//export goInquireAt
func goInquireAt(id C.uintptr_t, index C.int, info *C.ckpt_info) C.int {
	return withOffer(id, func(s *store) error {
		if index < 0 || int(index) >= len(s.offers) {
			return fmt.Errorf("ckpt: variable %d: %w among the checkpoint's %d", index, errNotFound, len(s.offers))
		}
		set(info, s.describe(s.offers[index]))
		return nil
	})
}

func (s *store) describe(a layout.Array) C.ckpt_info {
	info := C.ckpt_info{
		name: s.lent.string(a.Name), kind: s.lent.string(string(a.Kind)), form: s.lent.string(a.Form),
		_type: types.stored(a.Type), axes: C.int(len(a.Shape)),
	}
	for i, n := range a.Shape {
		info.shape[i] = C.int64_t(n)
	}
	return info
}

//export goRead
func goRead(id C.uintptr_t, list *C.ckpt_var, count C.int) C.int {
	return withOffer(id, func(s *store) error { return s.offered.Read(varsOf(list, count)) })
}

//export goReadIDs
func goReadIDs(id C.uintptr_t, name *C.char, ids **C.int64_t, count *C.int64_t) C.int {
	return withOffer(id, func(s *store) error {
		keys, _, err := s.offered.Keys(C.GoString(name))
		set(ids, (*C.int64_t)(lend(&s.lent, keys)))
		set(count, C.int64_t(len(keys)))
		return err
	})
}
