package s3test_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func TestMain(m *testing.M) { mpitest.Main(m) }

var touch = mpitest.Define("touch", func(r *mpitest.Rank, url string) {
	_, err := vfs.Buckets.Open(fmt.Sprint(url, "/", r.World.Rank()), vfs.Create)
	r.Check(err)
})

func TestRanksReachTheBucket(t *testing.T) {
	for _, c := range []mpitest.Cluster{{Ranks: 2}, {Nodes: []int{1, 1}}} {
		url := s3test.URL(t)
		touch.Run(t, c, url)
		if got := s3test.Keys(t, url); !slices.Equal(got, []string{"0", "1"}) {
			t.Errorf("%+v has put %q", c, got)
		}
	}
}
