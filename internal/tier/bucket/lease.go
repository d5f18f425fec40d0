package bucket

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/errs"
)

const (
	// A writer renews its lease this often, and another may take it once it has not for leaseTime.
	renewEvery = 5 * time.Second
	leaseTime  = 30 * time.Second
	pollEvery  = 500 * time.Millisecond
)

// A lease keeps out a second writer. It is the object that a directory locks, and is empty while
// nobody holds it. It changes only by conditional puts, and no two clocks are ever compared.
//
// A writer that was only slow may lose its lease. It then learns so from check, which it calls before
// it builds on a reservation, reports a commit or deletes anything.
type lease struct {
	place
	url   string
	clock clock.Clock
	token string
	stop  chan struct{}
	ended sync.WaitGroup
	lost  atomic.Bool

	mu      sync.Mutex
	holder  holder
	version string // of the object, as this writer has last put it
}

// A holder is the contents of a lease.
type holder struct {
	Token string `json:"token"`
	Beat  int    `json:"beat"` // makes each renewal a new version
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	// Processes is the same for processes that can see whether the other still runs.
	Processes string `json:"processes,omitempty"`
}

func processes() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, linkErr := os.Readlink("/proc/self/ns/pid")
	if self, selfErr := os.Readlink("/proc/self"); errors.Join(err, linkErr, selfErr) != nil || self != fmt.Sprint(os.Getpid()) {
		return ""
	}
	return fmt.Sprintf("%.36s %s %d", boot, namespace, os.Getuid())
}

// dead reports whether the holder is known to have ended.
func (h holder) dead() bool {
	_, err := os.Stat(fmt.Sprint("/proc/", h.PID))
	return h.Processes != "" && h.Processes == processes() && errors.Is(err, fs.ErrNotExist)
}

// takeLease waits until the lease is free or has run out, and takes it. It returns ErrLocked as
// soon as the holder shows a sign of life.
func takeLease(p place, url, host string, c clock.Clock, log *slog.Logger) (*lease, error) {
	l := &lease{place: p, url: url, clock: c, token: rand.Text(), stop: make(chan struct{})}
	l.holder = holder{Token: l.token, Host: host, PID: os.Getpid(), Processes: processes()}
	if err := l.await(log); err != nil {
		return nil, err
	}
	if err := l.renew(); err != nil {
		return nil, err
	}
	l.ended.Go(l.keepAlive)
	if err := l.probe(); err != nil {
		_ = l.release() // The server is of no use anyway.
		return nil, err
	}
	return l, nil
}

// read returns who holds the lease, or nobody, and the object's description.
func (l *lease) read() (h holder, _ Object, _ error) {
	data, o, err := l.Get(l.key, maxSmallFile)
	_ = json.Unmarshal(data, &h) // Anything else was not left by a job, or came with a copy of a directory.
	if errors.Is(err, fs.ErrNotExist) {
		return holder{}, Object{}, nil
	}
	return h, o, failure("read", l.url, err)
}

// await sets the version to one that may be replaced.
func (l *lease) await(log *slog.Logger) error {
	var since time.Time
	for first := true; ; first = false {
		h, o, err := l.read()
		if first {
			since, l.version = l.clock.Now(), o.Version
		}
		switch {
		case err != nil:
			return err
		case h.Token == "" || h.dead():
			l.version = o.Version
			return nil
		case o.Version != l.version:
			return l.errHeldBy(h)
		case max(o.Age, l.clock.Now().Sub(since)) > leaseTime:
			return nil
		case first:
			log.Info("ckpt: waiting for the last writer's lease to run out", "host", h.Host, "pid", h.PID, "limit", leaseTime)
		}
		<-l.clock.After(pollEvery)
	}
}

func (l *lease) errHeldBy(h holder) error {
	l.lost.Store(true)
	if h.Token == "" {
		return fmt.Errorf("%w: another job has taken %s from this one, and has ended since", errs.ErrLocked, l.url)
	}
	return fmt.Errorf("%w: %s is held by process %d on %.100q", errs.ErrLocked, l.url, h.PID, h.Host)
}

func (l *lease) renew() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder.Beat++
	data, _ := json.Marshal(l.holder) // It has only texts and numbers.
	return l.replace(data)
}

// replace puts the lease, unless someone else has since this writer last did. The caller holds the mutex.
func (l *lease) replace(data []byte) error {
	var h holder
	for range 3 {
		version, err := l.Put(l.key, data, PutOptions{IfAbsent: l.version == "", IfVersion: l.version})
		if err == nil {
			l.version = version
			return nil
		}
		if !errors.Is(err, ErrCondition) && !errors.Is(err, fs.ErrNotExist) {
			return failure("write", l.url, err)
		}
		// A reply may have been lost, or someone may have deleted the object.
		var o Object
		if h, o, err = l.read(); err != nil {
			return err
		}
		if h.Token != l.token && o.Version != "" {
			break
		}
		l.version = o.Version
	}
	return l.errHeldBy(h)
}

func (l *lease) keepAlive() {
	for {
		select {
		case <-l.stop:
			return
		case <-l.clock.After(renewEvery):
		}
		if errors.Is(l.renew(), errs.ErrLocked) { // Any other failure may pass.
			return
		}
	}
}

// probe makes sure that the server refuses a put whose condition does not hold.
func (l *lease) probe() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	data, _ := json.Marshal(l.holder) // as it is, in case the server takes it
	for _, wrong := range []PutOptions{{IfAbsent: true}, {IfVersion: "0123456789abcdef0123456789abcdef"}} {
		version, err := l.Put(l.key, data, wrong)
		if err == nil {
			l.version = version
			return fmt.Errorf("%w: %s ignores the conditions If-None-Match or If-Match, without which two jobs could overwrite "+
				"each other's checkpoints", errors.ErrUnsupported, l.Server())
		}
		if !errors.Is(err, ErrCondition) {
			return failure("write", l.url, err)
		}
	}
	return nil
}

// check returns nil only if no other writer has opened the store since this one did.
func (l *lease) check() error {
	h, o, err := l.read()
	switch {
	case err != nil || h.Token == l.token:
		return err
	case o.Version == "": // People remove lock files.
		return l.renew()
	}
	return l.errHeldBy(h)
}

// release frees the lease. The object stays, so that a writer that has lost it cannot take it for its own.
func (l *lease) release() error {
	close(l.stop)
	l.ended.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.replace(nil); !errors.Is(err, errs.ErrLocked) {
		return err
	}
	return nil
}
