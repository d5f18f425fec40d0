package mpiteam

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpi"
)

// maxSends bounds the requests that one rank has open.
const maxSends = 64

// maxInbox is the largest inbox that the next exchange reuses. A new one for each
// of many rounds would pile up until the program's whole heap has doubled.
const maxInbox = 8 << 20

// An exchange is the non-blocking consensus of Hoefler, Siebert and Lumsdaine:
// a synchronous send completes only when it is received, so once every rank has
// completed its sends and joined a barrier, no message is under way.
type exchange struct {
	comm    *mpi.Comm
	tag     int
	out     <-chan team.Message // nil once closed
	receive func(from int, data []byte)
	sends   []send
	inbox   []byte
	barrier *mpi.Request
	done    bool
}

type send struct {
	team.Message
	request *mpi.Request
}

// Exchange implements team.Team.
func (t *Team) Exchange(out <-chan team.Message, receive func(int, []byte)) error {
	defer t.watch("Issend")()
	// A rank may begin the next exchange while another still polls in this one.
	t.exchanges++
	x := exchange{comm: t.comm, tag: 1 + t.exchanges%2, out: out, receive: receive, inbox: t.inbox}
	defer func() {
		if cap(x.inbox) <= maxInbox {
			t.inbox = x.inbox
		}
	}()
	for idleSince := time.Now(); !x.done; {
		busy := false
		for _, step := range [...]func() (bool, error){x.post, x.accept, x.complete, x.conclude} {
			progressed, err := step()
			if t.family.check(err) != nil {
				x.abandon()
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

// pause gives the core away, for longer the longer nothing has happened. While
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
	for len(x.sends) < maxSends {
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
		request, err := x.comm.Issend(m.Data, m.To, x.tag)
		if err != nil {
			m.Release()
			return true, err
		}
		x.sends, progressed = append(x.sends, send{m, request}), true
	}
	return progressed, nil
}

func (x *exchange) accept() (bool, error) {
	from, size, err := x.comm.Probe(x.tag)
	if err != nil || from == mpi.NoRank {
		return false, err
	}
	x.inbox = slices.Grow(x.inbox[:0], size)[:size]
	if err := x.comm.Recv(x.inbox, from, x.tag); err != nil {
		return false, err
	}
	x.receive(from, x.inbox)
	return true, nil
}

func (x *exchange) complete() (progressed bool, failure error) {
	x.sends = slices.DeleteFunc(x.sends, func(s send) bool {
		done, err := s.request.Test()
		if err != nil {
			failure = err
		}
		if done {
			s.Release()
			progressed = true
		}
		return done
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
// open sends, so their buffers stay pinned for good.
func (x *exchange) abandon() {
	for _, s := range x.sends {
		s.Release()
	}
	if x.out != nil {
		for m := range x.out {
			m.Release()
		}
	}
}
