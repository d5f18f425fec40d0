package mpiteam

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/mpi"
)

func (t *member) Bcast(data []byte, root int) ([]byte, error) {
	const length, checksum = 0, 1
	header := []int64{length: math.MinInt64, checksum: math.MinInt64}
	if t.Rank() == root {
		header[length], header[checksum] = int64(len(data)), int64(xxh3.Hash(data))
	}
	err := t.call("Bcast", header, func() (found fault, _ error) {
		if t.Rank() != root {
			data = make([]byte, header[length])
		}
		if err := mpi.Bcast(t.comm, data, root); err != nil {
			return 0, err
		}
		if t.Rank() != root && int64(xxh3.Hash(data)) != header[checksum] {
			found = badBroadcast.at(t.related.origin.Rank())
		}
		return t.verdict(found)
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

var ops = [...]mpi.Op{team.Sum: mpi.Sum, team.Min: mpi.Min, team.Max: mpi.Max}

// Allreduce implements team.Team. No checksum survives a reduction, so values are
// reduced twice, and both results must be the same on all ranks.
func (t *member) Allreduce(values []int64, op team.Op) error {
	if op != team.Sum && len(values) <= maxVoted { // the first vote can do it
		if op == team.Min {
			invert(values)
			defer invert(values)
		}
		return t.call("Allreduce", values, nil)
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
