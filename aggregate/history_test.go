package aggregate_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/shared"
)

var incremental = stagetest.Mode{Incremental: true}

// cube is the size of a chunk in an incremental save.
const cube = 256 << 10

// twoCubesEach returns a state of which each of two ranks has two chunks.
func twoCubesEach() *stagetest.State { return stagetest.NewState(1, []int{4 * cube / 8}) }

func TestIncrementalSaveWritesOnlyWhatChanged(t *testing.T) {
	for _, layout := range []stage.Layout{aggregate.NodeFiles{}, shared.OneFile{}} {
		j, state := start(t, stagetest.Config{Layout: layout, Hosts: simteam.Nodes(1, 1)}), twoCubesEach()
		for i, step := range []struct {
			changed       []int // chunks
			oldest, saves int
		}{
			{[]int{0, 1, 2, 3}, 1, 1},
			{nil, 1, 2},
			{[]int{0}, 1, 3},
			{[]int{1, 2, 3}, 3, 4}, // nothing refers to the first save any more
			{[]int{0, 1, 2, 3}, 5, 1},
		} {
			for _, chunk := range step.changed {
				state.Data[0][chunk*cube]++
			}
			r := j.MustSave(state, incremental)
			if want := int64(len(step.changed) * cube); r.Written != want || r.Manifest.Oldest() != step.oldest || len(r.Names) != len(r.Manifest.Files) {
				t.Errorf("%T, save %d: wrote %d bytes, want %d; the directory has %q for %+v", layout, i+1, r.Written, want, r.Names, r.Manifest.Files)
			}
			for _, g := range j.Groups {
				if last, oldest, saves := g.Span(); last != i+1 || oldest != step.oldest || saves != step.saves {
					t.Errorf("%T, save %d: the span is %d, %d, %d", layout, i+1, last, oldest, saves)
				}
			}
		}
		j.Close()
	}
}

func TestChunkThatOnlyMovedIsNotWritten(t *testing.T) {
	j, state := start(t, stagetest.Config{Hosts: simteam.Nodes(2)}), twoCubesEach()
	defer j.Close()
	mode := stagetest.Mode{Incremental: true, Compress: true}
	j.MustSave(state, mode)
	data := state.Data[0]
	state.Data[0] = slices.Concat(data[cube:2*cube], data[:cube], data[2*cube:])
	if r := j.MustSave(state, mode); r.Written != 0 {
		t.Errorf("wrote %d bytes", r.Written)
	}
}

func TestSaveIsFullWhenTheLastCannotBeShared(t *testing.T) {
	failAt := func(at int) stagetest.Mode {
		return stagetest.Mode{Incremental: true, Faults: map[int]faultfs.Fault{1: {Failure: faultfs.Broken, At: at}}}
	}
	j, state := start(t, stagetest.Config{Hosts: simteam.Nodes(1, 1)}), twoCubesEach()
	defer j.Close()
	expectFull := func(why string, mode stagetest.Mode) {
		t.Helper()
		if r := j.MustSave(state, mode); r.Written != state.Bytes() || len(r.Names) != 2 {
			t.Errorf("%s: wrote %d of %d bytes, and the directory has %q", why, r.Written, state.Bytes(), r.Names)
		}
	}
	expectFull("the first save", incremental)
	expectFull("one leader cannot link", failAt(0))
	for _, g := range j.Groups {
		g.Forget()
	}
	expectFull("after Forget", incremental)
	expectFull("the linked file is truncated", stagetest.Mode{Incremental: true, Adjust: func(rank int, a *stage.Attempt) {
		f, err := a.FS.Open(fmt.Sprintf("/3/node-%05d.3.dat", rank), vfs.Write)
		if err == nil {
			err = vfs.Seal(f, f.Truncate(1))
		}
		if err != nil {
			t.Error(err)
		}
	}})
}

// An unlinked group lets no attempt link to the last checkpoint.
type unlinked struct{ stage.Group }

func (unlinked) Link(*stage.Attempt, string) error { return nil }

func TestSaveIsFullWithoutLink(t *testing.T) {
	j, state := start(t, stagetest.Config{Hosts: simteam.Nodes(2)}), twoCubesEach()
	defer j.Close()
	j.MustSave(state, incremental)
	r := j.MustSave(state, stagetest.Mode{Incremental: true, Adjust: func(_ int, a *stage.Attempt) { a.Group = unlinked{a.Group} }})
	if r.Written != state.Bytes() {
		t.Errorf("wrote %d of %d bytes", r.Written, state.Bytes())
	}
}
