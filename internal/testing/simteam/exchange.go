package simteam

import (
	"math/rand/v2"
	"slices"

	"github.com/ckpt-go/ckpt/internal/team"
)

// windows are the numbers of messages that a rank may have under way, of which
// the seed chooses one. The largest is mpiteam's.
var windows = [...]int{1, 4, 64, 64}

// mail is the state that the ranks of one Exchange share.
type mail struct {
	queues   [][][]team.Message // by receiver and then by sender, oldest first
	received [][]team.Message   // by sender, which has yet to release them
	started  int                // the ranks that have sent what they had at the start
	finished int                // the ranks whose messages have all been received
}

// An exchange is one rank's part in an Exchange. Its methods expect the caller to
// hold the job's lock.
type exchange struct {
	*member
	*mail
	out      <-chan team.Message // nil once it is closed
	receive  func(from int, data []byte)
	rng      *rand.Rand
	window   int
	underWay int // the messages that this rank has sent and not released
}

func (m *member) Exchange(out <-chan team.Message, receive func(from int, data []byte)) error {
	x := exchange{member: m, out: out, receive: receive}
	defer x.drain()
	return m.do(call{name: "Exchange"}, input{}, func(op *collective) error {
		if op.mail == nil {
			op.mail = &mail{received: make([][]team.Message, m.Size())}
			for range m.Size() {
				op.mail.queues = append(op.mail.queues, make([][]team.Message, m.Size()))
			}
		}
		x.mail, x.rng = op.mail, op.rand(m.rank)
		x.window = windows[x.rng.IntN(len(windows))]
		if err := x.run(); err != nil {
			return err
		}
		return m.leaveInOrder(op, m.rank)
	})
}

func (x *exchange) run() error {
	// Nothing is delivered until every rank has sent what it has at hand, so that the
	// seed chooses among the senders, and not the order in which they got here.
	x.sendReady()
	x.started++
	x.notify()
	if err := x.await(func() bool { return x.started == x.Size() }); err != nil {
		return err
	}
	for finished := false; x.err() == nil; x.sendReady() {
		if !finished && x.out == nil && x.underWay == 0 {
			finished = true
			x.finished++
			x.notify()
		}
		if x.finished == x.Size() {
			return nil
		}
		if !x.releaseReceived() && !x.receiveOne() {
			x.idle()
		}
	}
	return x.err()
}

// source returns the channel of messages to send, or nil if none may be sent now.
func (x *exchange) source() <-chan team.Message {
	if x.underWay == x.window {
		return nil
	}
	return x.out
}

// sendReady sends the messages that can be had without waiting.
func (x *exchange) sendReady() {
	for {
		select {
		case m, open := <-x.source():
			x.send(m, open)
		default:
			return
		}
	}
}

// idle waits for a message to send, or for another rank to do something.
func (x *exchange) idle() {
	var m team.Message
	var got, open bool
	changed, source := x.nextChange(), x.source()
	x.unlocked(func() {
		select {
		case m, open = <-source:
			got = true
		case <-changed:
		}
	})
	if got {
		x.send(m, open)
	}
}

// send handles the result of one receive from out.
func (x *exchange) send(m team.Message, open bool) {
	if !open {
		x.out = nil
		return
	}
	m.Data = alignedCopy(m.Data)
	x.queues[m.To][x.rank] = append(x.queues[m.To][x.rank], m)
	x.underWay++
	x.notify()
}

// receiveOne delivers the oldest message of a random sender, if there is any.
func (x *exchange) receiveOne() bool {
	queues := x.queues[x.rank]
	var senders []int
	for from, queue := range queues {
		if len(queue) > 0 {
			senders = append(senders, from)
		}
	}
	if len(senders) == 0 {
		return false
	}
	from := senders[x.rng.IntN(len(senders))]
	m := queues[from][0]
	queues[from] = queues[from][1:]
	x.received[from] = append(x.received[from], m)
	x.notify()
	x.unlocked(func() {
		x.receive(from, m.Data)
		for i := range m.Data {
			m.Data[i] = 0xdb // exposes a receiver that keeps the slice
		}
	})
	return true
}

// releaseReceived releases this rank's messages that have arrived, if there are any.
func (x *exchange) releaseReceived() bool {
	arrived := x.received[x.rank]
	if len(arrived) == 0 {
		return false
	}
	x.received[x.rank] = nil
	x.underWay -= len(arrived)
	x.unlocked(func() { release(arrived) })
	return true
}

// drain releases what a failed exchange has not delivered, so that the goroutines
// that produce its messages can end. The caller does not hold the job's lock.
func (x *exchange) drain() {
	if x.underWay > 0 {
		x.job.mu.Lock()
		undelivered := slices.Clone(x.received[x.rank])
		for _, queues := range x.queues {
			undelivered = append(undelivered, queues[x.rank]...)
			queues[x.rank] = nil
		}
		x.job.mu.Unlock()
		release(undelivered)
	}
	if x.out != nil {
		for m := range x.out {
			m.Release()
		}
	}
}

func release(messages []team.Message) {
	for _, m := range messages {
		m.Release()
	}
}

// alignedCopy returns a copy of data that is aligned for any element type, as the
// buffers of mpiteam are.
func alignedCopy(data []byte) []byte {
	return slices.Clip(append(make([]byte, 0, (len(data)+15)&^15), data...))
}
