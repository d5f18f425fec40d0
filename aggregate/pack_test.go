package aggregate_test

import (
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/codec"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/memfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
	"github.com/ckpt-go/ckpt/shared"
)

func TestSeveralEncodersKeepEveryChunk(t *testing.T) {
	state := stagetest.NewState(1, []int{70, 80, 90}, []int{3}, []int{200_001})
	_, _ = rand.NewChaCha8([32]byte{}).Read(state.Data[0][mib : 2*mib]) // it never fails
	j := startAlone(t, memfs.Volume{})
	aggregate.UseEncoders(j.Groups[0], 3)
	for _, mode := range []stagetest.Mode{{}, {Background: true}, {Background: true, Buffer: mib}, {Flush: true, Buffer: mib}, {Incremental: true}} {
		mode.Compress = true
		if share := storedShare(j.MustSave(state, mode)); share > 0.8 {
			t.Errorf("%+v: %.2f of the bytes are stored", mode, share)
		}
	}
}

func TestFlushCopiesCompressedChunksAsTheyAre(t *testing.T) {
	state := stagetest.NewState(1, []int{100_000}, []int{100_000})
	decoded := 0
	encode := func(_ int, a *stage.Attempt) {
		for i := range a.Sources {
			src := &a.Sources[i]
			stored := make([]byte, len(src.View.Data))
			n, id := new(codec.Encoder).Encode(stored, src.View.Data, codec.Shape{Dims: src.Box.Size, Elem: 8, Word: 8})
			src.Encoded = &format.Chunk{
				Array: src.Array, Box: src.Box, File: 77, Offset: 5, Length: n, Pad: 3,
				Codec: id, Sum: format.Checksum(stored[:n]), RawSum: format.Checksum(src.View.Data),
			}
			src.LoadEncoded = func() ([]byte, error) { return stored[:n], nil }
			src.Load = func() ([]byte, error) {
				decoded++
				return src.View.Data, nil
			}
		}
	}
	j := startAlone(t, memfs.Volume{})
	if share := storedShare(j.MustSave(state, stagetest.Mode{Flush: true, Auto: true, Adjust: encode})); share > 0.55 || decoded > 0 {
		t.Errorf("%.2f of the bytes are stored, and %d chunks were decoded", share, decoded)
	}
	if share := storedShare(j.MustSave(state, stagetest.Mode{Flush: true, Adjust: encode})); share != 1 {
		t.Errorf("without compression, %.2f of the bytes are stored", share)
	}
	j.MustSave(state, stagetest.Mode{Flush: true, Auto: true, Buffer: stagetest.SmallBuffer, Adjust: encode}) // The chunks must be cut anew.
}

func TestMembersWriteAFileInMemoryThemselves(t *testing.T) {
	state := stagetest.NewState(1, []int{3}, []int{300, 41}, []int{61, 83, 101}, []int{1}, []int{70_001})
	for _, layout := range []stage.Layout{aggregate.NodeFiles{}, shared.OneFile{Independent: true}} {
		j := start(t, stagetest.Config{Layout: layout, Hosts: simteam.Nodes(3), Volume: memfs.Volume{InMemory: true}})
		for _, tiling := range []stage.Tiling{stage.Slabs, stage.Bricks} {
			var written [3]atomic.Int64
			j.MustSave(state, stagetest.Mode{Adjust: func(rank int, a *stage.Attempt) {
				a.Tiling = tiling
				onWrite(func(op *faultfs.Op) { written[rank].Add(int64(len(op.Data))) })(rank, a)
			}})
			for rank := range written {
				if n := written[rank].Load(); n < state.Bytes()/4 {
					t.Errorf("%T: rank %d writes %d of %d bytes", layout, rank, n, state.Bytes())
				}
			}
		}
		for rank := range 2 {
			for at, fired := 0, "yes"; fired != ""; at++ {
				r := j.Save(state, stagetest.Mode{Faults: map[int]faultfs.Fault{rank: {Failure: faultfs.Broken, At: at}}})
				fired = r.Fired
				harmless := strings.HasPrefix(fired, "allocate") || strings.HasPrefix(fired, "stat") // The save can do without these.
				if fired != "" && !harmless && !errors.Is(r.Err, syscall.EIO) {
					t.Errorf("%T: rank %d fails in %s, and the save returns %v", layout, rank, fired, r.Err)
				}
			}
		}
		j.Close()
	}
}

func TestFailedSyncDuringTheWritesFailsTheSave(t *testing.T) {
	state, syncs := stagetest.NewState(1, []int{33 * mib / 8}), 0
	r := startAlone(t, memfs.Volume{}).Save(state, stagetest.Mode{Adjust: func(_ int, a *stage.Attempt) {
		a.FS = faultfs.Wrap(a.FS, func(op *faultfs.Op, run func() error) error {
			if op.Kind != faultfs.Sync {
				return run()
			}
			syncs++
			if strings.Contains(string(debug.Stack()), "Seal") {
				return run() // Linux reports a failure of writeback only once.
			}
			return syscall.EIO
		})
	}})
	if !errors.Is(r.Err, syscall.EIO) || syncs != 1 {
		t.Errorf("got %v after %d syncs", r.Err, syncs)
	}
}
