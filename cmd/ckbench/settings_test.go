package main

import (
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestJobsLocalTierIsNotMeasuredInPlaceOfTheDirectory(t *testing.T) {
	program := mpitest.Build(t, ".")
	job := mpitest.Cluster{Ranks: 2, Env: []string{"CKPT_LOCAL_DIR=" + userDir(t)}}
	mpitest.Command(t, job, program, "--dir", userDir(t), "--size", "64K", "--rounds", "1", "--contenders", "node", "--skip", "memory").Run()
	job.Env = append(job.Env, "CKPT_REDUNDANCY=xor")
	mpitest.Command(t, job, program, "ids", "--dir", userDir(t), "--ids", "1000", "--rounds", "1").Run()
}
