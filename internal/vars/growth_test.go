package vars_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
)

// idBase gives each job ids that the process has not checked yet.
var idBase atomic.Int64

// keyedCollectives returns the collectives in a first save of so many variables, in a restore
// on the same partition, and in one on another. With own, each variable has ids of its own.
func keyedCollectives(t *testing.T, variables int, own, sorted bool) (counts [3]int) {
	const ranks, each = 3, 20
	base := idBase.Add(1) << 32
	// build returns the variables of a part of the ids, and a function that checks their values.
	build := func(part int, fill bool) (all []vars.Var, right func() bool) {
		var got, want [][]int64
		for v := range variables {
			ids, values := make([]int64, each), make([]int64, each)
			for i := range ids {
				ids[i] = base + int64(part*each+i)
				if own {
					ids[i] += int64(v)
				}
				values[i] = ids[i] * int64(v+1)
			}
			if !sorted {
				slices.Reverse(ids)
				slices.Reverse(values)
			}
			data := make([]int64, each)
			if fill {
				copy(data, values)
			}
			all, got, want = append(all, govar.Keyed(fmt.Sprint("v", v), ids, data)), append(got, data), append(want, values)
		}
		return all, func() bool { return slices.EqualFunc(got, want, slices.Equal) }
	}
	job, c := simteam.Start(t, simteam.Config{Hosts: simteam.Nodes(ranks), Seed: 1}), new(checkpoint)
	defer job.Close()
	for phase := range counts {
		before := job.Collectives(0)
		job.Run(func(sim *simteam.Rank) {
			r := rank{sim, ranks}
			all, right := build((r.ID+phase/2)%ranks, phase == 0)
			if phase == 0 {
				r.Check(r.save(c, 1, false, all...))
			} else {
				r.Check(r.read(c, all...))
			}
			if !right() {
				r.Errorf("the values differ in phase %d", phase)
			}
		})
		counts[phase] = job.Collectives(0) - before
	}
	return counts
}

func TestCollectivesDoNotGrowWithKeyedVariables(t *testing.T) {
	for _, own := range []bool{false, true} {
		for _, sorted := range []bool{false, true} {
			one := keyedCollectives(t, 1, own, sorted)
			for _, variables := range []int{10, 100, 1000} {
				got := keyedCollectives(t, variables, own, sorted)
				t.Logf("own ids %v, sorted %v: %v collectives for 1 variable, and %v for %d", own, sorted, one, got, variables)
				// A join of several variables has one more agreement.
				if got[0] > one[0] || got[1] > one[1] || got[2] > one[2]+1 {
					t.Fail()
				}
			}
		}
	}
}

func TestKeyedVariablesThatAreHandledTogetherStayApart(t *testing.T) {
	// Once both are salted, the id twin of the second variable equals the id 7 of the first.
	twin := int64(7 + grid.Mix(0) - grid.Mix(1))
	c := saveOn(t, 1, func(rank) []vars.Var {
		return list(govar.Keyed("a", []int64{8, 7, -31}, []int16{80, 70, 1}), govar.Keyed("b", []int64{twin, 7, twin - 1, 3}, []int16{1, 2, 3, 4}),
			govar.Keyed("c", []int64{8, 7}, [][3]float64{{8, 8, 8}, {7, 7, 7}}))
	})
	on(t, 2, func(r rank) {
		a, b, wide := make([]int32, 2), make([]int16, 1), make([][3]float64, 3)
		for _, id := range []int64{twin, 7} {
			r.Check(r.read(c, govar.Keyed("a", []int64{7, 8}, a).Partial(), govar.Keyed("b", []int64{id}, b).Partial(),
				govar.Keyed("c", []int64{7, 8, 7}, wide).Partial()))
			if !slices.Equal(a, []int32{70, 80}) || b[0] != map[int64]int16{twin: 1, 7: 2}[id] || !slices.Equal(wide, [][3]float64{{7, 7, 7}, {8, 8, 8}, {7, 7, 7}}) {
				r.Errorf("got %v, %v and %v", a, b, wide)
			}
		}
		// Only the second variable has stored an id that meets this one.
		r.mismatch(r.read(c, govar.Keyed("a", []int64{6}, a[:1]).Partial(), govar.Keyed("b", []int64{7}, b).Partial()), `"a"`, "asks for id 6")
		r.mismatch(r.read(c, govar.Keyed("a", []int64{7, 8, -31}, make([]int16, 3)), govar.Keyed("c", []int64{7}, wide[:1])), `"c"`, "stored id 8")
		twice := govar.Keyed("b", []int64{5, 4 - int64(r.ID)}, a)
		r.mismatch(r.save(new(checkpoint), 1, false, govar.Keyed("a", []int64{int64(20 + r.ID), int64(r.ID)}, a), twice), `"b"`, "both save id 5")
	})
}
