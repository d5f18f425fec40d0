package aggregate

import (
	"cmp"
	"encoding/binary"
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
	Totals  totals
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
	own, references := t.count()
	err := team.Agree(g.all, t.err)
	if err == nil && len(references) > 0 {
		err = g.all.Allreduce(references, team.Sum)
	}
	var blocks [][]byte
	if err == nil {
		blocks, err = team.Gather(g.members, own.appendTo(block))
	}
	if err != nil {
		if t.out != nil {
			t.out.Abort()
		}
		return stage.Summary{}, err
	}
	carried := t.a.history.advance(&t.a.Attempt, t.chunks, references)
	if !g.Leads() {
		return stage.Summary{}, nil
	}
	message, _ := json.Marshal(t.seal(blocks, carried))
	messages, err := team.Gather(g.leaders, message)
	if err != nil || g.all.Rank() != 0 {
		return stage.Summary{}, err
	}
	summary, err := assemble(t.a.Manifest, messages)
	if out, ok := t.out.(stage.Annotator); ok && err == nil {
		out.Annotate(t.a.Manifest)
	}
	return summary, err
}

// Totals are sums of bytes over chunks. A member sends its own after its block of the index,
// which spares the job a reduction.
type totals struct {
	Raw, Stored, Written int64
	Version              int64 // the lowest format version that holds the chunks
}

func (t *totals) add(u totals) {
	t.Raw, t.Stored, t.Written = t.Raw+u.Raw, t.Stored+u.Stored, t.Written+u.Written
	t.Version = max(t.Version, u.Version)
}

func (t totals) appendTo(block []byte) []byte {
	message, _ := binary.Append(block, binary.LittleEndian, t) // Integers always encode.
	return message
}

// cutTotals is the inverse of totals.appendTo.
func cutTotals(message []byte) (block []byte, t totals) {
	end := len(message) - binary.Size(t)
	_, _ = binary.Decode(message[end:], binary.LittleEndian, &t)
	return message[:end], t
}

// count adds up the caller's chunks, and counts those that lie in each generation of the history.
func (t *transfer) count() (sum totals, references []int64) {
	m, generations := t.a.Manifest, t.a.history.positions()
	references = make([]int64, len(generations))
	for _, c := range t.chunks {
		sum.Raw += int64(c.Box.Len() * m.Arrays[c.Array].Type.Size)
		sum.Stored += int64(c.Length)
		sum.Version = max(sum.Version, int64(c.Codec.Version()))
		if c.File == m.Sequence {
			sum.Written += int64(c.Length)
		} else {
			references[generations[c.File]]++
		}
	}
	return sum, references
}

// seal finishes a leader's file with its members' blocks of the index.
func (t *transfer) seal(messages [][]byte, carried []format.File) report {
	began := time.Now()
	var sum totals
	blocks := make([][]byte, len(messages))
	for i, message := range messages {
		block, member := cutTotals(message)
		blocks[i] = block
		sum.add(member)
	}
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
		Err: team.Blame(t.a.group.all.Rank(), err), Sealed: sealed, Section: section, Carried: carried, Totals: sum,
		Host: t.a.group.all.Host(), Took: took,
	}
}

// assemble adds the leaders' files and sections to m.
func assemble(m *format.Manifest, messages [][]byte) (summary stage.Summary, _ error) {
	var sum totals
	var files []int // those that the current section refers to, the new one first
	var longest time.Duration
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
		sum.add(r.Totals)
		if r.Took > longest {
			summary.Slowest, longest = r.Host, r.Took
		}
	}
	m.Bytes, m.Stored, summary.Written = sum.Raw, sum.Stored, sum.Written
	m.Version = max(int(sum.Version), format.LeastVersion(m.Arrays))
	return summary, nil
}
