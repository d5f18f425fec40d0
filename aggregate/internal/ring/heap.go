package ring

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A heapRing is a Ring whose owner and leader are in one process, and use the same
// value. It serves simulated jobs, and a lone process on a system other than Linux.
type heapRing struct {
	id uint64

	mu      sync.Mutex
	data    []byte
	slots   map[int]*Slot
	users   int
	changed chan struct{} // closed and replaced to wake the sleepers
}

// attachable maps the id of each heapRing to it, until Unlink.
var attachable sync.Map

func onHeap(team.Team) (Ring, error) {
	r := &heapRing{id: rand.Uint64(), slots: map[int]*Slot{}, users: 1, changed: make(chan struct{})}
	attachable.Store(r.id, r)
	return r, nil
}

func attachOnHeap(h Handle) (Ring, error) {
	found, ok := attachable.Load(h.Inode)
	if !ok {
		return nil, errors.New("the ring is not in this process")
	}
	r := found.(*heapRing)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users++
	return r, nil
}

func (r *heapRing) Handle() (Handle, error) { return Handle{Inode: r.id}, nil }

func (r *heapRing) Unlink() error {
	attachable.Delete(r.id)
	return nil
}

func (r *heapRing) Data() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data
}

func (r *heapRing) Grow(size int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if size > len(r.data) {
		r.data = vfs.AlignedBuffer(size)
	}
	return nil
}

func (r *heapRing) Follow() error { return nil }

func (r *heapRing) Slot(n int) *Slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots[n%Slots] == nil {
		r.slots[n%Slots] = new(Slot)
	}
	return r.slots[n%Slots]
}

func (r *heapRing) Set(s *Slot, state State) {
	s.state.Store(uint32(state))
	if state.awaited() {
		r.mu.Lock()
		defer r.mu.Unlock()
		close(r.changed)
		r.changed = make(chan struct{})
	}
}

func (r *heapRing) sleep(s *Slot, state State) (timedOut bool) {
	r.mu.Lock()
	changed := r.changed
	r.mu.Unlock()
	if State(s.state.Load()) != state {
		return false
	}
	select {
	case <-changed:
		return false
	case <-time.After(time.Millisecond):
		return true
	}
}

func (r *heapRing) Abandoned() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.users < 2
}

func (r *heapRing) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users--
	return r.Unlink()
}
