package engine

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A call is a collective method of an Engine. Ranks compare their calls before they
// communicate, since the messages of two different calls would abort the job.
type call int64

const (
	callClose call = iota // the least, so that a reduction shows whether any rank closes
	callSave
	callSaveAsync
	callSaveFiles
	callFlush
	callRestore
	callImport
	callInspect
	callTick // only the first; later ones have a team of their own
)

func (c call) String() string {
	return [...]string{"Close", "Save", "SaveAsync", "SaveFiles", "Flush", "Restore", "Import", "Inspect", "Tick"}[c]
}

// usable returns an error if collective calls would fail or crash. It is local.
func (e *Engine) usable() error {
	switch {
	case e == nil || e.closed:
		return fmt.Errorf("ckpt: the store is not open: %w", fs.ErrClosed)
	case e.config.Check != nil:
		return e.config.Check()
	}
	return nil
}

// writable returns an error if the store takes no saves. It is local.
func (e *Engine) writable() error {
	switch {
	case len(e.targets) == 0:
		return errors.New("ckpt: save: the store is open read-only")
	case e.unrestored && !e.config.Fresh:
		return fmt.Errorf("ckpt: save: %w: restore from %s first, or set Options.Fresh to start over", errs.ErrExists, e.config.Name)
	}
	return nil
}

// enter begins a call. It finishes the background save, and makes sure that all ranks
// make the same call.
func (e *Engine) enter(c call) error {
	if err := e.usable(); err != nil {
		return err
	}
	failure := e.settle()
	dead := failure != nil && e.team.Failed() // meet would report the same death a second time
	if err := e.meet(c); err != nil && !dead {
		return errors.Join(failure, err)
	}
	return failure
}

// meet returns ErrMismatch unless all ranks pass the same call. A rank that is in Close
// will make no further call, so then the store closes on all ranks.
func (e *Engine) meet(c call) error {
	extremes := []int64{int64(c), -int64(c)}
	if err := e.team.Allreduce(extremes, team.Min); err != nil {
		return fmt.Errorf("ckpt: %v: %w", c, err)
	}
	least, greatest := call(extremes[0]), call(-extremes[1])
	if least == greatest {
		return nil
	}
	err := fmt.Errorf("ckpt: %w: some ranks call %v while others call %v", errs.ErrMismatch, least, greatest)
	if least == callClose && c != callClose {
		return e.shutDown(err)
	}
	return err
}
