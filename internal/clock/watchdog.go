package clock

import (
	"log/slog"
	"os"
	"time"
)

// A Watchdog logs operations that take longer than a timeout. It cannot interrupt a call that
// hangs in the kernel or in MPI, but it tells the user where the job hangs. A nil Watchdog does
// nothing.
type Watchdog struct {
	timeout time.Duration
	log     *slog.Logger
}

// NewWatchdog returns a Watchdog for one rank, or nil if timeout is not positive.
func NewWatchdog(timeout time.Duration, log *slog.Logger, rank int) *Watchdog {
	if timeout <= 0 {
		return nil
	}
	host, _ := os.Hostname() // Without a host name, the rank still identifies the process.
	return &Watchdog{timeout, log.With("node", host, "rank", rank)}
}

// Watch starts to time an operation on a subject, such as a file. The caller must call done when
// the operation returns. Until then, the watchdog repeats its report at doubling intervals.
func (w *Watchdog) Watch(op, subject string) (done func()) {
	if w == nil {
		return func() {}
	}
	start, ended := time.Now(), make(chan struct{})
	timer := time.AfterFunc(w.timeout, func() {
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
