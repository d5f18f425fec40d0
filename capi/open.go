//go:build !nompi

package main

// #include "host.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/mpi"
)

func init() {
	statuses = slices.Insert(statuses, 1, status{mpi.ErrRankFailed, C.CKPT_ERR_RANK_FAILED})
	log.SetOutput(standardError{})
}

// standardError differs from os.Stderr in that a broken pipe does not end the process.
type standardError struct{}

func (standardError) Write(p []byte) (int, error) { return syscall.Write(syscall.Stderr, p) }

// goCheckMPI returns an error unless MPI is running, and is the one that the library was built for.
//
//export goCheckMPI
func goCheckMPI() C.int { return call(checkMPI) }

func checkMPI() error {
	if _, err := mpi.World(); err != nil {
		return usage("a store needs a running MPI, of the kind that libckpt was built with: %v", err)
	}
	return nil
}

//export goOpen
func goOpen(handle C.int32_t, dir *C.char, list **C.char, id *C.uintptr_t) C.int {
	return call(func() error {
		if err := checkMPI(); err != nil {
			return err
		}
		comm, err := mpi.FromFortran(int32(handle))
		if err != nil {
			return usage("the communicator is null, or not an intracommunicator")
		}
		C.host_take_faults()
		ranks, err := mpiteam.New(comm)
		if err != nil {
			return fmt.Errorf("ckpt: open: %w", err)
		}
		o, err := parseOptions(goStrings(list))
		if id == nil {
			err = errors.New("the pointer to the store is NULL")
		}
		if err := team.Agree(ranks, cmp.Or(err, copyEnvironment())); err != nil {
			return fmt.Errorf("ckpt: open %s: %w", C.GoString(dir), errors.Join(err, ranks.Free()))
		}
		process := setup.ThisProcess(ranks, slog.New(leveled{slog.Default().Handler(), o.level}))
		process.Warnings, process.Check = hostSignals{}, func() error {
			if !mpi.Running() {
				return usage("MPI was finalized before the store was closed")
			}
			return nil
		}
		e, err := setup.Open(process, C.GoString(dir), o.Options)
		if err == nil {
			*id = register(&store{engine: e})
		}
		return err
	})
}

// options are those of ckpt_open.
type options struct {
	setup.Options
	level slog.Level
}

// parseOptions parses "name=value" items. Of two with the same name, the later one counts.
func parseOptions(items []string) (o options, err error) {
	o.Attrs = map[string]string{}
	given := map[string]string{}
	for _, item := range items {
		name, text, ok := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		switch kind, attr, dotted := strings.Cut(name, "."); {
		case !ok:
			return o, fmt.Errorf("the option %q is not name=value", item)
		case dotted && strings.EqualFold(kind, "attr"):
			o.Attrs[attr] = text
		default:
			given["CKPT_"+strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(name, "-", "_")), "CKPT_")] = text
		}
	}
	for _, s := range slices.Concat(o.Settings(), o.ownSettings()) {
		if s.Name == setting.RunID { // Only ckpt run sets it.
			continue
		}
		if text := given[s.Name]; strings.TrimSpace(text) != "" {
			err = errors.Join(err, s.Resolve(text))
		}
		delete(given, s.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		err = errors.Join(err, fmt.Errorf("there is no option %q", strings.ToLower(strings.TrimPrefix(name, "CKPT_"))))
	}
	return o, err
}

// ownSettings are the options that the environment cannot set.
func (o *options) ownSettings() []setting.Setting {
	parseBool := setting.Or(setting.True, true, setting.Or(setting.False, false, nil))
	parseLevel := func(text string) (level slog.Level, _ error) {
		err := level.UnmarshalText([]byte(text))
		return level, err
	}
	return []setting.Setting{
		setting.New("CKPT_READ_ONLY", &o.ReadOnly, false, "true or false", parseBool, nil),
		setting.New("CKPT_FRESH", &o.Fresh, false, "true or false", parseBool, nil),
		setting.New("CKPT_VERSION", &o.Version, 0, "an integer", setting.Int, nil),
		setting.New("CKPT_LOG", &o.level, slog.LevelInfo, "info, warn, error or off", setting.Off(math.MaxInt, parseLevel), nil),
	}
}

// leveled drops the messages below a level.
type leveled struct {
	slog.Handler
	least slog.Level
}

func (h leveled) Enabled(_ context.Context, level slog.Level) bool { return level >= h.least }

// hostSignals is engine.Warnings beside the host's own handlers. It holds how often each signal
// had arrived before it was caught.
type hostSignals map[syscall.Signal]C.uint

func (h hostSignals) Catch(sig syscall.Signal) {
	if _, caught := h[sig]; !caught {
		h[sig] = C.host_caught(C.int(sig))
		C.host_catch(C.int(sig))
	}
}

func (h hostSignals) Arrived() bool {
	for sig, before := range h {
		if C.host_caught(C.int(sig)) != before {
			return true
		}
	}
	return false
}

func (h hostSignals) Release() {
	for sig := range h {
		C.host_release(C.int(sig))
	}
	clear(h)
}
