package slicer

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
)

const (
	readWorkers = 3
	readRequest = 2 << 20

	// A turn decodes about turnBytes, and no chunk counts for less than leastChunk.
	turnBytes  = 128 << 20
	leastChunk = 128 << 10
)

// A Read copies a selection into memory. It does so in short turns, between which the caller can
// handle a signal or give up. It serves one goroutine at a time.
type Read struct {
	checkpoint *Checkpoint
	selection  Selection
	tasks      []fetch.Task // the chunks that remain, in the order of the files
}

// Plan finds the chunks that hold some of a selection. Once it has succeeded, the index has borne
// out the array's shape.
func (c *Checkpoint) Plan(s Selection) (*Read, error) {
	if err := s.check(c.Manifest.Arrays); err != nil {
		return nil, err
	}
	l, err := c.chunksOf(s.Array)
	if err != nil {
		return nil, err
	}
	var tasks []fetch.Task
	l.tree.Search(s.bounds(), func(i int) {
		if s.touches(l.chunks[i].Box) {
			tasks = append(tasks, fetch.Task{Chunk: l.chunks[i]})
		}
	})
	slices.SortFunc(tasks, func(a, b fetch.Task) int { return cmp.Or(a.File-b.File, cmp.Compare(a.Offset, b.Offset)) })
	return &Read{c, s, tasks}, nil
}

// Turn fills some more of dst, and reports whether it is complete. It leaves holes as they are.
func (r *Read) Turn(dst []byte) (done bool, _ error) {
	c, s := r.checkpoint, &r.selection
	if len(dst) != s.bytes() {
		return false, errs.Mismatch("the selection has %d bytes, not %d", s.bytes(), len(dst))
	}
	size, n := c.Manifest.Arrays[s.Array].Type.Size, 0
	for work := 0; n < len(r.tasks) && work < turnBytes; n++ {
		work += max(r.tasks[n].Box.Len()*size, leastChunk)
	}
	if s.Mask {
		for _, t := range r.tasks[:n] {
			s.take(dst, grid.View{Data: bytes.Repeat([]byte{1}, t.Box.Len()*size), Box: t.Box, Elem: size})
		}
	} else if err := c.fetch(r.tasks[:n], func(_ int, _ *fetch.Task, chunk grid.View) { s.take(dst, chunk) }); err != nil {
		return false, c.explain(err)
	}
	r.tasks = r.tasks[n:]
	return len(r.tasks) == 0, nil
}

// fetch is [fetch.Pipeline.Run] on a pipeline that no other goroutine is using.
func (c *Checkpoint) fetch(tasks []fetch.Task, visit func(int, *fetch.Task, grid.View)) error {
	pipeline, ok := c.pipelines.Get().(*fetch.Pipeline)
	if !ok {
		pipeline = fetch.NewPipeline(c.Source, readWorkers, readRequest)
	}
	defer c.pipelines.Put(pipeline)
	return pipeline.Run(tasks, visit)
}
