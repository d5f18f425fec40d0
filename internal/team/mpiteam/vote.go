package mpiteam

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ckpt-go/ckpt/mpi"
)

// errGarbled is deliberately no ErrCorrupt, which would condemn a sound checkpoint.
var errGarbled = errors.New("data was damaged in transit between ranks: the network, the memory or MPI is at fault, not the store")

// A fault says which check has failed, and where. Zero is none.
type fault int64

// The things that can arrive damaged, in the low byte of a fault.
const (
	badVote fault = iota + 1
	badReduction
	badBroadcast
	badMessage
)

// at adds the rank that has received the damage, as the program numbers it.
func (f fault) at(rank int) fault { return f | fault(rank)<<8 }

func (f fault) err() error {
	switch rank := f >> 8; f & 0xff {
	case badBroadcast:
		return fmt.Errorf("a broadcast fails its checksum on rank %d: %w", rank, errGarbled)
	case badMessage:
		return fmt.Errorf("a message fails its checksum on rank %d: %w", rank, errGarbled)
	}
	return fmt.Errorf("a reduction is inconsistent: %w", errGarbled)
}

// maxVoted is the most values that a vote carries beside its fault.
// Most calls of a save move no more than that, and so need no second step.
const maxVoted = 63

// abstentions returns n values that yield to those of any other rank.
func abstentions(n int) []int64 { return slices.Repeat([]int64{math.MinInt64}, n) }

// A vote finds the highest of each of a few values, and of the ranks' faults. All
// votes have one size, so any two can meet, whichever calls the ranks are in.
//
// No later step could make the ranks agree that a vote was damaged. So it travels
// in three copies, of which any two settle it.
type vote struct {
	request *mpi.Request
	copies  []int64
}

func startVote(comm *mpi.Comm, f fault, values []int64) (*vote, error) {
	if len(values) > maxVoted {
		return nil, fmt.Errorf("a vote takes %d values, not %d", maxVoted, len(values))
	}
	ballot := abstentions(1 + maxVoted)
	ballot[0] = int64(f)
	copy(ballot[1:], values)
	v := &vote{copies: slices.Repeat(ballot, 3)}
	var err error
	v.request, err = mpi.Iallreduce(comm, v.copies, mpi.Max)
	return v, err
}

// count waits for the vote. Unless there is a fault, it stores the results in values.
func (v *vote) count(values []int64) (fault, error) {
	if err := v.request.Wait(); err != nil {
		return 0, err
	}
	const n = 1 + maxVoted
	result, second, third := v.copies[:n], v.copies[n:2*n], v.copies[2*n:]
	if slices.Equal(second, third) {
		result = second
	} else if !slices.Equal(result, second) && !slices.Equal(result, third) {
		return badVote, nil
	}
	if result[0] == 0 {
		copy(values, result[1:])
	}
	return fault(result[0]), nil
}
