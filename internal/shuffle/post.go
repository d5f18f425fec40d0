package shuffle

import "github.com/ckpt-go/ckpt/internal/team"

// bookkeeping is about the bytes that a record costs beside itself on its way out.
const bookkeeping = 24

// A post sends batches of records. It sorts a batch by rank into one buffer, so
// its memory does not depend on where the records go.
type post struct {
	team  team.Team
	limit int // bytes for a batch and its bookkeeping

	to     []int32 // the rank of each record, set by the caller
	slots  []int32 // its place in data
	starts []int32 // the first slot of each rank, and the end
	data   []byte
	size   int // of a record
}

// batch returns how many records of a size fit the limit.
func (p *post) batch(size int) int { return max(1, p.limit/(size+bookkeeping)) }

// arrange makes room for the records in p.to, and returns the slot of each.
// Those for one rank keep their order.
func (p *post) arrange(size int) (slots []int32) {
	// Counts lie two places up, so that handing out slots leaves the starts behind.
	starts := resize(p.starts, p.team.Size()+2)
	clear(starts)
	for _, rank := range p.to {
		starts[rank+2]++
	}
	for i := 2; i < len(starts); i++ {
		starts[i] += starts[i-1]
	}
	slots = resize(p.slots, len(p.to))
	for i, rank := range p.to {
		slots[i] = starts[rank+1]
		starts[rank+1]++
	}
	p.slots, p.starts, p.size, p.data = slots, starts, size, resize(p.data, len(p.to)*size)
	return slots
}

// record returns the memory of a slot.
func (p *post) record(slot int32) []byte { return p.data[int(slot)*p.size:][:p.size] }

// deliver exchanges the arranged batches of all ranks.
func (p *post) deliver(receive func(from int, records []byte)) error {
	box := team.Outbox{}
	for rank := range p.team.Size() {
		if lo, hi := int(p.starts[rank]), int(p.starts[rank+1]); lo < hi {
			box[rank] = p.data[lo*p.size : hi*p.size]
		}
	}
	return team.Deliver(p.team, box, receive)
}

// rounds delivers the batches that fill arranges, until no rank has more.
func (p *post) rounds(fill func() (more bool), receive func(from int, records []byte)) error {
	for {
		more := fill()
		if err := p.deliver(receive); err != nil {
			return err
		}
		if more, err := anyRank(p.team, more); err != nil || !more {
			return err
		}
	}
}

// anyRank reports whether any rank passes true.
func anyRank(t team.Team, yes bool) (bool, error) {
	votes := []int64{0}
	if yes {
		votes[0] = 1
	}
	err := t.Allreduce(votes, team.Max)
	return votes[0] == 1, err
}

// allgather returns the values of all ranks, in rank order.
func allgather(t team.Team, values ...int64) ([]int64, error) {
	all := make([]int64, len(values)*t.Size())
	copy(all[len(values)*t.Rank():], values)
	return all, t.Allreduce(all, team.Sum)
}
