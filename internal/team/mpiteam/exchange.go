package mpiteam

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/libc"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpi"
)

// A rank starts no send while it has so many open, or so many bytes in them.
const (
	maxSends     = 64
	maxSendBytes = 8 << 20
)

const (
	tag = 1
	// A checksum follows each message, which leaves the data aligned.
	checksumSize = 8
)

// An exchange is the non-blocking consensus of Hoefler, Siebert and Lumsdaine:
// a synchronous send completes only when it is received, so once every rank has
// completed its sends and joined a barrier, no message is under way.
type exchange struct {
	*member
	out       <-chan team.Message // nil once closed
	receive   func(from int, data []byte)
	sends     []send
	sendBytes int
	barrier   *mpi.Request
	done      bool

	nonce  uint64           // the same on all ranks
	counts map[route]uint64 // of the messages so far
	found  fault
}

type send struct {
	team.Message
	packet  libc.Loan // the data and its checksum
	request *mpi.Request
}

type route struct{ from, to int }

func (t *member) Exchange(out <-chan team.Message, receive func(int, []byte)) error {
	x := exchange{member: t, out: out, receive: receive, counts: map[route]uint64{}}
	defer x.abandon()
	nonce := []int64{rand.Int64()}
	return t.call("Issend", nonce, func() (fault, error) {
		x.nonce = uint64(nonce[0])
		if err := x.run(); err != nil {
			return 0, err
		}
		return t.verdict(x.found)
	})
}

func (x *exchange) run() error {
	for idleSince := time.Now(); !x.done; {
		busy := false
		for _, step := range [...]func() (bool, error){x.post, x.accept, x.complete, x.conclude} {
			progressed, err := step()
			if err != nil {
				return err
			}
			busy = busy || progressed
		}
		if busy {
			idleSince = time.Now()
		} else {
			pause(time.Since(idleSince), x.out != nil)
		}
	}
	return nil
}

// nextKey returns the key of the next message on a route. The key seeds the message's checksum,
// since a stale buffer holds an earlier message that is otherwise sound.
func (x *exchange) nextKey(r route) uint64 {
	x.counts[r]++
	return x.nonce + uint64(r.from)<<44 + uint64(r.to)<<24 + x.counts[r]
}

// pause gives the core away, and for longer as the idle time grows. While
// this rank's own goroutines produce messages it always sleeps, since they need
// the core more.
func pause(idle time.Duration, producing bool) {
	runtime.Gosched()
	nap := min(idle/16, 2*time.Millisecond)
	if producing {
		nap = max(nap, 100*time.Microsecond)
	}
	if nap < 10*time.Microsecond {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return
	}
	// Go's own timers round short sleeps up to a millisecond.
	spec := unix.NsecToTimespec(int64(nap))
	_ = unix.Nanosleep(&spec, nil) // an interrupted nap is only shorter
}

func (x *exchange) post() (progressed bool, _ error) {
	for len(x.sends) < maxSends && x.sendBytes < maxSendBytes {
		var m team.Message
		var open bool
		select {
		case m, open = <-x.out:
		default:
			return progressed, nil
		}
		switch {
		case !open:
			x.out = nil
			return true, nil
		case m.To == x.comm.Rank():
			x.receive(m.To, m.Data)
			m.Release()
			return true, nil // let other ranks' messages in too
		}
		if err := x.send(m); err != nil {
			m.Release()
			return true, err
		}
		progressed = true
	}
	return progressed, nil
}

func (x *exchange) send(m team.Message) (err error) {
	var packet libc.Loan // stays empty if the receiver reads the message in shared memory
	if key := x.nextKey(route{x.Rank(), m.To}); !x.sharing.list(m, key) {
		if packet, err = libc.Borrow(len(m.Data) + checksumSize); err != nil {
			return err
		}
		n := copy(packet.Bytes, m.Data)
		binary.LittleEndian.PutUint64(packet.Bytes[n:], xxh3.HashSeed(m.Data, key))
	}
	request, err := x.comm.Issend(packet.Bytes, m.To, tag)
	if err != nil {
		packet.Return()
		return err
	}
	x.sends, x.sendBytes = append(x.sends, send{m, packet, request}), x.sendBytes+len(m.Data)
	return nil
}

func (x *exchange) accept() (bool, error) {
	from, size, err := x.comm.Probe(tag)
	if err != nil || from == mpi.NoRank {
		return false, err
	}
	key := x.nextKey(route{from, x.Rank()})
	if size == 0 {
		data := x.sharing.find(from, key)
		x.deliver(from, data, data != nil)
		return true, x.comm.Recv(nil, from, tag)
	}
	packet, err := libc.Borrow(size)
	if err == nil {
		err = x.comm.Recv(packet.Bytes, from, tag)
	}
	if err != nil {
		return false, err
	}
	defer packet.Return()
	n := max(size-checksumSize, 0)
	data := packet.Bytes[:n:n]
	x.deliver(from, data, size >= checksumSize && binary.LittleEndian.Uint64(packet.Bytes[n:]) == xxh3.HashSeed(data, key))
	return true, nil
}

// deliver passes on a message that has arrived, unless it or an earlier one was damaged. A later
// message may make no sense without the lost one.
func (x *exchange) deliver(from int, data []byte, sound bool) {
	if !sound {
		x.found = badMessage.at(x.related.origin.Rank())
	}
	if x.found == 0 {
		x.receive(from, data)
	}
}

func (x *exchange) complete() (progressed bool, failure error) {
	x.sends = slices.DeleteFunc(x.sends, func(s send) bool {
		done, err := s.request.Test()
		if !done {
			return false
		}
		if err != nil {
			failure = err
			s.Abandon()
		} else {
			s.packet.Return()
			s.Release()
		}
		x.sendBytes, progressed = x.sendBytes-len(s.Data), true
		return true
	})
	return progressed, failure
}

func (x *exchange) conclude() (progressed bool, err error) {
	switch {
	case x.out != nil || len(x.sends) > 0:
		return false, nil
	case x.barrier == nil:
		x.barrier, err = x.comm.Ibarrier()
		return true, err
	}
	x.done, err = x.barrier.Test()
	return x.done, err
}

// abandon lets the producers of a failed exchange end. MPI may still read the
// open sends, so their packets are never returned.
func (x *exchange) abandon() {
	for _, s := range x.sends {
		s.Abandon()
	}
	if x.out != nil {
		for m := range x.out {
			m.Release()
		}
	}
}
