// Package slicer reads the cells of a checkpoint that numpy's indexes select. It needs neither MPI
// nor cgo, and all its calls are local.
package slicer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A Checkpoint is open for reading. It holds no descriptors, and is safe for concurrent use.
type Checkpoint struct {
	*fetch.Source
	pipelines sync.Pool // of *fetch.Pipeline

	mu    sync.Mutex
	index []chunkList // by array; nil until the first read
}

// A chunkList has the chunks of one array.
type chunkList struct {
	chunks []format.Chunk
	tree   *grid.Tree // built by the first read of the array
	fault  error      // why the chunks do not make up the array
}

// Open opens the checkpoint at path or, if that is a store, its newest one. Unless step is nil,
// only checkpoints of that step count. It reads only manifests.
func Open(path string, step *int) (*Checkpoint, error) {
	target, found, err := locate(path, step)
	if err != nil {
		return nil, err
	}
	src, err := target.Newest(found).Open()
	return &Checkpoint{Source: src}, err
}

// Reopen opens the checkpoint in dir, provided that it is still the one that an attempt saved.
func Reopen(dir, attempt string) (*Checkpoint, error) {
	if _, err := vfs.Default.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, goneError(dir)
	}
	c, err := Open(dir, nil)
	if err == nil && c.Manifest.Attempt != attempt {
		return nil, goneError(dir)
	}
	return c, err
}

// A goneError is the directory of a checkpoint that is no longer there.
type goneError string

func (e goneError) Error() string {
	return fmt.Sprintf("the checkpoint %s has been pruned or replaced since it was opened", string(e))
}

func (goneError) Unwrap() error { return syscall.ENOENT }

// Steps returns the steps of the checkpoints at path, oldest first. It leaves out those whose
// manifest cannot be read, unless that leaves none.
func Steps(path string) ([]int, error) {
	steps := []int{}
	_, found, failure := locate(path, nil)
	if errors.Is(failure, errs.ErrNoCheckpoint) {
		return steps, nil
	}
	type opened struct {
		src *fetch.Source
		err error
	}
	open := func(c inspect.Checkpoint) (o opened) {
		o.src, o.err = c.Open()
		return o
	}
	for _, o := range inspect.Survey(found, open) {
		if o.err == nil {
			steps = append(steps, o.src.Manifest.Step)
		}
		failure = cmp.Or(o.err, failure)
	}
	if len(steps) == 0 {
		return nil, failure
	}
	return steps, nil
}

// locate returns the checkpoints at path, oldest first. Those on the nodes' own storage count only
// if there are no others, so that opening them explains what to do.
func locate(path string, step *int) (*inspect.Target, []inspect.Checkpoint, error) {
	path, err := vfs.Abs(path) // The program may change its directory.
	if err != nil {
		return nil, nil, err
	}
	target, err := inspect.Locate(vfs.Default, path)
	if err != nil {
		return nil, nil, err
	}
	found, err := target.Committed(step)
	local := func(c inspect.Checkpoint) bool { return c.State == directory.Local }
	if here := slices.DeleteFunc(slices.Clone(found), local); len(here) > 0 {
		return target, here, nil
	}
	return target, found, err
}

// chunksOf returns the chunks of an array. A failure to read the index may pass, so it is not kept.
func (c *Checkpoint) chunksOf(array int) (*chunkList, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.index == nil {
		index := make([]chunkList, len(c.Manifest.Arrays))
		faults, err := c.ReadWholeIndex(func(chunks []format.Chunk) error {
			for _, chunk := range chunks {
				index[chunk.Array].chunks = append(index[chunk.Array].chunks, chunk)
			}
			return nil
		}, nil)
		if err != nil {
			return nil, c.explain(err)
		}
		for i, fault := range faults {
			index[i].fault = fault
		}
		c.index = index
	}
	l := &c.index[array]
	if l.tree == nil {
		boxes := make([]layout.Box, len(l.chunks))
		for i := range boxes {
			boxes[i] = l.chunks[i].Box
		}
		l.tree = grid.NewTree(boxes)
	}
	return l, l.fault
}

// explain returns err, unless the checkpoint is gone. That is the true cause even if err looks like damage.
func (c *Checkpoint) explain(err error) error {
	_, reopenErr := Reopen(c.Dir, c.Manifest.Attempt)
	if gone, ok := errors.AsType[goneError](reopenErr); ok {
		return gone
	}
	return err
}
