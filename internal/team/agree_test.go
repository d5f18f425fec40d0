package team_test

import (
	"errors"
	"fmt"
	"math"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
)

var three = simteam.Config{Hosts: simteam.Nodes(2, 1)}

func TestAgreeGivesEveryRankTheGravestError(t *testing.T) {
	for _, c := range []struct {
		errors []error // of each rank
		rank   int
	}{
		{[]error{nil, syscall.ENOSPC, syscall.EIO}, 1},
		{[]error{errs.ErrSkip, nil, errs.ErrCorrupt}, 2},
		{[]error{errs.ErrCorrupt, errs.ErrSkip, errs.ErrMismatch}, 2},
	} {
		simteam.Run(t, three, func(r *simteam.Rank) {
			err, want := team.Agree(r.World, c.errors[r.ID]), c.errors[c.rank]
			if !errors.Is(err, want) || err.Error() != fmt.Sprintf("rank %d: %v", c.rank, want) {
				r.Errorf("%v gives %v", c.errors, err)
			}
		})
	}
}

func TestOneRankThatDiffersIsNoticed(t *testing.T) {
	simteam.Run(t, three, func(r *simteam.Rank) {
		for odd := range 4 { // there is no rank 3
			value := int64(math.MinInt64)
			if r.ID == odd {
				value = math.MaxInt64
			}
			same, err := team.AgreeOn(r.World, nil, 7, value)
			r.Check(err)
			all, err := team.All(r.World, r.ID != odd)
			r.Check(err)
			if same != (odd == 3) || all != (odd == 3) {
				r.Errorf("when rank %d differs, AgreeOn gives %v and All gives %v", odd, same, all)
			}
		}
	})
}

func TestValueThatCannotTravelFailsEveryRank(t *testing.T) {
	simteam.Run(t, three, func(r *simteam.Rank) {
		if _, err := team.Decide(r.World, func() (float64, error) { return math.NaN(), nil }); err == nil {
			r.Errorf("NaN has travelled as JSON")
		}
	})
}
