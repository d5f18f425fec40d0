package shuffle

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/team"
)

// A Keyed is a variable that has one value for each id, and what the caller asks of it.
type Keyed struct {
	Keys, Values List // which are equally long
	Ask
	Into Target // for the value of each id asked for
}

// A lookup is a Keyed, and what the ranks together ask of it.
type lookup struct {
	Keyed
	first   int // the ids that the lower ranks ask for
	most    int // the most ids that a rank asks for, or would read
	inOrder bool
}

// A variable of which no rank handles more than fewIDs spends more time on the collectives
// of a join than on its ids.
const fewIDs = 4096

// Keyed reads variables, which are the same on every rank. The collectives that it takes
// grow with the bytes, and not with the number of variables.
func (r *Reader) Keyed(vars []Keyed) error {
	if len(vars) == 0 {
		return nil
	}
	all, err := r.survey(vars)
	if err == nil {
		err = r.checkOrder(all)
	}
	if err == nil {
		err = r.readInOrder(all)
	}
	var small []lookup
	for i := 0; i < len(all) && err == nil; i++ {
		switch l := all[i]; {
		case l.inOrder:
		case l.most <= fewIDs:
			small = append(small, l)
		default:
			err = r.joinOne(l.Keyed)
		}
	}
	slices.SortStableFunc(small, func(a, b lookup) int {
		return cmp.Or(cmp.Compare(bit(a.Partial), bit(b.Partial)), a.Values.Size-b.Values.Size)
	})
	for len(small) > 0 && err == nil {
		n, most := 1, small[0].most
		// A rank holds the ids and the tagged values twice: those that it reads, and those that it asks for.
		for ; n < len(small) && small[n].Partial == small[0].Partial && 2*(most+small[n].most)*(8+taggedSize(small[n])) <= r.window; n++ {
			most += small[n].most
		}
		small, err = small[n:], r.joinTogether(small[:n], most)
	}
	return err
}

// survey returns the lookups of vars. It takes those to be in order whose ids are as many as were stored.
func (r *Reader) survey(vars []Keyed) ([]lookup, error) {
	most := make([]int64, len(vars))
	for i := range vars {
		most[i] = int64(len(vars[i].IDs))
	}
	first, err := r.team.Exscan(slices.Clone(most))
	if err != nil {
		return nil, err
	}
	total := make([]int64, len(vars))
	if r.team.Rank() == r.team.Size()-1 {
		for i := range total {
			total[i] = first[i] + most[i]
		}
	}
	both := slices.Concat(most, total)
	if err := r.team.Allreduce(both, team.Max); err != nil {
		return nil, err
	}
	all := make([]lookup, len(vars))
	for i, v := range vars {
		all[i] = lookup{v, int(first[i]), max(int(both[i]), ceilDiv(v.Keys.Len, r.team.Size())), int(both[len(vars)+i]) == v.Keys.Len}
	}
	return all, nil
}

// checkOrder leaves a lookup in order only if the ranks' ids, end to end, are the stored list, as
// on an unchanged partition. Each round compares a window of ids, from any number of variables.
func (r *Reader) checkOrder(all []lookup) error {
	done := make([]int, len(all)) // the ids that each rank has compared, if it has so many
	for {
		var round []int
		var wants []fetch.Want
		var expected [][]int64
		room, size := r.window/8, 0
		for i := 0; i < len(all) && room > 0; i++ {
			l := &all[i]
			if !l.inOrder || done[i] == l.most {
				continue
			}
			step := min(l.most-done[i], room)
			if done[i] == 0 {
				step = min(step, 1024) // ids that are out of order mostly differ early
			}
			ids := l.IDs[min(done[i], len(l.IDs)):min(done[i]+step, len(l.IDs))]
			round, expected = append(round, i), append(expected, ids)
			done[i], room, size = done[i]+step, room-step, size+len(ids)
		}
		if round == nil {
			return nil
		}
		r.buffer = resize(r.buffer, size)
		rest := r.buffer
		for k, i := range round {
			n := len(expected[k])
			wants = append(wants, all[i].Keys.Want(elem.Bytes(rest[:n]), all[i].first+min(done[i], len(all[i].IDs))-n))
			rest = rest[n:]
		}
		if err := r.source.Read(wants, nil); err != nil {
			return err
		}
		same := make([]int64, len(round))
		for k := range round {
			same[k] = int64(bit(string(wants[k].Into.Data) == string(elem.Bytes(expected[k]))))
		}
		if err := r.team.Allreduce(same, team.Min); err != nil {
			return err
		}
		for k, i := range round {
			all[i].inOrder = same[k] == 1
		}
	}
}

