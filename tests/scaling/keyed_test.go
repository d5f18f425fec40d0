package scaling

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vars/govar"
)

// usedIDs gives each variable ids that the process has not checked for duplicates yet.
var usedIDs uint64

// BenchmarkKeyed runs the engine on pretend ranks, which count their collectives.
func BenchmarkKeyed(b *testing.B) {
	for _, each := range []int{100, 10_000} {
		for _, variables := range []int{1, 10, 100, 1000} {
			b.Run(fmt.Sprintf("ids=%d/variables=%d", each, variables), func(b *testing.B) {
				for b.Loop() {
					countKeyed(b, variables, each)
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// countKeyed reports the collectives for variables that have so many ids of their own on each rank.
func countKeyed(b *testing.B, variables, each int) {
	j := simjob.NewCluster(b, 1).Open(simjob.Spec{})
	first, ranks := usedIDs, len(j.Ranks)
	usedIDs += uint64(ranks * variables * each)
	// part returns the variables of one part of the partition. The value of an id is the id.
	part := func(part int) (list []vars.Var, ids, values []int64) {
		ids, values = make([]int64, variables*each), make([]int64, variables*each)
		for i := range ids {
			ids[i] = int64(grid.Mix(first + uint64(part*len(ids)+i)))
		}
		for v := range variables {
			list = append(list, govar.Keyed(fmt.Sprint("v", v), ids[v*each:][:each], values[v*each:][:each]))
		}
		return list, ids, values
	}
	count := func(unit string, call func(*simjob.Rank) error) {
		before := j.Sim.Collectives(0)
		j.Must(j.Do(call))
		b.ReportMetric(float64(j.Sim.Collectives(0)-before), unit)
	}
	for step, unit := range []string{"first-save", "next-save"} {
		count(unit, func(r *simjob.Rank) error {
			list, ids, values := part(r.ID)
			copy(values, ids)
			return r.Engine.Save(step, list)
		})
	}
	for shift, unit := range []string{"restore", "repartition"} {
		count(unit, func(r *simjob.Rank) error {
			list, ids, values := part((r.ID + shift) % ranks)
			_, err := r.Engine.Restore(func(c *vars.Reader) error { return c.Read(list) })
			if err == nil && !slices.Equal(values, ids) {
				r.Errorf("the restored values differ")
			}
			return err
		})
	}
	j.Must(j.Close())
}
