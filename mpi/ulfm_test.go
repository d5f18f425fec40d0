package mpi_test

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/mpi"
)

// Even Open MPI 5 is fault-tolerant only if the launcher is asked for it.
func checkFaultToleranceIsUnsupported(r *mpitest.Rank) {
	_, shrinkErr := r.World.Shrink()
	_, agreeErr := r.World.Agree(true)
	for _, err := range []error{r.World.Revoke(), shrinkErr, agreeErr} {
		if !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, mpi.ErrRankFailed) {
			r.Errorf("got %v, want ErrUnsupported", err)
		}
	}
	if mpi.FaultTolerant() || r.World.Broken() {
		r.Errorf("the job claims to be fault-tolerant, or broken")
	}
}

var survive = mpitest.Define("survive", func(r *mpitest.Rank, victim int) {
	comm, err := r.World.Dup()
	r.Check(err)
	if all, err := comm.Agree(comm.Rank() != 2); all || err != nil {
		r.Fatalf("with one rank against, Agree gives %v, %v", all, err)
	}
	if comm.Rank() == victim {
		r.Check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	if err := comm.Barrier(); !errors.Is(err, mpi.ErrRankFailed) || !comm.Broken() {
		r.Fatalf("a barrier with a dead rank gives %v, and Broken %v", err, comm.Broken())
	}
	r.Check(comm.Revoke())
	if all, err := comm.Agree(true); !all || !errors.Is(err, mpi.ErrRankFailed) {
		r.Fatalf("with a dead rank, Agree gives %v, %v", all, err)
	}
	rest, err := comm.Shrink()
	r.Check(err)
	ranks, err := mpi.Allgather(rest, []int{comm.Rank()})
	r.Check(err)
	r.Report([2]int(ranks))
})

func TestShrinkLeavesOutTheDead(t *testing.T) {
	cluster, ok := mpitest.FaultTolerant(t, mpitest.Cluster{Ranks: 3})
	if !ok {
		t.Skip("needs Open MPI 5: make test-openmpi5")
	}
	result, err := survive.Start(t, cluster, 1).Wait()
	for _, rank := range []int{0, 2} {
		if got := mpitest.ReportsOf[[2]int](t, result, rank); len(got) != 1 || got[0] != [2]int{0, 2} {
			t.Errorf("rank %d finds the survivors %v: %v\n%s", rank, got, err, result.Output)
		}
	}
}
