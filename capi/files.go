//go:build !nompi

package main

// #include "ckpt.h"
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/vars"
)

//export goSaveBegin
func goSaveBegin(id C.uintptr_t, step C.int64_t) C.int {
	return withStore(id, func(s *store) error {
		err := s.begin(saving, int(step), func(pause func() error) error {
			return s.engine.SaveFiles(int(step), func(f *scratch.Files) error {
				s.files, s.restored = f, nil
				defer func() { s.files = nil }()
				return pause()
			}, func() []vars.Var { return s.state })
		})
		if err == nil {
			s.lent.free()
		}
		return err
	})
}

//export goSaveEnd
func goSaveEnd(id C.uintptr_t, status C.int, list *C.ckpt_var, count C.int) C.int {
	return withStore(id, func(s *store) error {
		s.state = varsOf(list, count)
		defer func() { s.state = nil }()
		return s.end(saving, status)
	})
}

//export goPath
func goPath(id C.uintptr_t, name *C.char, path **C.char) C.int {
	return call(func() error {
		s, err := lookUp(id)
		if err != nil {
			return err
		}
		if !s.mu.TryRLock() {
			return errBusy
		}
		defer s.mu.RUnlock()
		if s.files == nil || s.closed {
			return usage("ckpt_path needs ckpt_save_begin or ckpt_read_files first")
		}
		found, err := s.files.Path(C.GoString(name))
		if err == nil && s.during(saving) != nil {
			_, err = os.Lstat(found) // A save removes the restored files.
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w (%w)", err, errNotFound)
		}
		s.lending.Lock()
		defer s.lending.Unlock()
		if err == nil {
			set(path, s.lent.string(found))
		} else if s.paused != nil {
			s.paused.lastErr = err
		}
		return err
	})
}

//export goReadFiles
func goReadFiles(id C.uintptr_t, oldRanks *C.int, count C.int) C.int {
	return withOffer(id, func(s *store) error {
		var ranks []int // nil asks for the caller's part
		if oldRanks != nil {
			ranks = []int{}
			for _, rank := range unsafe.Slice(oldRanks, max(count, 0)) {
				ranks = append(ranks, int(rank))
			}
		}
		if count < 0 {
			ranks = []int{int(count)} // which the engine refuses on every rank
		}
		files, err := s.offered.Files(ranks)
		if err != nil {
			return err
		}
		s.files, s.restored = files, nil
		for _, rank := range files.Ranks() {
			own := files.From(rank)
			for _, name := range own.Names() {
				path, _ := own.Path(name) // It fails only for names that are not among these.
				s.restored = append(s.restored, C.ckpt_file{name: s.lent.string(name), path: s.lent.string(path), old_rank: C.int(rank)})
			}
		}
		return nil
	})
}

//export goFileAt
func goFileAt(id C.uintptr_t, index C.int, file *C.ckpt_file) C.int {
	return withStore(id, func(s *store) error {
		if index < 0 || int(index) >= len(s.restored) {
			return fmt.Errorf("ckpt: file %d: %w among the %d that were restored", index, errNotFound, len(s.restored))
		}
		set(file, s.restored[index])
		return nil
	})
}
