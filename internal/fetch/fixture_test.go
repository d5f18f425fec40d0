package fetch_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// A fixture is a checkpoint of int64 arrays in memory, made without the writing code.
type fixture struct {
	memfs.Shell
	manifest *format.Manifest
	chunks   []format.Chunk
}

func arrayOf(shape ...int) layout.Array {
	return layout.Array{Name: "u", Kind: layout.KindArray, Type: elem.Int64, Shape: shape}
}

// cellsOf returns the saved elements of a box. No two cells of a fixture are equal.
func cellsOf(array int, shape []int, box layout.Box) (data []byte) {
	for n := range box.Len() {
		data = binary.LittleEndian.AppendUint64(data, uint64(array<<32+1+grid.Ordinal(layout.Whole(shape), grid.Position(box, n))))
	}
	return data
}

// newFixture stores the given boxes as chunks, some of them compressed or padded. It deals
// them at random to the given number of files, each with two blocks of the index.
func newFixture(t testing.TB, rng *rand.Rand, arrays []layout.Array, boxes []fetch.Want, files int) *fixture {
	t.Helper()
	f := &fixture{Shell: memfs.New(nil).Shell("n1"), manifest: &format.Manifest{Arrays: arrays}}
	check(t, f.MkdirAll("/c"))
	contents, blocks := make([][]byte, files), make([][]byte, 2*files)
	for _, b := range boxes {
		block, stored := rng.IntN(len(blocks)), cellsOf(b.Array, arrays[b.Array].Shape, b.Box)
		file := block / 2
		c := format.Chunk{Array: b.Array, Box: b.Box, Offset: int64(len(contents[file])), Pad: rng.IntN(3), RawSum: format.Checksum(stored)}
		if packed := make([]byte, len(stored)); len(stored) > 200 && rng.IntN(2) == 0 {
			if n, id := encoder.Encode(packed, stored, codec.Shape{Dims: b.Box.Size, Elem: 8, Word: 8}); id != format.Raw {
				stored, c.Codec = packed[:n], id
			}
		}
		c.Length, c.Sum = len(stored), format.Checksum(stored)
		contents[file] = append(append(contents[file], stored...), make([]byte, c.Pad)...)
		blocks[block] = format.AppendChunk(blocks[block], &c)
		c.File = file
		f.chunks = append(f.chunks, c)
	}
	for file, data := range contents {
		index, section := format.EncodeSection(blocks[2*file:][:2])
		section.File, section.Offset, section.Files = file, int64(len(data)), []int{file}
		f.manifest.Index = append(f.manifest.Index, section)
		f.manifest.Files = append(f.manifest.Files, format.File{Name: fmt.Sprint(file), Size: int64(len(data) + len(index))})
		check(t, f.WriteFile(f.path(file), append(data, index...)))
	}
	return f
}

var encoder codec.Encoder

func (f *fixture) path(file int) string { return fmt.Sprint("/c/", file) }

func (f *fixture) source(fsys vfs.FS) *fetch.Source {
	return &fetch.Source{FS: fsys, Dir: "/c", Manifest: f.manifest}
}

// read restores boxes on one rank, and compares them with what was saved. It is collective.
func (f *fixture) read(r *simteam.Rank, src *fetch.Source, memory int64, boxes []fetch.Want, whole []bool) error {
	reader, err := fetch.NewReader(r.World, src, memory)
	if err != nil {
		return err
	}
	wants := make([]fetch.Want, len(boxes))
	for i, b := range boxes {
		wants[i] = fetch.Dense(make([]byte, 8*b.Box.Len()), b.Array, b.Box, 8)
	}
	if err := reader.Read(wants, whole); err != nil {
		return err
	}
	for _, w := range wants {
		if !slices.Equal(w.Into.Data, cellsOf(w.Array, f.manifest.Arrays[w.Array].Shape, w.Box)) {
			r.Errorf("box %v of array %d has the wrong elements", w.Box, w.Array)
		}
	}
	return nil
}

// partition cuts an array at random into at most n boxes.
func partition(rng *rand.Rand, array int, shape []int, n int) []fetch.Want {
	boxes := []fetch.Want{{Array: array, Box: layout.Whole(shape)}}
	for range n - 1 {
		first, axis := &boxes[rng.IntN(len(boxes))].Box, rng.IntN(len(shape))
		if first.Size[axis] > 1 {
			second, cut := first.Intersect(*first), 1+rng.IntN(first.Size[axis]-1)
			first.Size[axis] = cut
			second.Offset[axis] += cut
			second.Size[axis] -= cut
			boxes = append(boxes, fetch.Want{Array: array, Box: second})
		}
	}
	return boxes
}

// deal gives each box to a random rank.
func deal(rng *rand.Rand, boxes []fetch.Want, ranks int) [][]fetch.Want {
	byRank := make([][]fetch.Want, ranks)
	for _, b := range boxes {
		rank := rng.IntN(ranks)
		byRank[rank] = append(byRank[rank], b)
	}
	return byRank
}

// onAll runs body on a job, and returns the error that all its ranks must agree on.
func onAll(t *testing.T, ranks int, seed uint64, body func(*simteam.Rank) error) error {
	t.Helper()
	results := make([]error, ranks)
	simteam.Run(t, simteam.Config{Hosts: simteam.Nodes(ranks), Seed: seed}, func(r *simteam.Rank) { results[r.ID] = body(r) })
	for rank, err := range results {
		if fmt.Sprint(err) != fmt.Sprint(results[0]) {
			t.Fatalf("seed %d: rank %d has the error %v, but rank 0 has %v", seed, rank, err, results[0])
		}
	}
	return results[0]
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
