package shuffle

import (
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/team"
)

// An Ask is the ids or keys that one rank wants of a variable.
type Ask struct {
	IDs []int64
	// Partial lets stored ones go unclaimed. It is the same on every rank.
	Partial bool
}

// Keyed fills into with the value of each id asked for. The two lists are
// equally long.
func (r *Reader) Keyed(ids, values List, ask Ask, into Target) error {
	asked, err := allgather(r.team, int64(len(ask.IDs)))
	if err != nil {
		return err
	}
	first, inOrder, err := r.inOrder(ids, ask.IDs, asked)
	switch {
	case err != nil:
		return err
	case inOrder && len(ask.IDs) == 0:
		return r.source.Read(nil, nil)
	case inOrder:
		return r.source.Read([]fetch.Want{into.Want(values, first)}, nil)
	}
	j := join{Reader: r, ask: ask, noun: "id", stored: ids, size: values.Size, into: into}
	return j.run(asked, values, func(stored []byte) []byte { return stored })
}

// inOrder reports whether the ranks' ids, end to end, are the stored list, as
// on an unchanged partition. The caller's then start at first.
func (r *Reader) inOrder(stored List, ids, asked []int64) (first int, _ bool, _ error) {
	total := 0
	for rank, n := range asked {
		if rank == r.team.Rank() {
			first = total
		}
		total += int(n)
	}
	if total != stored.Len {
		return 0, false, nil
	}
	// A short look at the start settles most cases that are not.
	for done, step, most := 0, 1024, int(slices.Max(asked)); done < most; done, step = done+step, r.window/8 {
		lo, hi := min(done, len(ids)), min(done+step, len(ids))
		windows, err := r.read(first+lo, first+hi, stored)
		if err != nil {
			return 0, false, err
		}
		if differ, err := anyRank(r.team, string(windows[0]) != string(bytesOf(ids[lo:hi]))); err != nil || differ {
			return 0, false, err
		}
	}
	return first, true, nil
}

// A join brings stored values to the ranks that ask for their ids. The rank that
// reads a value sends it to the id's home, which passes it on to each asker.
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

// held is what a home has until it has passed it on.
type held struct {
	claims []claim
	values []byte
	passes []pass
}

// A pass is a held value on its way to one asker.
type pass struct {
	value int
	claim claim
}

// run joins all stored ids. Values returns theirs, for one batch after another,
// given their elements of the list beside.
func (j *join) run(asked []int64, beside List, values func([]byte) []byte) error {
	err := j.enlist(j.ask.IDs, asked)
	if err == nil {
		j.directory.found ^= parity
		room := min(j.batch(8+j.size), j.stored.Len)
		j.claims, j.values = resize(j.claims, room), resize(j.values, room*j.size)
		// What the largest home gets from all ranks together must be one batch.
		batch := max(1, int(float64(j.batch(8+j.size))*15/16/j.directory.skew))
		err = j.scan([]List{j.stored, beside}, batch, func(_, _ int, rows [][]byte) error {
			return j.relay(viewAs[int64](rows[0]), values(rows[1]))
		})
	}
	if err == nil {
		err = j.verdict()
	}
	if err != nil {
		j.Close() // its parities are mixed
		return err
	}
	if j.directory.repeated != nil {
		for i, earlier := range repeats(j.ask.IDs) {
			move(j.into.Data[i*j.into.Size:], j.into.Data[earlier*j.into.Size:][:j.into.Size])
		}
	}
	return nil
}

// relay takes a batch of values to their homes, and on to their askers.
func (j *join) relay(ids []int64, values []byte) error {
	j.directory.address(&j.post, ids)
	j.arrangePairs(ids, values, j.size)
	j.claims, j.values = j.claims[:0], j.values[:0]
	if err := j.deliver(j.hold); err != nil {
		return err
	}
	next := 0
	return j.rounds(func() bool {
		next = j.arrangePasses(next)
		return next < len(j.claims)
	}, j.accept)
}

// hold keeps the values that some rank asks for.
func (j *join) hold(_ int, records []byte) {
	t, size, n := &j.directory.table, j.size, len(records)/(8+j.size)
	j.claims, j.values = slices.Grow(j.claims, n), slices.Grow(j.values, n*size)
	prefetched(t.buckets, records, 8+size, func(records []byte, places []int) {
		kept, claims, values := len(j.claims), j.claims[:cap(j.claims)], j.values[:cap(j.values)]
		for i, at := range places {
			record := records[i*(8+size) : (i+1)*(8+size)]
			switch s := t.find(getInt(record), at); {
			case s.claim == 0:
				j.unasked = keepLeast(j.unasked, getInt(record))
			case s.claim&parity == t.found:
				j.twice = keepLeast(j.twice, s.id)
			default:
				s.claim ^= parity
				claims[kept] = s.claim
				move(values[kept*size:], record[8:])
				kept++
			}
		}
		j.found += kept - len(j.claims)
		j.claims, j.values = claims[:kept], values[:kept*size]
	})
}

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
		claims := j.claims[next:min(next+batch, len(j.claims))]
		to := resize(j.to, len(claims))
		for i, c := range claims {
			to[i] = c.rank()
		}
		j.to = to
		j.arrangePairs(viewAs[int64](bytesOf(claims)), j.values[next*j.size:], j.size)
		return next + len(claims)
	}
	to, passes := j.to[:0], resize(j.passes, min(batch, len(j.claims)+t.links))[:0]
	for next < len(j.claims) && len(to) < batch {
		first, rest := t.pop(j.claims[next])
		to, passes = append(to, first.rank()), append(passes, pass{next, first})
		j.claims[next] = rest
		if rest == 0 {
			next++
		}
	}
	j.to, j.passes = to, passes
	out, values, size := j.arrange(8+j.size), j.values, j.size
	for i, rank := range to {
		record := out.take(rank, 8+size)
		putInt(record, int64(passes[i].claim))
		move(record[8:], values[passes[i].value*size:][:size])
	}
	return next
}

// accept stores records, each a claim and a value.
func (j *join) accept(_ int, records []byte) {
	if j.size == 8 && j.into.Convert == nil {
		// The shorter the loop, the more of its cache misses overlap.
		dst := viewAs[int64](j.into.Data)
		for _, p := range viewAs[pair](records) {
			dst[claim(p.number).index()] = p.value
		}
		return
	}
	for size := 8 + j.size; len(records) > 0; records = records[size:] {
		j.into.put(claim(getInt(records)).index(), records[8:size])
	}
}

// verdict reports ids that were not matched once. An absent id comes before an
// unclaimed one, since a wrong id causes both.
func (j *join) verdict() error {
	var err error
	switch t := &j.directory.table; {
	case j.twice != nil:
		err = errs.Corrupt("variable %q: %s %d is stored twice", j.stored.Name, j.noun, j.twice[0])
	case j.found < t.distinct:
		s := t.leastMissing()
		first, _ := t.pop(s.claim)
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
