package clock

import (
	"log/slog"
	"os"
	"time"
)

// A Watchdog logs operations that take longer than its patience. It cannot interrupt
// a call that hangs in the kernel or in MPI, but it says where the job hangs. A nil
// Watchdog does nothing.
type Watchdog struct {
	patience time.Duration
	log      *slog.Logger
}

// NewWatchdog returns a Watchdog for one rank, or nil if patience is not positive.
func NewWatchdog(patience time.Duration, log *slog.Logger, rank int) *Watchdog {
	if patience <= 0 {
		return nil
	}
	host, _ := os.Hostname() // the rank still identifies a host without a name
	return &Watchdog{patience, log.With("node", host, "rank", rank)}
}

// Watch starts to watch an operation on a subject, such as a file, and returns
// the function that ends it. Reports repeat at doubling intervals.
func (w *Watchdog) Watch(op, subject string) (done func()) {
	if w == nil {
		return func() {}
	}
	start, ended := time.Now(), make(chan struct{})
	timer := time.AfterFunc(w.patience, func() {
		for {
			waited := time.Since(start)
			w.log.Warn("ckpt: operation has not returned", "op", op, "on", subject, "after", waited.Round(time.Millisecond))
			select {
			case <-ended:
				return
			case <-time.After(waited):
			}
		}
	})
	return func() {
		timer.Stop()
		close(ended)
	}
}
