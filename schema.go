package ckpt

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/wire"
	"github.com/ckpt-go/ckpt/layout"
)

// agreeOnShares checks that all ranks save the same step and variables. It
// returns the caller's shares along with empty ones for the Arrays that only
// other ranks pass. It is collective, and err is how the caller fared so far.
func agreeOnShares(t team.Team, step int, shares []share, err error) ([]share, error) {
	digest := digestOf(shares)
	same, err := team.AgreeOn(t, err, int64(step), int64(digest.Hi), int64(digest.Lo))
	if err == nil && !same {
		shares, err = reconcile(t, step, shares)
	}
	if err == nil && len(shares) > layout.MaxArrays {
		err = fmt.Errorf("%d stored arrays exceed the limit of %d", len(shares), layout.MaxArrays)
	}
	return shares, err
}

func digestOf(shares []share) xxh3.Uint128 {
	types := map[*layout.Type][]byte{}
	var text []byte
	flags := map[bool]byte{true: 1}
	for i := range shares {
		sh := &shares[i]
		if types[sh.Type] == nil {
			types[sh.Type], _ = json.Marshal(sh.Type)
		}
		for _, s := range [...]string{sh.Name, string(sh.Kind), string(sh.Part), sh.Form} {
			text = append(append(text, s...), 0)
		}
		text = append(append(text, types[sh.Type]...), flags[sh.Sparse], flags[sh.Rounded], byte(len(sh.Shape)))
		for _, n := range sh.Shape {
			text = wire.AppendInt(text, n)
		}
		text = append(text, sh.Digest[:]...)
	}
	return xxh3.Hash128(text)
}

// reconcile finds how the ranks differ. The one with the most variables is the
// reference, so that few are left to gather.
func reconcile(t team.Team, step int, shares []share) ([]share, error) {
	richest := []int64{int64(len(shares))<<32 | int64(math.MaxInt32-t.Rank())}
	if err := t.Allreduce(richest, team.Max); err != nil {
		return nil, err
	}
	root := math.MaxInt32 - int(int32(richest[0]))
	type reference struct {
		Step   int
		Shares []share
	}
	ref, err := team.Announce(t, root, reference{step, shares}, nil)
	if err != nil {
		return nil, err
	}
	where := fmt.Sprint("rank ", root)
	shares, extra, err := union(shares, ref.Shares, where)
	for _, sh := range extra {
		if err == nil && sh.Kind != layout.KindArray {
			err = fmt.Errorf("%w: variable %q is passed here but not on %s", ErrMismatch, sh.Name, where)
		}
	}
	if step != ref.Step {
		err = fmt.Errorf("%w: the step is %d here but %d on %s", ErrMismatch, step, ref.Step, where)
	}
	if err := team.Agree(t, err); err != nil {
		return nil, err
	}
	if extra, err = gatherShares(t, extra); err != nil {
		return nil, err
	}
	shares, _, err = union(shares, extra, "another rank")
	return shares, team.Agree(t, err)
}

// union adds to mine the Arrays that only theirs has, and returns those that
// only mine has too. Both are in order.
func union(mine, theirs []share, where string) (all, extra []share, _ error) {
	for _, other := range theirs {
		for ; len(mine) > 0 && compareShares(mine[0], other) < 0; mine = mine[1:] {
			all, extra = append(all, mine[0]), append(extra, mine[0])
		}
		if len(mine) == 0 || compareShares(mine[0], other) > 0 {
			if other.Kind != layout.KindArray {
				return nil, nil, fmt.Errorf("%w: variable %q is passed on %s but not here", ErrMismatch, other.Name, where)
			}
			all = append(all, share{Array: other.Array})
			continue
		}
		switch sh := &mine[0]; {
		case !sh.agrees(&other):
			return nil, nil, fmt.Errorf("%w: variable %q is %v here but %v on %s", ErrMismatch, sh.Name, &sh.Array, &other.Array, where)
		case sh.Digest != other.Digest:
			return nil, nil, fmt.Errorf("%w: variable %q has another value here than on %s; use Local for a value of each rank", ErrMismatch, sh.Name, where)
		}
		all, mine = append(all, mine[0]), mine[1:]
	}
	return append(all, mine...), append(extra, mine...), nil
}

// gatherShares returns the descriptions that any rank passes, in order.
func gatherShares(t team.Team, shares []share) ([]share, error) {
	var message []byte
	if len(shares) > 0 {
		message, _ = json.Marshal(shares)
	}
	messages, err := team.Gather(t, message)
	if err != nil {
		return nil, err
	}
	return team.Decide(t, func() (all []share, _ error) {
		for _, message := range slices.DeleteFunc(messages, func(m []byte) bool { return m == nil }) {
			var some []share
			if err := json.Unmarshal(message, &some); err != nil {
				return nil, err
			}
			all = append(all, some...)
		}
		slices.SortStableFunc(all, compareShares)
		return slices.CompactFunc(all, func(a, b share) bool { return compareShares(a, b) == 0 }), nil
	})
}
