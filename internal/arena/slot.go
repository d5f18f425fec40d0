package arena

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A State says whose turn it is to use a slot.
type State uint32

// A slot goes round these states. The rank sets Ready and Free; the leader sets
// Taken and Written.
const (
	Free State = iota
	Ready
	Taken
	Written
)

// A Slot describes one segment of a ring.
type Slot struct {
	state    atomic.Uint32
	Position int64 // in the ring's data
	Length   int64 // zero ends a save
	Offset   int64 // in the file; negative until the leader has chosen it
}

const futexWait, futexWake = 0, 1

const patience = 100 * time.Millisecond

// Set changes the slot's state, which publishes its fields and its segment.
func (s *Slot) Set(state State) {
	s.state.Store(uint32(state))
	if state == Ready || state == Written {
		s.futex(futexWake, math.MaxInt32, nil)
	}
}

// Await sleeps until the slot is Ready or Written, as asked, and reports whether
// it is. After each sleep in vain, it gives up if hopeless says so.
func (s *Slot) Await(state State, hopeless func() bool) bool {
	for inVain := false; ; {
		giveUp := inVain && hopeless() // first, since the other side may set the state and then leave
		now := s.state.Load()
		if State(now) == state || giveUp {
			return State(now) == state
		}
		timeout := unix.NsecToTimespec(int64(patience))
		inVain = s.futex(futexWait, now, &timeout) == unix.ETIMEDOUT
	}
}

// futex can fail only in ways that mean "look again".
func (s *Slot) futex(op int, value uint32, timeout *unix.Timespec) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.state)), uintptr(op), uintptr(value), uintptr(unsafe.Pointer(timeout)), 0, 0)
	return errno
}
