package s3_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/s3"
)

var exhaustive = flag.Bool("exhaustive", false, "try every case of each sweep, not a sample")

func TestMain(m *testing.M) { mpitest.Main(m) }

// With so many cells, the first of a job's two nodes uploads two parts, and the second puts one object.
const few, many = 300, 500_000

// A site is a store behind a proxy. It keeps one checkpoint, and starts with that of step 1.
type site struct {
	*testing.T
	*s3test.Proxy
	spec simjob.Spec
}

func newSite(t *testing.T, cells int) *site {
	s := &site{T: t, spec: simjob.Spec{Dir: s3test.URL(t), Cells: cells, Options: setup.Options{Keep: 1, Buffer: 1 << 20}}}
	s3.Forget()
	s.Proxy = s3test.NewProxy(t)
	j := s.open()
	j.Must(j.Save(1))
	j.Must(j.Close())
	s.Counts()
	return s
}

// in returns the site for a subtest.
func (s *site) in(t *testing.T) *site { return &site{t, s.Proxy, s.spec} }

// finish runs a last job, which must clear away all that others have left.
func (s *site) finish() {
	s.Helper()
	j := s.open()
	_, err := j.Restore()
	j.Must(errors.Join(err, j.Save(100), j.Close()))
	s.holdsOnly(100)
}

// start returns a job with a clock of its own, which stands still. So it never renews its lease by itself.
func (s *site) start() *simjob.Job { return simjob.NewCluster(s.T, 1).Start(s.spec) }

func (s *site) open() *simjob.Job {
	s.Helper()
	j := s.start()
	j.Must(openInTime(j, 1))
	return j
}

// openInTime opens a job's store, and moves its clock on whenever so many goroutines wait for that.
func openInTime(j *simjob.Job, waiters int) error {
	var opened atomic.Bool
	var ticking sync.WaitGroup
	defer ticking.Wait()
	defer opened.Store(true)
	ticking.Go(func() {
		for ; !opened.Load(); time.Sleep(time.Millisecond) {
			if j.Clock.Timers() >= waiters {
				j.Clock.Advance(4 * time.Second)
			}
		}
	})
	return j.Open()
}

// restores ends the test unless a reader gets one of some steps, bit for bit.
func (s *site) restores(steps ...int) {
	s.Helper()
	if step, err := simjob.NewCluster(s.T, 2).Peek(s.spec); err != nil || !slices.Contains(steps, step) {
		s.Fatalf("restored step %d, want one of %v: %v", step, steps, err)
	}
}

// holdsOnly ends the test unless the store is closed, and has the checkpoint of a step and no trace of any other.
func (s *site) holdsOnly(step int) {
	s.Helper()
	s.restores(step)
	keys := slices.DeleteFunc(s3test.Keys(s.T, s.spec.Dir), func(key string) bool { return !strings.HasPrefix(key, "ckpt-") })
	var last int
	_, _ = fmt.Sscanf(keys[len(keys)-1], "ckpt-%d", &last)
	file := func(sequence, node int) string {
		return fmt.Sprintf("%s/node-%05d.%d.dat", tier.Name(sequence), node, sequence)
	}
	if !slices.Equal(keys, []string{tier.Name(last) + "/manifest.json", file(last, 0), file(last, 1)}) {
		s.Fatalf("the store holds %q", keys)
	}
	if uploads := s3test.Unfinished(s.T, s.spec.Dir); len(uploads) > 0 {
		s.Errorf("the uploads %q are unfinished", uploads)
	}
	if lease := s3test.Get(s.T, s.spec.Dir+"/ckpt.lock"); len(lease) > 0 {
		s.Fatalf("the lease is %q", lease)
	}
}

// at returns a fault for the request number k, from 1, and a function that tells whether that has come.
func at(t *testing.T, k int, fault s3test.Fault) (_ s3test.Fault, reached func() bool) {
	var n atomic.Int64
	return func(x *s3test.Exchange) {
		if n.Add(1) != int64(k) {
			s3test.Pass(x)
			return
		}
		t.Log("at", x)
		fault(x)
	}, func() bool { return n.Load() >= int64(k) }
}

// sweep runs a subtest for the requests 1, 2 and so on, until one does not reach its request. A
// sample takes every stride-th, from the given first.
func sweep(t *testing.T, first, stride int, try func(t *testing.T, k int) (reached bool)) {
	s3test.Need(t)
	if *exhaustive {
		first, stride = 1, 1
	}
	for k, reached := first, true; reached; k += stride {
		reached = k < 200 // for a subtest that fails, or that -run leaves out
		t.Run(fmt.Sprint(k), func(t *testing.T) { reached = try(t, k) })
		if k == first && !reached {
			t.Errorf("there is no request %d", k)
		}
	}
}
