// Package team is the communication that saving and restoring need, as an
// interface, so that the same code serves MPI jobs and lone processes.
package team

import (
	"os"
	"slices"

	"github.com/ckpt-go/ckpt/internal/clock"
)

// An Op combines the values of all ranks.
type Op int

// The reductions.
const (
	Sum Op = iota
	Min
	Max
)

// A Message is a block of bytes on its way to one rank.
type Message struct {
	To   int
	Data []byte
	Sent func() // if not nil, called once Data may be reused
	// Lost, if not nil, is called in place of Sent if the exchange has failed while the
	// receiver may be reading Data. A buffer of a Sharer must then not be changed.
	Lost func()
}

// A Sharer is a team whose ranks can read each other's messages in shared memory.
type Sharer interface {
	// ShareBuffers returns count buffers of size bytes, or none if there are no peers or no
	// memory. Exchange delivers a message that starts one of them without a copy, if it goes to
	// a peer on the caller's node. It is collective. End is local, and frees the buffers.
	ShareBuffers(peers []int, count, size int) (buffers [][]byte, end func(), _ error)
}

// Abilities are what a team can do beyond its methods.
type Abilities struct {
	// Concurrent says that a background goroutine may use the team while the
	// program communicates, or while other goroutines use other teams.
	Concurrent bool
	// FaultTolerant says that the job goes on after a rank has died.
	FaultTolerant bool
	// Simulated says that the ranks are goroutines of one process, on pretend hosts.
	Simulated bool
}

// A Team is a group of ranks. The methods down to Watch are local. The others are
// collective, and one goroutine calls them at a time. Their errors are failures of
// the transport itself, after which the team is useless.
type Team interface {
	Rank() int
	Size() int
	// Host returns the name of the caller's node.
	Host() string
	// Can returns the caller's abilities. Those of other ranks may differ.
	Can() Abilities
	// Failed reports whether a rank is known to have died, in this team or in a related
	// one, which was split from the same team. Any goroutine may call it at any time.
	Failed() bool
	// Probe is like Failed, but also notices a death that only the program has met,
	// in its own communication. Only the program's goroutine calls it.
	Probe() bool
	// Watch has dog report long waits in this team and in those split from it.
	Watch(dog *clock.Watchdog)

	// Bcast returns root's data. What the other ranks pass is ignored.
	Bcast(data []byte, root int) ([]byte, error)
	// Allreduce replaces each value by op over all ranks.
	Allreduce(values []int64, op Op) error
	// Exscan returns, for each value, the sum over all lower ranks.
	Exscan(values []int64) ([]int64, error)
	// StartMax starts an Allreduce with Max, and does not wait. The values hold
	// the result once the returned function, which is local, has reported so.
	StartMax(values []int64) (done func(wait bool) (bool, error), err error)
	// Exchange delivers the messages that each rank reads from out, and returns
	// once every rank has closed out and all have arrived. It calls receive on
	// the caller's goroutine, with data that is valid only during the call. Its
	// cost depends on the messages, not on the size of the team, and it holds a
	// bounded number of them at a time. It always drains out.
	Exchange(out <-chan Message, receive func(from int, data []byte)) error

	// Split returns the team of the ranks that pass the same color, in order.
	Split(color int) (Team, error)
	// SplitNode returns the team of the ranks that share the caller's memory.
	SplitNode() (Team, error)
	// Free releases the team.
	Free() error
}

// Solo is the team of one process without MPI.
var Solo Team = solo{}

type solo struct{}

func (solo) Rank() int             { return 0 }
func (solo) Size() int             { return 1 }
func (solo) Can() Abilities        { return Abilities{Concurrent: true} }
func (solo) Failed() bool          { return false }
func (solo) Probe() bool           { return false }
func (solo) Watch(*clock.Watchdog) {}

func (solo) Host() string {
	host, _ := os.Hostname() // a nameless host is still one host
	return host
}

func (solo) Bcast(data []byte, _ int) ([]byte, error) { return data, nil }
func (solo) Allreduce([]int64, Op) error              { return nil }
func (solo) Exscan(values []int64) ([]int64, error)   { return make([]int64, len(values)), nil }

func (solo) StartMax([]int64) (func(bool) (bool, error), error) {
	return func(bool) (bool, error) { return true, nil }, nil
}

func (solo) Exchange(out <-chan Message, receive func(int, []byte)) error {
	for m := range out {
		receive(0, m.Data)
		m.Release()
	}
	return nil
}

func (solo) Split(int) (Team, error)  { return Solo, nil }
func (solo) SplitNode() (Team, error) { return Solo, nil }
func (solo) Free() error              { return nil }

// Release tells the sender that the message's data is no longer in use.
func (m Message) Release() {
	if m.Sent != nil {
		m.Sent()
	}
}

// Abandon tells the sender that the message may or may not arrive.
func (m Message) Abandon() {
	if m.Lost != nil {
		m.Lost()
	} else {
		m.Release()
	}
}

// An Outbox holds one message for each of some ranks.
type Outbox map[int][]byte

// Deliver exchanges the outboxes of all ranks. It is collective.
func Deliver(t Team, box Outbox, receive func(from int, data []byte)) error {
	out := make(chan Message, len(box))
	for to, data := range box {
		out <- Message{To: to, Data: data}
	}
	close(out)
	return t.Exchange(out, receive)
}

// Gather returns the data of every rank on rank 0, and nil elsewhere. It is
// collective.
func Gather(t Team, data []byte) ([][]byte, error) {
	var all [][]byte
	if t.Rank() == 0 {
		all = make([][]byte, t.Size())
	}
	box := Outbox{}
	if len(data) > 0 {
		box[0] = data
	}
	err := Deliver(t, box, func(from int, data []byte) { all[from] = slices.Clone(data) })
	return all, err
}

// Part returns the bounds of part i when n items are divided, in order, into parts
// whose sizes differ by at most one.
func Part(n, parts, i int) (lo, hi int) {
	each, spare := n/parts, n%parts
	lo = i*each + min(i, spare)
	if i < spare {
		each++
	}
	return lo, lo + each
}
