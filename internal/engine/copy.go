package engine

import (
	"io"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
)

// This file copies a checkpoint from tier to tier, for a flush, for the archive and for ckpt cp.

// copyBuffer caps the ring of a copy, which has no program to keep waiting.
const copyBuffer = 16 << 20

// newCopy returns a write to a level of the checkpoint that original describes. If err
// is not nil, the write has failed already. It is local.
func (e *Engine) newCopy(level *Level, op string, original *format.Manifest, err error) *write {
	m := *original
	m.Files, m.Index, m.Extras, m.Local = nil, nil, nil, nil
	w := &write{target: target{level: level}, op: op, attempt: e.newAttempt(&m), began: e.clock.Now(), err: err}
	w.attempt.Background, w.attempt.Immutable = true, true
	if w.attempt.Buffer == 0 || w.attempt.Buffer > copyBuffer {
		w.attempt.Buffer = copyBuffer
	}
	return w
}

// copyStored copies the chunks of the loader's source as they are. Each rank takes a part of those that it can read.
func (e *Engine) copyStored(w *write, loader *fetch.Loader, layout stage.Layout, then func() *task.Phase) *task.Phase {
	if t := w.level.Team; w.err == nil {
		chunks, err := loader.Source.IndexPart(t.Rank(), t.Size())
		w.err = team.Agree(t, err)
		for i := range chunks {
			w.attempt.Sources = append(w.attempt.Sources, stage.Stored(loader, &chunks[i]))
		}
	}
	return e.copy(w, layout, loader, then)
}

// Copy makes a checkpoint from elsewhere the newest of the home, and returns its manifest
// there. The sources are the caller's part of the arrays of m. Copy closes their reader.
func (e *Engine) Copy(m *format.Manifest, sources []stage.Source, reader io.Closer) (*format.Manifest, error) {
	w := e.newCopy(e.home, format.OpCopy, m, nil)
	w.attempt.Sources, w.attempt.Awaited = sources, func() bool { return true }
	w.attempt.Manifest.Sequence, w.attempt.Manifest.Time = 0, w.began.UTC() // for a new number and attempt
	task.Complete(e.copy(w, e.home.Layout, reader, func() *task.Phase { return nil }))
	if w.err == nil {
		w.err = e.prune([]*Level{e.home})
	}
	return w.attempt.Manifest, w.err
}

// copy is the one way in which a checkpoint goes from tier to tier. It starts w, whose sources
// verify what they load from reader, and returns the phase that finishes it and calls then.
func (e *Engine) copy(w *write, layout stage.Layout, reader io.Closer, then func() *task.Phase) *task.Phase {
	if w.err == nil {
		w.err = w.aim(w.target)
	}
	w.start(layout)
	if !e.caller.Concurrent() {
		w.stall = e.since(w.began)
	}
	last := &task.Phase{Run: func() *task.Phase {
		e.finish(w)
		if err := reader.Close(); err != nil {
			e.config.Log.Warn("ckpt: cannot close a file that was copied", "err", err)
		}
		return then()
	}}
	if w.err == nil {
		last.After = w.transfer.Written
	}
	return last
}
