package shuffle

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
)

// An Ask is the ids or keys that one rank wants of a variable.
type Ask struct {
	IDs []int64
	// Partial allows stored ids that no rank asks for. It is the same on every rank.
	Partial bool
}

// A join brings stored values to the ranks that ask for their ids. The rank that
// reads a value sends it to the id's directory rank, which forwards it to each asker.
type join struct {
	*Reader
	ask    Ask
	noun   string // what errors call an id
	stored List   // the ids
	size   int    // of a stored value
	into   Target

	found          int
	unasked, twice []int64 // the least such id, if there is one
}

// held is the values that a directory rank has yet to forward, and their askers.
type held struct {
	askers []asker
	values []byte
	passes []pass
}

// A pass is a held value on its way to one asker.
type pass struct {
	value int
	asker asker
}

// run joins all stored ids, one batch after another. It reads the list beside along with the
// ids, and values turns a batch of that list's elements into the values of the batch's ids.
func (j *join) run(asked []int64, beside List, values func([]byte) []byte) error {
	return j.runOn(asked, func(batch int) error {
		return j.scan([]List{j.stored, beside}, batch, func(_, _ int, rows [][]byte) error {
			return j.relay(viewAs[int64](rows[0]), values(rows[1]))
		})
	})
}

// runOn joins the stored ids that feed passes to relay, at most batch at a time on each rank.
func (j *join) runOn(asked []int64, feed func(batch int) error) error {
	err := j.buildDirectory(j.ask.IDs, asked)
	if err == nil {
		j.directory.found ^= parity
		room := min(j.batch(8+j.size), j.stored.Len)
		j.askers, j.values = resize(j.askers, room), resize(j.values, room*j.size)
		// What the busiest directory rank gets from all ranks together must fit one batch.
		err = feed(max(1, int(float64(j.batch(8+j.size))*15/16/j.directory.skew)))
	}
	if err == nil {
		err = j.checkMatches()
	}
	if err != nil {
		j.Close() // The directory's parity bits are in no known state.
		return err
	}
	if j.directory.repeated != nil {
		for i, earlier := range repeats(j.ask.IDs) {
			move(j.into.Data[i*j.into.Size:], j.into.Data[earlier*j.into.Size:][:j.into.Size])
		}
	}
	return nil
}

// relay takes a batch of values to their directory ranks, and on to their askers.
func (j *join) relay(ids []int64, values []byte) error {
	j.directory.address(&j.router, ids)
	j.arrangePairs(ids, values, j.size)
	j.askers, j.values = j.askers[:0], j.values[:0]
	if err := j.deliver(j.hold); err != nil {
		return err
	}
	next := 0
	return j.rounds(func() bool {
		next = j.arrangePasses(next)
		return next < len(j.askers)
	}, j.accept)
}

// hold keeps the values that some rank asks for.
func (j *join) hold(_ int, records []byte) {
	t, size, n := &j.directory.table, j.size, len(records)/(8+j.size)
	j.askers, j.values = slices.Grow(j.askers, n), slices.Grow(j.values, n*size)
	prefetched(t.buckets, records, 8+size, func(records []byte, places []int) {
		kept, askers, values := len(j.askers), j.askers[:cap(j.askers)], j.values[:cap(j.values)]
		for i, at := range places {
			record := records[i*(8+size) : (i+1)*(8+size)]
			switch s := t.find(getInt(record), at); {
			case s.asker == 0:
				j.unasked = keepLeast(j.unasked, getInt(record))
			case s.asker&parity == t.found:
				j.twice = keepLeast(j.twice, s.id)
			default:
				s.asker ^= parity
				askers[kept] = s.asker
				move(values[kept*size:], record[8:])
				kept++
			}
		}
		j.found += kept - len(j.askers)
		j.askers, j.values = askers[:kept], values[:kept*size]
	})
}

// keepLeast returns a slice that holds only the lesser of id and any id in least.
func keepLeast(least []int64, id int64) []int64 {
	if len(least) == 0 || id < least[0] {
		return append(least[:0], id)
	}
	return least
}

// arrangePasses addresses a batch of held values, from next on, to their askers.
// It returns the first that still has askers left.
func (j *join) arrangePasses(next int) int {
	t, batch := &j.directory.table, j.batch(8+j.size)
	if t.links == 0 { // each value has one asker
		askers := j.askers[next:min(next+batch, len(j.askers))]
		to := resize(j.to, len(askers))
		for i, c := range askers {
			to[i] = c.rank()
		}
		j.to = to
		j.arrangePairs(viewAs[int64](elem.Bytes(askers)), j.values[next*j.size:], j.size)
		return next + len(askers)
	}
	to, passes := j.to[:0], resize(j.passes, min(batch, len(j.askers)+t.links))[:0]
	for next < len(j.askers) && len(to) < batch {
		first, rest := t.pop(j.askers[next])
		to, passes = append(to, first.rank()), append(passes, pass{next, first})
		j.askers[next] = rest
		if rest == 0 {
			next++
		}
	}
	j.to, j.passes = to, passes
	out, values, size := j.arrange(8+j.size), j.values, j.size
	for i, rank := range to {
		record := out.take(rank, 8+size)
		putInt(record, int64(passes[i].asker))
		move(record[8:], values[passes[i].value*size:][:size])
	}
	return next
}

// accept stores records, each of which is an asker and a value.
func (j *join) accept(_ int, records []byte) {
	if j.size == 8 && j.into.Convert == nil {
		// The shorter the loop, the more of its cache misses overlap.
		dst := viewAs[int64](j.into.Data)
		for _, p := range viewAs[pair](records) {
			dst[asker(p.number).index()] = p.value
		}
		return
	}
	for size := 8 + j.size; len(records) > 0; records = records[size:] {
		j.into.put(asker(getInt(records)).index(), records[8:size])
	}
}

// checkMatches reports ids that were not matched exactly once. It reports an absent id before
// one that no rank asks for, since a wrong id causes both.
func (j *join) checkMatches() error {
	var err error
	switch t := &j.directory.table; {
	case j.twice != nil:
		err = errs.Corrupt("variable %q: %s %d is stored twice", j.stored.Name, j.noun, j.twice[0])
	case j.found < t.distinct:
		s := t.leastMissing()
		first, _ := t.pop(s.asker)
		err = errs.Mismatch("variable %q: rank %d asks for %s %d, which is not among the %d saved", j.stored.Name, first.rank(), j.noun, s.id, j.stored.Len)
	}
	if err = team.Agree(j.team, err); err != nil || j.ask.Partial {
		return err
	}
	if j.unasked != nil {
		err = errs.Mismatch("variable %q: no rank asks for the stored %s %d; mark it Partial to leave it out", j.stored.Name, j.noun, j.unasked[0])
	}
	return team.Agree(j.team, err)
}
