package shuffle

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/team"
)

// bookkeeping is roughly the memory, beyond its own bytes, that sending a record takes.
const bookkeeping = 20

// A router sends batches of records. It sorts a batch by rank into one buffer, so
// its memory does not depend on where the records go.
type router struct {
	team  team.Team
	limit int // bytes for a batch and its bookkeeping

	to     []int32 // the rank of each record, set by the caller
	starts []int   // where the records for each rank start in data, and the end
	next   []int
	data   []byte
	inbox  []byte
}

// batch returns how many records of a size fit the limit.
func (p *router) batch(size int) int { return max(1, p.limit/(size+bookkeeping)) }

// arrange makes room for the records in p.to, which the caller then writes.
func (p *router) arrange(size int) sorter {
	ranks := p.team.Size()
	// With few ranks, each increment would wait for the one before, so each rank has four counters.
	counts := resize(p.next, 4*ranks)
	clear(counts)
	for i, rank := range p.to {
		counts[4*int(rank)+i&3]++
	}
	p.starts = append(p.starts[:0], 0)
	for c := range slices.Chunk(counts, 4) {
		p.starts = append(p.starts, p.starts[len(p.starts)-1]+(c[0]+c[1]+c[2]+c[3])*size)
	}
	p.next, p.data = counts[:ranks], resize(p.data, len(p.to)*size)
	copy(p.next, p.starts)
	return sorter{p.data, p.next}
}

// A sorter hands out the memory of an arranged batch, record by record.
type sorter struct {
	data []byte
	next []int // by rank
}

// take returns the next size bytes of the message to a rank.
func (s *sorter) take(rank int32, size int) []byte {
	at := s.next[rank]
	s.next[rank] = at + size
	return s.data[at : at+size]
}

// A pair is a record whose value has eight bytes.
type pair struct{ number, value int64 }

// arrangePairs arranges and writes a record for each of p.to: a number, and a
// value of the given size.
func (p *router) arrangePairs(numbers []int64, values []byte, size int) {
	out, to := p.arrange(8+size), p.to
	if size != 8 {
		for i, rank := range to {
			record := out.take(rank, 8+size)
			putInt(record, numbers[i])
			copy(record[8:], values[i*size:][:size])
		}
		return
	}
	pairs, next, numbers, words := viewAs[pair](out.data), out.next, numbers[:len(to)], viewAs[int64](values)[:len(to)]
	for i, rank := range to {
		pairs[uint(next[rank])/16] = pair{numbers[i], words[i]}
		next[rank] += 16
	}
}

// deliver exchanges the arranged batches of all ranks. A rank that computes holds
// up the transfers of others, so receive gets messages after the exchange, as far
// as there is room to keep them.
func (p *router) deliver(receive func(from int, records []byte)) error {
	box := team.Outbox{}
	for rank := range p.team.Size() {
		if lo, hi := p.starts[rank], p.starts[rank+1]; lo < hi {
			box[rank] = p.data[lo:hi]
		}
	}
	kept, self := team.Outbox{}, p.team.Rank()
	if own, ok := box[self]; ok {
		kept[self] = own
		delete(box, self)
	}
	p.inbox = resize(p.inbox, min(len(p.data), p.limit/2))[:0]
	err := team.Deliver(p.team, box, func(from int, records []byte) {
		if start := len(p.inbox); start+len(records) <= cap(p.inbox) {
			p.inbox = append(p.inbox, records...)
			kept[from] = p.inbox[start:]
		} else {
			receive(from, records)
		}
	})
	for from, records := range kept {
		receive(from, records)
	}
	return err
}

// rounds delivers the batches that fill arranges, until no rank has more to send.
func (p *router) rounds(fill func() (more bool), receive func(from int, records []byte)) error {
	for {
		// Ranks meet once a round: they vote when they are about to wait for each other anyway.
		done, err := team.All(p.team, !fill())
		if err == nil {
			err = p.deliver(receive)
		}
		if err != nil || done {
			return err
		}
	}
}

// allgather returns the values of all ranks, in rank order.
func allgather(t team.Team, values ...int64) ([]int64, error) {
	all := make([]int64, len(values)*t.Size())
	copy(all[len(values)*t.Rank():], values)
	return all, t.Allreduce(all, team.Sum)
}
