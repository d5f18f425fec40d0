package tests

// This file takes through every mode the scenarios whose own tests, being about
// something else, use few.

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

// everyKind returns a variable of each kind, as views of the given memory.
func everyKind(r *mpitest.Rank, m []int64) []ckpt.Var {
	const n = 6000 // a long block, then short ones, which are joined
	rank, ranks := r.World.Rank(), r.World.Size()
	shape, key := []int{ranks * n}, int64(3*rank)
	return []ckpt.Var{
		ckpt.Array("array", m[:n], shape, layout.Split(shape, ranks, rank)),
		ckpt.Blocks("blocks", map[int64][]int64{key: m[n : 2*n], key + 1: m[2*n:][:5], key + 2: m[2*n+5:][:5]}),
		ckpt.Keyed("keyed", []int64{key, key + 1}, m[2*n+10:][:2]),
		ckpt.Local("local", &m[2*n+12]),
		ckpt.Rows("rows", new(m[2*n+13:])),
	}
}

var snapshotJob = inEveryMode("no snapshot", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	if !m.Background {
		return
	}
	want := make([]int64, 40_000)
	for i := range want {
		want[i] = int64(i*r.World.Size() + r.World.Rank() + 1)
	}
	for _, buffer := range []int64{0, 64 << 10} { // the state fits, or streams
		opts := m.Options()
		opts.Buffer, opts.Fresh = buffer, true
		s, memory := testkit.Open(r, dir, opts), slices.Clone(want)
		r.Check(s.SaveAsync(1, everyKind(r, memory)...))
		clear(memory)
		_, err := s.Restore(everyKind(r, memory)...)
		r.Check(errors.Join(err, s.Close()))
		if !slices.Equal(memory, want) {
			r.Fatalf("with a buffer of %d, the values from before SaveAsync did not come back", buffer)
		}
	}
})

func TestEveryKindIsASnapshot(t *testing.T) { snapshotJob.Run(t, twoNodes, t.TempDir()) }

var haloJob = inEveryMode("halos", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	shape, rank, ranks := []int{30, 41, 23}, r.World.Rank(), r.World.Size()
	saved := blockOf[float64]("u", shape, layout.Split(shape, ranks, rank), []int{1, 0, 2}, []int{0, 3, rank})
	saved.fill(shape, 1)
	opts := m.Options()
	opts.CheckFinite = ckpt.On // which a NaN from the halo would fail
	s := testkit.Open(r, dir, opts)
	r.Check(m.Save(s, 1, saved.variable))
	other := func() block {
		return blockOf[float64]("u", shape, layout.Split(shape, 2, rank%2), []int{0, 2, 1}, []int{2, 0, 1})
	}
	got, want := other(), other()
	want.fill(shape, 1)
	_, err := s.Restore(got.variable)
	r.Check(errors.Join(err, s.Close()))
	if !slices.Equal(got.view.Data, want.view.Data) {
		r.Fatalf("box %v, or its halo, is not as it should be", got.box)
	}
})

func TestHalosInEveryMode(t *testing.T) { haloJob.Run(t, twoNodes, t.TempDir()) }

// One rank is signalled twice, just as a save has begun.
var signalJob = inEveryMode("signal", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	s, u := testkit.Open(r, dir, m.Options()), testkit.SplitField("u", r.World, 30, 30)
	step := 0
	for stop := false; !stop; time.Sleep(time.Millisecond) {
		step++
		var err error
		stop, err = s.Tick(step, u.At(step).Var())
		r.Check(err)
		if step > 1 {
			continue
		}
		save := map[bool]func(int, ...ckpt.Var) error{false: s.Save, true: s.SaveAsync}[m.Background]
		r.Check(save(step, u.Var()))
		if r.World.Rank() == 1 {
			r.Check(errors.Join(syscall.Kill(os.Getpid(), syscall.SIGUSR2), syscall.Kill(os.Getpid(), syscall.SIGUSR2)))
		}
	}
	restoresOn(r, r.World.Size(), dir, step, 30, 30)
	r.Check(s.Close())
})

func TestSignalInEveryMode(t *testing.T) { signalJob.Run(t, twoNodes, t.TempDir()) }

var replacedNodeJob = inEveryMode("replaced node", func(r *mpitest.Rank, m testkit.Mode, dir string) {
	var log testkit.Log
	opts, u := tiered(&log, "xor"), unevenField(r)
	opts.Layout, opts.Compress, opts.Collective = m.Layout, m.Compress, m.Options().Collective
	s := testkit.Open(r, dir, opts)
	r.Check(errors.Join(m.Save(s, 1, u.At(1).Var()), s.Flush(), m.Save(s, 2, u.At(2).Var())))
	// The loss of one node is rebuilt, and that of two leaves the flushed step.
	for _, loss := range []struct {
		nodes, step int
		says        string
	}{{0b100, 2, "rebuilding"}, {0b110, 1, "has lost more than"}} {
		closeUnflushed(r, s, dir)
		wipe(r, loss.nodes)
		s = testkit.Open(r, dir, opts)
		r.Check(u.Restores(s, loss.step))
		if r.World.Rank() == 0 && !strings.Contains(log.String(), loss.says) {
			r.Fatalf("the log lacks %q: %s", loss.says, log.String())
		}
	}
	r.Check(s.Close())
})

func TestReplacedNodeInEveryMode(t *testing.T) {
	replacedNodeJob.Run(t, mpitest.Cluster{Nodes: []int{1, 1, 1}, Disks: t.TempDir()}, t.TempDir())
}
