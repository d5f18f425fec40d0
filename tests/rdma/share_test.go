package rdma

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/team/mpiteam"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

func ringsMapped(r *mpitest.Rank) int {
	maps, err := os.ReadFile("/proc/self/maps")
	r.Check(err)
	return bytes.Count(maps, []byte("memfd:ckpt"))
}

// Ranks 0 and 1 share a node. Each rank sends to the next, from two buffers that it fills again
// and again, and from the Go heap in between.
var shareJob = mpitest.Define("share", func(r *mpitest.Rank, _ bool) {
	const messages, size = 90, 100_000
	all, err := mpiteam.New(r.World)
	r.Check(err)
	tap, next := openTap(r), (all.Rank()+1)%all.Size()
	buffers, end, err := all.(team.Sharer).ShareBuffers([]int{next}, 2, size)
	r.Check(err)
	free, out := make(chan []byte, 3), make(chan team.Message)
	for _, buffer := range append(buffers, make([]byte, size)) {
		free <- buffer
	}
	content := func(from, n int) []byte { return bytes.Repeat([]byte{byte(from), byte(n)}, size/2-n) }
	go func() {
		defer close(out)
		for n := range messages {
			buffer := <-free
			out <- team.Message{To: next, Data: append(buffer[:0], content(all.Rank(), n)...), Sent: func() { free <- buffer }}
		}
	}()
	before, arrived := tap.read().Received[message], 0
	r.Check(all.Exchange(out, func(from int, data []byte) {
		if !bytes.Equal(data, content(from, arrived)) {
			r.Errorf("message %d from rank %d is wrong", arrived, from)
		}
		arrived++
	}))
	if carried := tap.read().Received[message] - before; arrived != messages || (carried < messages) != (all.Rank() == 1) {
		r.Errorf("%d messages have arrived, and MPI has carried %d", arrived, carried)
	}
	end()
	if n := ringsMapped(r); n > 0 {
		r.Errorf("%d rings stay mapped", n)
	}
	r.Check(all.Free())
})

func TestNeighboursReadMessagesInSharedMemory(t *testing.T) {
	mpitest.NeedNodes(t)
	shareJob.Run(t, tapped(t, mpitest.Cluster{Nodes: []int{2, 1}}), false)
}

// Rows come back as columns, and each rank sends enough to set up shared memory.
var transposeJob = mpitest.Define("transpose", func(r *mpitest.Rank, dir string) {
	const edge = 3301
	slab := func(axis int) *testkit.Field {
		box, part := layout.Whole([]int{edge, edge}), layout.Split([]int{edge}, r.World.Size(), r.World.Rank())
		box.Offset[axis], box.Size[axis] = part.Offset[0], part.Size[0]
		return testkit.NewField("field", []int{edge, edge}, box)
	}
	store := testkit.Open(r, dir, ckpt.Options{})
	r.Check(store.Save(1, slab(0).At(1).Var()))
	before, columns := ringsMapped(r), slab(1)
	_, err := store.Restore(columns.Var())
	r.Check(errors.Join(err, columns.Check(1)))
	if after := ringsMapped(r); after != before {
		r.Errorf("%d rings are mapped, and %d were before the restore", after, before)
	}
	r.Check(store.Close())
})

func TestLargeRestoreOnAnotherPartition(t *testing.T) {
	transposeJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}}, t.TempDir())
}
