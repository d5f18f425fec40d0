package grid

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// maxHeader bounds the bytes that precede the elements of a piece in a message.
const maxHeader = 512

// A buffer that outgrows smallMessage gets its full size in one step, which leaves little
// garbage. A smaller one does not, because fresh pages would be most of a small restore.
const smallMessage = 128 << 10

// spareBuffers keeps message buffers between exchangers, because fresh pages are slow.
var spareBuffers sync.Pool

// An Exchanger moves boxes of arrays between the ranks of a team, in bounded memory.
// A restore uses it to hand out the pieces of chunks, and the HDF5 layout to assemble
// its tiles.
//
// A message is a series of pieces. Each piece holds the number of its array, a slot that
// tells the receiver where the piece belongs, its box and its elements.
type Exchanger struct {
	team        team.Team
	arrays      []layout.Array
	messageSize int
	buffers     chan []byte // the free ones; a sender that needs one waits here
}

// NewExchanger returns an Exchanger that has at most the given number of messages
// open or under way. A message exceeds messageSize only if a single piece does.
func NewExchanger(t team.Team, arrays []layout.Array, messages, messageSize int) *Exchanger {
	x := &Exchanger{team: t, arrays: arrays, messageSize: messageSize, buffers: make(chan []byte, messages)}
	for range messages {
		x.buffers <- nil
	}
	return x
}

// Recycle leaves the buffers to later exchangers, and ends the use of x. It is local.
func (x *Exchanger) Recycle() {
	for range len(x.buffers) {
		if buffer := <-x.buffers; buffer != nil {
			spareBuffers.Put(&buffer)
		}
	}
}

// Share moves the caller's buffers to shared memory until end is called, if the team can do that
// and any rank names peers. Messages to those of the peers that are on the caller's node then
// take no copy on their way. It is collective, and worth its cost only for many messages.
func (x *Exchanger) Share(peers []int) (end func(), _ error) {
	sharer, ok := x.team.(team.Sharer)
	if !ok {
		return func() {}, nil
	}
	if none, err := team.All(x.team, len(peers) == 0); none || err != nil {
		return func() {}, err
	}
	shared, free, err := sharer.ShareBuffers(peers, cap(x.buffers), x.messageSize+maxHeader)
	if err != nil {
		return nil, err
	}
	for _, buffer := range shared {
		<-x.buffers
		x.buffers <- buffer
	}
	return func() {
		for range shared {
			<-x.buffers
			x.buffers <- nil
		}
		free()
	}, nil
}

// Run calls send on a new goroutine, with the given number of senders, which must not
// exceed that of the messages. Meanwhile it calls receive on the caller's goroutine with
// each piece that arrives, whose data and box are valid only during the call. It is collective.
func (x *Exchanger) Run(senders int, send func([]Sender), receive func(array, slot int, piece View)) error {
	out := make(chan team.Message, cap(x.buffers))
	go func() {
		defer close(out)
		all := slices.Repeat([]Sender{{x: x, out: out}}, senders)
		send(all)
		for i := range all {
			all[i].Flush()
		}
	}()
	var malformed error
	var offset, size [layout.MaxAxes]int
	err := x.team.Exchange(out, func(_ int, message []byte) {
		r := format.NewReader(message)
		for r.More() {
			array, slot := r.Int(), r.Int()
			axes := len(x.arrays[array].Shape)
			for i := range axes {
				offset[i], size[i] = r.Int(), r.Int()
			}
			piece := View{Box: layout.Box{Offset: offset[:axes], Size: size[:axes]}, Elem: x.arrays[array].Type.Size}
			piece.Data = r.Bytes(piece.Box.Len() * piece.Elem)
			if r.Err() == nil {
				receive(array, slot, piece)
			}
		}
		malformed = cmp.Or(malformed, r.Err())
	})
	return cmp.Or(err, malformed)
}

// A Sender packs pieces into messages. It serves one goroutine at a time.
type Sender struct {
	x       *Exchanger
	out     chan<- team.Message
	to      int
	message []byte // nil unless a message is open
}

// Add addresses a box of an array to a rank. It returns the memory of the piece,
// which the caller must fill before it uses the Sender again.
func (s *Sender) Add(to, array, slot int, box layout.Box) View {
	elem := s.x.arrays[array].Type.Size
	size := box.Len() * elem
	if s.to != to || len(s.message)+size > s.x.messageSize {
		s.Flush()
	}
	switch {
	case s.message == nil:
		s.to, s.message = to, s.x.takeBuffer(size)
	case len(s.message)+size < smallMessage:
		s.message = slices.Grow(s.message, size+maxHeader)
	default:
		s.message = slices.Grow(s.message, s.x.messageSize+maxHeader-len(s.message))
	}
	s.message = format.AppendBox(format.AppendInt(format.AppendInt(s.message, array), slot), box)
	at := len(s.message)
	s.message = s.message[:at+size]
	return View{Data: s.message[at:], Box: box, Elem: elem}
}

// Flush sends the open message, if there is one.
func (s *Sender) Flush() {
	if data := s.message; data != nil {
		s.out <- team.Message{To: s.to, Data: data, Sent: func() { s.x.buffers <- data }, Lost: func() { s.x.buffers <- nil }}
		s.message = nil
	}
}

// takeBuffer waits for a free buffer, and makes room in it for a piece of size bytes.
func (x *Exchanger) takeBuffer(size int) []byte {
	buffer := <-x.buffers
	if buffer == nil {
		if spare, ok := spareBuffers.Get().(*[]byte); ok {
			buffer = *spare
		}
	}
	return slices.Grow(buffer[:0], size+maxHeader)
}
