package languages

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

const (
	stallCells = 32 << 20 // 256 MiB on each rank
	stallSaves = 8
)

var stallInGo = mpitest.Define("stall", func(r *mpitest.Rank, dir string) {
	u, noise := make([]uint64, stallCells), uint64(r.World.Rank()+1)
	for i := range u {
		noise = noise*6364136223846793005 + 1442695040888963407
		u[i] = noise
	}
	store, err := ckpt.Open(dir, ckpt.Options{})
	r.Check(err)
	shape := []int{stallCells * r.World.Size()}
	for step := range stallSaves {
		r.Check(r.World.Barrier())
		start := time.Now()
		r.Check(store.SaveAsync(step, ckpt.Array("u", u, shape, layout.Split(shape, r.World.Size(), r.World.Rank()))))
		stall := []float64{time.Since(start).Seconds()}
		r.Check(store.Wait())
		r.Check(mpi.Allreduce(r.World, stall, mpi.Max))
		if r.World.Rank() == 0 {
			fmt.Println(stall[0])
		}
	}
	r.Check(store.Close())
})

// BenchmarkStall compares the stall of a background save in C with that in Go. Each iteration is a
// job in each language, without its first save, which waits for new pages.
func BenchmarkStall(b *testing.B) {
	program, cluster := compile(b, "mpicc", "c", "testdata/c/stall.c"), mpitest.Cluster{Ranks: 2}
	var inC, inGo []float64
	for b.Loop() {
		dir := b.TempDir()
		inC = append(inC, seconds(b, mpitest.Command(b, cluster, program, dir+"/c", fmt.Sprint(stallCells), fmt.Sprint(stallSaves)).Run())[1:]...)
		inGo = append(inGo, seconds(b, stallInGo.Run(b, cluster, dir+"/go"))[1:]...)
		check(b, os.RemoveAll(dir))
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	b.ReportMetric(1000*median(inC), "C-ms")
	b.ReportMetric(1000*median(inGo), "Go-ms")
	b.ReportMetric(median(inC)/median(inGo), "C/Go")
}

func seconds(b *testing.B, r mpitest.Result) (all []float64) {
	for field := range strings.FieldsSeq(r.Stdout) {
		s, err := strconv.ParseFloat(field, 64)
		check(b, err)
		all = append(all, s)
	}
	return all
}
