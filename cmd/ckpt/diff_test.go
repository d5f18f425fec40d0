//go:build linux

package main

import (
	"math"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

type particle struct {
	Alive bool
	Pos   [3]float64
	Psi   complex64
	ID    int16
}

func particleAt(i int) particle {
	return particle{i%2 == 0, [3]float64{float64(i), 0.5, -1}, complex(1, float32(i)), int16(-i)}
}

// shareOf returns a rank's part of a state that is the same for any number of ranks.
func shareOf(rank, ranks int) []ckpt.Var {
	shape := []int{30, 20, 10}
	box, span := layout.Split(shape, ranks, rank), layout.Split([]int{100}, ranks, rank)
	u := fill(box.Len(), func(n int) float64 {
		at := grid.Position(box, n)
		return float64(at[0]*200 + at[1]*10 + at[2])
	})
	rows := fill(span.Len(), func(i int) particle { return particleAt(span.Offset[0] + i) })
	var ids []int64
	blocks := map[int64][]float32{}
	for id := rank - 50; id < 50; id += ranks {
		ids = append(ids, int64(id))
		blocks[int64(id)] = fill(id*id*10, func(i int) float32 { return float32(i + id) })
	}
	config := map[string]int{"n": 3}
	return []ckpt.Var{
		ckpt.Array("flow/u", u, shape, box), ckpt.Rows("rows", &rows), ckpt.Blocks("blocks", blocks), ckpt.Value("config", &config),
		ckpt.Keyed("keyed", ids, fill(len(ids), func(i int) int64 { return 7 * ids[i] })), ckpt.Local("rank", &rank),
	}
}

var saveParts = mpitest.Define("cli-save-parts", func(r *mpitest.Rank, root string) {
	for _, m := range testkit.AllModes() {
		if !m.Background {
			store := testkit.Open(r, m.Dir(root), m.Options())
			r.Check(store.Save(1, shareOf(r.World.Rank(), r.World.Size())...))
			r.Check(store.Close())
		}
	}
})

func TestAcrossLayoutsAndRanks(t *testing.T) {
	root, alone := t.TempDir(), save(t, shareOf(0, 1)...)
	saveParts.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, root)
	stores := testkit.Glob(root, "*")
	if len(stores) < 4 {
		t.Fatalf("the job saved %v", stores)
	}
	for _, store := range stores {
		call(t, 0, line("verify", store))
		call(t, 0, line("diff", stores[0], store), "6 equal")
		call(t, exitDifferent, line("diff", alone, store), "5 equal", "rank: local to each of 1 ranks in A, and of 3 in B")
		call(t, 0, line("export", store, "rank"), "rank,value\n0,0\n1,1\n2,2\n")
		call(t, 0, line("export", store, "flow/u", "--slice", "14:16, 9:11, -1"), "i0,i1,value\n14,9,2899\n14,10,2909\n15,9,3099\n15,10,3109\n")
	}
}

