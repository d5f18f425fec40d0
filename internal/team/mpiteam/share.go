package mpiteam

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"slices"

	"github.com/ckpt-go/ckpt/internal/ring"
	"github.com/ckpt-go/ckpt/internal/team"
)

// Between two ranks of a node, a message takes three copies and two checksums. One that the sender
// has built in shared memory needs none of them. The sender lists it in a slot of its ring, and
// sends an empty message in its place. The receiver notices that without receiving it, reads the
// data where it lies, and only then receives. That completes the send, and so frees the buffer.

// A sharing is a rank's state between ShareBuffers and its end.
type sharing struct {
	own     ring.Ring // nil if the caller shares no buffers
	buffers [][]byte
	readers map[int]bool      // the ranks that have attached own
	senders map[int]ring.Ring // the rings that the caller has attached
}

// An offer invites a rank to attach a ring.
type offer struct {
	Host, Handle string
	// Token is what the ring begins with. On another node, the handle may lead to some other ring.
	Token string
}

// ShareBuffers implements team.Sharer.
func (t *member) ShareBuffers(peers []int, count, size int) (_ [][]byte, end func(), err error) {
	s := &sharing{readers: map[int]bool{}, senders: map[int]ring.Ring{}}
	offers, accepted := team.Outbox{}, team.Outbox{}
	if len(peers) > 0 {
		if o, err := s.create(t, count, size); err == nil { // Without shared memory, MPI carries the messages.
			for _, peer := range peers {
				offers[peer] = o
			}
		}
	}
	err = team.Deliver(t, offers, func(from int, message []byte) {
		if s.attach(t, from, message) {
			accepted[from] = nil
		}
	})
	if err == nil {
		err = team.Deliver(t, accepted, func(from int, _ []byte) { s.readers[from] = true })
	}
	if err != nil {
		s.close()
		return nil, nil, err
	}
	t.sharing = s
	return s.buffers, func() {
		t.sharing = nil
		s.close()
	}, nil
}

// create makes the caller's buffers, and returns the offer of them.
func (s *sharing) create(t team.Team, count, size int) (message []byte, err error) {
	// Only the first kind of ring has no name, which a killed job would leave behind.
	if s.own, err = ring.Makers(t)[0](t); err != nil {
		return nil, err
	}
	if err := s.own.Grow(count * size); err != nil {
		return nil, err
	}
	o := offer{Host: t.Host(), Token: rand.Text()}
	if o.Handle, err = s.own.Handle(); err != nil {
		return nil, err
	}
	copy(s.own.Data(), o.Token)
	s.buffers = slices.Collect(slices.Chunk(s.own.Data(), size))
	return json.Marshal(o)
}

// attach maps the ring of an offer, and reports whether it could.
func (s *sharing) attach(t team.Team, from int, message []byte) bool {
	var o offer
	if json.Unmarshal(message, &o) != nil || o.Host != t.Host() {
		return false
	}
	r, err := ring.Attach(t, o.Handle)
	if err != nil {
		return false
	}
	s.senders[from] = r
	return bytes.HasPrefix(r.Data(), []byte(o.Token))
}

// list enters a message under a key in the slot of its buffer. It returns false if the receiver
// cannot read the message where it lies.
func (s *sharing) list(m team.Message, key uint64) bool {
	if s == nil || !s.readers[m.To] || len(m.Data) == 0 {
		return false
	}
	i := slices.IndexFunc(s.buffers, func(b []byte) bool { return &b[0] == &m.Data[0] })
	if i < 0 {
		return false
	}
	slot := s.own.Slot(i)
	slot.Position, slot.Length, slot.Offset = int64(i*len(s.buffers[i])), int64(len(m.Data)), int64(key)
	ring.Set(s.own, slot, ring.Ready)
	return true
}

// find returns the message that a rank has listed under a key, or nil.
func (s *sharing) find(from int, key uint64) []byte {
	if s == nil || s.senders[from] == nil {
		return nil
	}
	r := s.senders[from]
	for i := range ring.Slots {
		if slot := r.Slot(i); slot.Is(ring.Ready) && slot.Offset == int64(key) {
			return r.Data()[slot.Position:][:slot.Length:slot.Length]
		}
	}
	return nil
}

// close unmaps the rings. They hold nothing that an error could lose.
func (s *sharing) close() {
	if s.own != nil {
		_ = s.own.Close()
	}
	for _, r := range s.senders {
		_ = r.Close()
	}
}
