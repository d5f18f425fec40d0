package faultfs

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Failure is a way for operations to go wrong.
type Failure string

// The failures. A write that fails stores half of its data first, and a sync or
// close that fails zeroes what was written since the last sync, as Linux may.
const (
	// Broken fails any operation with EIO.
	Broken Failure = "EIO"
	// Full fails an operation that may need space with ENOSPC.
	Full Failure = "ENOSPC"
	// Short moves half of a read or write, without an error.
	Short Failure = "short transfer"
	// Unanswered changes a directory and then reports EIO, as NFS may.
	Unanswered Failure = "lost reply"
)

// Errno returns the error that f causes, or 0.
func (f Failure) Errno() syscall.Errno {
	return map[Failure]syscall.Errno{Broken: syscall.EIO, Full: syscall.ENOSPC, Unanswered: syscall.EIO}[f]
}

// Strikes reports whether f can happen to an operation.
func (f Failure) Strikes(k Kind) bool {
	switch f {
	case Full:
		return slices.Contains([]Kind{Create, Mkdir, Rename, Link, SyncDir, Write, Allocate, Truncate, Sync, Close}, k)
	case Short:
		return k == Read || k == Write
	case Unanswered:
		return slices.Contains([]Kind{Create, Mkdir, Rename, Link, Remove}, k)
	}
	return f == Broken
}

// A Fault is a failure at one point of a run. The zero Fault never fires.
type Fault struct {
	Failure Failure
	// At counts, from 0, the operations that the failure can strike.
	At int
	// Persistent makes all later ones fail too.
	Persistent bool
}

// An Injector causes one fault in one process.
type Injector struct {
	mu     sync.Mutex
	fault  Fault
	seen   int
	first  string
	opened map[vfs.File][]span // with what was written since the last sync
}

type span struct{ offset, length int64 }

// NewInjector returns an injector whose count starts now.
func NewInjector(f Fault) *Injector { return &Injector{fault: f, opened: map[vfs.File][]span{}} }

// Fired describes the first operation that failed, or is empty.
func (in *Injector) Fired() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.first
}

// Heal ends the fault.
func (in *Injector) Heal() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.fault = Fault{}
}

// OpenFiles returns the names of the files that were opened and not closed.
func (in *Injector) OpenFiles() (names []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for f := range in.opened {
		names = append(names, f.Name())
	}
	return names
}

// Hook is a [Hook].
func (in *Injector) Hook(op *Op, run func() error) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if op.Kind == Close {
		defer delete(in.opened, op.file)
	}
	if in.due(op) {
		return in.fail(op, run)
	}
	return in.track(op, run)
}

func (in *Injector) due(op *Op) bool {
	if !in.fault.Failure.Strikes(op.Kind) {
		return false
	}
	n := in.seen
	in.seen++
	if n == in.fault.At {
		in.first = fmt.Sprint(op.Kind, " ", op.Path)
	}
	return n == in.fault.At || n > in.fault.At && in.fault.Persistent
}

func (in *Injector) track(op *Op, run func() error) error {
	if err := run(); err != nil {
		return err
	}
	switch op.Kind {
	case Open, Create, Sync:
		in.opened[op.file] = nil
	case Write:
		in.opened[op.file] = append(in.opened[op.file], span{op.Offset, int64(len(op.Data))})
	}
	return nil
}

func (in *Injector) fail(op *Op, run func() error) (err error) {
	op.Data = op.Data[:(len(op.Data)+1)/2]
	switch failure := in.fault.Failure; {
	case failure == Short:
		return in.track(op, run)
	case failure == Unanswered, op.Kind == Write:
		err = run()
	case op.Kind == Sync:
		err = in.lose(op.file)
	case op.Kind == Close:
		err = cmp.Or(in.lose(op.file), run())
	}
	return cmp.Or[error](err, &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: in.fault.Failure.Errno()})
}

func (in *Injector) lose(f vfs.File) (err error) {
	for _, s := range in.opened[f] {
		err = cmp.Or(err, vfs.WriteFull(f, make([]byte, s.length), s.offset))
	}
	in.opened[f] = nil
	return err
}
