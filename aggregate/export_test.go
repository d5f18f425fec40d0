package aggregate

import (
	"sync"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/stage"
)

// A Ledger is a rank's pretend memory. A test sets its limits, and reads what is taken.
type Ledger struct {
	Spare, Utmost, Files int64
	Held, Promised       int64
}

// Meter makes a group take its memory from the ledger.
func (l *Ledger) Meter(g stage.Group) {
	g.(*group).account = account{
		take: func(grow func(memory.Budget, int64) int64) {
			l.Held += grow(memory.Budget{Rank: l.Spare - l.Held, Utmost: l.Utmost - l.Held}, l.Spare-l.Held)
		},
		giveBack: func(bytes int64) { l.Held -= bytes },
		promise: func(bytes int64) func() {
			l.Promised += bytes
			return sync.OnceFunc(func() { l.Promised -= bytes })
		},
		checkPromises: func(string) error {
			if l.Promised > l.Files {
				return syscall.ENOSPC
			}
			return nil
		},
	}
}

// Pretend sets what a group has measured: the rate of its storage, and whether its cores are idle.
func Pretend(g stage.Group, storageRate float64, idle bool) {
	gauges := &g.(*group).gauges
	gauges.storageRate, gauges.idle = storageRate, func() bool { return idle }
}

// StorageRate returns what a leader has measured.
func StorageRate(g stage.Group) float64 { return g.(*group).gauges.storageRate }

// UseEncoders gives a group so many encoders, whatever its cores.
func UseEncoders(g stage.Group, n int) { g.(*group).encoders.all = make([]encoder, n) }
