package s3_test

import (
	"errors"
	"testing"

	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/simjob"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
)

// With -v, it prints the numbers that the manual gives.
func TestS3TakesFewRequests(t *testing.T) {
	const part = 8 << 20
	bytes := 8 * part
	if *exhaustive {
		bytes = 64 * part
	}
	spec := simjob.Spec{Dir: s3test.URL(t), Hosts: simteam.Nodes(1, 1), Cells: bytes / 16, Options: setup.Options{Keep: 1, Fresh: true, Compress: setup.CompressNone}}
	proxy, c := s3test.NewProxy(t), simjob.NewCluster(t, 1)
	// run counts the requests of a whole job, so that those in the background are among them.
	run := func(work func(*simjob.Job) error) (total int) {
		j := c.Open(spec)
		c.Must(errors.Join(work(j), j.Close()))
		for _, n := range proxy.Counts() {
			total += n
		}
		return total
	}
	check := func(what string, requests, limit int) {
		t.Logf("%s: %d requests", what, requests)
		if requests > limit {
			t.Errorf("the limit is %d", limit)
		}
	}
	once := func(j *simjob.Job) error { return j.Save(1) }
	run(once)
	idle := run(func(*simjob.Job) error { return nil })
	check("Open and Close", idle, 35)
	check("a save and its pruning", run(func(j *simjob.Job) error { return errors.Join(once(j), once(j)) })-run(once), bytes/part+30)
	check("a restore on the same ranks", run(func(j *simjob.Job) error { return restore(j, 1) })-idle, bytes/part+30)
	spec.Hosts = simteam.Nodes(2, 1)
	check("a restore on three ranks", run(func(j *simjob.Job) error { return restore(j, 1) })-idle, bytes/part+30)
}
