package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/s3test"
)

func TestBucket(t *testing.T) {
	url, rclone := s3test.URL(t), os.Getenv("RCLONE")
	if rclone == "" {
		t.Skip("it needs the path of rclone in RCLONE; make test-s3 sets it")
	}
	s3test.Put(t, url+"/notes", nil)
	job := mpitest.Command(t, mpitest.Cluster{Nodes: []int{2, 1}}, mpitest.Build(t, "."), "--dir", userDir(t), "--bucket", url, "--rclone", rclone,
		"--size", "256K", "--rounds", "1", "--skip", "memory", "--contenders", "s3,s3-async,rclone", "--json")
	_, medians := decode(t, job.Run().Stdout)
	if medians["s3"]["reshape_seconds"] <= 0 || medians["s3-async"]["stall_seconds"] <= 0 || medians["rclone"]["restart_seconds"] <= 0 {
		t.Errorf("the medians are %v", medians)
	}
	if left := s3test.Keys(t, url); !slices.Equal(left, []string{"notes"}) {
		t.Errorf("the bucket holds %q", left)
	}
}

func TestBadBucketFlags(t *testing.T) {
	for flags, message := range map[string]string{"--bucket runs": "no s3:// URL", "--rclone rclone": "needs a bucket", "--contenders s3": "s3"} {
		cmd := outside(t, strings.Fields(flags)...)
		cmd.Dir = userDir(t)
		out, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != exitUsage || !strings.Contains(string(out), message) {
			t.Errorf("%s: exit code %d and %q, want %q", flags, code, out, message)
		}
	}
}
