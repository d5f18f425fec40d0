package aggregate_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/testing/faultfs"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/internal/testing/stagetest"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// start starts a job whose layout, unless c has one, is NodeFiles.
func start(t *testing.T, c stagetest.Config) *stagetest.Job {
	t.Helper()
	if c.Layout == nil {
		c.Layout = aggregate.NodeFiles{}
	}
	return stagetest.Start(t, c)
}

// onWrite returns a Mode.Adjust that calls hook before each write of any rank.
func onWrite(hook func(*faultfs.Op)) func(int, *stage.Attempt) {
	return func(_ int, a *stage.Attempt) {
		a.FS = faultfs.Wrap(a.FS, func(op *faultfs.Op, run func() error) error {
			if op.Kind == faultfs.Write {
				hook(op)
			}
			return run()
		})
	}
}

func TestNodeFilesConforms(t *testing.T) {
	stagetest.Conform(t, stagetest.Config{Layout: aggregate.NodeFiles{}})
}

func TestGroupsFollowNodesAndTheirSize(t *testing.T) {
	hosts := []string{"a", "b", "a", "a", "b"}
	for size, want := range map[int][]int{0: {0, 1}, 1: {0, 1, 2, 3, 4}, 2: {0, 1, 3}} {
		j := start(t, stagetest.Config{Hosts: hosts, GroupSize: size})
		for rank, g := range j.Groups {
			leads := slices.Contains(want, rank)
			if g.Leads() != leads || (g.Leaders() != nil) != leads || g.FirstOnNode() != (rank < 2) {
				t.Errorf("size %d: rank %d leads: %v, and is first on its node: %v", size, rank, g.Leads(), g.FirstOnNode())
			}
		}
		if r := j.MustSave(stagetest.NewState(1, []int{100}), stagetest.Mode{}); r.Files != len(want) || len(r.Names) != len(want) {
			t.Errorf("size %d: got %d files, %q, want %d", size, r.Files, r.Names, len(want))
		}
		j.Close()
	}
}

func TestBackgroundSaveDoesNotWaitForTheDisk(t *testing.T) {
	for _, compress := range []bool{false, true} {
		j := start(t, stagetest.Config{Hosts: simteam.Nodes(2, 1)})
		var staging sync.WaitGroup
		staging.Add(len(j.Groups))
		j.MustSave(stagetest.NewState(1, []int{400_000}), stagetest.Mode{
			Background: true, Compress: compress,
			Adjust: onWrite(func(*faultfs.Op) { staging.Wait() }),
			Staged: func(rank int, transfer stage.Transfer) {
				select {
				case <-transfer.Written():
					t.Errorf("rank %d reports its part as written before any write", rank)
				default:
				}
				staging.Done()
			},
		})
		j.Close()
	}
}

func TestCompressionShrinksTheFiles(t *testing.T) {
	state := stagetest.NewState(1, []int{300, 300})
	j := start(t, stagetest.Config{Hosts: simteam.Nodes(2)})
	defer j.Close()
	r := j.MustSave(state, stagetest.Mode{Compress: true})
	if m := r.Manifest; r.Written != m.Stored || m.Stored > m.Files[0].Size || m.Files[0].Size > state.Bytes()*2/3 {
		t.Errorf("%d bytes that are half zeros are stored as %d in a file of %d, with %d written", m.Bytes, m.Stored, m.Files[0].Size, r.Written)
	}
	rng := rand.NewChaCha8([32]byte{})
	_, _ = rng.Read(state.Data[0]) // it never fails
	if m := j.MustSave(state, stagetest.Mode{Compress: true}).Manifest; m.Stored != m.Bytes {
		t.Errorf("%d random bytes are stored as %d", m.Bytes, m.Stored)
	}
}

func TestLeaderWritesSmallSegmentsTogether(t *testing.T) {
	j := start(t, stagetest.Config{Hosts: simteam.Nodes(8)})
	defer j.Close()
	var writes atomic.Int64
	j.MustSave(stagetest.NewState(1, []int{8000}), stagetest.Mode{Adjust: onWrite(func(*faultfs.Op) { writes.Add(1) })})
	if n := writes.Load(); n != 2 {
		t.Errorf("got %d writes, want one for the data and one for the index", n)
	}
}

func TestWritesAreAlignedToLargePages(t *testing.T) {
	defer func(size int) { vfs.NodePageSize = size }(vfs.NodePageSize)
	vfs.NodePageSize = vfs.MaxPageSize
	j := start(t, stagetest.Config{Hosts: simteam.Nodes(3)})
	defer j.Close()
	for _, buffer := range []int64{0, stagetest.SmallBuffer, 1 << 20} {
		j.MustSave(stagetest.NewState(1, []int{500_001}), stagetest.Mode{Buffer: buffer, Compress: true, Adjust: onWrite(func(op *faultfs.Op) {
			if len(op.Data) > vfs.MaxPageSize && op.Offset%vfs.MaxPageSize != 0 {
				t.Errorf("%d bytes are written at offset %d", len(op.Data), op.Offset)
			}
		})})
	}
}

func TestMemberThatDiesWhileStagingFailsTheSave(t *testing.T) {
	for victim := range 2 {
		j := start(t, stagetest.Config{Hosts: simteam.Nodes(2)})
		r := j.Save(stagetest.NewState(1, []int{100_000}), stagetest.Mode{
			Buffer: stagetest.SmallBuffer,
			Adjust: onWrite(func(*faultfs.Op) { j.Sim.Kill(victim) }),
		})
		if r.Err == nil {
			t.Errorf("the save succeeds without rank %d", victim)
		}
		j.Close()
	}
}
