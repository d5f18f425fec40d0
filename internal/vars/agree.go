package vars

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Parts is what the caller adds to a checkpoint, to each of its stored arrays.
type Parts struct{ all []contribution }

// Agree checks the variables, and that all ranks save the same step and variables.
// A rank gets an empty part of each Array that only other ranks pass. Agree is
// collective, and returns the same error on every rank.
func Agree(t team.Team, step int, list []Var) (*Parts, error) {
	all, err := contributionsOf(list)
	if err == nil {
		err = syncFiles(list)
	}
	digest := digestOf(all)
	same, err := team.AgreeOn(t, err, int64(step), int64(digest.Hi), int64(digest.Lo))
	if err == nil && !same {
		all, err = reconcile(t, step, all)
	}
	if err != nil {
		return nil, err
	}
	if len(all) > layout.MaxArrays {
		return nil, fmt.Errorf("%d stored arrays exceed the limit of %d", len(all), layout.MaxArrays)
	}
	return &Parts{all}, nil
}

// digestOf hashes all that the ranks must describe alike.
func digestOf(mine []contribution) xxh3.Uint128 {
	types := map[*layout.Type][]byte{}
	var text []byte
	flags := map[bool]byte{true: 1}
	for i := range mine {
		c := &mine[i]
		if types[c.Type] == nil {
			types[c.Type], _ = json.Marshal(c.Type)
		}
		for _, s := range [...]string{c.Name, string(c.Kind), string(c.Part), c.Form, c.Asked.String(), descriptionText(c.Description)} {
			text = append(append(text, s...), 0)
		}
		text = append(append(text, types[c.Type]...), flags[c.Sparse], flags[c.Rounded], byte(len(c.Shape)))
		for _, n := range c.Shape {
			text = format.AppendInt(text, n)
		}
		text = append(text, c.Digest[:]...)
	}
	return xxh3.Hash128(text)
}

// reconcile handles ranks that pass different variables. It adds the Arrays that
// only others pass, and reports any other difference. All ranks compare themselves
// with the one that has the most arrays, so that few are left to gather.
func reconcile(t team.Team, step int, mine []contribution) ([]contribution, error) {
	richest := []int64{int64(len(mine))<<32 | int64(math.MaxInt32-t.Rank())}
	if err := t.Allreduce(richest, team.Max); err != nil {
		return nil, err
	}
	root := math.MaxInt32 - int(int32(richest[0]))
	type reference struct {
		Step   int
		Arrays []contribution
	}
	ref, err := team.Announce(t, root, reference{step, mine}, nil)
	if err != nil {
		return nil, err
	}
	where := fmt.Sprint("rank ", root)
	mine, extra, err := union(mine, ref.Arrays, where)
	for _, c := range extra {
		if err == nil && c.Kind != layout.KindArray {
			err = errs.Mismatch("variable %q is passed here but not on %s", c.Name, where)
		}
	}
	if step != ref.Step {
		err = errs.Mismatch("the step is %d here but %d on %s", step, ref.Step, where)
	}
	if err := team.Agree(t, err); err != nil {
		return nil, err
	}
	extra, err = gatherDescriptions(t, extra)
	if err != nil {
		return nil, err
	}
	mine, _, err = union(mine, extra, "another rank")
	return mine, team.Agree(t, err)
}

// union merges two sorted lists. All is mine, plus an empty contribution to each
// Array that only theirs has. Extra is what only mine has. Errors say that theirs
// comes from where.
func union(mine, theirs []contribution, where string) (all, extra []contribution, _ error) {
	for _, other := range theirs {
		for ; len(mine) > 0 && byName(mine[0], other) < 0; mine = mine[1:] {
			all, extra = append(all, mine[0]), append(extra, mine[0])
		}
		if len(mine) == 0 || byName(mine[0], other) > 0 {
			if other.Kind != layout.KindArray {
				return nil, nil, errs.Mismatch("variable %q is passed on %s but not here", other.Name, where)
			}
			all = append(all, contribution{Array: other.Array, Asked: other.Asked})
			continue
		}
		switch c := &mine[0]; {
		case !c.agrees(&other):
			return nil, nil, errs.Mismatch("variable %q is %v here but %v on %s", c.Name, &c.Array, &other.Array, where)
		case c.Digest != other.Digest:
			return nil, nil, errs.Mismatch("variable %q has another value here than on %s; use Local for a value of each rank", c.Name, where)
		}
		if err := mine[0].checkDescribedAlike(&other, "on "+where); err != nil {
			return nil, nil, err
		}
		all, mine = append(all, mine[0]), mine[1:]
	}
	return append(all, mine...), append(extra, mine...), nil
}

// gatherDescriptions returns the arrays that any rank passes, sorted and without
// their contents. It is collective.
func gatherDescriptions(t team.Team, mine []contribution) ([]contribution, error) {
	all, err := team.Collect(t, mine...)
	slices.SortStableFunc(all, byName)
	return team.Announce(t, 0, slices.CompactFunc(all, func(a, b contribution) bool { return byName(a, b) == 0 }), err)
}
