package aggregate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A transfer implements stage.Transfer.
type transfer struct {
	a       *stager
	out     stage.Output // nil on all but leaders
	began   time.Time
	drained chan error // receives the result of drain
	written chan struct{}

	// These are valid once written is closed.
	chunks []format.Chunk
	err    error
	took   time.Duration
	load   *load // on a leader that has drained the rings
}

func (a *stager) newTransfer(out stage.Output) *transfer {
	return &transfer{a: a, out: out, began: time.Now(), drained: make(chan error, 1), written: make(chan struct{})}
}

func (a *stager) Pack(out stage.Output) stage.Transfer {
	if a.writesInPlace() {
		return a.writeInPlace(out)
	}
	return a.start(out, (*stream).pack, a.Immutable)
}

func (a *stager) Start(out stage.Output, produce func(stage.Stream) error, detach bool) stage.Transfer {
	return a.start(out, func(s *stream) error { return produce(s) }, detach)
}

func (a *stager) start(out stage.Output, produce func(*stream) error, detach bool) stage.Transfer {
	t, staged := a.newTransfer(out), make(chan struct{})
	go func() {
		select {
		case <-staged:
		case <-time.After(a.headStart):
		}
		t.drained <- t.drain()
	}()
	fill := func() {
		s := newStream(a)
		err := produce(s)
		a.Sources = nil // the transfer must not keep the program's memory alive
		close(staged)
		go t.await(s, err)
	}
	if detach {
		go fill()
	} else {
		fill()
	}
	return t
}

func (a *stager) Run(out stage.Output) stage.Transfer {
	t, s := a.newTransfer(out), newStream(a)
	go func() { t.await(s, s.pack()) }()
	t.drained <- t.drain()
	<-t.written
	return t
}

// await closes a stream whose filling ended with err, and waits until its data is written.
func (t *transfer) await(s *stream, err error) {
	chunks, closeErr := s.close()
	t.chunks, t.err = chunks, cmp.Or(err, closeErr, <-t.drained)
	t.took = time.Since(t.began)
	close(t.written)
}

// drain has a leader's output write the segments of all members.
func (t *transfer) drain() error {
	if t.out == nil {
		return nil
	}
	defer t.a.group.release()
	t.load = &load{idleSince: t.began}
	q := t.a.group.watchRings(t.load)
	err := t.out.Drain(q)
	for s := range q.ready { // a failed output leaves segments that members wait for
		s.Done(s.Offset)
	}
	if err == nil && q.abandoned.Load() {
		return errAbandoned
	}
	return err
}

func (t *transfer) Written() <-chan struct{} { return t.written }

// A report is what a leader tells rank 0.
type report struct {
	Err     *team.Error `json:",omitempty"`
	Sealed  stage.Sealed
	Section format.Section
	Carried []format.File `json:",omitempty"`
	Host    string
	Took    time.Duration
}

func (t *transfer) Finish() (stage.Summary, error) {
	<-t.written
	g := t.a.group
	block := format.EncodeBlock(t.chunks)
	if len(block) > format.MaxBlock {
		t.err = cmp.Or(t.err, fmt.Errorf("%d chunks on one rank exceed the limit of the index", len(t.chunks)))
	}
	totals, err := t.total()
	var blocks [][]byte
	if err == nil {
		blocks, err = team.Gather(g.members, block)
	}
	if err != nil {
		if t.out != nil {
			t.out.Abort()
		}
		return stage.Summary{}, err
	}
	carried := t.a.history.advance(&t.a.Attempt, t.chunks, totals.references)
	if !g.Leads() {
		return stage.Summary{}, nil
	}
	message, _ := json.Marshal(t.seal(blocks, carried))
	messages, err := team.Gather(g.leaders, message)
	if err != nil || g.all.Rank() != 0 {
		return stage.Summary{}, err
	}
	t.a.Manifest.Bytes, t.a.Manifest.Stored = totals.raw, totals.stored
	summary, err := assemble(t.a.Manifest, messages)
	if out, ok := t.out.(stage.Annotator); ok && err == nil {
		out.Annotate(t.a.Manifest)
	}
	summary.Written = totals.written
	return summary, err
}

// totals are sums over the chunks of all ranks.
type totals struct {
	raw, stored, written int64
	references           []int64 // to each generation of the history
}

// total adds up the chunks of all ranks, or returns one rank's error. It is collective.
func (t *transfer) total() (totals, error) {
	const failures, raw, stored, written, references = 0, 1, 2, 3, 4
	m := t.a.Manifest
	generations := t.a.history.positions()
	sums := make([]int64, references+len(generations))
	if t.err != nil {
		sums[failures] = 1
	}
	for _, c := range t.chunks {
		sums[raw] += int64(c.Box.Len() * m.Arrays[c.Array].Type.Size)
		sums[stored] += int64(c.Length)
		if c.File == m.Sequence {
			sums[written] += int64(c.Length)
		} else {
			sums[references+generations[c.File]]++
		}
	}
	err := t.a.group.all.Allreduce(sums, team.Sum)
	if err == nil && sums[failures] > 0 {
		err = team.Agree(t.a.group.all, t.err)
	}
	return totals{sums[raw], sums[stored], sums[written], sums[references:]}, err
}

// seal finishes a leader's file with its members' blocks of the index.
func (t *transfer) seal(blocks [][]byte, carried []format.File) report {
	began := time.Now()
	data, section := format.EncodeSection(blocks)
	sealed, err := t.out.Seal(data)
	if !sealed.Shared || t.a.group.all.Rank() == 0 {
		t.a.history.own(format.File{Name: sealed.Name, Size: sealed.Size, Generation: t.a.Manifest.Sequence})
	}
	took := t.took + time.Since(began)
	if err == nil && t.load != nil {
		t.a.group.gauges.noteStorage(t.load.bytes, took-t.load.idle)
	}
	return report{
		Err: team.Blame(t.a.group.all.Rank(), err), Sealed: sealed, Section: section, Carried: carried,
		Host: t.a.group.all.Host(), Took: took,
	}
}

// assemble adds the leaders' files and sections to m.
func assemble(m *format.Manifest, messages [][]byte) (summary stage.Summary, _ error) {
	var files []int // those that the current section refers to, the new one first
	for i, message := range messages {
		var r report
		if err := json.Unmarshal(message, &r); err != nil {
			return summary, err
		}
		if r.Err != nil {
			return summary, r.Err
		}
		if i == 0 || !r.Sealed.Shared {
			files = nil
			summary.Files++
			for _, f := range append([]format.File{{Name: r.Sealed.Name, Size: r.Sealed.Size, Generation: m.Sequence}}, r.Carried...) {
				files = append(files, len(m.Files))
				m.Files = append(m.Files, f)
			}
		}
		r.Section.File, r.Section.Offset, r.Section.Files = files[0], r.Sealed.Index, files
		m.Index = append(m.Index, r.Section)
		if r.Took > summary.Took {
			summary.Slowest, summary.Took = r.Host, r.Took
		}
	}
	return summary, nil
}
