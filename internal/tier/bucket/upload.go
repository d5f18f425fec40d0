package bucket

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// These are the limits of S3, but for a tenth of the parts, which is left for the index.
const minPart, maxPart = 5 << 20, 5 << 30

var maxDataParts int64 = 9000 // Tests lower it.

const (
	defaultPart = 8 << 20
	// One connection carries only so much, so a leader has two for each member, within these limits.
	minSenders, maxSenders = 8, 32
	// maxBuffers limits the memory of all parts, unless two of them need more.
	maxBuffers = 1 << 30
)

// Objects is the layout of a bucket. Each leader streams what it would write to a file of its own into
// one object, a part at a time.
type Objects struct{ Dial Dialer }

// Begin implements stage.Layout.
func (l Objects) Begin(a *stage.Attempt, s stage.Stager) (stage.Transfer, error) {
	bound, err := s.Reserve(a.Bytes())
	if err != nil {
		return nil, err
	}
	if !a.Group.Leads() {
		return s.Pack(nil), nil
	}
	u := &upload{name: format.NodeFile(a.Group.Leaders().Rank(), a.Manifest.Sequence), owner: rand.Text()}
	u.url = vfs.Join(a.Dir, u.name)
	u.place, u.err = FS(l).locate(u.url)
	part, buffers := planParts(bound, a.Group.Members().Size(), a.Buffer)
	if part > maxPart {
		u.err = fmt.Errorf("the %d bytes of one node exceed the largest object; set CKPT_GROUP_SIZE", bound)
	}
	u.partSize, u.bound = int(part), bound
	u.free = make(chan []byte, buffers)
	for range cap(u.free) {
		u.free <- nil
	}
	return s.Pack(u), nil
}

// planParts returns the size of a part, and how many a leader holds, given the most that its group can write.
func planParts(bound int64, members int, buffer int64) (part int64, buffers int) {
	least, memory := int64(defaultPart), int64(maxBuffers)
	if buffer > 0 {
		least, memory = minPart, buffer*int64(members)
	}
	part = max(least, (bound+maxDataParts-1)/maxDataParts)
	return part, max(min(int(memory/part), max(2*members, minSenders)+1, maxSenders+1), 2)
}

// An upload is a leader's object during one attempt. It implements stage.Output.
type upload struct {
	place
	name, url, owner string
	partSize         int
	bound            int64 // the most data that the group can write
	err              error // why it cannot begin

	id      string      // once the object has outgrown one part
	free    chan []byte // the buffers, which are nil until they are needed
	open    []byte      // the part that is being filled
	size    int64
	sending errgroup.Group
	failed  atomic.Bool

	mu    sync.Mutex
	parts []Part
}

func (u *upload) Drain(segments stage.Segments) error {
	err := u.err
	for err == nil && !u.failed.Load() {
		s := segments.Next()
		if s == nil {
			break
		}
		offset := u.size
		err = u.write(s.Data)
		s.Done(offset)
	}
	return failure("write", u.url, cmp.Or(u.sending.Wait(), err))
}

// write appends to the object. It sends a full part only once more follows, so that the last is never empty.
func (u *upload) write(data []byte) error {
	for len(data) > 0 {
		if len(u.open) == u.partSize {
			if err := u.send(); err != nil {
				return err
			}
		}
		if u.open == nil {
			u.open = <-u.free
		}
		if u.open == nil {
			u.open = make([]byte, 0, min(int64(u.partSize), u.bound+vfs.MaxPageSize))
		}
		n := min(len(data), u.partSize-len(u.open))
		u.open, data, u.size = append(u.open, data[:n]...), data[n:], u.size+int64(n)
	}
	return nil
}

// send starts to upload the open part.
func (u *upload) send() (err error) {
	if u.id == "" {
		if u.id, err = u.BeginUpload(u.key, u.owner); err != nil {
			return err
		}
	}
	u.mu.Lock()
	u.parts = append(u.parts, Part{})
	data, number := u.open, len(u.parts)
	u.mu.Unlock()
	u.open = nil
	u.sending.Go(func() error {
		defer func() { u.free <- data[:0] }()
		if u.failed.Load() {
			return nil
		}
		part, err := u.UploadPart(u.key, u.id, number, data)
		u.failed.CompareAndSwap(false, err != nil)
		u.mu.Lock()
		defer u.mu.Unlock()
		u.parts[number-1] = part
		return err
	})
	return nil
}

func (u *upload) Seal(section []byte) (stage.Sealed, error) {
	sealed := stage.Sealed{Name: u.name, Size: u.size + int64(len(section)), Index: u.size}
	return sealed, failure("write", u.url, u.finish(section))
}

func (u *upload) finish(section []byte) error {
	err := u.write(section)
	if err == nil && u.id == "" {
		return create(u, u.key, u.open)
	}
	if err == nil {
		err = u.send()
	}
	if err = cmp.Or(u.sending.Wait(), err); err != nil {
		return err
	}
	if err = u.CompleteUpload(u.key, u.id, u.parts); err != nil {
		_, err = settle(u, u.key, u.owner, "", err)
	}
	return err
}

// Abort leaves the parts to the tier, which has to clear up after dead leaders anyway.
func (*upload) Abort() {}
