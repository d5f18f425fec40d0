package mpitest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest/plaininit"
	"github.com/ckpt-go/ckpt/mpi"
)

// A Rank is to one process of a job what testing.T is to a test.
// None of its methods is collective.
type Rank struct {
	World *mpi.Comm

	rank    int
	dir     string
	failed  atomic.Bool
	helpers sync.Map // names of the functions that called Helper
}

// runRank runs this process's part of the job in dir, and returns its exit code.
func runRank(dir string) (int, error) {
	runtime.LockOSThread()
	encoded, err := os.ReadFile(filepath.Join(dir, orderFile))
	if err != nil {
		return 0, err
	}
	var o order
	if err := json.Unmarshal(encoded, &o); err != nil {
		return 0, err
	}
	body := bodies[o.Name]
	if body == nil {
		return 0, fmt.Errorf("%s is not defined by a package-level var", o.Name)
	}
	world, finalize, err := startMPI(o.PlainInit)
	if err != nil {
		return 0, err
	}
	r := &Rank{World: world, rank: world.Rank(), dir: dir}
	defer func() {
		if p := recover(); p != nil {
			r.fail(fmt.Sprintf("rank %d: panic: %v\n%s", r.rank, p, debug.Stack()))
			r.abort()
		}
	}()
	body(r, o.Params)
	if err := finalize(); err != nil || r.failed.Load() {
		return 1, err
	}
	return 0, nil
}

func startMPI(plain bool) (world *mpi.Comm, finalize func() error, err error) {
	if !plain {
		world, err = mpi.Init()
		return world, mpi.Finalize, err
	}
	if err := plaininit.Init(); err != nil {
		return nil, nil, err
	}
	world, err = mpi.World()
	return world, func() error { return errors.Join(plaininit.Finalize(), mpi.Finalize()) }, err
}

// Helper leaves the calling function out of the file and line of messages.
func (r *Rank) Helper() {
	var pc [1]uintptr
	runtime.Callers(2, pc[:])
	frame, _ := runtime.CallersFrames(pc[:]).Next()
	r.helpers.Store(frame.Function, true)
}

// Logf prints a line to the job's output.
func (r *Rank) Logf(format string, args ...any) {
	fmt.Fprint(os.Stderr, r.locate(fmt.Sprintf(format, args...)))
}

// Errorf fails the job but lets it run to its end.
func (r *Rank) Errorf(format string, args ...any) {
	r.fail(r.locate(fmt.Sprintf(format, args...)))
}

// Fatalf fails the job and aborts all its ranks.
func (r *Rank) Fatalf(format string, args ...any) {
	r.Helper()
	r.Errorf(format, args...)
	r.abort()
}

// Check calls Fatalf unless err is nil.
func (r *Rank) Check(err error) {
	if err != nil {
		r.Helper()
		r.Fatalf("%v", err)
	}
}

// Report sends v to the test as JSON, for Reports or ReportsOf to read.
// It arrives even if the rank is killed afterwards.
func (r *Rank) Report(v any) {
	r.Helper()
	encoded, err := json.Marshal(v)
	r.Check(err)
	r.Check(appendFile(reportFile(r.dir, r.rank), append(encoded, '\n')))
}

// locate prefixes message with the rank and the place that called its caller.
func (r *Rank) locate(message string) string {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for {
		frame, more := frames.Next()
		if _, helper := r.helpers.Load(frame.Function); !helper || !more {
			return fmt.Sprintf("rank %d: %s:%d: %s\n", r.rank, filepath.Base(frame.File), frame.Line, message)
		}
	}
}

// fail records message in a file, because launchers drop output on an abort.
func (r *Rank) fail(message string) {
	r.failed.Store(true)
	if err := appendFile(filepath.Join(r.dir, failuresFile), []byte(message)); err != nil {
		fmt.Fprint(os.Stderr, message)
	}
}

func (r *Rank) abort() {
	r.World.Abort(1)
	os.Exit(1)
}

func appendFile(name string, data []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