// readInOrder reads the values of the lookups that are in order, straight into their memory.
func (r *Reader) readInOrder(all []lookup) error {
	if !slices.ContainsFunc(all, func(l lookup) bool { return l.inOrder }) {
		return nil
	}
	var wants []fetch.Want
	for i := range all {
		if l := &all[i]; l.inOrder && len(l.IDs) > 0 {
			wants = append(wants, l.Into.Want(l.Values, l.first))
		}
	}
	return r.source.Read(wants, nil)
}

// joinOne reads one variable by a join.
func (r *Reader) joinOne(v Keyed) error {
	asked, err := allgather(r.team, int64(len(v.IDs)))
	if err != nil {
		return err
	}
	j := join{Reader: r, ask: v.Ask, noun: "id", stored: v.Keys, size: v.Values.Size, into: v.Into}
	return j.run(asked, v.Values, func(stored []byte) []byte { return stored })
}

// taggedSize returns the bytes in the number of a variable and one of its values, in whole words.
func taggedSize(l lookup) int { return 8 + 8*ceilDiv(l.Values.Size, 8) }

// joinTogether reads variables by one join, in which no rank handles more than most ids. If
// that join fails, it reads them one by one, to tell whether the failure is true and to name it.
func (r *Reader) joinTogether(group []lookup, most int) error {
	if len(group) > 1 {
		if ok, err := r.joinSalted(group, most); err != nil || ok {
			return err
		}
	}
	for _, l := range group {
		if err := r.joinOne(l.Keyed); err != nil {
			return err
		}
	}
	return nil
}

// joinSalted joins variables, of which the last has the largest values, as if they were one.
// Their ids are salted, and each value is tagged with the number of its variable. A value that
// arrives with the right tag therefore has the right id, even if two salted ids have met.
func (r *Reader) joinSalted(group []lookup, most int) (ok bool, _ error) {
	size := taggedSize(group[len(group)-1])
	ids, values, err := r.readTagged(group, size)
	if err != nil {
		return false, err
	}
	j := join{Reader: r, ask: Ask{Partial: group[0].Partial}, size: size}
	for i, l := range group {
		j.ask.IDs, j.stored.Len = appendSalted(j.ask.IDs, l.IDs, i), j.stored.Len+l.Keys.Len
	}
	j.into = Target{Data: make([]byte, len(j.ask.IDs)*size), Size: size}
	asked, err := allgather(r.team, int64(len(j.ask.IDs)))
	if err != nil {
		return false, err
	}
	err = j.runOn(asked, func(batch int) (err error) {
		for done := 0; done < most && err == nil; done += batch {
			lo, hi := min(done, len(ids)), min(done+batch, len(ids))
			err = j.relay(ids[lo:hi], values[lo*size:hi*size])
		}
		return err
	})
	if errors.Is(err, errs.ErrMismatch) || errors.Is(err, errs.ErrCorrupt) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	ok, rest := true, j.into.Data
	for i := range group {
		l := &group[i]
		for k := 0; k < len(l.IDs) && ok; k, rest = k+1, rest[size:] {
			ok = getInt(rest) == int64(i)
			if ok {
				l.Into.put(k, rest[8:][:l.Values.Size])
			}
		}
	}
	return team.All(r.team, ok)
}

// readTagged returns an even part of each variable: the salted ids, and the tagged values of the given size.
func (r *Reader) readTagged(group []lookup, size int) (ids []int64, values []byte, _ error) {
	wants, count := make([]fetch.Want, 0, 2*len(group)), 0
	for _, l := range group {
		lo, hi := team.Part(l.Keys.Len, r.team.Size(), r.team.Rank())
		wants = append(wants, l.Keys.Want(elem.Bytes(make([]int64, hi-lo)), lo), l.Values.Want(make([]byte, (hi-lo)*l.Values.Size), lo))
		count += hi - lo
	}
	if err := r.source.Read(wants, nil); err != nil {
		return nil, nil, err
	}
	ids, values = make([]int64, 0, count), make([]byte, count*size)
	rest := values
	for i, l := range group {
		ids = appendSalted(ids, viewAs[int64](wants[2*i].Into.Data), i)
		for value := range slices.Chunk(wants[2*i+1].Into.Data, l.Values.Size) {
			putInt(rest, int64(i))
			move(rest[8:], value)
			rest = rest[size:]
		}
	}
	return ids, values, nil
}
