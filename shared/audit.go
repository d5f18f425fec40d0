package shared

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// auditBuffer fits the cache of one core.
const auditBuffer = 128 << 10

// An audit reads back what MPI says that it has written, because Open MPI's
// collective write can report success after losing data.
//
// It compares each segment at once, while the next is being written. Another
// node may have written it and still hold it in its cache, so a difference only
// makes it a suspect, to be looked at again after the sync.
type audit struct {
	fs       vfs.FS
	path     string
	queue    chan *stage.Segment
	stopped  chan struct{}
	suspects []format.Extent
}

func startAudit(fsys vfs.FS, path string) *audit {
	a := &audit{fs: fsys, path: path, queue: make(chan *stage.Segment, 64), stopped: make(chan struct{})}
	go a.run()
	return a
}

// check queues a written segment. The audit calls its Done.
func (a *audit) check(s *stage.Segment) { a.queue <- s }

func (a *audit) stop() {
	close(a.queue)
	<-a.stopped
}

func (a *audit) run() {
	defer close(a.stopped)
	f, err := a.fs.Open(a.path, vfs.Write)
	if err == nil {
		defer func() { _ = f.Close() }() // nothing was written through it
	}
	buffer := make([]byte, auditBuffer)
	for s := range a.queue {
		if err == nil {
			f.StartSync(s.Offset, int64(len(s.Data))) // so the disk works meanwhile
		}
		if err != nil || !holds(f, s, buffer) {
			a.suspects = append(a.suspects, format.Extent{Offset: s.Offset, Length: int64(len(s.Data)), Sum: format.Checksum(s.Data)})
		}
		s.Done(s.Offset)
	}
}

// holds reports whether f has the segment's data at the segment's offset.
func holds(f vfs.File, s *stage.Segment, buffer []byte) bool {
	offset := s.Offset
	for want := range slices.Chunk(s.Data, len(buffer)) {
		got := buffer[:len(want)]
		if vfs.ReadFull(f, got, offset) != nil || !bytes.Equal(got, want) {
			return false
		}
		offset += int64(len(want))
	}
	return true
}

// conclude looks at the suspects again, once MPI has synced and closed the file.
// A fresh descriptor makes NFS drop what it has cached.
func (a *audit) conclude() error {
	if len(a.suspects) == 0 {
		return nil
	}
	f, err := a.fs.Open(a.path, vfs.Direct)
	if err != nil {
		return err
	}
	var buffer []byte
	for _, e := range a.suspects {
		if int64(len(buffer)) < e.Length {
			buffer = vfs.AlignedBuffer(int(e.Length))
		}
		got := buffer[:e.Length]
		err = vfs.ReadFull(f, got, e.Offset)
		if errors.Is(err, io.ErrUnexpectedEOF) || err == nil && format.Checksum(got) != e.Sum {
			err = onefile.Explain(a.fs, a.path, fmt.Errorf("%s: MPI-IO reported success but lost data at offset %d: %w", a.path, e.Offset, syscall.EIO))
		}
		if err != nil {
			break
		}
	}
	return cmp.Or(err, f.Close())
}
