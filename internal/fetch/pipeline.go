package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/plan"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A Pipeline reads chunks with several requests in flight, so that the disk
// works while the cores verify and decode. It keeps its buffers between runs.
type Pipeline struct {
	src     *Source
	request int // bytes in one read
	workers []worker
}

type worker struct {
	stored, raw []byte
	decoder     codec.Decoder
}

// NewPipeline returns a pipeline whose workers each read request bytes at a time.
func NewPipeline(src *Source, workers, request int) *Pipeline {
	return &Pipeline{src: src, request: request, workers: make([]worker, workers)}
}

// A batch is a run of chunks that one read fetches.
type batch struct {
	file       vfs.File
	tasks      []plan.Task
	start, end int64
	done       func()
}

// Run reads the chunk of each task, in file order, and calls visit with its
// verified, decoded bytes, which are valid during the call. Calls with different
// worker numbers are concurrent. Run stops at the first error.
func (p *Pipeline) Run(tasks []plan.Task, visit func(worker int, task *plan.Task, raw []byte)) error {
	slices.SortFunc(tasks, func(a, b plan.Task) int { return cmp.Or(a.File-b.File, cmp.Compare(a.Offset, b.Offset)) })
	group, failed := errgroup.WithContext(context.Background())
	batches := make(chan batch)
	for i := range p.workers {
		group.Go(func() error {
			for b := range batches {
				err := p.workers[i].read(p.src, b, func(t *plan.Task, raw []byte) { visit(i, t, raw) })
				if b.done(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(batches)
		for len(tasks) > 0 && failed.Err() == nil {
			f, err := p.src.FS.Open(p.src.Path(tasks[0].File), vfs.Direct)
			if err != nil {
				return p.src.classify(err)
			}
			var reading sync.WaitGroup
			tasks = p.dispatch(failed, f, tasks, batches, &reading)
			group.Go(func() error {
				reading.Wait()
				return f.Close()
			})
		}
		return nil
	})
	return group.Wait()
}

// dispatch hands out the leading tasks that lie in f, and returns the rest.
func (p *Pipeline) dispatch(failed context.Context, f vfs.File, tasks []plan.Task, batches chan<- batch, reading *sync.WaitGroup) []plan.Task {
	for file := tasks[0].File; len(tasks) > 0 && tasks[0].File == file; {
		b := batch{file: f, start: pageOf(tasks[0].Offset), end: tasks[0].End(), done: reading.Done}
		n := 1
		for ; n < len(tasks); n++ {
			next := &tasks[n]
			if next.File != file || next.Offset > b.end+int64(vfs.NodePageSize) || next.End()-b.start > int64(p.request) {
				break
			}
			b.end = max(b.end, next.End())
		}
		b.tasks, tasks = tasks[:n], tasks[n:]
		reading.Add(1)
		select {
		case batches <- b:
		case <-failed.Done():
			reading.Done()
			return nil
		}
	}
	return tasks
}

// pageOf returns where a direct read must start to fetch the byte at offset.
func pageOf(offset int64) int64 { return offset &^ int64(vfs.NodePageSize-1) }

func (w *worker) read(src *Source, b batch, visit func(*plan.Task, []byte)) error {
	need := int(b.end - b.start)
	size := vfs.RoundUp(need, vfs.NodePageSize)
	if len(w.stored) < size {
		w.stored = vfs.AlignedBuffer(vfs.RoundUp(size, min(size, 1<<20)))
	}
	if err := vfs.ReadAtLeast(b.file, w.stored[:size], b.start, need); err != nil {
		return src.classify(err)
	}
	for i := range b.tasks {
		t := &b.tasks[i]
		raw, err := w.decode(&t.Chunk, src.Manifest.Arrays[t.Array].Type, w.stored[t.Offset-b.start:t.End()-b.start])
		if errors.Is(err, codec.ErrUnknown) {
			return fmt.Errorf("%w: %s", errs.ErrVersion, src.describe(&t.Chunk, err))
		}
		if err != nil {
			return src.damaged(&t.Chunk, err)
		}
		visit(t, raw)
	}
	return nil
}

var (
	errChecksum = errors.New("checksum mismatch")
	errPadding  = errors.New("padding is not zero")
)

func (w *worker) decode(c *format.Chunk, t *layout.Type, padded []byte) ([]byte, error) {
	stored := padded[:c.Length]
	switch {
	case format.Checksum(stored) != c.Sum:
		return nil, errChecksum
	case slices.ContainsFunc(padded[c.Length:], func(b byte) bool { return b != 0 }):
		return nil, errPadding
	case c.Codec == codec.Raw:
		return stored, nil
	}
	n := c.Box.Len() * t.Size
	w.raw = slices.Grow(w.raw[:0], n)[:n]
	if err := w.decoder.Decode(w.raw, stored, c.Codec, codec.Shape{Dims: c.Box.Size, Elem: t.Size, Word: elem.Word(t)}); err != nil {
		return nil, err
	}
	if format.Checksum(w.raw) != c.RawSum {
		return nil, errChecksum
	}
	return w.raw, nil
}
