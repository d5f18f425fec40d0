//go:build !nompi

package main

// #include "ckpt.h"
import "C"

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// A store is what a ckpt_store stands for.
type store struct {
	// mu is held during a call. Only ckpt_path shares it.
	mu     sync.RWMutex
	engine *engine.Engine
	closed bool
	ticked bool // the variables of a ckpt_tick have been checked

	paused  *pausedCall    // the restore or save that has begun and not ended
	offered *vars.Reader   // the checkpoint, during a paused restore
	offers  []layout.Array // its variables
	state   []vars.Var     // those of ckpt_save_end

	files    *scratch.Files // what ckpt_path looks in
	restored []C.ckpt_file

	lending sync.Mutex // guards lent while mu is shared
	lent    arena
}

// A ckpt_store* is a number that is never used again, so a call on a closed store is only an error.
var (
	stores sync.Map // C.uintptr_t to *store
	lastID atomic.Uintptr
)

func register(s *store) C.uintptr_t {
	id := C.uintptr_t(lastID.Add(1))
	stores.Store(id, s)
	return id
}

var (
	errNotOpen = usage("the store is not open")
	errBusy    = usage("another thread is in a call on the store")
)

func lookUp(id C.uintptr_t) (*store, error) {
	if s, ok := stores.Load(id); ok {
		return s.(*store), nil
	}
	return nil, errNotOpen
}

// withStore is [call] for a body that needs a store to itself.
func withStore(id C.uintptr_t, body func(*store) error) C.int {
	return call(func() error {
		s, err := lookUp(id)
		if err != nil {
			return err
		}
		if !s.mu.TryLock() {
			return errBusy
		}
		defer s.mu.Unlock()
		if s.closed {
			return errNotOpen
		}
		err = body(s)
		if s.paused != nil && err != nil {
			s.paused.lastErr = err
		}
		return err
	})
}

// withEngine is [withStore] for a call that cannot be made between a begin and its end.
func withEngine(id C.uintptr_t, body func(*engine.Engine) error) C.int {
	return withStore(id, func(s *store) error {
		if err := s.cancel(); err != nil {
			return err
		}
		return body(s.engine)
	})
}

//export goClose
func goClose(id C.uintptr_t) C.int {
	if _, err := lookUp(id); err != nil {
		return C.CKPT_OK
	}
	return withStore(id, func(s *store) error {
		err := s.cancel()
		if errors.Is(err, errUsage) {
			return err
		}
		s.closed = true
		stores.Delete(id)
		s.lent.free()
		return errors.Join(err, s.engine.Close())
	})
}

//export goSave
func goSave(id C.uintptr_t, step C.int64_t, list *C.ckpt_var, count C.int) C.int {
	return withEngine(id, func(e *engine.Engine) error { return e.Save(int(step), varsOf(list, count)) })
}

//export goSaveAsync
func goSaveAsync(id C.uintptr_t, step C.int64_t, list *C.ckpt_var, count C.int) C.int {
	return withEngine(id, func(e *engine.Engine) error { return e.SaveAsync(int(step), varsOf(list, count)) })
}

//export goWait
func goWait(id C.uintptr_t) C.int { return withEngine(id, (*engine.Engine).Wait) }

//export goFlush
func goFlush(id C.uintptr_t) C.int { return withEngine(id, (*engine.Engine).Flush) }

//export goTick
func goTick(id C.uintptr_t, step C.int64_t, list *C.ckpt_var, count C.int, stop *C.int) C.int {
	return withStore(id, func(s *store) error {
		state := func() []vars.Var { return varsOf(list, count) }
		err := s.cancel()
		if err == nil && !s.ticked { // A bad pointer should not first show at the job's last save.
			err = s.engine.Check(state())
		}
		if err != nil {
			return err
		}
		s.ticked = true
		stopped, err := s.engine.Tick(int(step), state)
		if stopped {
			set(stop, C.int(s.engine.Stopped()))
		}
		return err
	})
}

//export goDue
func goDue(id C.uintptr_t, step C.int64_t, due, stop *C.int) C.int {
	return withEngine(id, func(e *engine.Engine) error {
		isDue, err := e.Due(int(step))
		if isDue {
			set(due, 1)
			set(stop, C.int(e.Stopped()))
		}
		return err
	})
}

//export goRestore
func goRestore(id C.uintptr_t, list *C.ckpt_var, count C.int, step *C.int64_t) C.int {
	return withEngine(id, func(e *engine.Engine) error {
		state := varsOf(list, count)
		restored, err := e.Restore(func(r *vars.Reader) error { return r.Read(state) }, state...)
		set(step, C.int64_t(restored))
		return err
	})
}

//export goImport
func goImport(id C.uintptr_t, path *C.char, list *C.ckpt_var, count C.int) C.int {
	return withEngine(id, func(e *engine.Engine) error { return e.Import(C.GoString(path), varsOf(list, count)) })
}
