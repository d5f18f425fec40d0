package fetch_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// square returns a fixture of one square array in two files, and its boxes on three ranks.
func square(t *testing.T, side, chunks int) (*fixture, [][]fetch.Want) {
	t.Helper()
	rng, a := seeded(1), arrayOf(side, side)
	return newFixture(t, rng, []layout.Array{a}, partition(rng, 0, a.Shape, chunks), 2), deal(rng, partition(rng, 0, a.Shape, 9), 3)
}

func (f *fixture) restore(t *testing.T, boxes [][]fetch.Want, whole []bool) error {
	t.Helper()
	return onAll(t, len(boxes), 0, func(r *simteam.Rank) error { return f.read(r, f.source(f), 0, boxes[r.ID], whole) })
}

func (f *fixture) verify(t *testing.T) error {
	t.Helper()
	return onAll(t, 3, 0, func(r *simteam.Rank) error {
		reader, err := fetch.NewReader(r.World, f.source(f), 0)
		if err != nil {
			return err
		}
		return reader.Verify()
	})
}

func wantError(t *testing.T, err, target error, text string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %v with %q", err, target, text)
	}
}

func TestAnyDecompositionRestoresExactly(t *testing.T) {
	for seed := range uint64(80) {
		rng := seeded(seed)
		var arrays []layout.Array
		var stored, wanted []fetch.Want
		for i := range 1 + rng.IntN(3) {
			shape := make([]int, 1+rng.IntN(3))
			for axis := range shape {
				shape[axis] = 1 + rng.IntN([]int{2000, 50, 14}[len(shape)-1])
			}
			arrays = append(arrays, arrayOf(shape...))
			stored = append(stored, partition(rng, i, shape, 1+rng.IntN(600))...)
			// The wants cover the array, and one more overlaps them as a halo would.
			wanted = slices.Concat(wanted, partition(rng, i, shape, 1+rng.IntN(20)), partition(rng, i, shape, 5)[:1])
		}
		f, boxes := newFixture(t, rng, arrays, stored, 1+rng.IntN(4)), deal(rng, wanted, 1+rng.IntN(9))
		memory := []int64{0, 1, 16 << 10}[rng.IntN(3)]
		if err := onAll(t, len(boxes), seed, func(r *simteam.Rank) error {
			return f.read(r, f.source(f), memory, boxes[r.ID], slices.Repeat([]bool{true}, len(arrays)))
		}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// Each chunk fills whole pages here, so that no read needs a byte of its neighbour.
func TestEachStoredByteIsReadOnce(t *testing.T) {
	const ranks, chunks = 5, 40
	cells := vfs.NodePageSize / 8
	a := arrayOf(chunks * cells)
	f := newFixture(t, seeded(1), []layout.Array{a}, nil, 1)
	data := cellsOf(0, a.Shape, layout.Whole(a.Shape))
	blocks := make([][]byte, 4)
	for i := range chunks {
		c := format.Chunk{Box: grid.Span(i*cells, (i+1)*cells), Offset: int64(8 * i * cells), Length: 8 * cells}
		c.Sum = format.Checksum(data[c.Offset:c.End()])
		blocks[i%4] = format.AppendChunk(blocks[i%4], &c)
	}
	index, section := format.EncodeSection(blocks)
	section.Offset, section.Files = int64(len(data)), []int{0}
	f.manifest.Index[0], f.manifest.Files[0].Size = section, int64(len(data)+len(index))
	check(t, f.WriteFile(f.path(0), slices.Concat(data, index)))

	var mu sync.Mutex
	reads := make([]byte, len(data)+len(index))
	counting := faultfs.Wrap(f, func(op *faultfs.Op, run func() error) error {
		err := run()
		mu.Lock()
		defer mu.Unlock()
		for i := range op.Data {
			reads[int(op.Offset)+i]++
		}
		return err
	})
	check(t, onAll(t, ranks, 0, func(r *simteam.Rank) error {
		// Every rank wants all but the first chunk.
		return f.read(r, f.source(counting), 0, []fetch.Want{{Box: grid.Span(cells, a.Len())}}, nil)
	}))
	if want := append(make([]byte, 8*cells), bytes.Repeat([]byte{1}, len(data)-8*cells)...); !bytes.Equal(reads[:len(data)], want) {
		t.Error("a wanted chunk was not read exactly once, or another was read")
	}
	if entries := reads[section.Offset+section.Length:]; bytes.Count(entries, []byte{1}) != len(entries) {
		t.Error("a block of the index was not read exactly once")
	}
}

func TestEveryDamagedByteIsFound(t *testing.T) {
	f, boxes := square(t, 9, 4)
	check(t, f.verify(t))
	for file, info := range f.manifest.Files {
		for offset := range info.Size {
			check(t, f.Flip(f.path(file), offset))
			wantError(t, f.restore(t, boxes, nil), errs.ErrCorrupt, f.path(file))
			wantError(t, f.verify(t), errs.ErrCorrupt, f.path(file))
			check(t, f.Flip(f.path(file), offset))
		}
	}
}

func TestLostFilesAreDamageButALostDirectoryIsNot(t *testing.T) {
	f, boxes := square(t, 20, 10)
	check(t, f.WriteFile(f.path(1), []byte("short")))
	wantError(t, f.restore(t, boxes, nil), errs.ErrCorrupt, "has 5 bytes")
	check(t, f.Remove(f.path(1)))
	wantError(t, f.restore(t, boxes, nil), errs.ErrCorrupt, f.path(1))
	check(t, f.RemoveAll("/c"))
	if err := f.restore(t, boxes, nil); !errors.Is(err, syscall.ENOENT) || errors.Is(err, errs.ErrCorrupt) {
		t.Errorf("a missing directory gave %v", err)
	}
}

func TestIndexThatContradictsTheShapeIsDamage(t *testing.T) {
	spans := func(bounds ...int) (boxes []fetch.Want) {
		for pair := range slices.Chunk(bounds, 2) {
			boxes = append(boxes, fetch.Want{Box: grid.Span(pair[0], pair[1])})
		}
		return boxes
	}
	arrays, boxes := []layout.Array{arrayOf(10)}, [][]fetch.Want{spans(0, 5), spans(5, 10)}
	wantError(t, newFixture(t, seeded(1), arrays, spans(0, 9), 1).restore(t, boxes, nil), errs.ErrCorrupt, "lists 9 cells for the 10")
	// An overlap and a hole of equal size leave the total right.
	// The chunks that overlap are one rank's alone, so that they are not copied at the same time.
	wantError(t, newFixture(t, seeded(1), arrays, spans(0, 4, 2, 4, 6, 10), 1).restore(t, boxes, nil), errs.ErrCorrupt, "lists 6 cells for the 5")
}

func TestOneRanksFailureReachesAllAndIsNotDamage(t *testing.T) {
	f, boxes := square(t, 40, 60)
	failures := 0
	for rank := range boxes {
		for at, fired := 0, true; fired; at++ {
			injector := faultfs.NewInjector(faultfs.Fault{Failure: faultfs.Broken, At: at})
			err := onAll(t, len(boxes), uint64(at), func(r *simteam.Rank) error {
				if r.ID == rank {
					return f.read(r, f.source(faultfs.Wrap(f, injector.Hook)), 1, boxes[r.ID], nil)
				}
				return f.read(r, f.source(f), 1, boxes[r.ID], nil)
			})
			fired = injector.Fired() != ""
			if fired != errors.Is(err, syscall.EIO) || errors.Is(err, errs.ErrCorrupt) || len(injector.OpenFiles()) > 0 {
				t.Fatalf("rank %d, failure %q: the error is %v, and the open files are %v", rank, injector.Fired(), err, injector.OpenFiles())
			}
			if fired {
				failures++
			}
		}
	}
	if failures < 10 {
		t.Errorf("only %d operations were made to fail", failures)
	}
}

func TestADeathLeavesNoRankWaiting(t *testing.T) {
	f, boxes := square(t, 40, 60)
	for at, died := 0, true; died; at++ {
		job := simteam.Start(t, simteam.Config{Hosts: simteam.Nodes(3), Seed: uint64(at)})
		job.KillAt(1, at)
		job.Run(func(r *simteam.Rank) {
			if err := f.read(r, f.source(f), 0, boxes[r.ID], nil); job.Dead(1) != errors.Is(err, simteam.ErrRankFailed) {
				r.Errorf("after %d collectives, the error is %v", at, err)
			}
		})
		died = job.Dead(1)
		job.Close()
	}
}

func TestOnlyHoldersOpenAFile(t *testing.T) {
	f, boxes := square(t, 40, 200)
	holders := [][]int{{2}, {0, 1}}
	check(t, onAll(t, 3, 0, func(r *simteam.Rank) error {
		src := f.source(faultfs.Wrap(f, func(op *faultfs.Op, run func() error) error {
			if (op.Path == f.path(0)) != (r.ID == 2) && op.Path != "/c" {
				r.Errorf("%s of %s, which the rank does not hold", op.Kind, op.Path)
			}
			return run()
		}))
		src.Holders = func(file int) []int { return holders[file] }
		return f.read(r, src, 0, boxes[r.ID], nil)
	}))
}

func TestUnwantedCellsAreAMismatchOnlyInWholeArrays(t *testing.T) {
	f, _ := square(t, 20, 10)
	boxes := [][]fetch.Want{{{Box: layout.Whole([]int{19, 20})}}, nil}
	check(t, f.restore(t, boxes, []bool{false}))
	wantError(t, f.restore(t, boxes, []bool{true}), errs.ErrMismatch, "the stored cells [19:20, ")
}

func TestHolesAreLeftAloneOnlyIfAsked(t *testing.T) {
	a := arrayOf(10)
	a.Sparse = true
	f := newFixture(t, seeded(1), []layout.Array{a}, []fetch.Want{{Box: grid.Span(2, 5)}}, 1)
	reader, err := fetch.NewReader(team.Solo, f.source(f), 0)
	check(t, err)
	want := fetch.Dense(bytes.Repeat([]byte{7}, 80), 0, layout.Whole(a.Shape), 8)
	wantError(t, reader.Read([]fetch.Want{want}, nil), errs.ErrMismatch, "only 3 of the 10 cells")
	want.Holes = true
	check(t, reader.Read([]fetch.Want{want}, nil))
	if !bytes.Equal(want.Into.Data, slices.Concat(bytes.Repeat([]byte{7}, 16), cellsOf(0, a.Shape, grid.Span(2, 5)), bytes.Repeat([]byte{7}, 40))) {
		t.Errorf("read %v", want.Into.Data)
	}
}

func TestUnknownCodecNeedsANewerRelease(t *testing.T) {
	f, _ := square(t, 20, 10)
	loader := fetch.Loader{Source: f.source(f)}
	f.chunks[0].Codec = 99
	_, err := loader.Load(&f.chunks[0])
	wantError(t, err, errs.ErrVersion, "unknown codec 99")
	check(t, loader.Close())
}

func TestLoaderReadsEachChunkOnceAndVerifiesIt(t *testing.T) {
	f, _ := square(t, 30, 20)
	paced, stored := 0, 0
	loader := fetch.Loader{Source: f.source(f), Pace: func(bytes int) error {
		paced += bytes
		return nil
	}}
	for i, c := range f.chunks {
		stored += c.Length
		for range 2 {
			data, err := loader.Load(&f.chunks[i])
			if err != nil || !bytes.Equal(data, cellsOf(0, f.manifest.Arrays[0].Shape, c.Box)) {
				t.Fatalf("chunk %v: wrong elements, or %v", c.Box, err)
			}
		}
	}
	if paced != stored {
		t.Errorf("%d bytes were paced, of %d", paced, stored)
	}
	check(t, f.Flip(f.path(f.chunks[0].File), f.chunks[0].Offset))
	for range 2 {
		_, err := loader.Load(&f.chunks[0])
		wantError(t, err, errs.ErrCorrupt, "checksum mismatch")
	}
	check(t, loader.Close())
}

func TestIndexIsReadInPiecesAndPastDamage(t *testing.T) {
	const chunks = 90_000 // Each of the two blocks is longer than extentPiece.
	boxes := make([]fetch.Want, chunks)
	for i := range boxes {
		boxes[i].Box = grid.Span(i, i+1)
	}
	f := newFixture(t, seeded(1), []layout.Array{arrayOf(chunks)}, boxes, 1)
	count := func() (listed, calls, faults int) {
		check(t, f.source(f).ReadIndex(0, 1, func(some []format.Chunk) error {
			listed, calls = listed+len(some), calls+1
			return nil
		}, func(int, error) { faults++ }))
		return listed, calls, faults
	}
	if listed, calls, faults := count(); listed != chunks || calls != 4 || faults != 0 {
		t.Errorf("%d chunks in %d calls, with %d faults", listed, calls, faults)
	}
	check(t, f.Flip(f.path(0), f.manifest.Index[0].Offset+f.manifest.Index[0].Length))
	if _, calls, faults := count(); calls != 2 || faults != 1 {
		t.Errorf("with a damaged first block: %d calls and %d faults", calls, faults)
	}
}
