package partition

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

const memoryCap = 16 << 20

var ranksPerNode = flag.Int("ranks-per-node", 2, "ranks on each of the two nodes of the memory test")

// peak returns the most memory that the process has had since the count was reset.
func peak(s store) (size int) {
	status, err := os.ReadFile("/proc/self/status")
	s.Check(err)
	_, rest, _ := bytes.Cut(status, []byte("VmHWM:"))
	_, err = fmt.Fscan(bytes.NewReader(rest), &size)
	s.Check(err)
	return size << 10
}

// restoreWithin requires a restore to stay within the cap plus an allowance.
// Nothing is collected meanwhile, as in a large heap.
func restoreWithin(s store, what string, allowance int, v ckpt.Var) {
	debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	s.Check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	before := peak(s)
	s.restore(v.Partial())
	extra := peak(s) - before
	s.Logf("%s on %d ranks: %d KiB, %d KiB allowed", what, s.ranks, extra>>10, (memoryCap+allowance)>>10)
	if extra > memoryCap+allowance && !raced() {
		s.Errorf("%s on %d ranks take %d KiB, with %d KiB allowed", what, s.ranks, extra>>10, (memoryCap+allowance)>>10)
	}
}

// raced reports whether the race detector's own memory hides the library's.
func raced() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// series returns n numbers. Its memory is resident, unlike that of new zeros.
func series(n int, first, stride int64) []int64 {
	numbers := make([]int64, n)
	for i := range numbers {
		numbers[i] = first + int64(i)*stride
	}
	return numbers
}

// blocksFor returns a block for each key, which holds that key plus an offset.
func blocksFor(keys []int64, offset int64) map[int64][]int64 {
	blocks := map[int64][]int64{}
	for _, key := range keys {
		blocks[key] = series(int(key%499), key+offset, 0)
	}
	return blocks
}

// Rank 0 saves all ids and rows, and then asks for none.
var memoryJob = mpitest.Define("memory", func(r *mpitest.Rank, dir string) {
	const idsPerRank, keysPerRank = 500_000, 10_000
	ranks := r.World.Size()
	on(r, ranks, dir, ckpt.Options{Buffer: memoryCap}, func(s store) {
		rank, others, mine := int64(s.rank), int64(ranks-1), min(s.rank, 1)*idsPerRank
		all := series((idsPerRank-mine)*(ranks-1), 0, 1<<32)
		blocks := blocksFor(series(keysPerRank, rank*keysPerRank, 1), 0)
		s.Check(s.Save(1, ckpt.Keyed("u", all, all), ckpt.Rows("x", &all), ckpt.Blocks("b", blocks)))

		ids, got := series(mine, (rank-1)<<32, others<<32), series(mine, 1, 0)
		restoreWithin(s, "ids", 32*mine, ckpt.Keyed("u", ids, got))
		if !slices.Equal(got, ids) {
			s.Errorf("the values are wrong")
		}
		clear(got)
		restoreWithin(s, "rows", 0, ckpt.RowsBy("x", &got, func(x *int64) int { return int(1 + *x>>32%others) }))
		if !slices.Equal(got, ids) {
			s.Errorf("the rows are wrong")
		}
		ids, got = series(2*mine, (others*idsPerRank-1)<<32, 0), series(2*mine, 1, 0)
		restoreWithin(s, "repeats of one id", 32*len(ids), ckpt.Keyed("u", ids, got))
		if !slices.Equal(got, ids) {
			s.Errorf("the repeats are wrong")
		}
		blocks = blocksFor(series(keysPerRank, rank, int64(ranks)), 1)
		restoreWithin(s, "blocks", 0, ckpt.Blocks("b", blocks))
		for key, block := range blocks {
			if !slices.Equal(block, series(int(key%499), key, 0)) {
				s.Fatalf("block %d is wrong", key)
			}
		}
	})
})

func TestExtraMemoryStaysUnderTheCap(t *testing.T) {
	mpitest.Large(t)
	mpitest.Slow(t)
	t.Log(memoryJob.Run(t, mpitest.Cluster{Nodes: []int{*ranksPerNode, *ranksPerNode}}, t.TempDir()).Output)
}