func TestDiff(t *testing.T) {
	one := func(data ...float64) ckpt.Var { return whole("x", data, len(data)) }
	patch := func(from int, data ...int) ckpt.Var {
		return ckpt.Array("x", data, []int{1 << 40}, layout.Box{Offset: []int{from}, Size: []int{len(data)}}).Sparse()
	}
	moved := fill(5, particleAt)
	moved[1].ID++
	moved[3].Pos[2] += 4
	long := fill(20000, func(i int) int { return i })
	type ab struct{ A, B int32 }
	type ba struct{ B, A int64 }
	nan, otherNaN := math.NaN(), math.Float64frombits(0x7ff8000000000002)
	for name, c := range map[string]struct {
		a, b  ckpt.Var
		flags []string
		code  exitCode
		text  string
	}{
		"largest":      {whole("x", []int{1, 2, 3, 4}, 2, 2), whole("x", []int{0, 2, 9, 10}, 2, 2), nil, 1, "3 of 4 elements\n  largest difference 6 at [1 0]: 3 in A, 9 in B"},
		"absolute":     {one(1, 2), one(1, 2.25), line("--atol", "0.25"), 0, "within the tolerance\n  largest difference 0.25 at [1]"},
		"relative":     {one(1, 1000), one(1.5, 1001), line("--rtol", "0.01"), 1, "1 of 2 elements\n  largest difference 0.5 at [0]"},
		"same NaN":     {one(nan, 0, math.Inf(1)), one(nan, math.Copysign(0, -1), math.Inf(1)), nil, 0, "1 equal"},
		"other NaN":    {one(nan), one(otherNaN), line("--atol", "Inf"), 1, "NaN(0x7ff8000000000002) in B"},
		"NaN as JSON":  {one(1, 1), one(1e300, nan), line("--json"), 1, `"difference": null`},
		"infinity":     {one(1), one(math.Inf(1)), line("--rtol", "1"), 1, "+Inf in B"},
		"large ints":   {whole("x", []int64{math.MaxInt64}, 1), whole("x", []uint64{math.MaxInt64 + 1}, 1), nil, 1, "difference 1 at"},
		"signs":        {whole("x", []int64{-1}, 1), whole("x", []uint64{math.MaxUint64}, 1), nil, 1, "-1 in A"},
		"rounded":      {one(0.1), one(0.1).Float32(), nil, 1, "0.1 in A, 0.10000000149011612 in B"},
		"field":        {ckpt.Rows("x", new(fill(5, particleAt))), ckpt.Rows("x", &moved), nil, 1, "difference 4 at [3] in Pos[2]: -1 in A, 3 in B"},
		"field order":  {whole("x", []ab{{1, -2}}, 1), whole("x", []ba{{-2, 1}}, 1), nil, 0, "1 equal"},
		"type":         {one(1), whole("x", []int{1}, 1), nil, 1, "float64 in A, int64 in B"},
		"shape":        {one(1), one(1, 2), nil, 1, "shape [1] in A, [2] in B"},
		"name":         {one(1), whole("y", []int{1}, 1), nil, 1, "x: only in A\ny: only in B"},
		"empty":        {ckpt.Rows("x", new([]int)), ckpt.Rows("x", new([]int)), nil, 0, "1 equal"},
		"sparse":       {patch(1<<30, 0, 5), patch(1<<30+1, 5, 0, 0), nil, 1, "1 only in A, 2 only in B\n  first unmatched at [1073741824]"},
		"ids":          {ckpt.Keyed("x", []int64{3, -1, 8}, []int{1, 2, 3}), ckpt.Keyed("x", []int64{8, 4, 3}, []int{5, 2, 1}), nil, 1, "unmatched at id -1\n  largest difference 2 at id 8"},
		"swapped ids":  {ckpt.Keyed("x", []int64{1, 2}, []int{1, 2}), ckpt.Keyed("x", []int64{2, 1}, []int{1, 2}), nil, 1, "2 of 2 elements"},
		"block length": {ckpt.Blocks("x", map[int64][]int{4: long, 5: nil}), ckpt.Blocks("x", map[int64][]int{4: long[:9000]}), nil, 1, "x: 11001 only in A\n  first unmatched at key 4 [9000]"},
		"number":       {ckpt.Value("x", new(1.5)), ckpt.Value("x", new(2.0)), nil, 1, "difference 0.5: 1.5 in A, 2 in B"},
		"string":       {ckpt.Value("x", new("")), ckpt.Value("x", new("on")), nil, 1, `"" in A, "on" in B`},
		"long value":   {ckpt.Local("x", &long), ckpt.Local("x", new(append(slices.Clone(long[:19999]), 0))), nil, 1, "at rank 0"},
	} {
		t.Run(name, func(t *testing.T) {
			call(t, c.code, append(line("diff", save(t, c.a), save(t, c.b)), c.flags...), c.text)
		})
	}
}

// A countingFS adds up the bytes that are read.
type countingFS struct {
	vfs.FS
	bytes *atomic.Int64
}

type countingFile struct {
	vfs.File
	bytes *atomic.Int64
}

func (c countingFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	f, err := c.FS.Open(path, mode)
	return countingFile{f, c.bytes}, err
}

func (c countingFile) Pread(dst []byte, offset int64) (int, error) {
	n, err := c.File.Pread(dst, offset)
	c.bytes.Add(int64(n))
	return n, err
}

// Each chunk of the columns meets every slab, which is the worst case for
// reading in row-major order.
func TestArraysLargerThanAWindow(t *testing.T) {
	const rows, cols, width = 1024, 8192, 128
	shape := []int{rows, cols}
	var columns []ckpt.Var
	for col := 0; col < cols; col += width {
		data := fill(rows*width, func(n int) int64 { return int64(n/width*cols + col + n%width) })
		columns = append(columns, ckpt.Array("x", data, shape, layout.Box{Offset: []int{0, col}, Size: []int{rows, width}}))
	}
	data := fill(rows*cols, func(n int) int64 { return int64(n) })
	data[900*cols+3] += 7
	data[5*cols+8000] -= 7
	a, b, dir := save(t, columns...), save(t, whole("x", data, shape...)), t.TempDir()

	var read atomic.Int64
	useFS(t, countingFS{vfs.Default, &read})
	call(t, exitDifferent, line("diff", a, b), "2 of 8388608", "difference 7 at [5 8000]")
	if times := float64(read.Swap(0)) / (2 * rows * cols * 8); times > 2.1 {
		t.Errorf("diff read the data %.1f times", times)
	}
	call(t, 0, line("export", a, "x", "-o", filepath.Join(dir, "x.npy")))
	call(t, 0, line("export", a, "x", "--slice", "1:,3:1200", "-o", filepath.Join(dir, "x.csv")))
	if times := float64(read.Swap(0)) / (rows * (cols + 1200) * 8); times > 1.5 {
		t.Errorf("export read the data %.1f times", times)
	}
	python(t, dir, `x = np.arange(1024*8192).reshape(1024, 8192)
assert np.array_equal(np.load("x.npy"), x)
assert np.array_equal(np.loadtxt("x.csv", int, delimiter=",", skiprows=1)[:, 2], x[1:, 3:1200].ravel())`)
}
