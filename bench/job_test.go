package bench

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/mpi"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

// faulty is a contender whose restart goes wrong on rank 1 alone.
type faulty struct {
	contender
	fault func(dst state) error
}

func (f faulty) restore(comm *mpi.Comm, dst state, step int) error {
	if err := f.contender.restore(comm, dst, step); err != nil || comm.Rank() != 1 {
		return err
	}
	return f.fault(dst)
}

var runFaulty = mpitest.Define("faulty", func(r *mpitest.Rank, dir string) {
	run := func(fault func(state) error) error {
		specs = []spec{{name: "faulty", byDefault: true, open: func(s environment) (contender, error) {
			return faulty{posix{environment: s}, fault}, nil
		}}}
		c := Config{Dir: dir, Workload: fieldWorkload, Size: 4096, Vars: 2, Rounds: 1}
		_, err := Run(context.Background(), r.World, c, io.Discard)
		return err
	}
	if err := run(func(dst state) error { dst.memory()[1000] ^= 1; return nil }); !errors.Is(err, ErrWrongData) {
		r.Errorf("a flipped bit gives %v", err)
	}
	if err := run(func(state) error { return syscall.EIO }); err == nil || !strings.Contains(err.Error(), "faulty: rank 1: input/output error") {
		r.Errorf("a failed read gives %v", err)
	}
})

func TestFaultReachesEveryRankAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	runFaulty.Run(t, mpitest.Cluster{Ranks: 3}, dir)
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
