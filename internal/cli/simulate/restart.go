package simulate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// A mailbox stands in for one exchange between the ranks.
type mailbox struct {
	inboxes  [][]byte // each a series of sender, length and message
	messages []int    // sent and received, by rank
	bytes    []int    // received
}

func newMailbox(ranks int) *mailbox {
	return &mailbox{make([][]byte, ranks), make([]int, ranks), make([]int, ranks)}
}

// send counts a rank's messages, and keeps those whose receiver keep accepts.
func (p *mailbox) send(from int, out team.Outbox, keep func(to int) bool) {
	p.messages[from] += len(out)
	for to, message := range out {
		p.messages[to]++
		p.bytes[to] += len(message)
		if keep == nil || keep(to) {
			p.inboxes[to] = append(format.AppendInt(format.AppendInt(p.inboxes[to], from), len(message)), message...)
		}
	}
}

func (p *mailbox) each(rank int, receive func(from int, message []byte) error) (err error) {
	for r := format.NewReader(p.inboxes[rank]); r.More(); {
		from := r.Int()
		err = cmp.Or(err, receive(from, r.Bytes(r.Int())))
	}
	return err
}

func (p *mailbox) most() int { return p.messages[busiest(p.messages)] }

// A restart has the state of all its ranks, and their first error.
type restart struct {
	*simulation
	m      *format.Manifest
	src    *fetch.Source
	census fetch.Census
	first  []int // for each section, the blocks before it
	err    error
}

// load returns the chunks in a rank's part of the index.
func (r *restart) load(rank int) (chunks []format.Chunk) {
	for i := max(0, rank*r.Ranks/r.Readers/r.m.Index[0].Ranks); i < len(r.first) && r.first[i] < (rank+1)*r.Ranks/r.Readers; i++ {
		lo, hi := fetch.BlockRange(r.first[i], r.m.Index[i].Ranks, r.Ranks, rank, r.Readers)
		r.err = cmp.Or(r.err, r.src.ReadBlocks(i, lo, hi, func(some []format.Chunk) error {
			chunks = append(chunks, some...)
			return nil
		}))
	}
	return chunks
}

func (r *restart) wants(rank int) []fetch.Want {
	wants, box := make([]fetch.Want, r.Vars), layout.Split(r.shape, r.Readers, rank)
	for v := range wants {
		wants[v] = fetch.Want{Array: v, Box: box}
	}
	return wants
}

// match does the work of a directory rank, and returns the tasks that it gives out.
func (r *restart) match(rank int, chunks, wants *mailbox) team.Outbox {
	if chunks.bytes[rank] == 0 {
		return nil
	}
	d := fetch.NewDirectory(r.arrays, r.census, r.Readers)
	m := d.NewMatch()
	r.err = cmp.Or(r.err, chunks.each(rank, d.Add), wants.each(rank, m.Add))
	r.err = cmp.Or(r.err, m.CheckWanted(slices.Repeat([]bool{true}, len(r.arrays))))
	return m.Assign(nil)
}

func (s *simulation) restart(progress func(string)) error {
	r := &restart{simulation: s}
	opening := measure("every rank decodes the manifest", 0, func() { r.m, r.err = format.DecodeManifest(s.manifest, "manifest") })
	if r.err != nil {
		return r.err
	}
	r.src = &fetch.Source{FS: s.files, Manifest: r.m}
	blocks := 0
	for _, section := range r.m.Index {
		r.first, blocks = append(r.first, blocks), blocks+section.Ranks
	}
	progress("counting the chunks")
	r.census = fetch.Count(r.arrays, nil)
	loads := make([]int, r.Readers)
	for rank := range loads {
		chunks := r.load(rank)
		own := fetch.Count(r.arrays, chunks)
		for i := range own.Totals {
			r.census.Totals[i] += own.Totals[i]
		}
		for i := range own.Extents {
			r.census.Extents[i] = max(r.census.Extents[i], own.Extents[i])
		}
		loads[rank] = len(chunks)
	}
	progress("sending chunks and wants to their directory ranks")
	d, chunks, wants := fetch.NewDirectory(r.arrays, r.census, r.Readers), newMailbox(r.Readers), newMailbox(r.Readers)
	for rank := range r.Readers {
		chunks.send(rank, d.Route(r.load(rank)), nil)
		wants.send(rank, d.Ask(r.wants(rank)), nil)
	}
	progress("matching them")
	tasks, pieces := r.assign(d, chunks, wants)
	directoryRank, reader := busiest(chunks.bytes), busiest(tasks.bytes)
	// The busiest reader's tasks are made again, since all would not fit in memory.
	again := newMailbox(r.Readers)
	for from := range d.Ask(r.wants(reader)) {
		again.send(from, r.match(from, chunks, wants), func(to int) bool { return to == reader })
	}
	s.Restart = []Phase{
		opening,
		measure("a rank loads and routes its part of the index", chunks.most(), func() {
			own := r.load(busiest(loads))
			fetch.Count(r.arrays, own)
			fetch.NewDirectory(r.arrays, r.census, r.Readers).Route(own)
		}),
		measure("a rank asks for its boxes", wants.most(), func() { d.Ask(r.wants(busiest(wants.messages))) }),
		measure("a directory rank matches them", tasks.most(), func() { r.match(directoryRank, chunks, wants) }),
		measure("a reader takes its tasks and sends pieces", pieces.messages[busiest(pieces.messages)], func() {
			plan := d.NewPlan()
			r.err = cmp.Or(r.err, again.each(reader, plan.Add))
			plan.Tasks()
		}),
	}
	return cmp.Or(r.err, r.checkDelivered(pieces.cells))
}

// deliveries count the pieces of chunks that ranks send each other.
type deliveries struct{ messages, cells []int }

func (r *restart) assign(d *fetch.Directory, chunks, wants *mailbox) (*mailbox, deliveries) {
	tasks, pieces := newMailbox(r.Readers), deliveries{make([]int, r.Readers), make([]int, r.Readers)}
	for directoryRank := range r.Readers {
		out := r.match(directoryRank, chunks, wants)
		tasks.send(directoryRank, out, func(int) bool { return false })
		for reader, message := range out {
			plan := d.NewPlan()
			r.err = cmp.Or(r.err, plan.Add(directoryRank, message))
			for _, t := range plan.Tasks() {
				for p := range t.Pieces() {
					pieces.cells[p.Rank] += p.Box.Len()
					if p.Rank != reader {
						pieces.messages[reader]++
						pieces.messages[p.Rank]++
					}
				}
			}
		}
	}
	return tasks, pieces
}

func (r *restart) checkDelivered(cells []int) error {
	for rank, got := range cells {
		if want := r.Vars * layout.Split(r.shape, r.Readers, rank).Len(); got != want {
			return fmt.Errorf("rank %d would get %d of its %d cells", rank, got, want)
		}
	}
	return nil
}
