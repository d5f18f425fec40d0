package faults

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// TestSoakInABucket is TestSoak for a bucket. The state is large enough for a few leaders to upload in parts.
func TestSoakInABucket(t *testing.T) {
	url, rng, tally := s3test.URL(t), rand.New(rand.NewPCG(*seed, 2)), counts{}
	c := &campaign{Stores: []outpost{{Dir: url, Promise: nothingSaved}}, Cells: 1_500_000, Saves: -1}
	for i := range *kills {
		cluster := mpitest.Cluster{Ranks: 1 + rng.IntN(4)}
		if rng.IntN(4) == 0 {
			cluster = mpitest.Cluster{Nodes: []int{1 + rng.IntN(2), 1 + rng.IntN(2)}}
		}
		cluster.PlainInit = rng.IntN(4) == 0
		cluster.Env = []string{fmt.Sprint("CKPT_GROUP_SIZE=", 1+rng.IntN(3)), "CKPT_BUFFER=" + []string{"1MiB", "64MiB"}[rng.IntN(2)]}
		mode := testkit.Mode{Layout: ckpt.LayoutNode, Compress: []ckpt.Compression{ckpt.CompressNone, ckpt.CompressZstd}[rng.IntN(2)], Background: rng.IntN(2) == 0}
		c.Stores[0].Variant = variant{Mode: mode, Incremental: rng.IntN(2) == 0, Independent: true}
		job := survivor.Start(t, cluster, *c)
		job.WaitLine([]string{"restoring", "saving", "saving", "saved", "saved"}[rng.IntN(5)])
		time.Sleep(time.Duration(rng.Int64N(int64(200 * time.Millisecond))))
		if victim := rng.IntN(cluster.Size() + 1); victim < cluster.Size() {
			job.Signal(victim, syscall.SIGKILL)
		} else {
			job.Kill()
		}
		c.bury(t, job, cluster.Size())
		tally["kills"]++
		tally["with an unfinished checkpoint"] += min(len(keysEnding(t, url, ".partial")), 1)
		tally["with an unfinished upload"] += min(len(s3test.Unfinished(t, url)), 1)
		if i%100 != 99 { // Most jobs are spared the wait for the lease to run out.
			s3test.Put(t, vfs.Join(url, directory.LockName), nil)
		}
	}
	c.Stores[0].Variant.Incremental = false
	c.finish(t, threeRanks)
	tally["saves begun"] = c.Stores[0].Promise.Last
	t.Log(tally)

	manifests := keysEnding(t, url, directory.ManifestName)
	if len(manifests) != 1 || len(s3test.Unfinished(t, url)) > 0 {
		t.Fatalf("the bucket has the manifests %q, and the uploads %q", manifests, s3test.Unfinished(t, url))
	}
	for _, key := range s3test.Keys(t, url) {
		if strings.HasPrefix(key, "ckpt-") && path.Dir(key) != path.Dir(manifests[0]) {
			t.Errorf("%s is left", key)
		}
	}
}

func keysEnding(t *testing.T, url, suffix string) []string {
	return slices.DeleteFunc(s3test.Keys(t, url), func(key string) bool { return !strings.HasSuffix(key, suffix) })
}
