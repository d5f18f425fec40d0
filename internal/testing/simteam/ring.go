package simteam

import (
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A heapRing is a ring.Ring whose owner and leader are in one process, and use the same
// value. It is several times cheaper than shared memory, and the race detector sees it.
type heapRing struct {
	id    string
	slots [ring.Slots]ring.Slot
	wake  map[ring.State]chan struct{} // for each awaited state, a signal that a slot has it
	users atomic.Int32
	data  atomic.Pointer[[]byte]
}

var _ ring.Provider = (*member)(nil)

// attachable maps the id of each heapRing to it, until Unlink.
var attachable sync.Map

// NewRing implements ring.Provider.
func (*member) NewRing() ring.Ring {
	r := &heapRing{id: rand.Text(), wake: map[ring.State]chan struct{}{ring.Ready: make(chan struct{}, 1), ring.Written: make(chan struct{}, 1)}}
	r.users.Store(1)
	r.data.Store(new([]byte))
	attachable.Store(r.id, r)
	return r
}

// AttachRing implements ring.Provider.
func (*member) AttachRing(handle string) (ring.Ring, error) {
	found, ok := attachable.Load(handle)
	if !ok {
		return nil, errors.New("the ring is not in this process")
	}
	r := found.(*heapRing)
	r.users.Add(1)
	return r, nil
}

func (r *heapRing) Data() []byte            { return *r.data.Load() }
func (r *heapRing) Slot(n int) *ring.Slot   { return &r.slots[n%ring.Slots] }
func (r *heapRing) Abandoned() bool         { return r.users.Load() < 2 }
func (r *heapRing) Follow() error           { return nil }
func (r *heapRing) Handle() (string, error) { return r.id, nil }

func (r *heapRing) Unlink() error {
	attachable.Delete(r.id)
	return nil
}

func (r *heapRing) Grow(size int) error {
	if size > len(r.Data()) {
		r.data.Store(new(vfs.AlignedBuffer(size)))
	}
	return nil
}

func (r *heapRing) Wake(_ *ring.Slot, state ring.State) {
	select {
	case r.wake[state] <- struct{}{}:
	default: // a signal is pending already
	}
}

func (r *heapRing) Sleep(_ *ring.Slot, _, wanted ring.State) (timedOut bool) {
	select {
	case <-r.wake[wanted]:
		return false
	case <-time.After(time.Millisecond):
		return true
	}
}

func (r *heapRing) Close() error {
	r.users.Add(-1)
	return r.Unlink()
}
