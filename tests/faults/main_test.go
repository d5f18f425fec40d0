// Package faults shows that no fault loses a checkpoint. The pass mark is always
// the same: no hang, the same error on every rank, and a restart that gives
// exactly the old or the new state, the new one if the save was acknowledged.
// docs/reliability.md describes the tests.
package faults

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var (
	exhaustive = flag.Bool("exhaustive", false, "try every case of each sweep, not a sample")
	only       = flag.String("scenarios", "", "a regular expression that selects the sweeps' scenarios")
	kills      = flag.Int("kills", 6, "the number of jobs that each soak kills")
	seed       = flag.Uint64("seed", 1, "chooses the samples, the torn writes and the kills")
)

// privateEnv is set once the tests have a mount namespace of their own.
const privateEnv = "FAULTS_PRIVATE_MOUNTS"

func TestMain(m *testing.M) {
	if err := enterPrivateMounts(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	mpitest.Main(m)
}

// enterPrivateMounts starts the tests again in a namespace whose mounts end with them, if the
// user may. Ranks inherit the answer.
func enterPrivateMounts() error {
	if os.Getenv(privateEnv) != "" {
		return nil
	}
	probe := exec.Command("unshare", "--mount", "true")
	if probe.Run() != nil {
		return os.Setenv(privateEnv, "no")
	}
	return syscall.Exec(probe.Path, append([]string{"unshare", "--mount"}, os.Args...), append(os.Environ(), privateEnv+"=yes"))
}

// threeRanks is the usual cluster. Two ranks lead, and one writes for another.
var threeRanks = mpitest.Cluster{Ranks: 3, Env: []string{"CKPT_GROUP_SIZE=2"}}

// patient gives a cluster the time for a sweep.
func patient(c mpitest.Cluster) mpitest.Cluster {
	c.Timeout = 5 * time.Minute
	if *exhaustive {
		c.Timeout = 3 * time.Hour
	}
	return c
}

// oneIn returns the stride of a sample.
func oneIn(n int) int {
	if *exhaustive {
		return 1
	}
	return n
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
