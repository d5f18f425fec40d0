package rdma

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/mpi"
	"github.com/ckpt-go/ckpt/mpiio"
)

// safely fails the job unless work gives MPI buffers, and only safe ones.
func (t tap) safely(name string, work func()) {
	t.r.Helper()
	before := t.read()
	work()
	if after := t.read(); after.Unsafe > before.Unsafe || after.Buffers == before.Buffers {
		t.r.Errorf("%s: %d of %d buffers are unsafe", name, after.Unsafe-before.Unsafe, after.Buffers-before.Buffers)
	}
}

// largeEdge gives a state of about 1.4 MB.
const largeEdge = 200

var layoutsJob = mpitest.Define("layouts", func(r *mpitest.Rank, root string) {
	tap := openTap(r)
	for _, mode := range testkit.Modes() {
		tap.safely(mode.String(), func() {
			store := testkit.Open(r, mode.Dir(root), mode.Options())
			r.Check(mode.Save(store, 1, newState(r.World, largeEdge, 1, false).vars()...))
			r.Check(errors.Join(restore(store, r.World, largeEdge, 1, false), store.Close()))
		})
	}
	if r.World.Rank() == 0 && tap.read().FromRing == 0 {
		r.Errorf("no segment went to MPI-IO straight from its ring")
	}
	tap.safely("import", func() {
		store, field := testkit.Open(r, filepath.Join(root, "import"), ckpt.Options{}), newState(r.World, largeEdge, 0, true).field
		file := testkit.Glob(testkit.Mode{Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressNone}.Dir(root), "*", "checkpoint.h5")[0]
		r.Check(errors.Join(store.Import(file, field.Var()), field.Check(1), store.Close()))
	})
	tap.safely("incremental, with files and ticks", func() {
		opts := ckpt.Options{Layout: ckpt.LayoutShared, Collective: ckpt.On, Incremental: ckpt.On, Interval: ckpt.Interval{Steps: 1}}
		store := testkit.Open(r, filepath.Join(root, "files"), opts)
		_, err := store.Tick(1, newState(r.World, largeEdge, 1, false).vars()...)
		r.Check(errors.Join(err, newState(r.World, largeEdge, 2, false).saveWithFiles(store)))
		r.Check(errors.Join(restore(store, r.World, largeEdge, 2, true), store.Close()))
	})
})

// The job needs no nodes, which would be slower, because CKPT_GROUP_SIZE gives it two leaders.
func TestLayoutsUseSafeMemory(t *testing.T) {
	layoutsJob.Run(t, tapped(t, mpitest.Cluster{Ranks: 3, Env: []string{"CKPT_GROUP_SIZE=2"}}), t.TempDir())
}

var tiersJob = mpitest.Define("tiers", func(r *mpitest.Rank, root string) {
	tap := openTap(r)
	for _, scheme := range []string{"partner", "xor", "rs:2"} {
		tap.safely(scheme, func() {
			local := filepath.Join(root, "local-"+scheme[:2], "$NODE")
			r.Check(os.Setenv("NODE", fmt.Sprint(max(r.World.Rank(), 1))))
			store := testkit.Open(r, filepath.Join(root, scheme[:2]), ckpt.Options{LocalDir: local, Redundancy: scheme, FlushEvery: ckpt.Never})
			r.Check(store.Save(1, newState(r.World, largeEdge, 1, false).vars()...))
			r.Check(store.Wait())
			testkit.Once(r, func() { r.Check(os.RemoveAll(os.ExpandEnv(local))) })
			r.Check(errors.Join(restore(store, r.World, largeEdge, 1, false), store.Close()))
		})
	}
})

func TestTiersUseSafeMemory(t *testing.T) {
	mpitest.NeedNodes(t)
	tiersJob.Run(t, tapped(t, mpitest.Cluster{Nodes: []int{2, 1, 1}}), t.TempDir())
}

// ramp returns n numbers that differ by rank and place.
func ramp(n, rank int) []int64 {
	values := make([]int64, n)
	for i := range values {
		values[i] = int64(i + rank<<32)
	}
	return values
}

