package stage

import (
	"cmp"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A Transfer is an attempt whose data is staged, and on its way to the disk.
type Transfer struct {
	a       *Attempt
	out     Output // nil on all but leaders
	written chan struct{}

	// These are valid once written is closed.
	chunks []format.Chunk
	err    error
	took   time.Duration
}

// Start runs produce, which fills the caller's stream and may call MPI, while
// the leader drains into out. Other ranks pass nil for out. Every rank of the
// group calls Start, after Reserve; it returns when produce has.
func (a *Attempt) Start(out Output, produce func(*Stream) error) *Transfer {
	t := &Transfer{a: a, out: out, written: make(chan struct{})}
	began := time.Now()
	staged, drained := make(chan struct{}), make(chan error, 1)
	go func() {
		select {
		case <-staged:
		case <-time.After(a.headStart):
		}
		drained <- t.drain()
	}()
	s := newStream(a)
	fill := sync.OnceValue(func() error {
		defer close(staged)
		return produce(s)
	})
	if !a.Detached {
		_ = fill() // the transfer reports it
	}
	go func() {
		err := fill()
		chunks, closeErr := s.close()
		t.chunks, t.err = chunks, cmp.Or(err, closeErr, <-drained)
		t.took = time.Since(began)
		close(t.written)
	}()
	return t
}

// Run is Start for an output that calls MPI: out drains on the caller's
// goroutine, and produce must not call MPI. It returns when both have.
func (a *Attempt) Run(out Output, produce func(*Stream) error) *Transfer {
	t := &Transfer{a: a, out: out, written: make(chan struct{})}
	began := time.Now()
	produced := make(chan error)
	go func() {
		s := newStream(a)
		err := produce(s)
		chunks, closeErr := s.close()
		t.chunks = chunks
		produced <- cmp.Or(err, closeErr)
	}()
	err := t.drain()
	t.err, t.took = cmp.Or(<-produced, err), time.Since(began)
	close(t.written)
	return t
}

func (t *Transfer) drain() error {
	if t.out == nil {
		return nil
	}
	defer t.a.Group.release()
	var deserted atomic.Bool
	if err := t.out.Drain(t.a.Group.segments(&deserted)); err != nil || !deserted.Load() {
		return err
	}
	return errDeserted
}

// Written is closed once the caller's part is written, or has failed. It is local.
func (t *Transfer) Written() <-chan struct{} { return t.written }

// A Summary tells how an attempt was written.
type Summary struct {
	Written int64 // bytes of chunks that were not found unchanged
	Files   int   // data files created
	// Slowest is the host whose leader took the longest to write, and Took how long.
	Slowest string
	Took    time.Duration
}

// A report is what a leader tells rank 0.
type report struct {
	Err     *team.Error `json:",omitempty"`
	Sealed  Sealed
	Section format.Section
	Carried []format.File `json:",omitempty"`
	Host    string
	Took    time.Duration
}

// Finish waits for the data, writes the index and makes the files durable. It
// completes the manifest and the summary on rank 0. It is collective, but only
// rank 0's error is the verdict: that rank commits or not, and tells the others.
func (t *Transfer) Finish() (Summary, error) {
	<-t.written
	g := t.a.Group
	block := format.EncodeBlock(t.chunks)
	if len(block) > format.MaxBlock {
		t.err = cmp.Or(t.err, fmt.Errorf("%d chunks on one rank exceed the limit of the index", len(t.chunks)))
	}
	totals, err := t.total()
	var blocks [][]byte
	if err == nil {
		blocks, err = team.Gather(g.Members, block)
	}
	if err != nil {
		if t.out != nil {
			t.out.Abort()
		}
		return Summary{}, err
	}
	carried := t.a.History.advance(t.a, t.chunks, totals.references)
	if !g.Leads() {
		return Summary{}, nil
	}
	message, _ := json.Marshal(t.seal(blocks, carried))
	messages, err := team.Gather(g.Leaders, message)
	if err != nil || g.All.Rank() != 0 {
		return Summary{}, err
	}
	t.a.Manifest.Bytes, t.a.Manifest.Stored = totals.raw, totals.stored
	summary, err := assemble(t.a.Manifest, messages)
	if out, ok := t.out.(Annotator); ok && err == nil {
		out.Annotate(t.a.Manifest)
	}
	summary.Written = totals.written
	return summary, err
}

type totals struct {
	raw, stored, written int64
	references           []int64 // to each generation of the history
}

// total adds up the chunks of all ranks, or returns an error that one has had.
func (t *Transfer) total() (totals, error) {
	const failures, raw, stored, written, references = 0, 1, 2, 3, 4
	m := t.a.Manifest
	generations := t.a.History.positions()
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
	err := t.a.Group.All.Allreduce(sums, team.Sum)
	if err == nil && sums[failures] > 0 {
		err = team.Agree(t.a.Group.All, t.err)
	}
	return totals{sums[raw], sums[stored], sums[written], sums[references:]}, err
}

func (t *Transfer) seal(blocks [][]byte, carried []format.File) report {
	began := time.Now()
	data, section := format.EncodeSection(blocks)
	sealed, err := t.out.Seal(data)
	if !sealed.Shared || t.a.Group.All.Rank() == 0 {
		t.a.History.own(format.File{Name: sealed.Name, Size: sealed.Size, Generation: t.a.Manifest.Sequence})
	}
	return report{
		Err: team.Blame(t.a.Group.All.Rank(), err), Sealed: sealed, Section: section, Carried: carried,
		Host: t.a.Group.All.Host(), Took: t.took + time.Since(began),
	}
}

// assemble adds the leaders' files and sections to m.
func assemble(m *format.Manifest, messages [][]byte) (summary Summary, _ error) {
	var files []int // of the current section, its new one first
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
