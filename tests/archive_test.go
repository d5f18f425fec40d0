//go:build !race

// The pass for races has no server, and is spared compiling its client.

package tests

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A hangingClient is a server that never answers a part of an upload.
type hangingClient struct {
	bucket.Client
	reached chan struct{}
}

func (h hangingClient) UploadPart(string, string, int, []byte) (bucket.Part, error) {
	h.reached <- struct{}{}
	select {}
}

// archiveJob takes a directory and a URL.
var archiveJob = mpitest.Define("archive", func(r *mpitest.Rank, names [2]string) {
	var log testkit.Log
	u := testkit.SplitField("u", r.World, 200, 100, 100)
	opts := ckpt.Options{Layout: ckpt.LayoutHDF5, Compress: ckpt.CompressNone, Milestone: ckpt.Interval{Steps: 10}, Archive: names[1], Logger: log.Logger()}

	// The first job is told to stop while the server hangs.
	dial, reached := bucket.Dial, make(chan struct{}, 100)
	bucket.Register(func(name string) (bucket.Client, error) {
		c, err := dial(name)
		return hangingClient{c, reached}, err
	})
	s := testkit.Open(r, names[0], opts)
	r.Check(s.Save(10, u.At(10).Var()))
	for stop, signaled := false, false; !stop; time.Sleep(time.Millisecond) {
		if len(reached) > 0 && !signaled {
			r.Check(syscall.Kill(syscall.Getpid(), syscall.SIGUSR1))
			signaled = true
		}
		var err error
		stop, err = s.Tick(11, u.At(11).Var())
		r.Check(err)
	}
	r.Check(s.Close())
	bucket.Register(dial)
	testkit.Once(r, func() {
		r.Check(vfs.Buckets.Remove(names[1] + "/ckpt.lock")) // instead of waiting for the lease to run out
	})

	opts.Layout, opts.Incremental = ckpt.LayoutShared, ckpt.On
	s = testkit.Open(r, names[0], opts)
	r.Check(u.Restores(s, 11))
	for _, step := range []int{15, 20, 25} {
		r.Check(s.SaveAsync(step, u.At(step).Var()))
	}
	r.Check(s.Close())
	for _, step := range []int{10, 20} {
		s = testkit.Open(r, names[1], ckpt.Options{ReadOnly: true, RestoreStep: &step, Logger: opts.Logger})
		r.Check(errors.Join(u.Restores(s, step), s.Close()))
	}
})

func TestMilestonesAreArchivedInABucket(t *testing.T) {
	for _, plain := range []bool{false, true} {
		url := s3test.URL(t)
		archiveJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, PlainInit: plain}, [2]string{filepath.Join(t.TempDir(), "run"), url})
		want := "ckpt-00000001.milestone ckpt-00000001/manifest.json ckpt-00000001/node-00000.1.dat ckpt-00000001/node-00001.1.dat " +
			"ckpt-00000004.milestone ckpt-00000004/manifest.json ckpt-00000004/node-00000.4.dat ckpt-00000004/node-00001.4.dat ckpt.archive-of ckpt.lock"
		if got := strings.Join(s3test.Keys(t, url), " "); got != want {
			t.Errorf("the bucket holds %s", got)
		}
	}
}
