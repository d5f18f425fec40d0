package main

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/cli/doctor"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

func TestDoctor(t *testing.T) {
	program, args := mpitest.Build(t, "."), []string{"doctor", "--dir", userDir(t), "--probe", "64 kib", "--slow", "0"}
	out := mpitest.Command(t, mpitest.Cluster{Ranks: 2}, program, append(args, "--json")...).Run()
	var r doctor.Report
	if err := json.Unmarshal([]byte(out.Stdout), &r); err != nil || !r.OK || r.Nodes[0].Ranks != 2 || !strings.Contains(r.Nodes[0].MPI, "MPI") {
		t.Errorf("%v in:\n%s", err, out.Output)
	}

	out, err := mpitest.Command(t, mpitest.Cluster{Nodes: []int{1, 1}, Shm: "7m"}, program, args...).Start().Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != exitUnhealthy || !strings.Contains(out.Stdout, "\n--exclude=n1,n2\n") {
		t.Errorf("with little shared memory: %v in:\n%s", err, out.Output)
	}
}

func TestDoctorRefusesBadFlags(t *testing.T) {
	for _, flag := range []string{"--size=lots", "--probe=0", "--probe=2G", "--timeout=0s", "--slow=0.5", "--slow=NaN", "--dir="} {
		cmd := doctorCommand()
		cmd.SetArgs([]string{flag})
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		if err := cmd.Execute(); exitCode(err) != exitUsage {
			t.Errorf("%s gives %v", flag, err)
		}
	}
}
