package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/mpi"
)

var exhaustive = flag.Bool("exhaustive", false, "kill a rank at every MPI call of Open, not at a sample")

// A doom kills the victim at the Nth call of Open whose name starts with Prefix,
// or Delay after it has entered that call.
type doom struct {
	Victim int
	Prefix string
	N      int
	Delay  time.Duration
	Linger bool // the next rank is slow to finish its communicators
	Tier   bool
	Dir    string
}

var opener = mpitest.Define("opener", func(r *mpitest.Rank, d doom) {
	comm, err := r.World.Dup()
	r.Check(err)
	opts := ckpt.Options{Comm: comm}
	if d.Tier {
		opts.LocalDir, opts.Redundancy = "$TMPDIR", "partner"
	}
	_, err = comm.Agree(true) // no rank is still in the Dup
	r.Check(err)
	if comm.Rank() == d.Victim {
		r.Check(os.Setenv("DOOM", fmt.Sprint(d.Prefix, " ", d.N, " ", d.Delay.Microseconds())))
	}
	if d.Linger && comm.Rank() == (d.Victim+1)%comm.Size() {
		r.Check(os.Setenv("LINGER", "1"))
	}
	store, err := ckpt.Open(d.Dir, opts)
	r.Check(os.Unsetenv("LINGER"))
	if comm.Rank() == d.Victim { // Open had fewer calls, or was faster than the delay
		r.Check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	if err == nil { // a late death can pass some ranks by
		err = store.Close()
	}
	if !errors.Is(err, mpi.ErrRankFailed) {
		r.Report(fmt.Sprint("the error is ", err))
	}

	// The survivors can go on.
	opts.Comm, err = comm.Shrink()
	r.Check(err)
	store, err = ckpt.Open(d.Dir, opts)
	r.Check(err)
	saved, restored := 7, 0
	r.Check(store.Save(1, ckpt.Value("n", &saved)))
	_, err = store.Restore(ckpt.Value("n", &restored))
	r.Check(errors.Join(err, store.Close()))
	r.Report(fmt.Sprint("restored ", restored))
})

// try reports whether Open has as many calls.
func (d doom) try(t *testing.T, c mpitest.Cluster) bool {
	t.Helper()
	d.Dir = t.TempDir()
	result, err := opener.Start(t, c, d).Wait() // the launcher's exit code says nothing about the survivors
	for rank := range c.Size() {
		if got := mpitest.ReportsOf[string](t, result, rank); rank != d.Victim && !slices.Equal(got, []string{"restored 7"}) {
			t.Errorf("%+v: rank %d reports %q: %v\n%s", d, rank, got, err, result.Output)
			break
		}
	}
	return strings.Contains(result.Output, "doom: ")
}

// crashesInMaking reports whether this Open MPI may crash when it hears of a death
// while it makes a communicator, as 5.0.10 and 5.0.11 do in a plain C program.
func crashesInMaking() bool {
	var patch int
	_, err := fmt.Sscanf(mpi.Library(), "Open MPI v5.0.%d", &patch)
	return err != nil || patch > 8
}

func TestDeathDuringOpen(t *testing.T) {
	c, ok := mpitest.FaultTolerant(t, mpitest.Cluster{Nodes: []int{2, 2}, Timeout: 30 * time.Second})
	if !ok {
		t.Skip("needs Open MPI 5: make test-openmpi5")
	}
	c.Env = append(c.Env, "LD_PRELOAD="+mpitest.Preload(t, "testdata/doom.c"))
	for _, d := range []doom{
		{Victim: 0, Prefix: "MPI_Comm_dup", N: 1},
		{Victim: 1, Prefix: "MPI_Ibarrier", N: 1, Linger: true},
		{Victim: 2, Prefix: "MPI_Comm_split", N: 2},
		{Victim: 3, Prefix: "MPI_Comm_free", N: 1},
		{Victim: 1, Prefix: "MPI_Issend", N: 1},
		{Victim: 0, Prefix: "MPI_Iallreduce", N: 20, Tier: true},
		{Victim: 2, Prefix: "MPI_Comm_split", N: 6, Tier: true},
	} {
		if !d.try(t, c) {
			t.Errorf("%+v: Open makes no such call", d)
		}
	}
	if !*exhaustive {
		return
	}
	for _, tier := range []bool{false, true} {
		for victim := range c.Size() {
			sweep := func(t *testing.T, prefix string, delay time.Duration) {
				d := doom{Victim: victim, Prefix: prefix, N: 1, Delay: delay, Tier: tier}
				for d.try(t, c) {
					d.N++
				}
				t.Log(d.N-1, "deaths")
			}
			name := fmt.Sprintf("tier=%v,victim=%d", tier, victim)
			t.Run("before each call/"+name, func(t *testing.T) { sweep(t, "MPI_", 0) })
			t.Run("inside the making of communicators/"+name, func(t *testing.T) {
				if crashesInMaking() {
					t.Skipf("%s itself crashes on that: set OPENMPI5 to version 5.0.8", mpi.Library())
				}
				for _, microseconds := range []int{100, 400, 1500} {
					sweep(t, "MPI_Comm", time.Duration(microseconds)*time.Microsecond)
				}
			})
		}
	}
}
