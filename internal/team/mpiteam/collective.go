package mpiteam

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpi"
)

// Bcast implements team.Team. Short data travels in the call's first vote.
func (t *member) Bcast(data []byte, root int) ([]byte, error) {
	const length, checksum, payload = 0, 1, 2
	const short = 8 * (maxVoted - payload)
	header := abstentions(maxVoted)
	if t.Rank() == root {
		header[length], header[checksum] = int64(len(data)), int64(xxh3.Hash(data))
		if len(data) <= short {
			copy(elem.Bytes(header[payload:]), data)
		}
	}
	check := func() fault {
		if int64(xxh3.Hash(data)) != header[checksum] {
			return badBroadcast.at(t.related.origin.Rank())
		}
		return 0
	}
	err := t.call("Bcast", header, func() (fault, error) {
		if header[length] <= short {
			data = elem.Bytes(header[payload:])[:header[length]]
			return check(), nil
		}
		if t.Rank() != root {
			data = make([]byte, header[length])
		}
		if err := mpi.Bcast(t.comm, data, root); err != nil {
			return 0, err
		}
		return t.verdict(check())
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// fitsVote reports whether one vote can carry so many values of each rank.
func (t *member) fitsVote(values int) bool { return values*t.Size() <= maxVoted }

// sumByVote returns the sums of values over the ranks below the given one. They must fit a vote.
func (t *member) sumByVote(name string, values []int64, below int) ([]int64, error) {
	all, sums := abstentions(len(values)*t.Size()), make([]int64, len(values))
	copy(all[t.Rank()*len(values):], values)
	if err := t.call(name, all, nil); err != nil {
		return sums, err
	}
	for i, v := range all[:below*len(values)] {
		sums[i%len(values)] += v
	}
	return sums, nil
}

var ops = [...]mpi.Op{team.Sum: mpi.Sum, team.Min: mpi.Min, team.Max: mpi.Max}

// Allreduce implements team.Team. No checksum survives a reduction, so values that do not fit
// a vote are reduced twice, and both results must be the same on all ranks.
func (t *member) Allreduce(values []int64, op team.Op) error {
	if op != team.Sum && len(values) <= maxVoted { // the first vote can do it
		if op == team.Min {
			invert(values)
			defer invert(values)
		}
		return t.call("Allreduce", values, nil)
	}
	if t.fitsVote(len(values)) {
		sums, err := t.sumByVote("Allreduce", values, t.Size())
		if err == nil {
			copy(values, sums)
		}
		return err
	}
	return t.call("Allreduce", nil, func() (fault, error) {
		twice := slices.Repeat(values, 2)
		if err := mpi.Allreduce(t.comm, twice, ops[op]); err != nil {
			return 0, err
		}
		encoded, _ := binary.Append(nil, binary.LittleEndian, twice[:len(values)]) // integers always encode
		sum := int64(xxh3.Hash(encoded))
		extremes := []int64{sum, ^sum}
		found, err := t.verdict(compareHalves(twice), extremes...)
		switch {
		case found != 0 || err != nil:
			return found, err
		case extremes[0] != ^extremes[1]:
			return badReduction, nil
		}
		copy(values, twice)
		return 0, nil
	})
}

// invert reverses the order of integers.
func invert(values []int64) {
	for i, v := range values {
		values[i] = ^v
	}
}

func compareHalves(twice []int64) fault {
	if half := len(twice) / 2; !slices.Equal(twice[:half], twice[half:]) {
		return badReduction
	}
	return 0
}

// Exscan implements team.Team. Like Allreduce, it does the work twice.
func (t *member) Exscan(values []int64) ([]int64, error) {
	if t.fitsVote(len(values)) {
		return t.sumByVote("Exscan", values, t.Rank())
	}
	var twice []int64
	err := t.call("Exscan", nil, func() (_ fault, err error) {
		if twice, err = mpi.Exscan(t.comm, slices.Repeat(values, 2)); err != nil {
			return 0, err
		}
		return t.verdict(compareHalves(twice))
	})
	if err != nil {
		return make([]int64, len(values)), err
	}
	return twice[:len(values)], nil
}

// StartMax implements team.Team, for as many values as a vote takes.
func (t *member) StartMax(values []int64) (func(wait bool) (bool, error), error) {
	v, err := t.enter(values)
	if err != nil {
		return nil, err
	}
	counted := false
	return func(wait bool) (bool, error) {
		if counted {
			return true, err
		}
		done, failure := v.request.Test()
		if !done && !wait {
			return false, nil
		}
		var found fault
		if failure == nil {
			defer t.watch("Iallreduce")()
			found, failure = v.count(values)
		}
		counted, err = true, t.leave(found, failure)
		return true, err
	}, nil
}
