// Package ring is the memory through which a rank hands data to its leader. Each
// rank owns one ring, and its leader attaches it. The two sleep while they wait
// for each other, and neither needs MPI.
package ring

import (
	"sync/atomic"

	"github.com/ckpt-go/ckpt/internal/team"
)

// Slots is the number of segments that a ring can hold at once.
const Slots = 4096

// A Ring is page-aligned data and a table of slots that describe it, as either its
// owner or the leader sees them. A ring is idle between saves. On each side, one
// goroutine at a time may wait for a slot.
type Ring interface {
	Data() []byte
	// Slot returns the slot of the nth segment of a save.
	Slot(n int) *Slot
	// Abandoned reports whether the other side has closed the ring, has died, or
	// has never attached it.
	Abandoned() bool

	// Grow lets the owner make room for size bytes of data in an idle ring.
	Grow(size int) error
	// Follow lets the leader see what the owner has added to an idle ring.
	Follow() error

	// Handle identifies the owner's ring within its node. The leader passes it to Attach.
	Handle() (string, error)
	// Unlink is called by the owner once the leader has attached the ring. It
	// removes the ring's name, so that the memory goes when its users do.
	Unlink() error
	Close() error

	// Sleep waits, but not for long, for a slot to go from the state that the caller
	// has seen to the one that it wants. It may return early.
	Sleep(s *Slot, seen, wanted State) (timedOut bool)
	// Wake ends the Sleep of whoever wants the slot to have the state.
	Wake(s *Slot, state State)
}

// A Maker creates an empty ring for a rank of t.
type Maker func(t team.Team) (Ring, error)

// A Provider is a team that has rings of its own, as a simulated one does.
type Provider interface {
	NewRing() Ring
	AttachRing(handle string) (Ring, error)
}

// Makers returns the ways to create a ring for a rank of t, the best first.
func Makers(t team.Team) []Maker {
	if p, ok := t.(Provider); ok {
		return []Maker{func(team.Team) (Ring, error) { return p.NewRing(), nil }}
	}
	return sharedMakers
}

// Attach returns the leader's side of a ring that another rank of t has created.
func Attach(t team.Team, handle string) (Ring, error) {
	if p, ok := t.(Provider); ok {
		return p.AttachRing(handle)
	}
	return attachShared(t, handle)
}

// A State says whose turn it is to use a slot.
type State uint32

// A slot goes round these states. The owner sets Ready and Free, and the leader
// sets Taken and Written.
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

// Is reports whether the slot has the given state.
func (s *Slot) Is(state State) bool { return State(s.state.Load()) == state }

// Set changes the state of a slot of r, which publishes its fields and its segment.
func Set(r Ring, s *Slot, state State) {
	s.state.Store(uint32(state))
	if state == Ready || state == Written { // the other side may be asleep
		r.Wake(s, state)
	}
}

// Await sleeps until a slot of r is Ready or Written, as asked, and reports whether
// it is. Whenever a sleep times out, Await gives up if hopeless says so.
func Await(r Ring, s *Slot, state State, hopeless func() bool) bool {
	timedOut := false
	for {
		giveUp := timedOut && hopeless() // first, since the other side may set the state and then leave
		now := State(s.state.Load())
		if now == state || giveUp {
			return now == state
		}
		timedOut = r.Sleep(s, now, state)
	}
}
