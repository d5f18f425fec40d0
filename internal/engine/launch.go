package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier"
)

const (
	// recordPatience is how long a call waits for the record of what may be the job's last act.
	recordPatience = 2 * time.Second
	// These bound the size of a record.
	maxSkips, maxReason, maxError = 8, 500, 2000
)

// A recorder keeps the store's record of this launch up to date. Calls change the record in
// memory, and a goroutine writes it, so a slow file system holds up no step. Only rank 0 of
// a job that writes the store has one. Its methods are local, and do nothing on nil.
type recorder struct {
	home  tier.Home
	clock clock.Clock
	log   *slog.Logger

	wake       chan struct{} // asks for a write now
	quit, done chan struct{}
	warned     bool

	mu      sync.Mutex // never held during I/O
	launch  format.Launch
	stepped bool          // since the last write
	news    bool          // the current call is to wait for a write
	written chan struct{} // closed after the next write that begins
}

// startRecorder writes the first record of a launch, and starts its heartbeat.
func startRecorder(c *Config) *recorder {
	if c.Launch == nil {
		return nil
	}
	r := &recorder{
		home: c.Home, clock: c.Clock, log: c.Log, launch: *c.Launch,
		wake: make(chan struct{}, 1), quit: make(chan struct{}), done: make(chan struct{}), written: make(chan struct{}),
	}
	began := r.clock.Now()
	r.launch.Began = began.UTC()
	r.write()
	go r.beat(began)
	return r
}

// beat writes the record as the steps go by. It does so more often while the launch is
// young, so that the work that goes unrecorded is a small part of any launch.
func (r *recorder) beat(began time.Time) {
	defer close(r.done)
	for last := began; ; {
		now := r.clock.Now()
		pause := min(max(now.Sub(began)/10, time.Second), last.Add(format.HeartbeatPeriod).Sub(now))
		select {
		case <-r.quit:
			return
		case <-r.wake:
		case <-r.clock.After(pause):
			r.mu.Lock()
			stepped := r.stepped
			r.mu.Unlock()
			if !stepped && r.clock.Now().Sub(last) < format.HeartbeatPeriod {
				continue
			}
		}
		r.write()
		last = r.clock.Now()
	}
}

func (r *recorder) write() {
	r.mu.Lock()
	r.launch.Seen = r.clock.Now().UTC()
	l, written := r.launch, r.written
	r.stepped, r.written = false, make(chan struct{})
	r.mu.Unlock()
	defer close(written)
	if err := r.home.NoteLaunch(&l); err != nil && !r.warned {
		r.warned = true
		r.log.Warn("ckpt: cannot record this launch", "err", err)
	}
	r.update(func(own *format.Launch) { own.Number = l.Number })
}

func (r *recorder) update(change func(*format.Launch)) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		change(&r.launch)
	}
}

func (r *recorder) writeSoon() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// step notes that the program has reached a step, and whether it is to stop there.
func (r *recorder) step(step int, stop StopReason) {
	r.update(func(l *format.Launch) {
		l.Last, r.stepped = &format.Moment{Step: step, Time: r.clock.Now().UTC()}, true
		l.First = cmp.Or(l.First, l.Last)
		if stop != Running && l.Stop != stop.String() {
			l.Stop, r.news = stop.String(), true
			r.writeSoon() // the job may not live to finish its last save
		}
	})
}

// event notes a save, flush or restore, and gives it the number of the launch.
func (r *recorder) event(e *format.Event) {
	r.update(func(l *format.Launch) {
		e.Launch = l.Number
		l.Note(*e)
		r.news = r.news || e.Op == format.OpRestore
	})
}

// skip notes that a restore passes over a checkpoint, whose manifest may be nil.
func (r *recorder) skip(sequence int, m *format.Manifest, reason error) {
	r.update(func(l *format.Launch) {
		s := format.Skip{Checkpoint: tier.Name(sequence), Reason: fmt.Sprintf("%.*s", maxReason, reason)}
		if m != nil {
			s.Step = new(m.Step)
		}
		switch {
		case slices.ContainsFunc(l.Skipped, func(o format.Skip) bool { return o.Checkpoint == s.Checkpoint && o.Reason == s.Reason }):
		case len(l.Skipped) == maxSkips:
			l.MoreSkipped++
		default:
			l.Skipped = append(l.Skipped, s)
			r.writeSoon() // the next checkpoint may crash the program as it loads
		}
	})
}

// skipAbandoned notes those abandoned checkpoints that are newer than the restored one.
func (r *recorder) skipAbandoned(abandoned []candidate, restored candidate) {
	for _, c := range abandoned {
		if c.Sequence > restored.Sequence && !restored.Abandoned {
			r.skip(c.Sequence, nil, errors.New("a rollback has abandoned it"))
		}
	}
}

// returning notes the outcome of a call, which defers it. A program may end at once after an
// error, a restore or a stop, so only then the call waits for the record.
func (e *Engine) returning(err *error) {
	if e == nil || e.closed {
		return
	}
	var written chan struct{}
	r := e.recorder
	r.update(func(l *format.Launch) {
		text := errorText(*err)
		if r.news || text != "" && text != l.Error {
			written = r.written
		}
		if r.news || text != l.Error {
			r.writeSoon()
		}
		l.Error, r.news = text, false
	})
	if written != nil {
		select {
		case <-written:
		case <-r.clock.After(recordPatience):
		}
	}
}

func errorText(err error) string {
	if err == nil || errors.Is(err, errs.ErrNoCheckpoint) { // which is a fresh start
		return ""
	}
	return fmt.Sprintf("%.*s", maxError, err)
}

// close writes the last record. A program that closes the store after an error has still
// ended by that error.
func (r *recorder) close(err error) {
	if r == nil {
		return
	}
	close(r.quit)
	<-r.done
	r.update(func(l *format.Launch) { l.Closed, l.Error = true, cmp.Or(l.Error, errorText(err)) })
	r.write()
}
