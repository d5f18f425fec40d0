package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// distantGap is how many unwanted bytes cost a distant source less than another request.
const distantGap = 512 << 10

// A Pipeline reads chunks with several requests in flight, so that the disk
// works while the cores verify and decode. It keeps its buffers between runs.
type Pipeline struct {
	src     *Source
	request int // bytes in one read
	workers []worker
}

// A worker has the buffers for one read at a time.
type worker struct {
	stored, raw []byte
	decoder     codec.Decoder
	keepEncoded bool // chunks are verified, but not decoded
}

// NewPipeline returns a pipeline whose workers each read request bytes at a time.
func NewPipeline(src *Source, workers, request int) *Pipeline {
	return &Pipeline{src: src, request: request, workers: make([]worker, workers)}
}

// Run reads the chunk of each task, in file order, and calls visit with its verified and
// decoded elements, which are valid during the call. Calls with different worker numbers
// are concurrent. Run stops at the first error.
func (p *Pipeline) Run(tasks []Task, visit func(worker int, task *Task, chunk grid.View)) error {
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Or(a.File-b.File, cmp.Compare(a.Offset, b.Offset)) })
	type batch struct {
		file  vfs.File
		tasks []Task
		done  func()
	}
	// The workers last, and each has a batch waiting, so that the disk is never idle between reads.
	batches := make(chan batch, len(p.workers))
	var failed atomic.Bool
	var group errgroup.Group
	for i := range p.workers {
		group.Go(func() (err error) {
			for b := range batches {
				if !failed.Load() {
					err = p.workers[i].read(p.src, b.file, b.tasks, func(t *Task, chunk grid.View) { visit(i, t, chunk) })
					failed.CompareAndSwap(false, err != nil)
				}
				b.done()
			}
			return err
		})
	}
	var openErr error
	for len(tasks) > 0 && !failed.Load() {
		file := tasks[0].File
		f, err := p.src.FS.Open(p.src.Path(file), vfs.Direct)
		if err != nil {
			openErr = p.src.classify(err)
			break
		}
		var reading sync.WaitGroup
		for len(tasks) > 0 && tasks[0].File == file {
			b := batch{f, p.firstBatch(tasks), reading.Done}
			tasks = tasks[len(b.tasks):]
			reading.Add(1)
			batches <- b
		}
		group.Go(func() error {
			reading.Wait()
			return f.Close()
		})
	}
	close(batches)
	return cmp.Or(group.Wait(), openErr)
}

// firstBatch returns the leading tasks whose chunks lie close enough for one read.
func (p *Pipeline) firstBatch(tasks []Task) []Task {
	start, end, gap := pageOf(tasks[0].Offset), tasks[0].End(), int64(vfs.NodePageSize)
	if p.src.Distant() {
		gap = distantGap
	}
	for n := 1; n < len(tasks); n++ {
		next := &tasks[n]
		if next.File != tasks[0].File || next.Offset > end+gap || next.End()-start > int64(p.request) {
			return tasks[:n]
		}
		end = max(end, next.End())
	}
	return tasks
}

// pageOf returns where a direct read must start to fetch the byte at offset.
func pageOf(offset int64) int64 { return offset &^ int64(vfs.NodePageSize-1) }

// read fetches a batch of chunks from f in one read, and calls visit with each.
func (w *worker) read(src *Source, f vfs.File, batch []Task, visit func(*Task, grid.View)) error {
	start, need := pageOf(batch[0].Offset), 0
	for i := range batch {
		need = max(need, int(batch[i].End()-start))
	}
	size := vfs.RoundUp(need, vfs.NodePageSize)
	if len(w.stored) < size {
		w.stored = vfs.AlignedBuffer(vfs.RoundUp(size, min(size, 1<<20)))
	}
	if err := vfs.ReadAtLeast(f, w.stored[:size], start, need); err != nil {
		return src.classify(err)
	}
	for i := range batch {
		t := &batch[i]
		a := &src.Manifest.Arrays[t.Array]
		raw, err := w.decode(&t.Chunk, a, w.stored[t.Offset-start:t.End()-start])
		if err != nil {
			kind := errs.ErrCorrupt
			if errors.Is(err, codec.ErrUnknown) {
				kind = errs.ErrVersion
			}
			return fmt.Errorf("%w: %s: variable %q, cells %v at offset %d: %w", kind, src.Path(t.File), a.Name, t.Box, t.Offset, err)
		}
		visit(t, grid.View{Data: raw, Box: t.Box, Elem: a.Type.Size})
	}
	return nil
}

var (
	errChecksum = errors.New("checksum mismatch")
	errPadding  = errors.New("padding is not zero")
)

// decode returns the elements of a chunk, given its stored bytes and their padding.
func (w *worker) decode(c *format.Chunk, a *layout.Array, padded []byte) ([]byte, error) {
	stored := padded[:c.Length]
	switch {
	case format.Checksum(stored) != c.Sum:
		return nil, errChecksum
	case slices.ContainsFunc(padded[c.Length:], func(b byte) bool { return b != 0 }):
		return nil, errPadding
	case c.Codec == format.Raw || w.keepEncoded:
		return stored, nil
	}
	n := c.Box.Len() * a.Type.Size
	w.raw = slices.Grow(w.raw[:0], n)[:n]
	if err := w.decoder.Decode(w.raw, stored, c.Codec, codec.ShapeOf(a, c.Box)); err != nil {
		return nil, err
	}
	if format.Checksum(w.raw) != c.RawSum {
		return nil, errChecksum
	}
	return w.raw, nil
}

// A Loader reads single chunks on demand. One goroutine uses it at a time.
type Loader struct {
	Source *Source
	// Pace, if not nil, is told of each read before it is made, and may refuse it.
	Pace func(bytes int) error

	worker worker
	file   vfs.File
	number int           // of the open file
	last   *format.Chunk // the chunk whose bytes are in raw
	raw    []byte
}

// Load returns a chunk's verified, decoded bytes, which are valid until the next call.
func (l *Loader) Load(c *format.Chunk) ([]byte, error) { return l.load(c, false) }

// LoadEncoded is like Load, but returns the bytes as they are stored.
func (l *Loader) LoadEncoded(c *format.Chunk) ([]byte, error) { return l.load(c, true) }

func (l *Loader) load(c *format.Chunk, encoded bool) ([]byte, error) {
	if c == l.last && encoded == l.worker.keepEncoded {
		return l.raw, nil
	}
	l.last, l.worker.keepEncoded = nil, encoded
	if l.file == nil || l.number != c.File {
		if err := l.Close(); err != nil {
			return nil, err
		}
		f, err := l.Source.FS.Open(l.Source.Path(c.File), vfs.Direct)
		if err != nil {
			return nil, l.Source.classify(err)
		}
		l.file, l.number = f, c.File
	}
	if l.Pace != nil {
		if err := l.Pace(c.Length); err != nil {
			return nil, err
		}
	}
	err := l.worker.read(l.Source, l.file, []Task{{Chunk: *c}}, func(_ *Task, chunk grid.View) { l.last, l.raw = c, chunk.Data })
	return l.raw, err
}

// Close closes the file that the loader has open, if any.
func (l *Loader) Close() (err error) {
	if l.file != nil {
		err = l.file.Close()
	}
	l.file = nil
	return err
}