var bindingsJob = mpitest.Define("bindings", func(r *mpitest.Rank, dir string) {
	tap, c, me := openTap(r), r.World, r.World.Rank()
	want := func(call string, got []int64, err error, want []int64) {
		r.Helper()
		r.Check(err)
		if !slices.Equal(got, want) {
			r.Errorf("%s of %d numbers gives wrong ones", call, len(got))
		}
	}
	const huge = 17<<20/8 + 3 // so many numbers exceed the 16 MiB that a collective call may use
	tap.safely("collectives", func() {
		for _, n := range []int{1, 1000, huge} {
			of := [][]int64{ramp(n, 0), ramp(n, 1)} // each rank's data
			data := ramp(n, me)
			want("Bcast", data, mpi.Bcast(c, data, 1), of[1])
			copy(data, of[me])
			want("Allreduce", data, mpi.Allreduce(c, data, mpi.Min), of[0])
			got, err := mpi.Exscan(c, of[1-me])
			want("Exscan", got, err, [][]int64{make([]int64, n), of[1]}[me])
			got, err = mpi.Allgather(c, of[me])
			want("Allgather", got, err, slices.Concat(of...))
		}
	})
	tap.safely("files", func() {
		f, err := mpiio.Create(c, filepath.Join(dir, "file"), nil)
		r.Check(err)
		// One rank needs several pieces, and the other only one.
		parts := [][]byte{[]byte("short"), bytes.Repeat([]byte("1234567"), huge*8/7)}
		offsets := []int64{0, int64(len(parts[0]))}
		r.Check(errors.Join(f.WriteAtAll(parts[me], offsets[me]), f.Sync(), c.Barrier(), f.Sync()))
		got := make([]byte, len(parts[1-me]))
		r.Check(errors.Join(f.ReadAtAll(got, offsets[1-me]), f.Close()))
		if !bytes.Equal(got, parts[1-me]) {
			r.Errorf("read other bytes than were written")
		}
	})
	if largest := tap.read().Largest; largest > 16<<20 {
		r.Errorf("a collective call has used a buffer of %d bytes", largest)
	}
	tap.safely("messages", func() {
		for _, n := range []int{1, 1000, huge} {
			// What a short message does not reach stays as it is.
			in := ramp(n+2, 9)
			want("Sendrecv", in, mpi.Sendrecv(c, ramp(n, me), 1-me, in, 1-me), append(ramp(n, 1-me), ramp(n+2, 9)[n:]...))
			in = ramp(n, 9)
			want("Sendrecv with no rank", in, mpi.Sendrecv(c, ramp(n, me), mpi.NoRank, in, mpi.NoRank), ramp(n, 9))

			data := ramp(n, me)
			request, err := mpi.Iallreduce(c, data, mpi.Max)
			r.Check(err)
			want("Iallreduce", data, request.Wait(), ramp(n, 1))

			request, err = c.Issend(bytes.Repeat([]byte{byte(me)}, n), 1-me, 3)
			r.Check(err)
			got := bytes.Repeat([]byte{9}, n+1)
			r.Check(errors.Join(c.Recv(got, 1-me, 3), request.Wait()))
			if !bytes.Equal(got, append(bytes.Repeat([]byte{byte(1 - me)}, n), 9)) {
				r.Errorf("Recv of %d bytes gives wrong ones", n)
			}
		}
	})
})

func TestBindingsUseSafeMemory(t *testing.T) {
	bindingsJob.Run(t, tapped(t, mpitest.Cluster{Ranks: 2}), t.TempDir())
}

func TestProgramsUseSafeMemory(t *testing.T) {
	mpitest.Slow(t)
	c := tapped(t, mpitest.Cluster{Ranks: 2})
	safe := regexp.MustCompile(`tap: 0 of [1-9]\d* buffers`)
	for program, args := range map[string][]string{
		"examples/heat": {"-n", "48", "-steps", "4", "-every", "2"},
		"cmd/ckbench":   {"--size", "256KiB", "--rounds", "1", "--contenders", "mpiio,phdf5,shared", "--skip", "memory"},
	} {
		c := c
		if program == "cmd/ckbench" {
			c.Env = append(slices.Clone(c.Env), "TAP_LEAST=8192") // libhdf5 passes small buffers of its own
		}
		out := mpitest.Command(t, c, mpitest.Build(t, "../../"+program), append(args, "--dir", t.TempDir())...).Run()
		if len(safe.FindAllString(out.Output, -1)) != c.Size() {
			t.Errorf("%s:\n%s", program, out.Output)
		}
	}
}
