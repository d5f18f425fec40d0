package ring

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A heapRing is a Ring whose owner and leader are in one process, and use the same
// value. It serves simulated jobs, and a lone process on a system other than Linux.
type heapRing struct {
	id    uint64
	slots [Slots]Slot
	wake  map[State]chan struct{} // for each awaited state, a signal that a slot has it
	users atomic.Int32
	data  atomic.Pointer[[]byte]
}

// attachable maps the id of each heapRing to it, until Unlink.
var attachable sync.Map

func onHeap(team.Team) (Ring, error) {
	r := &heapRing{id: rand.Uint64(), wake: map[State]chan struct{}{Ready: make(chan struct{}, 1), Written: make(chan struct{}, 1)}}
	r.users.Store(1)
	r.data.Store(new([]byte))
	attachable.Store(r.id, r)
	return r, nil
}

func attachOnHeap(h Handle) (Ring, error) {
	found, ok := attachable.Load(h.Inode)
	if !ok {
		return nil, errors.New("the ring is not in this process")
	}
	r := found.(*heapRing)
	r.users.Add(1)
	return r, nil
}

func (r *heapRing) Data() []byte            { return *r.data.Load() }
func (r *heapRing) Slot(n int) *Slot        { return &r.slots[n%Slots] }
func (r *heapRing) Abandoned() bool         { return r.users.Load() < 2 }
func (r *heapRing) Follow() error           { return nil }
func (r *heapRing) Handle() (Handle, error) { return Handle{Inode: r.id}, nil }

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

func (r *heapRing) Set(s *Slot, state State) {
	s.state.Store(uint32(state))
	select {
	case r.wake[state] <- struct{}{}:
	default: // a signal is pending already, or nobody awaits this state
	}
}

func (r *heapRing) sleep(_ *Slot, _, wanted State) (timedOut bool) {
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
